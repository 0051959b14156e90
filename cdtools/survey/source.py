"""One raster file: its header, and its windows with every kind of nodata as NaN."""

import os
import threading
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
import rasterio
from affine import Affine
from rasterio.crs import CRS
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import DatasetReader
from rasterio.windows import Window

from cdtools.errors import InputError
from cdtools.settings import CELL_SIZE_M
from cdtools.survey import gdal, npz
from cdtools.survey.grid import Grid

RASTER_SUFFIXES = (
    *(".tif", ".tiff", ".vrt", ".npz", ".asc", ".img", ".jp2", ".png", ".jpg", ".jpeg"),
    *(".bil", ".flt", ".ecw", ".sid", ".webp"),
)
MAX_CELLS = 10**11
MAX_BANDS = 64
FINEST_CELL_M, COARSEST_CELL_M = 0.001, 1000.0
_SAMPLE_CELLS, _KEPT_CELLS, _CORNER_CELLS = 256, 8000, 4
# No surveyed height, height change or reflectance lies outside these, in feet or metres; the usual
# untagged fill values (-9999, -32767, -32768, 3.4e38) all do.
_LOWEST, _HIGHEST = -9000.0, 1e8
_PACKED_FILLS = (-32767, -32768)


class Source:
    """A raster that GDAL reads, or an NPZ. `crs` and `nodata` override what the file declares."""

    def __init__(
        self,
        path: str,
        crs: str | None = None,
        nodata: float | None = None,
        cell_size_m: float | None = None,
        scratch: gdal.Scratch | None = None,
        offline: bool = False,
    ) -> None:
        self.path = self.name = path
        self._scratch = scratch  # held so that a temporary file outlives its reader
        self._lock = threading.Lock()
        self._connections = gdal.offline if offline else nullcontext
        require_file(path)
        if path.lower().endswith(".npz"):
            require_size(path, *npz.claimed_size(path))
            self._scratch = gdal.Scratch()
            self.path = str(self._scratch.path)
            npz.to_geotiff(path, self.path)
        with gdal.environment(), self._connections(), gdal.failing_as(InputError, f"{path} is not a readable raster"):
            file = _dataset(self)
            require_size(path, file.width * file.height, file.count)
            self.count: int = file.count
            if "complex" in file.dtypes[0] or len(set(file.dtypes)) > 1:
                raise InputError(f"{path} has complex or mixed types of band. Convert it with gdal_translate -ot.")
            self.dtype = np.dtype(file.dtypes[0])
            self.colours: tuple[ColorInterp, ...] = file.colorinterp
            self.descriptions: tuple[str | None, ...] = file.descriptions
            self.units: tuple[str | None, ...] = file.units
            self.scales: tuple[float, ...] = file.scales
            self.offsets: tuple[float, ...] = file.offsets
            self.tags: dict[str, str] = file.tags() | file.tags(ns=npz.TAG_PREFIX)
            self.nodata: float | None = file.nodata if nodata is None else nodata
            self.palette = file.colormap(1) if self.colours[0] == ColorInterp.palette else None
            self.files: list[str] = file.files if self.path == path else [path]
            flags = file.mask_flag_enums[0]
            self._has_mask_band = MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags
            self.grid = _grid(file, path, parse_crs(crs) or file.crs or None, cell_size_m)

    def read(self, window: Window, bands: tuple[int, ...] = (1,), alpha: int | None = None) -> np.ndarray:
        """Float32 (bands, rows, columns) with the file's scale applied. The window may reach beyond it."""
        inside = self.grid.clip(window)
        if inside == window:
            return self._values(window, bands, alpha)
        values = np.full((len(bands), window.height, window.width), np.nan, np.float32)
        if inside:
            row, col = inside.row_off - window.row_off, inside.col_off - window.col_off
            values[:, row : row + inside.height, col : col + inside.width] = self._values(inside, bands, alpha)
        return values

    def patches(self) -> Iterator[np.ndarray]:
        """Every band at full detail in up to nine windows spread over the file, to judge its content by."""
        width, height = (min(side, _SAMPLE_CELLS) for side in (self.grid.width, self.grid.height))
        cols, rows = (
            sorted({round((side - part) * place) for place in (0.1, 0.5, 0.9)})
            for side, part in ((self.grid.width, width), (self.grid.height, height))
        )
        bands = tuple(range(1, self.count + 1))
        return (self.read(Window(col, row, width, height), bands) for row in rows for col in cols)

    @cached_property
    def sample(self) -> np.ndarray:
        """Some thousands of known cells from `patches`, as (bands, cells)."""
        cells = np.concatenate([patch.reshape(self.count, -1)[:, ::7] for patch in self.patches()], axis=1)
        cells = cells[:, ~np.isnan(cells).any(axis=0)]
        return cells[:, :: 1 + cells.shape[1] // _KEPT_CELLS].copy()

    @cached_property
    def collar(self) -> int | None:
        """Pure black or white, if an image was padded with it. One white corner may be a roof in the sun."""
        if self.nodata is not None:
            return None
        width, height = (min(side, _CORNER_CELLS) for side in (self.grid.width, self.grid.height))
        visible = (1, 2, 3) if self.count >= 3 else (1,)
        corners = [
            self.read(Window(col, row, width, height), visible)
            for row in (0, self.grid.height - height)
            for col in (0, self.grid.width - width)
        ]
        fills = {0: 1} | ({int(np.iinfo(self.dtype).max): 2} if self.dtype.kind == "u" else {})
        return next(
            (fill for fill, least in fills.items() if np.equal(corners, fill).all((1, 2, 3)).sum() >= least), None
        )

    def _values(self, window: Window, bands: tuple[int, ...], alpha: int | None) -> np.ndarray:
        # One handle for all threads, so that they share GDAL's cache and each tile is decoded once.
        with self._lock, self._connections(), gdal.failing_as(InputError, f"{self.name} is damaged or incomplete"):
            file = _dataset(self)
            raw = file.read(bands, window=window)
            mask = file.read_masks(1, window=window) if self._has_mask_band else None
            opacity = file.read(alpha, window=window) if alpha else None
        with np.errstate(over="ignore"):
            # In an image one band alone may reach the nodata value, in a shadow or a highlight.
            unknown = (raw == self.nodata).all(axis=0) if self.nodata is not None else np.zeros(raw.shape[1:], bool)
            values = raw.astype(np.float32, copy=False)
        for cover in (mask, opacity):
            if cover is not None:
                unknown |= cover == 0
        for band, index in zip(values, bands, strict=True):
            scale, offset = self.scales[index - 1], self.offsets[index - 1]
            if (scale, offset) != (1, 0):
                unknown |= np.isin(band, _PACKED_FILLS)
                band *= scale
                band += offset
            if self.dtype.kind != "u" or self.dtype.itemsize > 2:
                unknown |= (band < _LOWEST) | (band > _HIGHEST)
        np.copyto(values, np.nan, where=unknown)
        return values


def require_file(path: str) -> None:
    if not gdal.is_virtual(path) and not os.path.exists(path):
        raise InputError(f"{path} does not exist.")


def require_size(path: str, cells: float, bands: int = 1) -> None:
    if not cells <= MAX_CELLS:
        raise InputError(f"{path} spans {cells:.3g} cells; the limit is {MAX_CELLS:.0e}. Split it into parts.")
    if not 1 <= bands <= MAX_BANDS:
        raise InputError(f"{path} has {bands} bands; cdtools reads from 1 to {MAX_BANDS}.")


def parse_crs(text: str | None) -> CRS | None:
    with gdal.environment(), gdal.failing_as(InputError, f"{text} is not a known CRS"):
        return CRS.from_user_input(text) if text else None


@lru_cache(maxsize=48)  # a mosaic may have more tiles than a process may have open files
def _dataset(source: Source) -> DatasetReader:
    # An absolute path cannot be mistaken for a driver's connection string.
    return rasterio.open(source.path if gdal.is_virtual(source.path) else os.path.abspath(source.path))


def close_all() -> None:
    """Let go of every open file. Sources open theirs again when they are next read."""
    _dataset.cache_clear()


def _grid(file: DatasetReader, name: str, crs: CRS | None, cell_size_m: float | None) -> Grid:
    if file.transform.is_identity and not crs:
        if file.gcps[0] or file.rpcs:
            raise InputError(f"{name} is placed by control points only. Rectify it first, with gdalwarp.")
        cell = cell_size_m or CELL_SIZE_M
        return Grid(None, Affine.scale(cell, -cell), file.width, file.height, georeferenced=False)
    if file.transform.is_degenerate or not np.isfinite(file.transform[:6]).all():
        raise InputError(f"{name} has a geotransform whose cells have no size.")
    with gdal.failing_as(
        InputError, f"{name} lies outside its CRS; name the right one with --before-crs or --after-crs"
    ):
        grid = Grid.of(crs, file.transform, file.width, file.height)
    if not all(FINEST_CELL_M <= side <= COARSEST_CELL_M for side in (*grid.cell_sides_m, grid.cell_m)):
        raise InputError(
            f"{name} has cells of {' by '.join(f'{side:.3g}' for side in grid.cell_sides_m)} m; cdtools reads from "
            f"{FINEST_CELL_M:g} to {COARSEST_CELL_M:g} m. If its CRS is at fault, pass --before-crs or --after-crs."
        )
    return replace(grid, pixel_is_point=file.tags().get("AREA_OR_POINT") == "Point")
