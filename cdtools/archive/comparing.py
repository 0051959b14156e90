"""One comparison of an archive, as a job that any process can do."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cdtools.archive.contents import look_at, stamp
from cdtools.archive.ledger import Entry
from cdtools.archive.sites import Comparison
from cdtools.errors import InputError
from cdtools.messages import collected_warnings, quiet


@dataclass(frozen=True)
class Due:
    """A comparison to make. `digests` are those of its two surveys when they were found to be whole."""

    comparison: Comparison
    digests: tuple[str, str]
    key: str


def compare(settings: Mapping[str, Any], due: Due) -> tuple[Entry, list[str]]:
    """Run `detect` with these keyword arguments. Its warnings are returned, since it may have had nothing to do."""
    from cdtools.detection import detect
    from cdtools.survey import lineage

    comparison = due.comparison
    _require_unchanged(due)
    with quiet(), collected_warnings() as warnings:
        result = detect(comparison.before, comparison.after, comparison.folder, **settings)
    _require_unchanged(due)  # `detect` watches the files that it reads, but a tile may have joined them
    surveys = [Path(survey).resolve() for survey in (comparison.before, comparison.after)]
    # Such as a model, a mask, or the members of a VRT.
    elsewhere = [file for file in lineage.sources_of(result.path) if not any(map(file.is_relative_to, surveys))]
    files = [*result.path.parent.glob("[!.]*"), *elsewhere]
    site = Path(comparison.site_results)
    return Entry(due.key, {lineage.relative(file, site): stamp(os.fspath(file)) for file in files}), warnings


def _require_unchanged(due: Due) -> None:
    for survey, digest in zip((due.comparison.before, due.comparison.after), due.digests, strict=True):
        if look_at(survey).digest != digest:
            raise InputError(
                f"{survey} is still changing. The next run will take it up; a longer --settle avoids this."
            )
