"""From a region's cells to a polygon with straight walls and, where they nearly are, right angles."""

import cmath
import math
from functools import lru_cache
from itertools import count, pairwise
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from affine import Affine

from cdtools.stages.regions import Patch, Region
from cdtools.survey.correction import mapped
from cdtools.survey.grid import Grid

_TOLERANCE_CELLS = 1.3
_SNAP = math.radians(18)
_AREA_DRIFT = 0.08


class _Line(NamedTuple):
    """A line fitted to the stretch of a ring from `start` to `end`. `way` has length 1."""

    middle: complex
    way: complex
    start: complex
    end: complex


def with_outlines(patches: list[Patch], grid: Grid, smallest_hole_m2: float) -> list[Patch]:
    """Outline the patches that are whole regions. Done in a block's thread, it overlaps with the others' reading."""
    for patch in patches:
        if not patch.edge_cells:
            patch.outline = outline(Region([patch]), grid, smallest_hole_m2)
    return patches


def outline(region: Region, grid: Grid, smallest_hole_m2: float) -> shapely.Polygon:
    """In the coordinates that the grid's files carry."""
    if region.patches[0].outline is not None:
        return region.patches[0].outline
    shell, *holes = (mapped(grid.to_metres, ring) for ring in _rings(region))
    exact = [shell, *(ring for ring in holes if _area([ring]) >= max(smallest_hole_m2, 1e-9))]
    tolerance_m, area_m2 = _TOLERANCE_CELLS * grid.cell_m, _area(exact)
    straight = [straightened(ring, tolerance_m) for ring in exact]
    to_file = _metres_to_file(grid.to_metres, grid.file_transform)
    polygon = _polygon([mapped(to_file, ring) for ring in straight])
    if polygon.is_valid and abs(_area(straight) - area_m2) <= _AREA_DRIFT * area_m2:
        return polygon
    plain = _largest(shapely.make_valid(shapely.simplify(_polygon(exact), tolerance_m / 3)))
    return _polygon([mapped(to_file, ring) for ring in _rings_of(plain)])


def straightened(ring: np.ndarray, tolerance_m: float) -> np.ndarray:
    """A closed ring of x + iy, with a line fitted to each of its sides and corners where they meet."""
    points = (ring[:-1] - ring[0]).astype(np.complex64)
    place = dict(zip(points.tolist(), count()))
    kept = cv2.approxPolyDP(points[:, None].view(np.float32), tolerance_m, True)
    corners = sorted({place[point] for point in kept.view(np.complex64).ravel().tolist()})
    if len(corners) < 3:
        return ring
    # Running sums along the ring, twice round, give the middle of any stretch of it.
    twice = np.concatenate([ring[:-1], ring])
    lengths = np.abs(twice[1:] - twice[:-1])
    run = [0, *lengths.cumsum().tolist()]
    moment = [0, *(lengths * (twice[1:] + twice[:-1]) / 2).cumsum().tolist()]
    at = twice.tolist()

    def middle(start: float, end: float) -> complex:
        first, last = math.floor(start), math.ceil(end)
        return (moment[last] - moment[first]) / (run[last] - run[first])

    sides = list(pairwise([*corners, corners[0] + len(points)]))
    long = [(start, end) for start, end in sides if abs(at[end] - at[start]) > 2.5 * tolerance_m]
    sides = long if len(long) >= 4 else sides  # short ones are rounded corners
    chords = [
        middle((start + end) / 2, end) - middle(start, (start + end) / 2) or at[end] - at[start] for start, end in sides
    ]
    main = cmath.phase(sum((chord / abs(chord)) ** 4 * abs(chord) ** 3 for chord in chords)) / 4
    lines = []
    for (start, end), chord in zip(sides, chords, strict=True):
        angle = cmath.phase(chord)
        off = (angle - main + math.pi / 4) % (math.pi / 2) - math.pi / 4
        square = abs(off) < _SNAP and abs(math.sin(off) * (at[end] - at[start])) < 2 * tolerance_m
        lines.append(_Line(middle(start, end), cmath.exp(1j * (angle - off * square)), at[start], at[end]))

    vertices = [vertex for pair in pairwise([*lines, lines[0]]) for vertex in _corner(*pair, tolerance_m)]
    return np.array([*vertices, vertices[0]]) if len(vertices) >= 3 else ring


def _corner(first: _Line, second: _Line, tolerance_m: float) -> list[complex]:
    """What joins two sides: the point where they meet, a step from one to the other, or nothing if they are one."""
    between = (first.end + second.start) / 2
    cross = (first.way.conjugate() * second.way).imag
    if abs(cross) > 0.2:
        meeting = first.middle + first.way * ((second.middle - first.middle).conjugate() * second.way).imag / cross
        if abs(meeting - between) < 3 * tolerance_m:
            return [meeting]
    feet = [line.middle + line.way * ((between - line.middle) * line.way.conjugate()).real for line in (first, second)]
    if abs(feet[0] - feet[1]) > tolerance_m / 2:
        return feet
    return [] if abs(first.way - second.way) < 1e-6 else [(feet[0] + feet[1]) / 2]


def _rings(region: Region) -> list[np.ndarray]:
    """The shell and then the holes. Rings stay arrays for as long as they can, since making a polygon is slow."""
    if len(region.patches) == 1:
        return _traced(region.patches[0])
    parts = [shapely.make_valid(_polygon(_traced(patch))) for patch in region.patches]
    return _rings_of(_largest(shapely.union_all(parts)))


def _traced(patch: Patch) -> list[np.ndarray]:
    """Along the edges of the cells, by tracing a lattice of half cells on which their corners are points."""
    row, col, height, width = patch.box
    lattice = np.zeros((2 * height + 1, 2 * width + 1), np.uint8)
    lattice[1::2, 1::2] = patch.mask
    contours, nesting = cv2.findContours(cv2.dilate(lattice, None), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings = [(np.concatenate([ring, ring[:1]]) / 2).view(complex).ravel() + complex(col, row) for ring in contours]
    return [rings.pop(nesting[0, :, 3].argmin()), *rings]


def _area(rings: list[np.ndarray]) -> float:
    shell, *holes = (abs(np.vdot(ring[:-1] - ring[0], ring[1:] - ring[0]).imag) / 2 for ring in rings)
    return shell - sum(holes)


@lru_cache(maxsize=1)
def _metres_to_file(to_metres: Affine, to_file: Affine) -> Affine:
    return to_file @ ~to_metres


def _polygon(rings: list[np.ndarray]) -> shapely.Polygon:
    shell, *holes = (shapely.linearrings(ring[:, None].view(float)) for ring in rings)
    return shapely.polygons(shell, holes or None)


def _rings_of(polygon: shapely.Polygon) -> list[np.ndarray]:
    return [shapely.get_coordinates(ring) @ [1, 1j] for ring in shapely.get_rings(polygon)]


def _largest(geometry: shapely.Geometry) -> shapely.Polygon:
    return max(shapely.get_parts(shapely.get_parts(geometry)), key=lambda part: part.area)
