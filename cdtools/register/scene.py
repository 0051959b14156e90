"""Two layers to be matched, on a lattice that both resolve."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np
from affine import Affine
from rasterio.windows import Window

from cdtools.kinds import UNKNOWN
from cdtools.register import edges
from cdtools.survey.correction import Correction, mapped
from cdtools.survey.grid import Grid
from cdtools.survey.labels import Labels
from cdtools.survey.layer import Dsm, Layer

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
    stable: Labels | None = None

    @property
    def heights(self) -> bool:
        return isinstance(self.before, Dsm) and isinstance(self.after, Dsm)

    @cached_property
    def grid(self) -> Grid:
        """The extent in cells that both layers resolve."""
        own_m = self.extent.cell_m
        finest_m = min(_FINEST_M, own_m * math.sqrt(self.extent.width * self.extent.height) / 256)
        cell_m = own_m * max(1, math.floor(finest_m / own_m + 1e-6))
        coarser_m = max(self.before.detail_m, self.after.detail_m)
        return self.extent.with_cell(coarser_m if coarser_m > 1.1 * cell_m else cell_m)

    @cached_property
    def axes(self) -> Affine:
        """From a step in cells to one in metres."""
        return self.grid.to_metres

    def offsets(self, arms: np.ndarray, shift: np.ndarray | complex, turn: np.ndarray | float) -> np.ndarray:
        """How many cells away to read AFTER, to turn it in radians about the arms' origin and shift it."""
        return mapped(~self.axes, (arms - shift) * np.exp(-1j * turn) - arms)

    def covered(self, grid: Grid, correction: Correction) -> Grid | None:
        """The part of a grid that AFTER covers once corrected."""
        window = grid.clip(correction.source_grid(grid).cover(self.after.grid))
        return grid.window(window) if window else None

    def trusted(self, grid: Grid) -> np.ndarray:
        """Where the user's mask of stable ground lets a fit look."""
        if self.stable is None:
            return np.ones(grid.shape, bool)
        codes = self.stable.codes(grid)
        return (codes > 0) & (codes != UNKNOWN)

    def edges(self, layer: Layer, values: np.ndarray, cell_m: float) -> np.ndarray:
        """Edges of smoothed values. Only between two DSMs does it count which side is the higher."""
        return edges.field(values, cell_m if isinstance(layer, Dsm) else None, signed=self.heights)

    def local(self, grid: Grid) -> Affine:
        """From a grid's array indices (column, row) to metres from the centre."""
        return self.unmoved.to_local @ grid.transform @ Affine.translation(0.5, 0.5)


def spread(grid: Grid, side: int) -> Iterator[Window]:
    """Equal tiles of a grid, at most `side` cells across, in an order whose every start is well spread."""
    across, down = -(-grid.width // side), -(-grid.height // side)
    width, height = grid.width // across, grid.height // down
    seen = set()
    for step in count():
        col, row = int((0.5 + step / _PLASTIC) % 1 * across), int((0.5 + step / _PLASTIC**2) % 1 * down)
        if (col, row) not in seen:
            seen.add((col, row))
            yield Window(col * grid.width // across, row * grid.height // down, width, height)
        if len(seen) == across * down:
            return
