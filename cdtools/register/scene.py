"""Two layers to be matched, and the patches of them that a fit looks at.

Positions and shifts are complex numbers: metres east + 1j * north of a correction's centre, or
columns + 1j * rows.
"""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, islice
from typing import Self

import numpy as np
from affine import Affine
from rasterio.windows import Window

from cdtools.register import edges
from cdtools.survey.blocks import run_each
from cdtools.survey.correction import Correction
from cdtools.survey.grid import Grid
from cdtools.survey.layer import Dsm, Layer

MARGIN = 16  # cells around each patch: how far a local match can see
SQUARE = 16  # cells along a square of the chessboard that parts fitted from held-out cells
_PATCH = 128
_FINEST_M = 0.4  # finer cells show tiles and twigs, which differ between dates
_PLASTIC = 1.324717957244746  # its inverse powers step through a square most evenly


@dataclass(frozen=True)
class Scene:
    """`extent` is the part of BEFORE within reach of AFTER, and `unmoved` the files' own positions."""

    before: Layer
    after: Layer
    extent: Grid
    unmoved: Correction
    max_shift_m: float
    stable: Layer | None = None

    @property
    def heights(self) -> bool:
        return isinstance(self.before, Dsm) and isinstance(self.after, Dsm)

    @cached_property
    def grid(self) -> Grid:
        """The extent in cells that both layers resolve."""
        own_m = self.extent.cell_m
        finest_m = min(_FINEST_M, own_m * math.sqrt(self.extent.width * self.extent.height) / 256)
        cell_m = own_m * max(1, math.floor(finest_m / own_m + 1e-6))
        coarser_m = max(self.before.grid.cell_m, self.after.grid.cell_m)
        return self.extent.with_cell(coarser_m if coarser_m > 1.1 * cell_m else cell_m)

    def covered(self, grid: Grid, correction: Correction, reach_m: float = 0.0) -> Grid | None:
        """The part of a grid that AFTER covers, or comes within reach of, once corrected."""
        after = self.after.grid.padded(self.after.grid.cells(reach_m))
        window = grid.clip(correction.source_grid(grid).cover(after))
        return grid.window(window) if window else None

    def trusted(self, grid: Grid) -> np.ndarray:
        """Where the user's mask of stable ground lets a fit look."""
        return self.stable.read(grid) > 0 if self.stable else np.ones(grid.shape, bool)

    def edges(self, layer: Layer, values: np.ndarray, cell_m: float) -> np.ndarray:
        """Edges of smoothed values. Only between two DSMs does it count which side is the higher."""
        return edges.field(values, cell_m if isinstance(layer, Dsm) else None, signed=self.heights)

    def local(self, grid: Grid) -> Affine:
        """From a grid's array indices (column, row) to metres from the centre."""
        return self.unmoved.to_local @ grid.transform @ Affine.translation(0.5, 0.5)


