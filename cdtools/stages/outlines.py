"""From regions' cells to valid polygons."""

from collections.abc import Sequence
from operator import add

import cv2
import numpy as np
import shapely

from cdtools.stages.regions import Patch, Region
from cdtools.stages.straightening import Rings, straightened
from cdtools.survey.aoi import transformed
from cdtools.survey.correction import mapped
from cdtools.survey.grid import Grid

_TOLERANCE_CELLS = 1.3
_AREA_DRIFT = 0.08
_REGIONS_AT_ONCE = 1000
_LARGEST_TRACED_CELLS = 2048**2  # a wider region is traced block by block, to bound the memory


def outlines(regions: Sequence[Region], grid: Grid, smallest_hole_m2: float) -> list[shapely.Polygon]:
    """In the coordinates that the grid's files carry."""
    lots = (regions[start : start + _REGIONS_AT_ONCE] for start in range(0, len(regions), _REGIONS_AT_ONCE))
    return [polygon for lot in lots for polygon in _outlined(lot, grid, smallest_hole_m2)]


def _outlined(regions: Sequence[Region], grid: Grid, smallest_hole_m2: float) -> np.ndarray:
    traced = list(map(_rings, regions))
    cells = Rings.of([ring for rings in traced for ring in rings])
    owners = np.repeat(np.arange(len(traced)), list(map(len, traced)))
    shells = np.diff(owners, prepend=-1) > 0
    exact = Rings(mapped(grid.to_metres, cells.points), cells.owners)
    kept = shells | (exact.areas >= max(smallest_hole_m2, 1e-9))
    exact, owners, signs = exact.only(kept), owners[kept], np.where(shells[kept], 1, -1)

    tolerance_m, to_file = _TOLERANCE_CELLS * grid.cell_m, grid.file_transform @ ~grid.to_metres
    straight = straightened(exact, tolerance_m)
    polygons = transformed(to_file, _polygons(straight, owners))
    true_m2, straight_m2 = (np.bincount(owners, rings.areas * signs) for rings in (exact, straight))
    spoilt = ~shapely.is_valid(polygons) | (np.abs(straight_m2 - true_m2) > _AREA_DRIFT * true_m2)
    plain = shapely.make_valid(shapely.simplify(_polygons(exact, owners)[spoilt], tolerance_m / 3))
    polygons[spoilt] = transformed(to_file, np.array(list(map(_largest, plain)), object))
    return polygons


def _rings(region: Region) -> list[np.ndarray]:
    """The shell and then the holes."""
    box = _box_around(region.patches)
    if box[2] * box[3] <= _LARGEST_TRACED_CELLS:
        return _traced(region.patches, *box)
    each = (_traced([patch], *patch.box) for patch in region.patches)
    parts = [_polygons(Rings.of(rings), np.zeros(len(rings), int))[0] for rings in each]
    whole = _largest(shapely.union_all(shapely.make_valid(parts)))
    return [shapely.get_coordinates(ring)[:-1] @ [1, 1j] for ring in shapely.get_rings(whole)]


def _box_around(patches: list[Patch]) -> tuple[int, int, int, int]:
    rows, cols, heights, widths = zip(*(patch.box for patch in patches), strict=True)
    row, col = min(rows), min(cols)
    return row, col, max(map(add, rows, heights)) - row, max(map(add, cols, widths)) - col


def _traced(patches: list[Patch], row: int, col: int, height: int, width: int) -> list[np.ndarray]:
    """Along the edges of the cells, by tracing a lattice of half cells on which their corners are points."""
    lattice = np.zeros((2 * height + 1, 2 * width + 1), np.uint8)
    for patch in patches:
        top, left, down, across = patch.box
        lattice[2 * (top - row) + 1 :: 2, 2 * (left - col) + 1 :: 2][:down, :across] |= patch.mask
    contours, nesting = cv2.findContours(
        cv2.dilate(lattice, None), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE, offset=(2 * col, 2 * row)
    )
    rings = [(ring / 2).view(complex).ravel() for ring in contours]
    return [rings.pop(nesting[0, :, 3].argmin()), *rings]


def _polygons(rings: Rings, owners: np.ndarray) -> np.ndarray:
    """`owners` gives each ring's polygon, whose first is its shell."""
    return shapely.polygons(
        shapely.linearrings(rings.points[:, None].view(float), indices=rings.owners), indices=owners
    )


def _largest(geometry: shapely.Geometry) -> shapely.Polygon:
    if isinstance(geometry, shapely.Polygon):
        return geometry
    return max(shapely.get_parts(shapely.get_parts(geometry)), key=lambda part: part.area)
