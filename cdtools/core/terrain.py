"""The ground under a surface, so that networks see heights that owe nothing to the datum."""

import cv2
import numpy as np

POOL = 4
_NOTHING = np.float32(1e9)


def local_ground(surface: np.ndarray, window_cells: float, smooth: bool = False) -> np.ndarray:
    """`coarse_ground` on the surface's own cells. A `smooth` ground has no walls, so heights above it show them."""
    ground = coarse_ground(surface, window_cells)
    if smooth:
        taps = np.ones(_side(window_cells) // 2 | 1, np.float32)
        ground = cv2.sepFilter2D(ground, -1, taps / len(taps), taps / len(taps))
    height, width = surface.shape
    return cv2.resize(ground, None, fx=POOL, fy=POOL, interpolation=cv2.INTER_LINEAR)[:height, :width]


def coarse_ground(surface: np.ndarray, window_cells: float) -> np.ndarray:
    """A morphological opening on squares of POOL cells: slopes stay, and narrower things go.

    A roof wider than the window is taken for ground. NaN only where nothing is known for a whole window around.
    """
    lowest = np.ascontiguousarray(_pooled_rows(_pooled_rows(surface).T).T)
    square = np.ones((_side(window_cells),) * 2, np.uint8)
    eroded = cv2.erode(cv2.patchNaNs(lowest, float(_NOTHING)), square)
    eroded[eroded == _NOTHING] = -_NOTHING
    ground = cv2.dilate(eroded, square)
    ground[ground == -_NOTHING] = np.nan
    return ground


def _side(window_cells: float) -> int:
    return int(window_cells / POOL) | 1


def _pooled_rows(values: np.ndarray) -> np.ndarray:
    lowest = values[::POOL].copy("K")
    for rows in (values[first::POOL] for first in range(1, POOL)):
        np.fmin(lowest[: len(rows)], rows, out=lowest[: len(rows)])
    return lowest


def filled(values: np.ndarray) -> np.ndarray:
    """Every NaN replaced smoothly from the known cells around it, however far they are."""
    known = values == values
    if known.all() or not known.any():
        return np.nan_to_num(values)
    half = [(side + 1) // 2 for side in values.shape[::-1]]
    total, share = (
        cv2.resize(plane, half, interpolation=cv2.INTER_AREA)
        for plane in (np.nan_to_num(values), known.astype(np.float32))
    )
    share[share < 1e-3] = np.nan
    return np.where(known, values, cv2.resize(filled(total / share), values.shape[::-1]))
