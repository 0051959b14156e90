"""The area of interest: the polygons outside which nothing is compared."""

import hashlib
import os
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import shapely
from affine import Affine
from rasterio import features
from rasterio.crs import CRS

from cdtools.errors import InputError
from cdtools.settings import PathArg
from cdtools.survey.grid import Grid


@dataclass(frozen=True)
class Aoi:
    """One shape in BEFORE's CRS. `path` is the user's file, or the copy that an earlier stage kept."""

    path: str = field(compare=False)
    wkb: bytes = field(repr=False)
    crs: CRS | None = field(compare=False)

    @classmethod
    def read(cls, path: PathArg, grid: Grid) -> Self:
        """The polygons and closed lines of a vector file. On an image without georeferencing they are in pixels."""
        from cdtools.survey.vectors import Polygons  # which writes through `outputs`, and so imports this module

        name = os.fspath(path)
        shapes = Polygons(name, grid.crs).table[0]
        if not np.isfinite(shapely.get_coordinates(shapes)).all():
            raise InputError(f"The polygons of {name} lie outside the CRS that it declares.")
        parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(shapes)))
        areas, lines = (parts[shapely.get_dimensions(parts) == dimensions] for dimensions in (2, 1))
        shape = shapely.union_all(areas) if areas.size else shapely.build_area(shapely.union_all(lines))
        if not (shape and shape.area):
            raise InputError(f"{name} has no polygons, so it gives --aoi no area.")
        if not grid.georeferenced:
            shape = transformed(grid.transform, shape)
        return cls(name, shapely.to_wkb(shapely.normalize(shape)), grid.crs)

    @classmethod
    def from_copy(cls, path: str, crs: CRS | None) -> Self:
        aoi = cls(path, Path(path).read_bytes(), crs)
        if not aoi.is_copy:
            raise InputError(f"{path} has changed since cdtools wrote it. Run the earlier stage again.")
        return aoi

    @cached_property
    def copy_name(self) -> str:
        """It stands for the shape, so a job is redone when that changes and not when its file is only saved again."""
        return f"aoi-{hashlib.sha256(self.wkb).hexdigest()[:12]}.wkb"

    @property
    def is_copy(self) -> bool:
        return os.path.basename(self.path) == self.copy_name

    def narrowed(self, other: "Aoi") -> "Aoi":
        """The part that a later stage's area shares with this one."""
        shared = shapely.intersection(*shapely.from_wkb([self.wkb, other.wkb]))
        if not shared.area:
            raise InputError(f"{other.path} lies outside the --aoi of the earlier stage.")
        return Aoi(other.path, shapely.to_wkb(shared.buffer(0)), self.crs)

    def crop(self, grid: Grid) -> Grid | None:
        """The smallest part of a grid that holds all of the area that lies on it."""
        inside = self._in_cells(grid)
        if not inside.area:
            return None
        left, top, right, bottom = inside.bounds
        return grid.overlap(
            Grid(grid.crs, grid.transform @ Affine(right - left, 0, left, 0, bottom - top, top), 1, 1, grid.unit_m)
        )

    def outside(self, grid: Grid) -> np.ndarray:
        """The cells whose centres are not in the area."""
        inside = self._in_cells(grid)
        if not inside.area:
            return np.ones(grid.shape, bool)
        return features.rasterize([inside], grid.shape, dtype="uint8") == 0

    def _in_cells(self, grid: Grid) -> shapely.Geometry:
        shape = transformed(~grid.transform, _in_crs(self, self.crs and self.crs.wkt, grid.crs and grid.crs.wkt))
        return shapely.clip_by_rect(shape, 0, 0, grid.width, grid.height)


@lru_cache(maxsize=8)
def _in_crs(aoi: Aoi, own_wkt: str | None, wkt: str | None) -> shapely.Geometry:
    from cdtools.survey.vectors import reprojected

    shapes = shapely.from_wkb([aoi.wkb])
    return shapes[0] if wkt in (None, own_wkt) else reprojected(shapes, aoi.crs, CRS.from_wkt(wkt))[0]


def transformed(transform: Affine, shapes: Any) -> Any:
    return shapely.transform(shapes, lambda xy: np.column_stack(transform @ tuple(xy.T)))
