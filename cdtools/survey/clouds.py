"""Point clouds as layers: a DSM and, where the points have colour, an orthophoto."""

import math
import threading
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from affine import Affine

from cdtools.errors import InputError
from cdtools.settings import CELL_SIZE_M
from cdtools.survey import gdal, units
from cdtools.survey.grid import Grid
from cdtools.survey.gridding import gridded
from cdtools.survey.layer import Dsm, Layer, Ortho
from cdtools.survey.points import Header, read_header, read_points
from cdtools.survey.source import Source, parse_crs, require_size

_WIDEST_SPACING_M = 20.0
_gridding = threading.Lock()


class _OfPoints(Layer):
    """A layer whose files are clouds. It is gridded when it is first read."""

    @property
    def files(self) -> list[str]:
        return list(self.paths)

    @property
    def declared(self) -> list[object]:
        return []  # a cloud's header is part of its content

    @property
    def lasting(self) -> bool:
        return False


@dataclass(frozen=True)
class Cloud(_OfPoints, Dsm):
    """A cloud, or adjacent tiles of one."""

    classes: tuple[int, ...] = ()  # if given, only points of these classes count
    colours: tuple[str, ...] = ()  # gridded in the same pass as the heights, for `image`

    def __post_init__(self) -> None:
        vars(self)["_rasters"] = []  # not a field: a moved copy shares it, and one with other fields does not

    @property
    def image(self) -> "CloudImage | None":
        return CloudImage(self.paths, self.crs, cell_size_m=self.cell_size_m, cloud=self) if self.colours else None

    @cached_property
    def headers(self) -> list[Header]:
        return [read_header(path) for path in self.paths]

    @cached_property
    def grid(self) -> Grid:
        crs = parse_crs(self.crs) or next((header.crs for header in self.headers if header.crs), None)
        if not self.crs and any(header.crs and header.crs != crs for header in self.headers):
            raise InputError(f"The tiles of {self.name} are in different CRSs. Reproject them to one.")
        bounds = np.array([header.bounds for header in self.headers])
        (west, south), (east, north) = bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)
        with gdal.failing_as(InputError, f"{self.name} lies outside its CRS"):
            unit_m = Grid.of(crs, Affine.translation((west + east) / 2, (south + north) / 2), 0, 0).unit_m
        area_m2 = np.prod((bounds[:, 2:] - bounds[:, :2]) * unit_m, axis=1).sum()
        spacing_m = math.sqrt(area_m2 / sum(header.points for header in self.headers))
        if spacing_m > _WIDEST_SPACING_M:
            raise InputError(
                f"The bounds of {self.name} leave its points {spacing_m:.3g} m apart; the limit is "
                f"{_WIDEST_SPACING_M:g} m. Remove stray points, repair its header, or name its CRS."
            )
        # Cells much finer than the point spacing would be mostly gaps.
        cell_m = self.cell_size_m or (CELL_SIZE_M if spacing_m < 0.9 else 1.0 if spacing_m < 1.8 else 2.0)
        across, down = cell_m / unit_m[0], cell_m / unit_m[1]
        require_size(self.name, (east - west) / across * (north - south) / down)
        left, top = math.floor(west / across) * across, math.ceil(north / down) * down
        width, height = max(1, math.ceil((east - left) / across)), max(1, math.ceil((top - south) / down))
        return Grid(crs, Affine(across, 0, left, 0, -down, top), width, height, unit_m)

    @cached_property
    def units_m(self) -> list[float]:
        return [units.height_unit_m(self.name, self.z_unit, header.z_unit, self.grid.crs) for header in self.headers]

    @property
    def z_unit_m(self) -> float:
        if len(set(self.units_m)) > 1:
            raise InputError(f"The tiles of {self.name} have different height units. Convert them to one.")
        return self.units_m[0]

    def _unit_m(self, source: Source) -> float:
        return 1.0  # gridding has converted the heights

    @cached_property
    def sources(self) -> list[Source]:
        return self.rasters()[:1]

    def rasters(self) -> list[Source]:
        """The heights, then any colours."""
        rasters = vars(self)["_rasters"]
        with _gridding:
            if not rasters:
                colours = () if self.classes else self.colours
                chunks = (chunk for path in self.paths for chunk in read_points(path, self.classes, colours))
                rasters += gridded(self.name, chunks, self.grid, self.z_unit_m, colours)
        return rasters


@dataclass(frozen=True)
class CloudImage(_OfPoints, Ortho):
    """The colour of a cloud's highest returns."""

    cloud: Cloud = field(kw_only=True, repr=False)

    @cached_property
    def grid(self) -> Grid:
        return self.cloud.grid

    @cached_property
    def sources(self) -> list[Source]:
        return self.cloud.rasters()[1:]

    @property
    def colours(self) -> tuple[str, ...]:
        return self.cloud.colours
