"""From a window of the surveys to a network's inputs: the same in training and in prediction.

A sample maps names to float32 arrays with NaN where unknown: `before_dsm` and `after_dsm` (H, W) in metres;
`before_image` and `after_image` (4, H, W) as red, green, blue and NIR with white at 1; and optionally
`before_roofs`, `after_roofs` and `depth` (H, W).
"""

import cv2
import numpy as np

from cdtools.core.config import DROPOUT_CHANNELS, DROPOUT_RATE, IMAGES, Config
from cdtools.core.terrain import local_ground

Sample = dict[str, np.ndarray]

GROUND_WINDOW_CELLS = 64
# Without a second DSM the height of a whole roof must come from the ground alone, so look further for it.
_LONE_GROUND_WINDOW_CELLS = 128
_LIGHT_WINDOW_CELLS, _LEAST_SPREAD, _MOST_SPREADS = 65, 0.012, 4
# ImageNet's statistics, which pretrained backbones expect.
_MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
_SPREAD = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]


def prepare(config: Config, sample: Sample) -> Sample:
    """The inputs of a network, each (channels, H, W) with no NaN. `depth` is left to `scaled_depth`."""
    inputs = {}
    if config.has_heights:
        inputs["heights"] = _two_heights(sample["before_dsm"], sample["after_dsm"])
    elif "before_dsm" in config.layers:
        inputs["before_height"] = _zeroed(above_ground(sample["before_dsm"]))[None]
    for name in IMAGES:
        if name in config.layers:
            inputs[name] = _image(config, sample[name], sample.get(name.replace("image", "roofs")))
    return inputs


def known(config: Config, sample: Sample) -> np.ndarray:
    """Where a result can be given. With two DSMs the images only help, so their holes do not count."""
    names = [name for name in config.layers if name.endswith("dsm") or not config.has_heights]
    planes = (sample[name] if name.endswith("dsm") else sample[name][0] for name in names)
    return np.logical_and.reduce([plane == plane for plane in planes])


def above_ground(dsm: np.ndarray) -> np.ndarray:
    return dsm - local_ground(dsm, _LONE_GROUND_WINDOW_CELLS)


def scaled_depth(depth: np.ndarray) -> np.ndarray:
    """A tile of any depth prior, in any unit, with its ground at 0 and its roofs near 1."""
    if np.isnan(depth).all():
        return np.zeros((1, *depth.shape), np.float32)
    low, high = np.nanpercentile(depth[::2, ::2] if not np.isnan(depth).any() else depth, [5, 98])
    return _zeroed(np.clip((depth - low) / max(high - low, 1e-6), -1, 3).astype(np.float32))[None]


def probability(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def example(config: Config, side: int) -> Sample:
    """The inputs for rough ground on which one square building appears."""
    rng, built = np.random.default_rng(0), np.zeros((side, side), np.float32)
    built[side // 3 : side // 2, side // 3 : side // 2] = 1
    ground = 0.1 * rng.random((side, side), np.float32)
    grass = np.array([0.25, 0.35, 0.2, 0.6], np.float32)[:, None, None] + ground
    sample = {"before_dsm": ground, "after_dsm": ground + 6 * built, "before_roofs": 0 * built, "after_roofs": built}
    sample |= {"before_image": grass, "after_image": np.where(built, np.float32(0.7), grass)}
    return prepare(config, sample) | ({"depth": scaled_depth(sample["after_dsm"])} if config.depth else {})


def dropout_masks(rng: np.random.Generator, count: int) -> np.ndarray:
    """The `keep` input for some passes or samples: 0 for a dropped channel, and scaled to a mean of 1."""
    return ((rng.random((count, DROPOUT_CHANNELS)) >= DROPOUT_RATE) / (1 - DROPOUT_RATE)).astype(np.float32)


def _two_heights(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Both dates above one common ground, and where both are known. A hole takes the other date's height."""
    # Taking off whole metres is exact. Without it the rounding would depend on the datum, and INT8 magnifies that.
    level = np.floor(np.nan_to_num(np.fmin.reduce(before[::8, ::8], axis=None)))
    before, after = before - level, after - level
    lower = np.fmin(before, after)
    ground = local_ground(lower, GROUND_WINDOW_CELLS, smooth=True)
    both = (before == before) & (after == after)
    planes = np.empty((3, *before.shape), np.float32)
    for plane, heights in zip(planes, (before, after), strict=False):
        np.subtract(lower, ground, out=plane)
        np.subtract(heights, ground, out=plane, where=both)
        cv2.patchNaNs(plane, 0)
    planes[2] = both
    return planes


def _image(config: Config, image: np.ndarray, roofs: np.ndarray | None) -> np.ndarray:
    if config.even_light:
        mean, spread = _local_light(image[1])
        planes, total = [(image[:3] - mean) / spread], 4 * spread
    else:
        planes, total = [(np.minimum(image[:3], 1) - _MEAN) / _SPREAD], np.maximum(image[3:] + image[:1], 1e-3)
    if config.nir:  # as NDVI, or in even light the same difference; 0 where the survey has no NIR
        planes.append(2 * (image[3:] - image[:1]) / total)
    if config.roofs and roofs is not None:
        planes.append(roofs[None])
    return _zeroed(np.concatenate(planes).clip(-_MOST_SPREADS, _MOST_SPREADS))


def _local_light(band: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and spread of a band around each cell. Dusk and haze change these, and little else."""
    window, values = (_LIGHT_WINDOW_CELLS,) * 2, _zeroed(band)
    known = np.maximum(cv2.blur((band == band).astype(np.float32), window), 1e-3)
    mean, square = cv2.blur(values, window) / known, cv2.blur(values * values, window) / known
    return mean, np.sqrt(np.maximum(square - mean * mean, 0) + _LEAST_SPREAD**2)


def _zeroed(values: np.ndarray) -> np.ndarray:
    return np.where(values == values, values, np.float32(0))
