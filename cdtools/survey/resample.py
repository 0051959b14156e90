"""Resampling that keeps walls sharp and holes their size. Unknown cells are NaN throughout."""

import math
from collections.abc import Callable
from typing import Literal

import cv2
import numpy as np
from affine import Affine
from rasterio.windows import Window

from cdtools.survey.grid import Grid

Method = Literal["nearest", "bilinear", "walls"]
WindowReader = Callable[[Window], np.ndarray]

_STRIP_CELLS = 1 << 22
_KNOT_CELLS = 32  # a reprojection is exact at knots this far apart, and linear between them
TIE_CELLS = 2e-3  # so that a cell centre on a boundary falls the same way in every block


def resample(read: WindowReader, source: Grid, target: Grid, method: Method) -> np.ndarray:
    """Fill a target grid from a source's windows, as float32 (bands, rows, columns).

    `read` gives any window of the source, NaN beyond its edge. A much finer source is averaged
    first, so no more of it than a strip is in memory.
    """
    if offset := target.offset_in(source):
        return read(Window(*offset, target.width, target.height))
    factor = max(1, math.floor(target.cell_m / source.cell_m + 0.05))
    cover = source.cover(target)
    left, top = (start // factor - 1 for start in (cover.col_off, cover.row_off))
    width, height = (length // factor + 4 for length in (cover.width, cover.height))
    window = Window(left * factor, top * factor, width * factor, height * factor)
    part = source.window(window)
    if factor == 1:
        return warp(read(window), part, target, method)
    coarse = Grid(part.crs, part.transform @ Affine.scale(factor), width, height, part.unit_m)
    return warp(_reduced(read, window, factor, method), coarse, target, method)


def warp(bands: np.ndarray, source: Grid, target: Grid, method: Method) -> np.ndarray:
    """Resample float32 (bands, rows, columns) in memory. A cell is known where the nearest one is."""
    sample = _sampler(source, target)
    warped = []
    for band in bands:
        values = sample(band, cv2.INTER_NEAREST)
        if method != "nearest":
            smooth = sample(band, cv2.INTER_LINEAR)
            # A 45 degree roof moves half a cell in half a cell. More than that is a wall: leave it whole.
            limit = 0.6 * source.cell_m if method == "walls" else np.inf
            cv2.copyTo(smooth, (cv2.absdiff(smooth, values) <= limit).view(np.uint8), values)
        warped.append(values)
    return np.stack(warped) if len(warped) > 1 else warped[0][None]


def _sampler(source: Grid, target: Grid) -> Callable[[np.ndarray, int], np.ndarray]:
    border = {"borderMode": cv2.BORDER_CONSTANT, "borderValue": math.nan}
    if (m := target.affine_to(source)) is not None:
        centres = Affine.translation(TIE_CELLS - 0.5, TIE_CELLS - 0.5) @ m @ Affine.translation(0.5, 0.5)
        matrix = np.reshape(centres[:6], (2, 3))
        size = (target.width, target.height)
        return lambda band, how: cv2.warpAffine(band, matrix, size, flags=how | cv2.WARP_INVERSE_MAP, **border)

    k = _KNOT_CELLS
    knots = np.meshgrid(*((np.arange(-1, n // k + 2) + 0.5) * k for n in (target.width, target.height)))
    cols, rows = (
        cv2.resize((v - 0.5).astype(np.float32), None, fx=k, fy=k)[k : k + target.height, k : k + target.width]
        for v in target.locate(knots[0], knots[1], source)
    )
    return lambda band, how: cv2.remap(band, cols, rows, how, **border)


def _reduced(read: WindowReader, window: Window, factor: int, method: Method) -> np.ndarray:
    step = factor * max(1, _STRIP_CELLS // (window.width * factor))
    strips = []
    for row in range(0, window.height, step):
        fine = read(Window(window.col_off, window.row_off + row, window.width, min(step, window.height - row)))
        if method == "nearest":
            strips.append(fine[:, factor // 2 :: factor, factor // 2 :: factor].copy())
        else:
            strips.append(np.stack([average(band, factor) for band in fine]))
    return np.concatenate(strips, axis=1)


def average(band: np.ndarray, factor: int) -> np.ndarray:
    """The mean of the known cells in each square, unknown where most of them are."""
    size = (band.shape[1] // factor, band.shape[0] // factor)
    known = band == band
    if known.all():
        return cv2.resize(band, size, interpolation=cv2.INTER_AREA)
    total = cv2.resize(cv2.patchNaNs(band.copy(), 0), size, interpolation=cv2.INTER_AREA)
    share = cv2.resize(known.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    share[share < 0.499] = np.nan
    return total / share
