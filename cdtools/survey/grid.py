"""Where cells lie, and how large they are on the ground."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from affine import Affine
from rasterio import warp
from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.windows import Window

_WGS84_RADIUS_M, _WGS84_E2 = 6378137.0, 0.00669437999014
_SNAP_CELLS = 1e-3


@dataclass(frozen=True)
class Grid:
    """A lattice of cells. `unit_m` is the ground length of one CRS unit along x and along y.

    An image without georeferencing has a transform in assumed metres, and `georeferenced` false.
    """

    crs: CRS | None
    transform: Affine
    width: int
    height: int
    unit_m: tuple[float, float] = (1.0, 1.0)
    georeferenced: bool = True
    pixel_is_point: bool = field(default=False, compare=False)  # only a tag to pass on: `transform` is of corners

    @classmethod
    def of(cls, crs: CRS | None, transform: Affine, width: int, height: int) -> Self:
        x, y = transform @ (width / 2, height / 2)
        return cls(crs, transform, width, height, _unit_m(crs, x, y) if crs else (1.0, 1.0))

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def centre(self) -> tuple[float, float]:
        return self.transform @ (self.width / 2, self.height / 2)

    @cached_property
    def to_metres(self) -> Affine:
        """From (column, row) to metres east and north of the first corner."""
        t = self.transform
        return Affine.scale(*self.unit_m) @ Affine(t.a, t.b, 0, t.d, t.e, 0)

    @cached_property
    def cell_sides_m(self) -> tuple[float, float]:
        m = self.to_metres
        return math.hypot(m.a, m.d), math.hypot(m.b, m.e)

    @cached_property
    def cell_area_m2(self) -> float:
        return abs(self.to_metres.determinant)

    @property
    def cell_m(self) -> float:
        return math.sqrt(self.cell_area_m2)

    @property
    def file_transform(self) -> Affine:
        """The transform that outputs carry: pixels, where the input had no georeferencing."""
        return self.transform if self.georeferenced else Affine.identity()

    @cached_property
    def _inverse(self) -> Affine:
        return ~self.transform

    def cells(self, length_m: float) -> int:
        """How many cells cover a length in any direction."""
        return math.ceil(length_m / min(self.cell_sides_m) - _SNAP_CELLS)

    def window(self, window: Window) -> Self:
        """A part of this lattice, which may reach beyond the grid."""
        transform = self.transform @ Affine.translation(window.col_off, window.row_off)
        return replace(self, transform=transform, width=int(window.width), height=int(window.height))

    def padded(self, cells: int) -> Self:
        return self.window(Window(-cells, -cells, self.width + 2 * cells, self.height + 2 * cells))

    def with_cell(self, cell_m: float) -> Self:
        """The same extent, axes and first corner, in square cells of another size."""
        across, down = (cell_m / side for side in self.cell_sides_m)
        return replace(
            self,
            transform=self.transform @ Affine.scale(across, down),
            width=max(1, math.ceil(self.width / across - _SNAP_CELLS)),
            height=max(1, math.ceil(self.height / down - _SNAP_CELLS)),
        )

    def affine_to(self, other: "Grid") -> Affine | None:
        """From this grid's (column, row) to another's, or None if that takes a reprojection."""
        if self.crs and other.crs and not _same_crs(self.crs, other.crs):
            return None
        return other._inverse @ self.transform

    def offset_in(self, other: "Grid") -> tuple[int, int] | None:
        """The (column, row) of the first cell in another grid, if both share one lattice."""
        m = self.affine_to(other)
        if m is None:
            return None
        drift = max(abs(m.a - 1), abs(m.b), abs(m.d), abs(m.e - 1)) * max(self.shape)
        if max(drift, abs(m.c - round(m.c)), abs(m.f - round(m.f))) > _SNAP_CELLS:
            return None
        return round(m.c), round(m.f)

    def locate(self, cols: np.ndarray, rows: np.ndarray, other: "Grid") -> tuple[np.ndarray, np.ndarray]:
        """Where positions on this grid lie on another, in cells from its first corner."""
        if (m := self.affine_to(other)) is not None:
            return m @ (cols, rows)
        xs, ys = warp.transform(self.crs, other.crs, *(self.transform @ (cols.ravel(), rows.ravel())))
        return ~other.transform @ (np.reshape(xs, cols.shape), np.reshape(ys, cols.shape))

    def corners(self, transform: Affine) -> list[tuple[float, float]]:
        """Where a transform of its cells puts them."""
        return [transform @ (col, row) for col in (0, self.width) for row in (0, self.height)]

    def cover(self, other: "Grid") -> Window:
        """The window of this lattice that holds all of another grid. It may reach beyond this one."""
        steps = np.linspace(0, 1, 9)
        cols, rows = other.locate(*np.meshgrid(steps * other.width, steps * other.height), self)
        left, top = (math.floor(v.min() + _SNAP_CELLS) for v in (cols, rows))
        right, bottom = (math.ceil(v.max() - _SNAP_CELLS) for v in (cols, rows))
        return Window(left, top, max(right - left, 1), max(bottom - top, 1))

    def clip(self, window: Window) -> Window | None:
        """The part of a window inside the grid."""
        left, top = max(window.col_off, 0), max(window.row_off, 0)
        right = min(window.col_off + window.width, self.width)
        bottom = min(window.row_off + window.height, self.height)
        return Window(left, top, right - left, bottom - top) if right > left and bottom > top else None

    def overlap(self, other: "Grid") -> Self | None:
        """The part of this grid that another covers."""
        window = self.clip(self.cover(other))
        return self.window(window) if window else None

    def gap_m(self, other: "Grid") -> float:
        """The distance between the extents of two grids, 0 if they touch."""
        w = self.cover(other)
        across = max(w.col_off - self.width, -(w.col_off + w.width), 0)
        down = max(w.row_off - self.height, -(w.row_off + w.height), 0)
        return math.hypot(*(self.to_metres @ (across, down)))

    def union(self, others: Sequence["Grid"]) -> Self:
        """This lattice, grown to hold other grids."""
        covers = [self.cover(self), *map(self.cover, others)]
        left, top = min(w.col_off for w in covers), min(w.row_off for w in covers)
        right = max(w.col_off + w.width for w in covers)
        bottom = max(w.row_off + w.height for w in covers)
        return self.window(Window(left, top, right - left, bottom - top))


def on_earth(crs: CRS | None) -> bool:
    """Whether a CRS can be reprojected. A site's own grid cannot, any more than no CRS at all."""
    return bool(crs and (crs.is_projected or crs.is_geographic))


