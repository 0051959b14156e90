"""What a result's lineage tells a reader: its surveys, model and registration, and every warning on the way."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from cdtools.settings import MIN_AREA_M2
from cdtools.survey import lineage, records
from cdtools.survey.lineage import Lineage
from cdtools.survey.records import Record

_ALIGNING_STAGES = ("register", "detect")


@dataclass(frozen=True)
class Origins:
    path: Path

    @cached_property
    def chain(self) -> list[Lineage]:
        """The file, and the files of cdtools' own that it came from, earlier stages first."""
        return list(_ancestry(self.path, set()))

    @property
    def warnings(self) -> list[str]:
        return [message for link in self.chain for message in lineage.warnings_of(link.path)]

    @property
    def model(self) -> str | None:
        return self._setting("model", None)

    @property
    def min_area_m2(self) -> float:
        return self._setting("min_area_m2", MIN_AREA_M2)

    @property
    def cell_size_m(self) -> float | None:
        """What `--cell-size` said of inputs that have none."""
        read = (layer for link in self.chain for layer in link.record.get("settings", {}).get("read", {}).values())
        return next(filter(None, (layer.get("cell_size_m") for layer in read)), None)

    @property
    def surveys(self) -> tuple[str, ...]:
        return next(filter(None, (survey_names(link.record) for link in self.chain)), ())

    @property
    def registration(self) -> Record | None:
        aligned = [link for link in self.chain if link.record.get("stage") in _ALIGNING_STAGES]
        file = _written_with(aligned[-1], "*registration.json") if aligned else None
        return json.loads(file.read_bytes()) if file else None

    @property
    def work_list(self) -> Path | None:
        """The list that `detect` wrote with this raster."""
        return _written_with(self.chain[-1], "*changes.gpkg") if self.chain else None

    @property
    def raster(self) -> Path | None:
        """The raster that this work list was made from, if it is still as it was."""
        if not self.chain:
            return None
        own = self.chain[-1]
        if own.record.get("stage") == "detect":
            name = self.path.name.removesuffix("changes.gpkg").removesuffix(".") or "change"
            beside = (self.path.with_name(name + suffix) for suffix in records.RASTER_SUFFIXES)
            return next((file for file in beside if _same_job(own.record, records.read(file))), None)
        return _unchanged(own, next(iter(_paths_read(own.record, "classes")), ""))

    def _setting(self, name: str, default: Any) -> Any:
        """As the latest stage that has it was given it."""
        settings = (link.record.get("settings", {}) for link in reversed(self.chain))
        return next((each[name] for each in settings if name in each), default)


def survey_names(record: Record) -> tuple[str, ...]:
    """The end of the path of each date's main file. A report is passed around, so it tells no more than that."""
    names = []
    for date in ("before", "after"):
        paths = _paths_read(record, f"{date}-dsm") or _paths_read(record, f"{date}-ortho")
        if not paths:
            return ()
        parts = [part for part in PurePath(os.path.commonpath(paths)).parts if part != os.pardir]
        names.append("/".join(parts[-3:]) or os.path.basename(paths[0]))
    return tuple(names)


def _paths_read(record: Record, layer: str) -> list[str]:
    return record.get("settings", {}).get("read", {}).get(layer, {}).get("paths", [])


def _ancestry(path: Path, seen: set[Path]) -> Iterator[Lineage]:
    seen.add(path)
    found = lineage.of(path)
    if found and found.record.get("stage") != "simulate":
        for name in found.record.get("inputs", {}):
            source = _unchanged(found, name)
            if source and source not in seen and source.suffix.lower() in records.RASTER_SUFFIXES:
                yield from _ancestry(source, seen)
        yield found


def _unchanged(made: Lineage, name: str) -> Path | None:
    """A source that has been written again since speaks of other work."""
    source = Path(os.path.normpath(made.path.parent.resolve() / name))
    stamp = made.record.get("inputs", {}).get(name)
    return source if stamp and source.is_file() and lineage.matches(str(source), stamp) else None


def _written_with(made: Lineage, pattern: str) -> Path | None:
    beside = sorted(made.path.parent.glob(pattern))
    return next((file for file in beside if _same_job(made.record, records.read(file))), None)


def _same_job(record: Record, other: Record | None) -> bool:
    return other is not None and all(record.get(key) == other.get(key) for key in ("stage", "settings", "inputs"))
