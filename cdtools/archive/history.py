"""A site's history: every change once, with the survey in which it first appeared."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyogrio
import shapely
from rasterio.crs import CRS

from cdtools.settings import Writing
from cdtools.stages import changes
from cdtools.stages.changes import Change
from cdtools.survey import gdal, vectors
from cdtools.survey.job import Job, running
from cdtools.survey.source import parse_crs

_SAME_CHANGE_SHARE = 0.5  # of the smaller outline


@dataclass(frozen=True)
class _Event:
    """`change` is as last seen, in the results folder `comparison`."""

    change: Change
    absent_on: str
    first_seen: str
    last_seen: str
    comparison: str


@running()
def write(target: Path, work_lists: Mapping[tuple[str, str], Path], writing: Writing) -> None:
    """`work_lists` are the site's `changes.gpkg` files, by the dates that they compare."""
    ordered = sorted(work_lists.items())
    settings = {"comparisons": [dates for dates, _ in ordered]}
    job = Job("update", [target], writing, settings, files=[path for _, path in ordered])
    if job.is_done():
        return
    with job.outputs() as outputs:
        crs = _crs(ordered[0][1]) if ordered else None
        events: list[_Event] = []
        series, start, absent_on = None, 0, ""
        for (before, after), path in ordered:
            # Only against one baseline does a change show again. Otherwise one in the same place is another.
            if before != series:
                series, start, absent_on = before, len(events), before
            found = [_Event(change, absent_on, after, after, path.parent.name) for change in _read(path, crs)]
            events[start:] = _merged(events[start:], found)
            absent_on = after
        polygons = np.array([event.change.geometry for event in events], object)
        vectors.write(outputs, target, crs, polygons, _columns(events))


def _merged(known: list[_Event], found: list[_Event]) -> list[_Event]:
    index = shapely.STRtree([event.change.geometry for event in known])
    merged = list(known)
    taken: set[int] = set()
    for event in found:
        near = sorted(set(index.query(event.change.geometry).tolist()) - taken)
        same = next((number for number in near if _are_one(known[number].change, event.change)), None)
        if same is None:
            merged.append(event)
        else:
            taken.add(same)
            merged[same] = replace(event, absent_on=known[same].absent_on, first_seen=known[same].first_seen)
    return merged


def _are_one(old: Change, new: Change) -> bool:
    first, second = shapely.make_valid([old.geometry, new.geometry])  # an inspector may have redrawn them
    return old.kind == new.kind and (first & second).area >= _SAME_CHANGE_SHARE * min(first.area, second.area)


def _read(path: Path, crs: CRS | None) -> list[Change]:
    found = [change for change in changes.read(path) if change.geometry]
    polygons = vectors.reprojected(np.array([change.geometry for change in found], object), _crs(path), crs)
    return [replace(change, geometry=polygon) for change, polygon in zip(found, polygons, strict=True)]


def _crs(path: Path) -> CRS | None:
    with gdal.vector_file(path) as name:
        return parse_crs(pyogrio.read_info(name, layer=0)["crs"])


def _columns(events: list[_Event]) -> dict[str, np.ndarray]:
    def of_changes(name: str, dtype: type) -> np.ndarray:
        return np.array([getattr(event.change, name) for event in events], dtype)

    texts = ("first_seen", "absent_on", "last_seen", "comparison")
    return {
        "id": np.arange(1, len(events) + 1, dtype=np.int32),
        "kind": of_changes("kind", object),
        **{name: np.array([getattr(event, name) for event in events], object) for name in texts},
        **{name: of_changes(name, float) for name in changes.FIELDS if name not in ("id", "kind")},
    }
