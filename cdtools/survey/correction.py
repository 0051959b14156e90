"""The movement that puts AFTER on BEFORE. Registration fits it; a layer applies it as it is read."""

import cmath
import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import cv2
import numpy as np
from affine import Affine

from cdtools.survey.grid import Grid

_KNOTS = 129
_LARGEST = 1e9  # no coordinate or length on Earth comes near it, in any unit


@dataclass(frozen=True)
class Correction:
    """Turn AFTER anticlockwise about `centre`, then shift, tilt and bend it.

    `centre` is in BEFORE's CRS, one unit of which is `unit_m` metres east and north. The bend undoes
    doming and drift: a Chebyshev series over `bend_box_m`, level beyond it, kept within `bend_range_m`.
    Places and shifts are complex numbers: metres east + 1j * north of the centre.
    """

    centre: tuple[float, float]
    unit_m: tuple[float, float] = (1.0, 1.0)
    shift_m: tuple[float, float, float] = (0.0, 0.0, 0.0)
    rotation_deg: float = 0.0
    tilt: tuple[float, float] = (0.0, 0.0)  # metres added for each metre east and north of the centre
    bend_m: tuple[tuple[float, ...], ...] = ()  # coefficients by [degree east][degree north]
    bend_box_m: tuple[float, float, float, float] = (-1.0, -1.0, 1.0, 1.0)  # west, south, east, north
    bend_range_m: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """A KeyError, TypeError or ValueError unless the fields are those of a possible correction."""
        blank = asdict(cls((0.0, 0.0)))
        values = {name: np.array(value, float) for name, value in fields.items()}
        for name, array in values.items():
            fits = array.ndim == 2 or not array.size if name == "bend_m" else array.shape == np.shape(blank[name])
            if not (fits and np.all(np.abs(array) < _LARGEST)):
                raise ValueError(name)
        correction = cls(**{name: _tuples(array.tolist()) for name, array in values.items()})
        west, south, east, north = correction.bend_box_m
        if min(*correction.unit_m, east - west, north - south) < 1 / _LARGEST:
            raise ValueError("a length")
        return correction

    @cached_property
    def to_local(self) -> Affine:
        """From BEFORE's CRS to metres east and north of the centre."""
        return Affine.scale(*self.unit_m) @ Affine.translation(-self.centre[0], -self.centre[1])

    @property
    def to_bend_box(self) -> Affine:
        """From metres east and north of the centre to the bend's square, -1 to 1."""
        west, south, east, north = self.bend_box_m
        scale = Affine.scale(2 / (east - west), 2 / (north - south))
        return scale @ Affine.translation(-(west + east) / 2, -(south + north) / 2)

    @cached_property
    def forward(self) -> Affine:
        """From where AFTER's file puts a point to where it belongs, in BEFORE's CRS."""
        move = Affine.translation(*self.shift_m[:2]) @ Affine.rotation(self.rotation_deg)
        return ~self.to_local @ move @ self.to_local

    @property
    def up_m(self) -> float:
        """All that is added to the height of the point that AFTER's file puts at the centre."""
        return float(self.lift_at(np.array(complex(*self.shift_m[:2]))))

    def then(self, shift_m: complex, turn: float = 0.0, pivot: complex = 0j) -> Self:
        """This correction followed by a turn in radians about a pivot, and a shift."""
        total = complex((complex(*self.shift_m[:2]) - pivot) * cmath.exp(1j * turn) + pivot + shift_m)
        return replace(
            self, shift_m=(total.real, total.imag, self.shift_m[2]), rotation_deg=self.rotation_deg + math.degrees(turn)
        )

    def about(self, centre: tuple[float, float]) -> Self:
        """The same correction, told about another centre."""
        x, y = self.to_local @ centre
        east, north = self.to_local @ self.forward @ centre
        box = self.bend_box_m
        return replace(
            self,
            centre=centre,
            shift_m=(east - x, north - y, self.shift_m[2] + self.tilt[0] * x + self.tilt[1] * y),
            bend_box_m=(box[0] - x, box[1] - y, box[2] - x, box[3] - y),
        )

    def source_grid(self, grid: Grid) -> Grid:
        """Where to read AFTER so that it lands on a grid in BEFORE's CRS."""
        return replace(grid, transform=~self.forward @ grid.transform)

    def lift_at(self, places: np.ndarray) -> np.ndarray:
        """What to add to AFTER's heights at places that it has been moved to."""
        lift = self.shift_m[2] + self.tilt[0] * places.real + self.tilt[1] * places.imag
        if not self.bend_m:
            return lift
        boxed = mapped(self.to_bend_box, places)
        return lift + _bend(self, boxed.real, boxed.imag)

    def lift_m(self, grid: Grid) -> np.ndarray:
        """What to add to AFTER's heights on a grid, in a shape that broadcasts to it."""
        m = self.to_local @ grid.transform @ Affine.translation(0.5, 0.5)
        east, north = self.tilt
        across = (east * m.a + north * m.d) * np.arange(grid.width) + east * m.c + north * m.f + self.shift_m[2]
        down = (east * m.b + north * m.e) * np.arange(grid.height)
        lift = across.astype(np.float32) + down.astype(np.float32)[:, None]
        if self.bend_m:
            to_knots = Affine.scale((_KNOTS - 1) / 2) @ Affine.translation(1, 1) @ self.to_bend_box @ m
            lift += cv2.warpAffine(
                _bend_knots(self),
                np.reshape(to_knots[:6], (2, 3)),
                (grid.width, grid.height),
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderMode=cv2.BORDER_REPLICATE,
            )
        return lift


def mapped(transform: Affine, points: np.ndarray) -> np.ndarray:
    """Apply a transform to points written as x + 1j * y."""
    t = transform
    return complex(t.a, t.d) * points.real + complex(t.b, t.e) * points.imag + complex(t.c, t.f)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _bend(correction: Correction, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    series = np.polynomial.chebyshev.chebval2d(np.clip(x, -1, 1), np.clip(y, -1, 1), correction.bend_m)
    return np.clip(series, *correction.bend_range_m)


@lru_cache(maxsize=4)
def _bend_knots(correction: Correction) -> np.ndarray:
    """The bend as a small image, since interpolating one costs a fraction of summing the series."""
    steps = np.linspace(-1, 1, _KNOTS)
    return _bend(correction, *np.meshgrid(steps, steps)).astype(np.float32)
