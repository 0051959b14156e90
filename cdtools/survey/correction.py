"""The movement that puts AFTER on BEFORE. Registration fits it; a layer applies it as it is read."""

from dataclasses import dataclass, replace

import numpy as np
from affine import Affine

from cdtools.survey.grid import Grid


@dataclass(frozen=True)
class Correction:
    """Turn AFTER anticlockwise about `centre`, then shift and tilt it.

    `centre` is in BEFORE's CRS, one unit of which is `unit_m` metres east and north.
    """

    centre: tuple[float, float]
    unit_m: tuple[float, float] = (1.0, 1.0)
    shift_m: tuple[float, float, float] = (0.0, 0.0, 0.0)
    rotation_deg: float = 0.0
    tilt: tuple[float, float] = (0.0, 0.0)  # metres added for each metre east and north of the centre

    @property
    def to_local(self) -> Affine:
        """From BEFORE's CRS to metres east and north of the centre."""
        return Affine.scale(*self.unit_m) @ Affine.translation(-self.centre[0], -self.centre[1])

    @property
    def forward(self) -> Affine:
        """From where AFTER's file puts a point to where it belongs, in BEFORE's CRS."""
        move = Affine.translation(*self.shift_m[:2]) @ Affine.rotation(self.rotation_deg)
        return ~self.to_local @ move @ self.to_local

    def source_grid(self, grid: Grid) -> Grid:
        """Where to read AFTER so that it lands on a grid in BEFORE's CRS."""
        return replace(grid, transform=~self.forward @ grid.transform)

    def lift_m(self, grid: Grid) -> np.ndarray:
        """What to add to AFTER's heights on a grid, in a shape that broadcasts to it."""
        m = self.to_local @ grid.transform @ Affine.translation(0.5, 0.5)
        east, north = self.tilt
        across = (
            (east * m.a + north * m.d) * np.arange(grid.width) + east * m.c + north * m.f + self.shift_m[2]
        )
        down = (east * m.b + north * m.e) * np.arange(grid.height)
        return across.astype(np.float32) + down.astype(np.float32)[:, None]
