"""Streets, drives, car parks and bare earth, painted on a photo. They come with new buildings and look like roofs."""

import math

import cv2
import numpy as np

from cdtools.training.simulation.noise import Rng, blur, field, grown, log_uniform, pick
from cdtools.training.simulation.photos import Photo

# The range of brightness, the tint, and the most blotchiness.
_CONCRETE, _ASPHALT, _EARTH = (
    ((0.45, 0.9), (1, 0.97, 0.92), 0.05),
    ((0.2, 0.45), (1, 1, 1.02), 0.06),
    ((0.35, 0.8), (1, 0.88, 0.72), 0.16),
)


def pave(rng: Rng, photo: Photo) -> None:
    shape = photo.roofs.shape
    surface = pick(rng, {_CONCRETE: 2, _ASPHALT: 1})
    for _ in range(rng.poisson(0.6)):
        scraped = field(rng, shape, log_uniform(rng, 25, 120)) + 0.2 * field(rng, shape, 6) > rng.uniform(0.5, 1.6)
        _paint(rng, photo, scraped | _plot(rng, shape), _EARTH)
    streets = _streets(rng, shape)
    if rng.random() < 0.5:
        _paint(rng, photo, grown(streets, 7) & ~grown(streets, rng.choice([0, 4])), _CONCRETE)
    _paint(rng, photo, streets, surface)
    if rng.random() < 0.7:
        _paint(rng, photo, _drives(rng, photo.roofs) & ~streets, _CONCRETE)
    for _ in range(rng.poisson(0.7)):
        yard = _plot(rng, shape)
        _paint(rng, photo, yard, surface)
        _park(rng, photo, yard)


def _streets(rng: Rng, shape: tuple[int, ...]) -> np.ndarray:
    """Each bends a little, and may end in a turning circle."""
    mask = np.zeros(shape, np.uint8)
    for _ in range(rng.integers(1, 4)):
        headings = rng.uniform(0, 2 * math.pi) + np.cumsum(np.full(60, rng.normal(0, 0.04)))
        steps = 10 * np.column_stack([np.cos(headings), np.sin(headings)])
        points = (rng.random(2) * shape[::-1] + np.cumsum(steps, axis=0)).astype(np.int32)
        cv2.polylines(mask, [points], False, 1, int(log_uniform(rng, 8, 30)))
        if rng.random() < 0.7:
            cv2.circle(mask, points[0].tolist(), int(rng.integers(18, 34)), 1, cv2.FILLED)
    return mask.view(bool)


def _drives(rng: Rng, roofs: np.ndarray) -> np.ndarray:
    mask = np.zeros(roofs.shape, np.uint8)
    for outline in cv2.findContours(roofs.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        (col, row), sides, degrees = cv2.minAreaRect(outline)
        turns, length = int(rng.integers(4)), rng.uniform(10, 28)
        degrees += 90 * turns
        reach = complex((sides[turns % 2] + length) / 2 - 3, rng.uniform(-0.3, 0.3) * sides[1 - turns % 2])
        middle = complex(col, row) + reach * np.exp(1j * math.radians(degrees))
        _fill_box(mask, (middle.real, middle.imag), (length, rng.uniform(7, 14)), degrees, (1,))
    return mask.view(bool)


def _plot(rng: Rng, shape: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros(shape, np.uint8)
    sides = log_uniform(rng, 40, 200), log_uniform(rng, 30, 100)
    _fill_box(mask, tuple(rng.random(2) * shape[::-1]), sides, rng.uniform(0, 180), (1,))
    return (mask > 0) & (field(rng, shape, 40) < rng.uniform(0.6, 2.5))


def _park(rng: Rng, photo: Photo, yard: np.ndarray) -> None:
    places, degrees = np.argwhere(yard & ~grown(photo.roofs, 6)), rng.uniform(0, 180)
    for row, col in rng.permutation(places)[: int(len(places) * rng.uniform(0, 0.004))].tolist():
        _fill_box(photo.rgb, (col, row), (9, 3), degrees, tuple(rng.choice([35, 110, 220]) + rng.normal(0, 10, 3)))


def _fill_box(canvas: np.ndarray, middle: tuple, sides: tuple, degrees: float, colour: tuple) -> None:
    cv2.fillConvexPoly(canvas, np.round(cv2.boxPoints((middle, sides, degrees))).astype(np.int32), colour)


def _paint(rng: Rng, photo: Photo, mask: np.ndarray, surface: tuple) -> None:
    (darkest, lightest), tint, blotches = surface
    shape = mask.shape
    grain = field(rng, shape, log_uniform(rng, 3, 30)) + 0.4 * field(rng, shape, 2)
    colour = 255 * rng.uniform(darkest, lightest) * np.multiply(tint, rng.normal(1, 0.015, 3))
    paint = (1 + rng.uniform(0.2, 1) * blotches * grain)[..., None] * colour.astype(np.float32)
    opacity = blur(mask.astype(np.float32), 0.7) * ~photo.roofs * np.float32(rng.uniform(0.8, 1))
    photo.rgb[:] = cv2.blendLinear(paint.clip(0, 255).astype(np.uint8), photo.rgb, opacity, 1 - opacity)
