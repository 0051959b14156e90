"""What two dates are matched by: the direction of their edges, whatever the height or contrast."""

import cv2
import numpy as np

WALL_M = 2.0
_SLOPES = (0.05, 0.5)  # a DSM's edges begin between these, according to its roughness
_LOCALITY = (31, 31)
_FAINTEST = 0.002  # of white, in a cell: half a grey level


def smooth(values: np.ndarray, sigma: float = 1.0) -> np.ndarray:
    """A Gaussian blur that bridges scattered unknown cells and does not enlarge holes."""
    size = (2 * round(2.4 * sigma) + 1,) * 2
    known = values == values
    if known.all():
        return cv2.GaussianBlur(values, size, sigma)
    share = cv2.GaussianBlur(known.astype(np.float32), size, sigma)
    share[share < 0.5 * min(1.0, 1.2 * float(share[known].mean()) if known.any() else 1.0)] = np.nan
    return cv2.GaussianBlur(cv2.patchNaNs(values.copy(), 0), size, sigma) / share


def gradient(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The change in one cell along rows and down columns."""
    return (
        cv2.Sobel(values, cv2.CV_32F, 1, 0, ksize=1, scale=0.5),
        cv2.Sobel(values, cv2.CV_32F, 0, 1, ksize=1, scale=0.5),
    )


def walls(heights: np.ndarray) -> np.ndarray:
    """Cells at a step in the surface, as opposed to a steady slope."""
    mean = np.full(5, 0.2, np.float32)  # cv2.blur keeps running sums, which one unknown cell would ruin
    return cv2.absdiff(heights, cv2.sepFilter2D(heights, -1, mean, mean)) > WALL_M / 10


def field(values: np.ndarray, cell_m: float | None, signed: bool) -> np.ndarray:
    """Edges as complex numbers, of size 0 on plain or unknown ground and near 1 on any clear edge.

    `cell_m` is given for heights and not for brightness. Unless `signed`, the angle is doubled, so a
    roof matches whether it is lighter or darker than its yard.
    """
    across, down = gradient(values)
    known = np.isfinite(across + down)
    if not known.all():
        # Smoothing flattens a slope at the rim of a hole, which would match wherever the rims do.
        holes = cv2.erode((~known).view(np.uint8), np.ones((5, 5), np.uint8))
        known &= cv2.dilate(holes, np.ones((9, 9), np.uint8)) == 0
        across, down = cv2.patchNaNs(across, 0) * known, cv2.patchNaNs(down, 0) * known
    if cell_m:  # a hillside looks the same wherever it is put, so take away the slope between the walls
        weight = known / (1 + (across * across + down * down) * np.float32(4 / cell_m**2)) ** 2
        across, down = _less_local_mean((across, down), weight, known)
    power = across * across + down * down
    some = power[::3, ::3][known[::3, ::3]]
    usual = float(np.sqrt(np.median(some))) if some.size else 0.0
    knee = min(max(2 * usual, _SLOPES[0] * cell_m), _SLOPES[1] * cell_m) if cell_m else max(usual, _FAINTEST)
    gain = 1 / (power + np.float32(knee**2))
    if signed:
        gain *= np.sqrt(power)
        parts = [across * gain, down * gain]
    else:
        # Furrows, or light that fades across a picture, also match wherever they are put.
        doubled = (across * across - down * down) * gain, 2 * across * down * gain
        parts = _less_local_mean(doubled, known.astype(np.float32), known)
    return cv2.merge(parts).view(np.complex64)[..., 0]


def _less_local_mean(parts: tuple[np.ndarray, ...], weight: np.ndarray, known: np.ndarray) -> list[np.ndarray]:
    share = known / (cv2.blur(weight, _LOCALITY) + np.float32(1e-6))
    return [part - cv2.blur(part * weight, _LOCALITY) * share for part in parts]


def spectrum(edges: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The Fourier transform of a field padded with zeros to a shape."""
    padded = np.zeros(shape, np.complex64)
    padded[: edges.shape[0], : edges.shape[1]] = edges
    return cv2.dft(_pairs(padded))


def correlation(after: np.ndarray, before: np.ndarray, whiten: bool = False) -> np.ndarray:
    """From two spectra, how well BEFORE matches the part of AFTER that starts at each (row, column).

    Whitening makes it a phase correlation, in which rows of like houses count no more than one odd one.
    It is damped, since frequencies that neither date holds have only noise for a phase.
    """
    cross = cv2.mulSpectrums(after, before, 0, conjB=True)
    if whiten:
        size = np.abs(cross.view(np.complex64))
        cross *= 1 / (size + (size.mean() + np.float32(1e-12)))
    return cv2.idft(cross, flags=cv2.DFT_SCALE)[..., 0]


def fast_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    return cv2.getOptimalDFTSize(shape[0]), cv2.getOptimalDFTSize(shape[1])


def _pairs(values: np.ndarray) -> np.ndarray:
    return values[..., None].view(np.float32)
