"""The patches of a scene that a fit looks at: a bounded number, parted into fitted and held-out cells.

Places and shifts are complex numbers, in metres east + 1j * north of the correction's centre. Cells are
flat indices into arrays of (patches, rows, columns).
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple, Self

import cv2
import numpy as np
from rasterio.windows import Window, union

from cdtools.register import edges
from cdtools.register.scene import Scene, spread
from cdtools.survey.blocks import run_each
from cdtools.survey.correction import Correction, mapped
from cdtools.survey.grid import Grid
from cdtools.survey.layer import Layer

MARGIN = 16  # cells around each patch: how far a local match can see
_SQUARE = 8  # cells along a square of the chessboard that parts fitted from held-out cells
_PATCH = 128
_PATCHES, _IMAGE_PATCHES = 36, 64
_MOST_TRIED = 256
_CLEARANCE = 7  # cells across the level surroundings that make a cell open ground
_ENOUGH_GROUND = 0.03


@dataclass(frozen=True)
class Patches:
    """Smoothed patches of one date, with their margins."""

    scene: Scene
    layer: Layer
    values: np.ndarray

    @property
    def column(self) -> np.ndarray:
        """The patches one below another, as one image."""
        return self.values.reshape(-1, self.values.shape[2])

    @cached_property
    def edges(self) -> np.ndarray:
        return self.scene.edges(self.layer, self.column, self.scene.grid.cell_m).reshape(self.values.shape)

    @cached_property
    def surface(self) -> np.ndarray:
        """`column` with its two gradients, as three channels."""
        return cv2.merge([self.column, *edges.gradient(self.column)])

    @cached_property
    def walls(self) -> np.ndarray:
        return edges.walls(self.column).reshape(self.values.shape)


class _Patch(NamedTuple):
    window: Window
    before: np.ndarray
    after: np.ndarray
    usable: np.ndarray


@dataclass(frozen=True)
class Sample:
    """Patches spread over a region. AFTER is moved across by `correction`, but not lifted."""

    scene: Scene
    correction: Correction
    region: Grid
    windows: list[Window]  # in the region, margins included
    before: Patches
    after: Patches
    usable: np.ndarray  # known in BEFORE, allowed by the stable mask, and not in a margin

    @classmethod
    def of(cls, scene: Scene, correction: Correction, region: Grid | None = None) -> Self | None:
        """None if there is no ground that both dates surveyed."""
        region = scene.covered(region or scene.grid, correction)
        if region is None:
            return None
        kept: list[_Patch] = []
        wanted, telling = _PATCHES if scene.heights else _IMAGE_PATCHES, 0
        for tried, patch in enumerate(_patches(scene, correction, region, wanted), 1):
            # Open country says little about position, so where it prevails more relief is sought.
            relief = not scene.heights or bool(edges.walls(patch.before[::2, ::2]).any())
            if tried <= wanted or relief:
                kept.append(patch)
                telling += relief
            if tried >= (wanted if 3 * telling >= wanted else _MOST_TRIED):
                break
        if not kept:
            return None
        windows, old, new, usable = zip(*kept, strict=True)
        before = Patches(scene, scene.before, np.stack(old))
        after = Patches(scene, scene.after, np.stack(new))
        return cls(scene, correction, region, list(windows), before, after, np.stack(usable))

    def moved(self, correction: Correction) -> Self:
        """The same patches, with AFTER read again under another correction."""
        if correction.forward == self.correction.forward:
            return replace(self, correction=correction)
        values = _read(partial(_smoothed, self.scene.after), correction.source_grid(self.region), self.windows)
        return replace(self, correction=correction, after=replace(self.after, values=np.stack(values)))

    @property
    def patch_cells(self) -> int:
        return math.prod(side - 2 * MARGIN for side in self.usable.shape[1:])

    @cached_property
    def fitted(self) -> np.ndarray:
        return self.usable & (np.add.outer(*self._board) % 2 == 0)

    @cached_property
    def held_out(self) -> np.ndarray:
        return self.usable & ~self.fitted

    @cached_property
    def shared(self) -> np.ndarray:
        return self.usable & np.isfinite(self.after.values)

    @cached_property
    def open_ground(self) -> np.ndarray:
        """Shared cells clear of walls and trees, which a blurred DSM spills onto the ground beside them.

        In a scene with almost none, such as a wood, every shared cell must serve.
        """
        walls = (self.before.walls | self.after.walls).reshape(self.before.column.shape)
        near = cv2.dilate(walls.view(np.uint8), np.ones((_CLEARANCE, _CLEARANCE), np.uint8))
        clear = self.shared & (near == 0).reshape(self.usable.shape)
        return clear if np.count_nonzero(clear) > _ENOUGH_GROUND * np.count_nonzero(self.shared) else self.shared

    @cached_property
    def centres(self) -> np.ndarray:
        _, height, width = self.usable.shape
        return self._corners + complex(*(self.scene.axes @ ((width - 1) / 2, (height - 1) / 2)))

    @cached_property
    def radius_m(self) -> float:
        """How far the patches reach from the correction's centre."""
        return float(np.abs(self.centres).max()) + self.scene.grid.cell_m * math.sqrt(self.patch_cells / 2)

    def places(self, cells: np.ndarray) -> np.ndarray:
        patch, row, col = np.unravel_index(cells, self.usable.shape)
        return self._corners[patch] + mapped(self.scene.axes, col + 1j * row)

    def cells(self, places: np.ndarray, patches: int) -> np.ndarray:
        """The usable cell that each place is in, or -1 if it is in none of the first so many patches."""
        _, height, width = self.usable.shape
        found = np.full(places.shape, -1)
        at, corners = (mapped(~self.scene.axes, points) for points in (places, self._corners[:patches]))
        for patch, corner in enumerate(corners):
            cols, rows = np.rint(at.real - corner.real), np.rint(at.imag - corner.imag)
            inside = np.flatnonzero((cols >= 0) & (cols < width) & (rows >= 0) & (rows < height))
            cells = ((patch * height + rows[inside]) * width + cols[inside]).astype(np.intp)
            usable = self.usable.ravel()[cells]
            found[inside[usable]] = cells[usable]
        return found

    def large_squares(self, cells: np.ndarray) -> np.ndarray:
        """Which square of a chessboard twice as coarse each cell is in. Even numbers are of one colour."""
        patch, row, col = np.unravel_index(cells, self.usable.shape)
        return (patch * _PATCH + self._board[0][row] // 2) * (_PATCH + 1) + self._board[1][col] // 2

    def height_gaps(self, cells: np.ndarray) -> np.ndarray:
        """BEFORE less corrected AFTER."""
        gaps = self.before.values.ravel()[cells] - self.after.values.ravel()[cells]
        return gaps - self.correction.lift_at(self.places(cells))

    @cached_property
    def _board(self) -> list[np.ndarray]:
        """The row of squares that each row of a patch is in, and likewise for columns."""
        sides = [side - 2 * MARGIN for side in self.usable.shape[1:]]
        return [np.arange(-MARGIN, side + MARGIN) // max(1, min(_SQUARE, side // 2)) for side in sides]

    @cached_property
    def _corners(self) -> np.ndarray:
        return mapped(self.scene.local(self.region), np.array([w.col_off + 1j * w.row_off for w in self.windows]))


def thinned(mask: np.ndarray, most: int) -> np.ndarray:
    """The flat indices of at most so many true cells, evenly spread."""
    cells = np.flatnonzero(mask)
    return cells if cells.size <= most else cells[np.linspace(0, cells.size - 1, most).astype(np.intp)]


def _patches(scene: Scene, correction: Correction, region: Grid, at_once: int) -> Iterator[_Patch]:
    """Every patch of a region that both dates surveyed, read a batch at a time."""
    side = math.ceil(math.sqrt(region.width * region.height) / 4)
    tiles = spread(region, min(max(side, 2 * _SQUARE), _PATCH))
    moved = correction.source_grid(region)
    while batch := list(islice(tiles, at_once)):
        windows = [
            Window(w.col_off - MARGIN, w.row_off - MARGIN, w.width + 2 * MARGIN, w.height + 2 * MARGIN) for w in batch
        ]
        old = _read(partial(_smoothed, scene.before), region, windows)
        usable = np.isfinite(old) & np.pad(np.ones((batch[0].height, batch[0].width), bool), MARGIN)
        if scene.stable:
            usable &= _read(scene.trusted, region, windows)
        wanted = np.flatnonzero(usable.any(axis=(1, 2)))
        new = _read(partial(_smoothed, scene.after), moved, [windows[i] for i in wanted])
        for i, values in zip(wanted, new, strict=True):
            if (np.isfinite(values) & usable[i]).any():
                yield _Patch(windows[i], old[i], values, usable[i])


def _read(read: Callable[[Grid], np.ndarray], grid: Grid, windows: list[Window]) -> list[np.ndarray]:
    """Windows of a grid, cut from a single read if they lie close together."""
    whole = union(windows) if windows else None
    if whole and whole.width * whole.height <= sum(w.width * w.height for w in windows):
        values = read(grid.window(whole))
        return [
            values[w.row_off - whole.row_off :, w.col_off - whole.col_off :][: w.height, : w.width] for w in windows
        ]
    return [values for _, values in run_each([grid.window(w) for w in windows], read, "sampling")]


def _smoothed(layer: Layer, grid: Grid) -> np.ndarray:
    return edges.smooth(layer.read(grid, "bilinear"))
