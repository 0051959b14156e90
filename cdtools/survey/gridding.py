"""From points to rasters: the highest return in each cell and its colour, less noise, with small gaps filled."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np
import rasterio
from rasterio.windows import Window

from cdtools.errors import InputError
from cdtools.survey import gdal, geotiff
from cdtools.survey.blocks import Block, run_blocks, with_progress
from cdtools.survey.geotiff import Style
from cdtools.survey.grid import Grid
from cdtools.survey.points import Chunk
from cdtools.survey.source import Source

_TILE_CELLS = 512
_SPIKE_M = 8.0
_FILL_PASSES = 2
_MARGIN_CELLS = 2 + 2 * _FILL_PASSES


def gridded(name: str, chunks: Iterable[Chunk], grid: Grid, unit_m: float, colours: tuple[str, ...]) -> list[Source]:
    """The DSM in metres and, if the chunks have `colours`, the orthophoto. Each file lasts as long as its source."""
    styles = [geotiff.HEIGHTS, *([geotiff.image_style(colours, deep=False)] if colours else [])]
    with gdal.environment(), gdal.failing_as(InputError, f"{name} cannot be gridded"):
        raw, finished = ({gdal.Scratch(): style for style in styles} for _ in range(2))
        _highest_returns(name, chunks, grid, unit_m, {scratch.path: style for scratch, style in raw.items()})
        highest, *image = (Source(str(scratch.path)) for scratch in raw)

        def work(block: Block) -> list[np.ndarray]:
            window = grid.cover(block.grid)
            heights = drop_spikes(highest.read(window)[0])
            rasters = [fill_gaps(heights)[None]]
            for source in image:
                bands = np.where(heights == heights, source.read(window, tuple(range(1, source.count + 1))), np.nan)
                rasters.append(geotiff.encode_image(np.stack([fill_gaps(band) for band in bands]) / 255, styles[1]))
            return [block.crop(raster) for raster in rasters]

        with ExitStack() as stack:
            files = [stack.enter_context(geotiff.create(each.path, grid, style)) for each, style in finished.items()]
            for block, rasters in run_blocks(grid, work, "gridding", _MARGIN_CELLS):
                for file, raster in zip(files, rasters, strict=True):
                    file.write(raster, window=block.window)
        for scratch in raw:
            scratch.path.unlink()
        return [Source(str(scratch.path), scratch=scratch) for scratch in finished]


def _highest_returns(name: str, chunks: Iterable[Chunk], grid: Grid, unit_m: float, rasters: dict[Path, Style]) -> None:
    for path, style in rasters.items():
        geotiff.create(path, grid, style, ["compress=none", "sparse_ok=yes"]).close()
    with ExitStack() as stack:
        dsm, *image = (stack.enter_context(rasterio.open(path, "r+")) for path in rasters)
        for x, y, z, *bands in with_progress(chunks, "reading points"):
            for window, group, cells in _by_tile(name, grid, x, y):
                top, heights = dsm.read(1, window=window), (z[group] * unit_m).astype(np.float32)
                np.fmax.at(top.reshape(-1), cells, heights)
                dsm.write(top, 1, window=window)
                for file in image:
                    on_top = heights == top.reshape(-1)[cells]
                    colour = file.read(window=window)
                    colour.reshape(len(bands), -1)[:, cells[on_top]] = [band[group[on_top]] for band in bands]
                    file.write(colour, window=window)


def _by_tile(name: str, grid: Grid, x: np.ndarray, y: np.ndarray) -> Iterator[tuple[Window, np.ndarray, np.ndarray]]:
    """Each window that has points, which points those are, and the flat index of the cell of each."""
    cols, rows = ~grid.transform @ (x, y)
    # A point on the far edge belongs to the last cell; one beyond it contradicts the header.
    if not (cols.min() >= -2 and rows.min() >= -2 and cols.max() <= grid.width + 2 and rows.max() <= grid.height + 2):
        raise InputError(f"{name} has points outside the bounds in its header. Repair the header.")
    cols = np.clip(cols.astype(np.int64), 0, grid.width - 1)
    rows = np.clip(rows.astype(np.int64), 0, grid.height - 1)
    side = _TILE_CELLS
    tiles_across = -(-grid.width // side)
    tiles = rows // side * tiles_across + cols // side
    order = np.argsort(tiles, kind="stable")
    for group in np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1):
        row, col = (index * side for index in divmod(int(tiles[group[0]]), tiles_across))
        window = Window(col, row, min(side, grid.width - col), min(side, grid.height - row))
        yield window, group, (rows[group] - row) * window.width + cols[group] - col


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
