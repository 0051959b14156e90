"""Point clouds as a DSM: the highest return in each cell, less noise, with small gaps filled."""

import math
import threading
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import rasterio
from affine import Affine
from rasterio.windows import Window

from cdtools.errors import InputError
from cdtools.settings import CELL_SIZE_M
from cdtools.survey import gdal, geotiff, units
from cdtools.survey.blocks import Block, run_blocks, with_progress
from cdtools.survey.grid import Grid
from cdtools.survey.layer import Dsm
from cdtools.survey.points import Header, read_header, read_points
from cdtools.survey.source import Source, parse_crs, require_size

_TILE_CELLS = 512
_SPIKE_M = 8.0
_FILL_PASSES = 2
_MARGIN_CELLS = 2 + 2 * _FILL_PASSES
_gridding = threading.Lock()


@dataclass(frozen=True)
class Cloud(Dsm):
    """A cloud, or adjacent tiles of one. It is gridded when it is first read."""

    classes: tuple[int, ...] = ()  # if given, only points of these classes count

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

    @property
    def declared(self) -> list[object]:
        return []  # a cloud's header is part of its content

    def _unit_m(self, source: Source) -> float:
        return 1.0  # gridding has converted the heights

    @cached_property
    def sources(self) -> list[Source]:
        with _gridding, gdal.environment(), gdal.failing_as(InputError, f"{self.name} cannot be gridded"):
            if "sources" in vars(self):  # another thread did it while this one waited
                return vars(self)["sources"]
            raw, path = gdal.scratch_file(self), gdal.scratch_file(self)
            self._highest_returns(raw)
            highest = Source(str(raw))

            def surface(block: Block) -> np.ndarray:
                heights = highest.read(self.grid.cover(block.grid))[0]
                return block.crop(fill_gaps(drop_spikes(heights)))

            with geotiff.create(path, self.grid, geotiff.HEIGHTS) as file:
                for block, heights in run_blocks(self.grid, surface, "gridding", _MARGIN_CELLS):
                    file.write(heights, 1, window=block.window)
            raw.unlink()
            source = Source(str(path))
            source.owner = self  # the scratch file must outlive every copy of this layer
            vars(self)["sources"] = [source]
            return [source]

    @property
    def files(self) -> list[str]:
        return list(self.paths)

    @property
    def lasting(self) -> bool:
        return False

    def _highest_returns(self, path: Path) -> None:
        grid, side = self.grid, _TILE_CELLS
        geotiff.create(path, grid, geotiff.HEIGHTS, ["compress=none", "sparse_ok=yes"]).close()
        tiles_across = -(-grid.width // side)
        with rasterio.open(path, "r+") as file:
            chunks = (chunk for name in self.paths for chunk in read_points(name, self.classes))
            for x, y, z in with_progress(chunks, "reading points"):
                cols, rows = ~grid.transform @ (x, y)
                # A point on the far edge belongs to the last cell; one beyond it contradicts the header.
                if cols.min() < -2 or rows.min() < -2 or cols.max() > grid.width + 2 or rows.max() > grid.height + 2:
                    raise InputError(f"{self.name} has points outside the bounds in its header. Repair the header.")
                cols = np.clip(cols.astype(np.int64), 0, grid.width - 1)
                rows = np.clip(rows.astype(np.int64), 0, grid.height - 1)
                tiles = rows // side * tiles_across + cols // side
                order = np.argsort(tiles, kind="stable")
                for group in np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1):
                    row, col = (index * side for index in divmod(int(tiles[group[0]]), tiles_across))
                    window = grid.clip(Window(col, row, side, side))
                    top = file.read(1, window=window)
                    cells = (rows[group] - row) * top.shape[1] + cols[group] - col
                    np.fmax.at(top.reshape(-1), cells, (z[group] * self.z_unit_m).astype(np.float32))
                    file.write(top, 1, window=window)


def drop_spikes(heights: np.ndarray) -> np.ndarray:
    """Blank cells far from the height of nearly all cells around them: birds, haze, wires, echoes."""
    padded = np.pad(heights, 2, constant_values=np.nan)
    alike, known = np.zeros(heights.shape, np.uint8), np.zeros(heights.shape, np.uint8)
    for row, col in np.ndindex(5, 5):
        other = padded[row : row + heights.shape[0], col : col + heights.shape[1]]
        alike += cv2.absdiff(other, heights) < _SPIKE_M
        known += other == other
    return np.where((alike <= 2) & ((known > 2 * alike) | (known == 1)), np.float32(np.nan), heights)


def fill_gaps(heights: np.ndarray) -> np.ndarray:
    """Fill the gaps between points from their neighbours' median. Water and the outer edge stay unknown."""
    square = np.ones((2 * _FILL_PASSES + 1,) * 2, np.uint8)
    enclosed = cv2.morphologyEx((heights == heights).view(np.uint8), cv2.MORPH_CLOSE, square) > 0
    for _ in range(_FILL_PASSES):
        padded = np.pad(heights, 1, constant_values=np.nan)
        rows, cols = np.nonzero(enclosed & np.isnan(heights))
        around = np.sort([padded[rows + row, cols + col] for row, col in np.ndindex(3, 3)], axis=0)
        # A neighbour's own height, never a mean of roof and street.
        heights = heights.copy()
        heights[rows, cols] = around[np.count_nonzero(around == around, axis=0) // 2, np.arange(rows.size)]
    return heights