def _same_crs(first: CRS, second: CRS) -> bool:
    return first is second or not (on_earth(first) and on_earth(second)) or _equivalent(first.wkt, second.wkt)


@lru_cache(maxsize=64)
def _equivalent(first_wkt: str, second_wkt: str) -> bool:
    return first_wkt == second_wkt or CRS.from_wkt(first_wkt) == CRS.from_wkt(second_wkt)


def _unit_m(crs: CRS, x: float, y: float) -> tuple[float, float]:
    """Measure a CRS unit on the ellipsoid, since a Web Mercator metre is 0.6 m in Amsterdam."""
    if crs.is_geographic:
        east, north = _metres_per_radian(y * crs.units_factor[1])
        return east * crs.units_factor[1], north * crs.units_factor[1]
    nominal = crs.units_factor[1]
    if not crs.is_projected:
        return nominal, nominal
    lon, lat = np.radians(warp.transform(crs, "EPSG:4326", [x, x + 1, x], [y, y, y + 1]))
    east, north = _metres_per_radian(lat[0])
    along_x, along_y = np.hypot((lon[1:] - lon[0]) * east, (lat[1:] - lat[0]) * north)
    if not min(along_x, along_y) > 0:
        raise CRSError("the projection has no scale there")
    # Within a survey projection's own distortion, keep the metres that its users measure in.
    if max(abs(along_x / nominal - 1), abs(along_y / nominal - 1)) < 0.005:
        return nominal, nominal
    return float(along_x), float(along_y)


def _metres_per_radian(latitude: float) -> tuple[float, float]:
    if not abs(latitude) <= math.pi / 2:
        raise CRSError("its latitude is beyond the pole")
    w = 1 - _WGS84_E2 * math.sin(latitude) ** 2
    return _WGS84_RADIUS_M * math.cos(latitude) / w**0.5, _WGS84_RADIUS_M * (1 - _WGS84_E2) / w**1.5
