"""A layer of a survey: one file or a mosaic of tiles, read onto any grid."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
from rasterio.windows import Window

from cdtools.errors import InputError
from cdtools.messages import warn
from cdtools.survey import gdal, units
from cdtools.survey.aoi import Aoi
from cdtools.survey.bands import Bands, identify, white_level
from cdtools.survey.correction import Correction
from cdtools.survey.grid import Grid
from cdtools.survey.resample import Method, resample
from cdtools.survey.source import Source


@dataclass(frozen=True)
class Layer:
    """One band of plain values, such as a mask. The fields are all that is needed to open it again."""

    paths: tuple[str, ...]
    crs: str | None = None
    nodata: float | None = None
    cell_size_m: float | None = None
    bidx: int | None = None
    correction: Correction | None = None
    surveyed_cell_m: float | None = None  # the cell size of the survey that these files were resampled from
    aoi: Aoi | None = field(default=None, kw_only=True, repr=False)  # outside it, once corrected, cells are unknown
    offline: bool = field(default=False, kw_only=True, repr=False)  # lineage named the files, and not the user

    method: ClassVar[Method] = "nearest"

    @property
    def name(self) -> str:
        more = len(self.paths) - 1
        return f"{self.paths[0]} (and {more} more tiles)" if more else self.paths[0]

    @cached_property
    def sources(self) -> list[Source]:
        return [Source(path, self.crs, self.nodata, self.cell_size_m, offline=self.offline) for path in self.paths]

    @cached_property
    def grid(self) -> Grid:
        """The layer's own grid, where its files put it: `correction` does not move it."""
        first, *others = (source.grid for source in self.sources)
        return first.union(others) if others else first

    @property
    def detail_m(self) -> float:
        """The size of the smallest thing that it can show."""
        return max(self.grid.cell_m, self.surveyed_cell_m or 0)

    @property
    def files(self) -> list[str]:
        """Every file whose content matters, such as a VRT's members and world files."""
        return [file for source in self.sources for file in source.files if not file.endswith(".aux.xml")]

    @property
    def declared(self) -> list[object]:
        """What the files say of themselves. Any of it may come from an `.aux.xml`, which is not among `files`."""
        grids = [(source.grid.transform[:6], source.grid.crs and source.grid.crs.wkt) for source in self.sources]
        return [*grids, *((each.nodata, each.scales, each.offsets, each.units) for each in self.sources)]

    @property
    def lasting(self) -> bool:
        """Whether a later stage can read these files again, cheaply and with no connection."""
        return not any(gdal.is_virtual(file) for file in self.files)

    @property
    def count(self) -> int:
        return 1

    def corrected(self, correction: Correction | None) -> Self:
        """This layer moved by a correction, in place of any that it had. Open files are shared."""
        return self._sharing(correction=correction)

    def within(self, aoi: Aoi | None) -> Self:
        """This layer known only inside an area, in place of any that it had. Open files are shared."""
        return self._sharing(aoi=aoi)

    def _sharing(self, **changes: Any) -> Self:
        other = replace(self)
        vars(other).update(vars(self) | changes)
        return other

    def read(self, grid: Grid, method: Method | None = None) -> np.ndarray:
        """Float32 (rows, columns) on a grid, NaN where unknown."""
        return self.read_bands(grid, method)[0]

    def read_bands(self, grid: Grid, method: Method | None = None) -> np.ndarray:
        values = self._mosaic(self.correction.source_grid(grid) if self.correction else grid, method)
        if self.aoi:
            np.copyto(values, np.nan, where=self.aoi.outside(grid))
        return values

    def _mosaic(self, grid: Grid, method: Method | None) -> np.ndarray:
        values = None
        with gdal.failing_as(InputError, f"{self.name} cannot be placed on the other survey's grid"):
            for source in self.sources:
                if source.grid.overlap(grid):
                    tile = resample(partial(self._window, source), source.grid, grid, method or self.method)
                    values = tile if values is None else np.where(np.isnan(values), tile, values)
        return np.full((self.count, *grid.shape), np.nan, np.float32) if values is None else values

    def _window(self, source: Source, window: Window) -> np.ndarray:
        band = self.bidx or 1
        if band > source.count:
            raise InputError(f"--bidx is {band}, but {source.name} has {source.count} band(s).")
        last_is_alpha = band < source.count == 2 and source.colours[1].name == "alpha"
        return source.read(window, (band,), 2 if last_is_alpha else None)


@dataclass(frozen=True)
class Dsm(Layer):
    """Surface heights, read in metres."""

    z_unit: str | None = None

    method: ClassVar[Method] = "walls"

    @property
    def z_unit_m(self) -> float:
        """Metres in one unit of the first file's heights."""
        return self._unit_m(self.sources[0])

    def read_bands(self, grid: Grid, method: Method | None = None) -> np.ndarray:
        heights = super().read_bands(grid, method)
        if self.correction:
            heights += self.correction.lift_m(grid)
        return heights

    def _window(self, source: Source, window: Window) -> np.ndarray:
        heights = super()._window(source, window)
        if (unit_m := self._unit_m(source)) != 1:
            heights *= unit_m
        return heights

    def _unit_m(self, source: Source) -> float:
        declared = source.units[min(self.bidx or 1, source.count) - 1]
        return units.height_unit_m(source.name, self.z_unit, declared, source.grid.crs)


@dataclass(frozen=True)
class Ortho(Layer):
    """An orthophoto. `read_bands` gives the bands named in `colours`, with white at 1."""

    bands: str | None = None

    method: ClassVar[Method] = "bilinear"

    @cached_property
    def _bands(self) -> Bands:
        return identify(self.sources[0], self.bands)

    @property
    def colours(self) -> tuple[str, ...]:
        """Those of red, green, blue and nir that it has, in that order."""
        return tuple(self._bands.colours)

    @property
    def count(self) -> int:
        return len(self.colours)

    @cached_property
    def white(self) -> float:
        spread = self.sources[:: max(1, len(self.sources) // 8)]
        return max(white_level(source, self._bands) for source in spread)

    def read(self, grid: Grid, method: Method | None = None) -> np.ndarray:
        """Brightness: the mean of the visible bands."""
        return self.read_bands(grid, method)[: self.count - ("nir" in self.colours)].mean(axis=0)

    def _window(self, source: Source, window: Window) -> np.ndarray:
        if source.palette:
            table = np.full((max(source.palette) + 2, 3), np.nan, np.float32)
            for code, (*colour, opacity) in source.palette.items():
                table[code] = np.divide(colour, 255) if opacity else np.nan
            codes = np.nan_to_num(source.read(window)[0], nan=-1).astype(np.intp)
            return np.ascontiguousarray(table.T[:, np.minimum(codes, len(table) - 1)])
        values = source.read(window, tuple(self._bands.colours.values()), self._bands.alpha)
        if source.collar is not None:
            warn(f"{self.name} is padded with {source.collar}, so cells of that colour are unknown. See --nodata.")
            np.copyto(values, np.nan, where=(values[:3] == source.collar).all(axis=0))
        values /= self.white
        return values