def spread(grid: Grid, side: int) -> Iterator[Grid]:
    """Equal tiles of a grid, at most `side` cells across, in an order whose every start is well spread."""
    across, down = -(-grid.width // side), -(-grid.height // side)
    width, height = grid.width // across, grid.height // down
    seen = set()
    for step in count():
        col, row = int((0.5 + step / _PLASTIC) % 1 * across), int((0.5 + step / _PLASTIC**2) % 1 * down)
        if (col, row) not in seen:
            seen.add((col, row))
            yield grid.window(Window(col * grid.width // across, row * grid.height // down, width, height))
        if len(seen) == across * down:
            return


def mapped(transform: Affine, points: np.ndarray) -> np.ndarray:
    x, y = transform @ (points.real, points.imag)
    return x + 1j * y


@dataclass(frozen=True)
class Patches:
    """Smoothed patches of one date with their margins, as (patches, rows, columns)."""

    scene: Scene
    layer: Layer
    values: np.ndarray

    @cached_property
    def edges(self) -> np.ndarray:
        flat = self.values.reshape(-1, self.values.shape[2])
        return self.scene.edges(self.layer, flat, self.scene.grid.cell_m).reshape(self.values.shape)


@dataclass(frozen=True)
class Sample:
    """Patches spread over a region. AFTER is moved across by `correction`, but not lifted."""

    scene: Scene
    correction: Correction
    grids: list[Grid]
    before: Patches
    after: Patches
    usable: np.ndarray  # known in BEFORE, allowed by the stable mask, and not in a margin

    @classmethod
    def of(cls, scene: Scene, correction: Correction, region: Grid | None = None) -> Self | None:
        """A bounded number of patches that both dates surveyed, if there are any."""
        region = scene.covered(region or scene.grid, correction)
        if region is None:
            return None
        side = min(max(math.ceil(math.sqrt(region.width * region.height) / 4), SQUARE), _PATCH)
        wanted = 36 if scene.heights else 64

        def read(tile: Grid) -> tuple[Grid, np.ndarray, np.ndarray, np.ndarray] | None:
            grid = tile.padded(MARGIN)
            usable = np.pad(scene.trusted(tile), MARGIN)
            if (
                not usable.any()
                or not (usable := usable & np.isfinite(old := _read(scene.before, grid))).any()
            ):
                return None
            new = _read(scene.after, correction.source_grid(grid))
            return (grid, old, new, usable) if np.isfinite(new[usable]).any() else None

        # Open country says little about position, so a few more patches are sought where it prevails.
        kept: list[tuple[Grid, np.ndarray, np.ndarray, np.ndarray]] = []
        tiles, seen, telling = spread(region, side), 0, 0
        while (seen < wanted or (telling < wanted // 3 and seen < 6 * wanted)) and (
            batch := list(islice(tiles, wanted))
        ):
            with closing(iter(patch for _, patch in run_each(batch, read, "sampling") if patch)) as patches:
                for patch in patches:
                    relief = not scene.heights or edges.walls(patch[1][::2, ::2]).any()
                    if seen < wanted or (relief and telling < wanted // 3):
                        kept.append(patch)
                        telling += bool(relief)
                    seen += 1
        if not kept:
            return None
        grids, old, new, usable = zip(*kept, strict=True)
        before, after = (
            Patches(scene, scene.before, np.stack(old)),
            Patches(scene, scene.after, np.stack(new)),
        )
        return cls(scene, correction, list(grids), before, after, np.stack(usable))

    def moved(self, correction: Correction) -> Self:
        """The same patches, with AFTER read again under another correction."""
        if correction.forward == self.correction.forward:
            return replace(self, correction=correction)
        grids = [correction.source_grid(grid) for grid in self.grids]
        values = [
            patch for _, patch in run_each(grids, lambda grid: _read(self.scene.after, grid), "sampling")
        ]
        return replace(self, correction=correction, after=replace(self.after, values=np.stack(values)))

    @cached_property
    def _black(self) -> np.ndarray:
        _, height, width = self.usable.shape
        rows, cols = (
            (np.arange(n) - MARGIN) // max(1, min(SQUARE, (n - 2 * MARGIN) // 2)) for n in (height, width)
        )
        return (rows[:, None] + cols) % 2 == 0

    @property
    def fitted(self) -> np.ndarray:
        return self.usable & self._black

    @property
    def held_out(self) -> np.ndarray:
        return self.usable & ~self._black

    @cached_property
    def axes(self) -> Affine:
        """From a step in cells to one in metres."""
        return self.scene.grid.to_metres

    @cached_property
    def _corners(self) -> np.ndarray:
        return np.array([complex(*(self.scene.local(grid) @ (0, 0))) for grid in self.grids])

    @property
    def centres(self) -> np.ndarray:
        _, height, width = self.usable.shape
        return self._corners + complex(*(self.axes @ ((width - 1) / 2, (height - 1) / 2)))

    def places(self, cells: np.ndarray) -> np.ndarray:
        """Where cells lie, given their flat indices."""
        patch, row, col = np.unravel_index(cells, self.usable.shape)
        return self._corners[patch] + mapped(self.axes, col + 1j * row)

    def offsets(
        self, places: np.ndarray, shift: np.ndarray | complex, turn: np.ndarray | float
    ) -> np.ndarray:
        """How many cells from each place AFTER is read, if it is to be turned (in radians) and shifted more."""
        return mapped(~self.axes, (places - shift) * np.exp(-1j * turn) - places)


def thinned(mask: np.ndarray, most: int) -> np.ndarray:
    """The flat indices of at most so many true cells, evenly spread."""
    cells = np.flatnonzero(mask)
    return cells if cells.size <= most else cells[np.linspace(0, cells.size - 1, most).astype(np.intp)]


def _read(layer: Layer, grid: Grid) -> np.ndarray:
    return edges.smooth(layer.read(grid, "bilinear"))
