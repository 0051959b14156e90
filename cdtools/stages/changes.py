"""The work list: a record and a polygon for each changed building."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import shapely

from cdtools.kinds import Kind
from cdtools.settings import CELL_SIZE_M, MIN_AREA_M2
from cdtools.stages import heights
from cdtools.stages.outlines import outline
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
    """One changed building. Heights are above the ground; what could not be measured is None."""

    id: int
    kind: str
    area_m2: float
    height_before_m: float | None
    height_after_m: float | None
    height_change_m: float | None
    volume_change_m3: float | None
    confidence: float | None
    geometry: shapely.Polygon


FIELDS = [field.name for field in fields(Change)][:-1]


@dataclass(frozen=True)
class Finding:
    """A region that was judged to be a change."""

    region: Region
    kind: Kind
    confidence: float


def near(grid: Grid, cell_m: float) -> bool:
    return all(abs(side / cell_m - 1) <= _SAME_CELL for side in grid.cell_sides_m)


def region_grid(grid: Grid, min_area_m2: float) -> Grid:
    """Where regions are found and outlined: the grid itself, unless it is far finer than they need."""
    cell_m = CELL_SIZE_M * min(1.0, math.sqrt(min_area_m2 / MIN_AREA_M2))
    return grid.with_cell(cell_m) if grid.cell_m < cell_m and not near(grid, cell_m) else grid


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


def describe(findings: Sequence[Finding], grid: Grid, min_area_m2: float) -> list[Change]:
    changes = []
    area_of_a_unit = grid.cell_area_m2 / abs(grid.file_transform.determinant)
    for number, finding in enumerate(findings, 1):
        polygon = outline(finding.region, grid, min_area_m2)
        area_m2 = polygon.area * area_of_a_unit
        before, after = heights.building_heights(finding.region, finding.kind)
        rise = after - before if before == before else finding.region.mean("estimated rise", "estimates")
        measures = ((before, 2), (after, 2), (rise, 2), (rise * area_m2, 1), (finding.confidence, 3))
        values = (round(value, digits) + 0.0 if value == value else None for value, digits in measures)
        changes.append(Change(number, finding.kind.label, round(area_m2, 2), *values, polygon))  # type: ignore[call-arg]
    return changes


def write(outputs: Outputs, target: Path, grid: Grid, changes: Sequence[Change]) -> None:
    types = {"id": np.int32, "kind": object}
    columns = {name: np.array([getattr(change, name) for change in changes], types.get(name, float)) for name in FIELDS}
    vectors.write(outputs, target, grid.crs, np.array([change.geometry for change in changes], object), columns)


def read(path: Path) -> list[Change]:
    polygons, columns = vectors.Polygons(str(path), None).table
    rows = zip(*(columns[name].tolist() for name in FIELDS), polygons, strict=True)
    return [Change(*(value if value == value else None for value in row)) for row in rows]  # type: ignore[arg-type]


def key(region: Region) -> str:
    return "{} {} {}".format(*region.first_cell, int(region.total("cells")))
