"""An orthophoto of a scene: red, green, blue and near infrared, with white at 1."""

import math

import cv2
import numpy as np

from cdtools.training.simulation.noise import Rng, blur, field
from cdtools.training.simulation.world import CELL_M, World

_GRASS, _SOIL = (0.26, 0.38, 0.19, 0.72), (0.50, 0.43, 0.33, 0.52)
_ASPHALT, _WATER = (0.38, 0.38, 0.39, 0.36), (0.12, 0.18, 0.22, 0.04)
_PALETTES = {
    "building": [
        (0.62, 0.33, 0.25, 0.62),
        (0.25, 0.25, 0.27, 0.25),
        (0.52, 0.52, 0.52, 0.50),
        (0.85, 0.85, 0.83, 0.80),
        (0.45, 0.34, 0.28, 0.47),
        (0.30, 0.42, 0.58, 0.40),
        (0.40, 0.40, 0.41, 0.38),
    ],
    "plant": [(0.16, 0.29, 0.13, 0.66), (0.12, 0.22, 0.13, 0.48), (0.24, 0.35, 0.15, 0.78)],
    "clutter": [(0.88, 0.88, 0.88, 0.82), (0.15, 0.15, 0.17, 0.15), (0.62, 0.15, 0.13, 0.55)],
}
_SHADOW_CELLS = 40


def photograph(rng: Rng, world: World, land_seed: int) -> np.ndarray:
    """`land_seed` lays out the lawns and bare soil, which two dates mostly share."""
    shape = world.shape
    land = np.random.default_rng(land_seed)
    green = field(land, shape, 35) + 0.4 * field(land, shape, 7) + 0.4 * field(rng, shape, 30) + land.normal(0.5, 0.6)
    green = np.clip(2 * green + 0.5, 0, 1)[..., None]
    colour = (green * _GRASS + (1 - green) * _SOIL).astype(np.float32)
    colour[world.paved | (world.rest > 1)] = _ASPHALT
    colour[world.unknown] = _WATER
    top, grain = world.rest.copy(), np.full(shape, 0.04, np.float32)
    for thing in world.things:
        where, part = thing.slices(shape)
        seen = thing.heights[part] > top[where]
        index, shade = divmod(thing.hue * len(_PALETTES[thing.sort]), 1)
        colour[where][seen] = np.multiply(_PALETTES[thing.sort][int(index)], 0.8 + 0.4 * shade)
        grain[where][seen] = 0.16 if thing.sort == "plant" else 0.02
        thing.stamp(top)
    light = _sunlight(rng, world.ground + top) * (1 + grain * field(rng, shape, 1.5))
    return weathered(rng, np.moveaxis(colour, 2, 0) * light)


def weathered(rng: Rng, image: np.ndarray, strength: float = 1.0) -> np.ndarray:
    """Another day's exposure, colour cast, haze, focus and grain."""
    gain = np.exp(strength * (rng.normal(0, 0.15) + rng.normal(0, 0.04, (len(image), 1, 1))))
    haze = strength * rng.uniform(0, 0.25) * rng.random()
    image = np.maximum(image, 1e-4) ** np.float32(math.exp(rng.normal(0, 0.15 * strength)))
    image = image * (gain * (1 - haze)).astype(np.float32) + np.float32(0.7 * haze)
    if rng.random() < 0.5 * strength:
        sigma = rng.uniform(0.3, 0.9)
        image = np.stack([blur(band, sigma) for band in image])
    return np.clip(image + field(rng, image.shape[1:], 1) * np.float32(rng.uniform(0, 0.02 * strength)), 0, 1)


def _sunlight(rng: Rng, surface: np.ndarray) -> np.ndarray:
    azimuth, elevation = rng.uniform(0, 2 * math.pi), math.radians(rng.uniform(30, 70))
    east, south = math.cos(azimuth), math.sin(azimuth)
    down, across = np.clip(np.gradient(surface, CELL_M), -1.5, 1.5)
    facing = (math.sin(elevation) - (across * east + down * south) * math.cos(elevation)) / np.sqrt(
        1 + across**2 + down**2
    )
    horizon = surface
    for step in (2**n for n in range(int(math.log2(_SHADOW_CELLS)) + 1)):  # each pass doubles the reach
        shift = np.array([[1, 0, -step * east], [0, 1, -step * south]])
        nearer_sun = cv2.warpAffine(horizon, shift, surface.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        horizon = np.maximum(horizon, nearer_sun - np.float32(step * CELL_M * math.tan(elevation)))
    direct = np.clip(facing / math.sin(elevation), 0, 1.3) * np.clip(1.3 - (horizon - surface), 0, 1)
    sky = rng.uniform(0.35, 0.65)
    return (sky + (1 - sky) * direct).astype(np.float32)
