"""A roof mask from one image, by Canny edges and wavelet texture (DDDMNet, Eq. 3 to 5)."""

import math
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pywt

from cdtools.core.features import Sample
from cdtools.settings import CELL_SIZE_M, MIN_AREA_M2, PathArg, Reading, Thresholds, Writing
from cdtools.stages import vegetation
from cdtools.stages.image_masks import open_ortho, write_mask
from cdtools.survey.job import Job, destination, running

_LARGEST_ROOF_M = 60.0
_CANNY_STEPS = (30, 70)  # of 255, in a Sobel gradient
_SMOOTH_DETAIL = 0.05  # of full brightness
_SHADOW = 0.12
_LEVELS = 2


def texture(grey: np.ndarray) -> np.ndarray:
    """Eq. 5 as one number a cell: the root mean square of the wavelet details, over the bands and two levels."""
    step = 2**_LEVELS
    padded = np.pad(grey, [(step, step + -side % step) for side in grey.shape], mode="symmetric")
    # The stationary transform gives the same answer wherever a block starts.
    _, *details = pywt.swt2(padded, "haar", _LEVELS, trim_approx=True, norm=True)
    energy = np.sum([band**2 for level in details for band in level], axis=0)
    return np.sqrt(energy[step - 1 :, step - 1 :][: grey.shape[0], : grey.shape[1]])


def roof_mask(image: np.ndarray, cell_m: float) -> np.ndarray:
    """Compact regions that edges close in, and that are smooth, lit and not green. `image` is (4, H, W)."""
    grey = np.nan_to_num(image[:3].mean(axis=0)).clip(0, 1)
    smoothed = cv2.GaussianBlur((grey * 255).astype(np.uint8), (0, 0), 0.8)
    square = np.ones((3, 3), np.uint8)
    edges = cv2.dilate(cv2.Canny(smoothed, *_CANNY_STEPS, L2gradient=True), square) > 0
    plain = ~edges & (texture(grey) < _SMOOTH_DETAIL) & (grey > _SHADOW)
    plain &= ~vegetation.is_vegetation(image, Thresholds.ndvi)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(plain.view(np.uint8), connectivity=4)
    longest = np.maximum(stats[:, cv2.CC_STAT_WIDTH], stats[:, cv2.CC_STAT_HEIGHT])
    cells = stats[:, cv2.CC_STAT_AREA]
    # Roads and fields are too long or too straggling; the edge band takes about half of a small roof.
    keep = (cells * cell_m**2 >= MIN_AREA_M2 / 2) & (longest * cell_m <= _LARGEST_ROOF_M) & (cells > 0.15 * longest**2)
    keep[0] = False
    return cv2.dilate(keep[labels].view(np.uint8), square, iterations=math.ceil(1.0 / cell_m)) > 0


def with_roofs(sample: Sample, cell_m: float) -> Sample:
    """A sample with the roof mask of each of its images."""
    images = {name: image for name, image in sample.items() if name.endswith("image")}
    return sample | {
        name.replace("image", "roofs"): roof_mask(image, cell_m).astype(np.float32) for name, image in images.items()
    }


@running()
def roofs(
    image: PathArg, output: PathArg | None = None, *, reading: Reading = Reading(), writing: Writing = Writing()
) -> Path:
    """Write `roofs.tif`: 1 where an orthophoto shows a roof."""
    ortho = open_ortho(image, reading)
    job = Job("roofs", [destination(output, "roofs.tif", read=image)], writing, {}, {"ortho": ortho})
    return write_mask(job, ortho, partial(roof_mask, cell_m=CELL_SIZE_M), CELL_SIZE_M, _LARGEST_ROOF_M + 2)
