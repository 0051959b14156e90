"""The ground under a surface, so that networks see heights that owe nothing to the datum."""

import cv2
import numpy as np

_POOL = 4
_NOTHING = np.float32(1e9)


def local_ground(surface: np.ndarray, window_cells: float, smooth: bool = False) -> np.ndarray:
    """A morphological opening at a quarter of the resolution: slopes stay, and narrower things go.

    A roof wider than the window is taken for ground, walls and all. A `smooth` ground has no walls, so
    heights above it still show them. NaN only where nothing is known for a whole window around.
    """
    height, width = surface.shape
    padded = cv2.copyMakeBorder(surface, 0, -height % _POOL, 0, -width % _POOL, cv2.BORDER_REPLICATE)
    cv2.patchNaNs(padded, float(_NOTHING))
    lowest = cv2.erode(padded, np.ones((_POOL, _POOL), np.uint8), anchor=(0, 0))[::_POOL, ::_POOL]
    square = np.ones((int(window_cells / _POOL) | 1,) * 2, np.uint8)
    eroded = cv2.erode(lowest, square)
    eroded[eroded == _NOTHING] = -_NOTHING
    ground = cv2.dilate(eroded, square)
    ground[ground == -_NOTHING] = np.nan
    if smooth:
        taps = np.ones(len(square) // 2 | 1, np.float32)
        ground = cv2.sepFilter2D(ground, -1, taps / len(taps), taps / len(taps))
    return cv2.resize(ground, padded.shape[::-1], interpolation=cv2.INTER_LINEAR)[:height, :width]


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
