"""The work list: a record and a polygon for each changed building."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import shapely
from rasterio.crs import CRS

from cdtools.errors import InputError
from cdtools.kinds import Kind
from cdtools.settings import CELL_SIZE_M, MIN_AREA_M2
from cdtools.stages import heights
from cdtools.stages.outlines import outlines
from cdtools.stages.regions import Region
from cdtools.survey import vectors
from cdtools.survey.grid import Grid
from cdtools.survey.outputs import Outputs

# `change.tif` carries each region's confidence, by its first cell, for `vectorize` to find.
CONFIDENCE_TAG = "CDTOOLS_CONFIDENCE"
_ON_A_BUILDING = {Kind.NEW: Kind.RAISED, Kind.DEMOLISHED: Kind.LOWERED}
_SAME_CELL = 0.25  # cells within this share of each other's size are not worth resampling


@dataclass(frozen=True)
class Change:
    """One changed building. Heights are above the ground; what could not be measured is None.

    `attributes` are the work list's other fields: those of a building register, or an inspector's notes.
    """

    id: int
    kind: str
    area_m2: float
    height_before_m: float | None
    height_after_m: float | None
    height_change_m: float | None
    volume_change_m3: float | None
    confidence: float | None
    geometry: shapely.Polygon
    attributes: Mapping[str, Any] = field(default_factory=dict, hash=False)


FIELDS = [each.name for each in fields(Change)][:-2]
_TYPES = {"id": np.int32, "kind": object}


@dataclass(frozen=True)
class WorkList:
    """Changes as a table: the columns of FIELDS, then any others."""

    polygons: np.ndarray
    columns: vectors.Columns

    @classmethod
    def of(cls, changes: Sequence[Change]) -> Self:
        columns = {
            name: np.array([getattr(each, name) for each in changes], _TYPES.get(name, float)) for name in FIELDS
        }
        return cls(np.array([change.geometry for change in changes], object), columns)

    @classmethod
    def read(cls, path: Path, crs: CRS | None = None) -> Self:
        polygons, columns = vectors.Polygons(str(path), crs).table
        if not len(polygons) and not columns:  # an empty GeoJSON has nowhere to name its fields
            return cls.of([])
        if lacking := [name for name in FIELDS if name not in columns]:
            raise InputError(f"{path} is not a work list, as `vectorize` writes: it has no field {lacking[0]}.")
        if path.suffix.lower() == ".csv":
            columns = {name: column for name, column in columns.items() if name not in ("x", "y", "WKT")}
        for name in FIELDS:
            if name != "kind" and columns[name].dtype == object:  # from CSV, or all null in GeoJSON
                columns[name] = np.array([value or "nan" for value in columns[name]], _TYPES.get(name, float))
        return cls(polygons, columns)

    def where(self, chosen: np.ndarray) -> Self:
        return type(self)(self.polygons[chosen], {name: column[chosen] for name, column in self.columns.items()})


@dataclass(frozen=True)
class Finding:
    """A region that was judged to be a change."""

    region: Region
    kind: Kind
    confidence: float


def near(grid: Grid, cell_m: float) -> bool:
    return all(abs(side / cell_m - 1) <= _SAME_CELL for side in grid.cell_sides_m)


def region_grid(grid: Grid, min_area_m2: float) -> Grid:
    """Where regions are found and outlined: the grid itself, unless it is far finer than they need.

    Results in pixels stay on the pixels, which are their only coordinates.
    """
    cell_m = CELL_SIZE_M * min(1.0, math.sqrt(min_area_m2 / MIN_AREA_M2))
    return grid.with_cell(cell_m) if grid.georeferenced and grid.cell_m < cell_m and not near(grid, cell_m) else grid


def by_direction(marked: np.ndarray, rise: np.ndarray) -> np.ndarray:
    """Marked cells as NEW where they rose and DEMOLISHED where they fell, until `settled` looks at whole regions."""
    return marked.view(np.uint8) * (np.uint8(Kind.NEW) + (rise < 0).view(np.uint8))


def settled(region: Region, stood_at_both_dates: bool) -> Kind:
    kind = Kind(region.value)
    return _ON_A_BUILDING.get(kind, kind) if stood_at_both_dates else kind


def smoothness(region: Region) -> float:
    """A rank in place of a confidence where no model gave one: roofs are smooth and crowns are not."""
    return 0.5 + 0.5 * region.mean("smooth") if region.total("any") else math.nan


def confidence_tag(findings: Sequence[Finding]) -> dict[str, str]:
    return {CONFIDENCE_TAG: json.dumps({key(each.region): round(each.confidence, 3) for each in findings})}


def recorded_confidences(tags: Mapping[str, str]) -> dict[str, float]:
    """What `confidence_tag` stored, by `key`. A damaged tag counts as none."""
    try:
        return {
            name: float(value) for name, value in json.loads(tags.get(CONFIDENCE_TAG, "{}")).items() if 0 <= value <= 1
        }
    except (ValueError, TypeError, AttributeError, RecursionError):
        return {}


def describe(findings: Sequence[Finding], grid: Grid, min_area_m2: float) -> list[Change]:
    changes = []
    area_of_a_unit = grid.cell_area_m2 / abs(grid.file_transform.determinant)
    polygons = outlines([finding.region for finding in findings], grid, min_area_m2)
    areas_m2 = (shapely.area(polygons) * area_of_a_unit).tolist()
    for number, (finding, polygon, area_m2) in enumerate(zip(findings, polygons, areas_m2, strict=True), 1):
        before, after = heights.building_heights(finding.region, finding.kind)
        rise = after - before if before == before else finding.region.mean("estimated rise", "estimates")
        measures = ((before, 2), (after, 2), (rise, 2), (rise * area_m2, 1), (finding.confidence, 3))
        values = (round(value, digits) + 0.0 if value == value else None for value, digits in measures)
        changes.append(Change(number, finding.kind.label, round(area_m2, 2), *values, polygon))  # type: ignore[arg-type, call-arg]
    return changes


def write(
    outputs: Outputs,
    target: Path,
    grid: Grid,
    changes: Sequence[Change],
    join: Callable[[WorkList], vectors.Columns] | None = None,
) -> WorkList:
    table = WorkList.of(changes)
    table.columns.update(join(table) if join else {})
    vectors.write(outputs, target, grid.crs, table.polygons, table.columns)
    return table


def read(path: Path) -> list[Change]:
    table = WorkList.read(path)
    rows = zip(*map(vectors.plain, table.columns.values()), strict=True)
    records = (dict(zip(table.columns, row, strict=True)) for row in rows)
    return [
        Change(**{name: record.pop(name) for name in FIELDS}, geometry=polygon, attributes=record)
        for record, polygon in zip(records, table.polygons, strict=True)
    ]


def key(region: Region) -> str:
    return "{} {} {}".format(*region.first_cell, int(region.total("cells")))
