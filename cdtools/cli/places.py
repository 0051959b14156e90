"""Where each job of a batch writes, so that none replaces another's result."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from cdtools.errors import CdtoolsError, UsageError

Paths = tuple[str, ...]


def placed_in(jobs: Iterator[Paths], output: str | None) -> Iterator[tuple[Paths, str | None]]:
    """Each job with where it writes. Pairs always get a subfolder, and single files do if there are several."""
    from cdtools.survey.job import names_a_file

    if output is None:
        yield from _beside(jobs)
        return
    first = list(islice(jobs, 1))
    if first and (len(first[0]) == 1 or names_a_file(output)):
        first += islice(jobs, 1)
        if len(first) == 1:
            yield first[0], output
            return
        if names_a_file(output):
            raise UsageError(f"-o {output} is one file, and there are several jobs. Give a folder.")
    owners: dict[str, Paths] = {}
    for paths in chain(first, jobs):
        name = folder_name(paths)
        if owners.setdefault(name, paths) != paths or _holds_other_work(Path(output, name), paths):
            name += "-" + hashlib.sha256(os.fsencode("\t".join(paths))).hexdigest()[:8]
        yield paths, os.path.join(output, name, "")


def folder_name(paths: Paths) -> str:
    """`site/2023` and `site/2025` make `site_2023_2025`; `site/mask.tif` alone makes `site_mask`."""
    parts = [Path(os.path.abspath(path.partition("?")[0])).parts for path in paths]  # a URL's query may hold a key
    shared = len(Path(os.path.commonpath([Path(*each[:-1]) for each in parts])).parts)
    names = []
    for path, each in zip(paths, parts, strict=True):
        last = each[-1] if os.path.isdir(path) else Path(each[-1]).stem
        names.append("-".join([*each[shared:-1][-2:], last]))
    return "_".join([*parts[0][max(shared - 1, 1) : shared], *names]).lstrip(".")[-80:] or "pair"


def _beside(jobs: Iterator[Paths]) -> Iterator[tuple[Paths, str | None]]:
    """With no -o, a second file from one folder gets a subfolder named after itself."""
    from cdtools.survey import records

    owners: dict[str, str] = {}
    for paths in jobs:
        file = os.path.abspath(paths[0])
        crowded = len(paths) == 1 and owners.setdefault(os.path.dirname(file), file) != file
        with suppress(CdtoolsError):  # the job itself will say so
            crowded = crowded and bool(records.read(file))
        yield paths, os.path.join(os.path.splitext(paths[0])[0], "") if crowded else None


def _holds_other_work(folder: Path, paths: Paths) -> bool:
    """Whether an earlier run filled a folder from surveys that merely have the same names."""
    from cdtools.survey import lineage

    given = [Path(path) for path in paths if os.path.exists(path)]
    # Of all its files: a later stage's may have been made from one date alone.
    sources: set[Path] = set()
    for file in folder.glob("[!.]*") if given else ():
        with suppress(CdtoolsError):
            sources.update(source for source in lineage.sources_of(file) if not source.is_relative_to(folder.resolve()))
    places = {place for source in sources for place in (source.resolve(), *source.parents)}
    return bool(sources) and any(places.isdisjoint(_real_places(path)) for path in given)


def _real_places(survey: Path) -> list[Path]:
    """Lineage names a file by its real folder, and a survey's subfolders may be links."""
    return [survey.resolve(), *(inner.resolve() for inner in survey.glob("*/"))]
