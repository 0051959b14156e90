"""From a region's cells to a polygon with straight walls and, where they nearly are, right angles."""

import cmath
import math
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from affine import Affine

from cdtools.stages.regions import Patch, Region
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


def outline(region: Region, grid: Grid, smallest_hole_m2: float) -> shapely.Polygon:
    """In the coordinates that the grid's files carry."""
    parts = [_traced(patch) for patch in region.patches]
    traced = parts[0] if len(parts) == 1 else _largest(shapely.union_all([shapely.make_valid(part) for part in parts]))
    holes = [
        ring
        for ring in traced.interiors
        if shapely.Polygon(ring).area * grid.cell_area_m2 >= max(smallest_hole_m2, 1e-9)
    ]
    rings = [_moved(shapely.get_coordinates(ring) @ [1, 1j], grid.to_metres) for ring in (traced.exterior, *holes)]
    exact = _polygon(rings)
    tolerance_m = _TOLERANCE_CELLS * grid.cell_m
    straight = _polygon([straightened(ring, tolerance_m) for ring in rings])
    if not straight.is_valid or abs(straight.area - exact.area) > _AREA_DRIFT * exact.area:
        straight = _largest(shapely.make_valid(shapely.simplify(exact, tolerance_m / 3)))
    to_file = grid.file_transform @ ~grid.to_metres
    return shapely.transform(straight, lambda xy: np.column_stack(to_file @ tuple(xy.T)))


def straightened(ring: np.ndarray, tolerance_m: float) -> np.ndarray:
    """A closed ring of x + iy, with a line fitted to each of its sides and corners where they meet."""
    points = np.column_stack([ring.real - ring[0].real, ring.imag - ring[0].imag])[:-1].astype(np.float32)
    place = {point: index for index, point in enumerate(map(tuple, points.tolist()))}
    corners = sorted({place[tuple(point)] for point in cv2.approxPolyDP(points, tolerance_m, True)[:, 0].tolist()})
    if len(corners) < 3:
        return ring
    # Running sums along the ring, twice round, give the middle of any stretch of it.
    twice = np.concatenate([ring[:-1], ring])
    lengths = np.abs(np.diff(twice))
    run = np.append(0, np.cumsum(lengths)).tolist()
    moment = np.append(0, np.cumsum(lengths * (twice[1:] + twice[:-1]) / 2)).tolist()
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


def _traced(patch: Patch) -> shapely.Polygon:
    """Along the edges of the cells, by tracing a lattice of half cells on which their corners are points."""
    row, col, height, width = patch.box
    lattice = np.zeros((2 * height + 1, 2 * width + 1), np.uint8)
    lattice[1::2, 1::2] = patch.mask
    contours, nesting = cv2.findContours(
        cv2.dilate(lattice, np.ones((3, 3), np.uint8)), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
    )
    rings = [contour[:, 0] / 2 + (col, row) for contour in contours]
    outer = int(np.argmin(nesting[0, :, 3]))
    return shapely.Polygon(rings[outer], [ring for index, ring in enumerate(rings) if index != outer])


def _moved(ring: np.ndarray, transform: Affine) -> np.ndarray:
    x, y = transform @ (ring.real, ring.imag)
    return x + 1j * y


def _polygon(rings: list[np.ndarray]) -> shapely.Polygon:
    shell, *holes = (np.column_stack([ring.real, ring.imag]) for ring in rings)
    return shapely.Polygon(shell, holes)


def _largest(geometry: shapely.Geometry) -> shapely.Polygon:
    return max(shapely.get_parts(shapely.get_parts(geometry)), key=lambda part: part.area)
