"""Random numbers, random fields, and the filters that shape them."""

import math
from collections.abc import Mapping
from typing import TypeVar

import cv2
import numpy as np

T = TypeVar("T")
Rng = np.random.Generator


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def pick(rng: Rng, weights: Mapping[T, float]) -> T:
    totals = np.cumsum(list(weights.values()))
    return list(weights)[int(np.searchsorted(totals, rng.random() * totals[-1]))]


def field(rng: Rng, shape: tuple[int, ...], length_cells: float) -> np.ndarray:
    """Noise of about unit variance that varies over a given length."""
    if length_cells <= 1:
        return rng.standard_normal(shape, np.float32)
    knots = rng.standard_normal([int(side / length_cells) + 2 for side in shape], np.float32)
    return cv2.resize(knots, shape[::-1], interpolation=cv2.INTER_CUBIC)


def blur(values: np.ndarray, sigma_cells: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), sigma_cells)


def disk(radius_cells: int | np.integer) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius_cells + 1,) * 2)


def grown(mask: np.ndarray, radius_cells: int | np.integer) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), disk(radius_cells)) > 0


def opened(mask: np.ndarray, radius_cells: int | np.integer) -> np.ndarray:
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, disk(radius_cells)).view(bool)


def closed(mask: np.ndarray, radius_cells: int | np.integer) -> np.ndarray:
    return ~opened(~mask, radius_cells)
