"""An archive's sites, their dated surveys, and which are compared with which."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from cdtools.archive import dates
from cdtools.archive.dates import Date
from cdtools.errors import InputError, UsageError
from cdtools.messages import log, warn

OnFailure = Callable[[str, Exception], None]


@dataclass(frozen=True)
class Comparison:
    """Two survey folders, their dates, and the folder of their results. As a path it is their `change.tif`."""

    before: str
    after: str
    dates: tuple[str, str]
    site_results: str

    @property
    def name(self) -> str:
        return "_".join(self.dates)

    @property
    def folder(self) -> str:
        return os.path.join(self.site_results, self.name)

    def __fspath__(self) -> str:
        return os.path.join(self.folder, "change.tif")


@dataclass(frozen=True)
class Site:
    """`oldest` is the date of its first survey. `doubtful` surveys have no certain place in the order."""

    results: str
    comparisons: list[Comparison]
    oldest: str | None
    doubtful: set[str]

    @property
    def certain(self) -> list[Comparison]:
        return [each for each in self.comparisons if self.doubtful.isdisjoint((each.before, each.after))]


def parse_baseline(text: str | None) -> Date | None:
    if text is None:
        return None
    with suppress(InputError):
        if date := (0,) if text == "first" else dates.date_of(text.rstrip("/")):
            return date
    raise UsageError(f"--baseline {text} should be first, or a date such as 2025, 2025-03 or 2025-03-01.")


def find(archive: str, results: str, baseline: Date | None, fail: OnFailure) -> list[Site]:
    """The folders of an archive, or the archive itself if its own folders are the dated ones."""
    folders = [folder for folder in _folders(archive) if not _is(folder, results)]
    if any(map(_is_dated, folders)) and not any(map(_is_a_site, folders)):
        return [_site(folders, results, baseline, fail)]
    sites = []
    for folder in folders:
        try:
            sites.append(_site(_folders(folder), os.path.join(results, os.path.basename(folder)), baseline, fail))
        except OSError as error:
            fail(folder, error)
        else:
            if _is_dated(folder) and not sites[-1].oldest:
                warn(f"{folder} is left out: it is named like a survey, but the folders beside it are sites.")
    if sites and not any(site.oldest for site in sites):
        warn(f"{archive} holds no dated surveys. They belong in folders such as {os.path.join(folders[0], '2025')}.")
    return sites


def results_in(folder: str) -> list[str]:
    """The names of the comparisons in a site's results."""
    return (
        [name for name in os.listdir(folder) if re.fullmatch(r"[\dT-]+_[\dT-]+", name)] if os.path.isdir(folder) else []
    )


def _site(folders: list[str], results: str, baseline: Date | None, fail: OnFailure) -> Site:
    surveys = sorted(_dated(folders, fail))
    pairs = list(pairwise(surveys))
    doubtful: set[str] = set()
    for (date, folder), (later, rival) in pairs:
        if later[: len(date)] == date:
            doubtful.update(other for its, other in surveys if its[: len(date)] == date)
            fail(folder, InputError(f"{folder} and {rival} cannot be put in order. Give them fuller dates."))
    if baseline:  # the last survey up to that date, or else the first
        start = max(0, sum(date[: len(baseline)] <= baseline for date, _ in surveys) - 1)
        pairs = [(surveys[start], after) for after in surveys[start + 1 :]]
    comparisons = [
        Comparison(before, after, (dates.label(old), dates.label(new)), results)
        for (old, before), (new, after) in pairs
    ]
    return Site(results, comparisons, dates.label(surveys[0][0]) if surveys else None, doubtful)


def _dated(folders: list[str], fail: OnFailure) -> Iterator[tuple[Date, str]]:
    for folder in folders:
        try:
            if date := dates.date_of(folder):
                yield date, folder
            else:
                log.info("%s has no date in its name, and is left out", folder)
        except InputError as error:
            fail(folder, error)


def _folders(parent: str) -> list[str]:
    with os.scandir(parent) as entries:
        return sorted(e.path for e in entries if e.is_dir() and not e.name.startswith(".") and e.name != "lost+found")


def _is(folder: str, other: str) -> bool:
    return os.path.exists(other) and os.path.samefile(folder, other)


def _is_dated(folder: str) -> bool:
    try:
        return dates.date_of(folder) is not None
    except InputError:
        return True


def _is_a_site(folder: str) -> bool:
    """A survey may hold one dated folder among its own files, such as `raw_2025-03-01`."""
    dated = os.access(folder, os.R_OK) and sum(map(_is_dated, _folders(folder)))
    if dated != 1 or not _is_dated(folder):
        return bool(dated)
    return sum(not name.startswith(".") for name in os.listdir(folder)) == 1
