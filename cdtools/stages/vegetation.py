"""Telling plants from everything else in an image (DDDMNet, Eq. 9)."""

import numpy as np

from cdtools.core.features import Sample

# Green leaf index of a leaf, for each unit of its NDVI: 0.3 there is about 0.06 here.
_VISIBLE_PER_NDVI = 0.2


def is_vegetation(image: np.ndarray, ndvi: float) -> np.ndarray:
    """By NDVI where the image (4, ...) has NIR, else by the green leaf index of Louhaichi et al. (2001)."""
    red, green, blue, nir = image
    by_nir = nir - red > ndvi * (nir + red)
    if not np.isnan(nir).any():
        return by_nir
    by_colour = 2 * green - red - blue > ndvi * _VISIBLE_PER_NDVI * (2 * green + red + blue)
    return np.where(np.isnan(nir), by_colour, by_nir)


def on_top(rise: np.ndarray, sample: Sample, ndvi: float) -> np.ndarray:
    """Where the higher of the two surfaces is a plant. Judging both dates would erase a house built on a lawn."""
    plants = np.zeros(rise.shape, bool)
    for name, higher in (("before_image", rise < 0), ("after_image", rise > 0)):
        if name in sample:
            plants |= higher & is_vegetation(sample[name], ndvi)
    return plants
