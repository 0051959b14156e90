"""An orthophoto of a scene: red, green, blue and near infrared, with white at 1."""

import math

import cv2
import numpy as np

from cdtools.training.simulation.noise import Rng, blur, field, log_uniform, pick
from cdtools.training.simulation.photos import Album
from cdtools.training.simulation.world import CELL_M, Thing, World

_GRASS, _SOIL = (0.28, 0.38, 0.21, 0.70), (0.52, 0.45, 0.35, 0.54)
_WATER, _BARE_TWIGS = (0.12, 0.18, 0.22, 0.04), (0.33, 0.29, 0.25, 0.42)
_PALETTES: dict[str, dict[tuple[float, ...], float]] = {
    "building": {
        (0.62, 0.36, 0.28, 0.62): 3,  # tiles
        (0.25, 0.25, 0.27, 0.25): 3,  # slate and felt
        (0.40, 0.39, 0.38, 0.39): 4,
        (0.55, 0.54, 0.52, 0.53): 3,
        (0.85, 0.85, 0.83, 0.80): 2,
        (0.45, 0.37, 0.31, 0.47): 3,
        (0.30, 0.42, 0.58, 0.40): 0.6,
        (0.28, 0.40, 0.32, 0.30): 0.4,  # green paint
        (0.33, 0.38, 0.24, 0.58): 0.2,  # sedum
    },
    "plant": {
        (0.18, 0.29, 0.15, 0.66): 4,
        (0.14, 0.20, 0.15, 0.46): 3,
        (0.28, 0.38, 0.18, 0.76): 3,
        (0.30, 0.33, 0.27, 0.55): 2,  # olive and holm oak
        (0.45, 0.33, 0.18, 0.66): 0.4,  # autumn
    },
    "clutter": {(0.88, 0.88, 0.88, 0.82): 3, (0.15, 0.15, 0.17, 0.15): 2, (0.62, 0.15, 0.13, 0.55): 1},
}
_SHADOW_CELLS = 40
_LEANING_M = (2, 4, 7, 11, 16, 24)


class Camera:
    """Photographs the dates of one scene, which share their land and the colour of each thing."""

    def __init__(self, rng: Rng, shape: tuple[int, ...], album: Album | None) -> None:
        self._rng, self._album, self._seed = rng, album, int(rng.integers(1 << 31))
        self._land = self._some_land(shape)
        self._paving = rng.uniform(0.25, 0.75) * np.array([1, 0.99, rng.uniform(0.9, 1.03), 0.95], np.float32)

    def photograph(self, world: World) -> np.ndarray:
        rng, shape = self._rng, world.shape
        colour = self._land.copy()
        if rng.random() < 0.6:  # another crop, a dry summer or a building site
            redone = field(rng, shape, log_uniform(rng, 40, 200)) > rng.uniform(-1, 1)
            np.copyto(colour, self._some_land(shape), where=redone[..., None])
        colour[world.paved] = self._paving
        colour[world.unknown] = _WATER
        top, rough = world.rest.copy(), np.zeros(shape, np.float32)
        colour[top > 1] = 0.5 * colour[top > 1] + 0.15
        leafless = rng.choice([0, 0, 0.2, 0.8])
        for thing in world.things:
            where, part = thing.slices(shape)
            seen = thing.heights[part] > top[where]
            if seen.any():
                colour[where][seen] = self._skin(thing, leafless)[part][seen]
                rough[where][seen] = thing.sort == "plant"
                thing.stamp(top)
        leaves = rng.uniform(0.06, 0.2) * field(rng, shape, rng.uniform(1.2, 3)) + 0.07 * field(rng, shape, 6)
        light = _sunlight(rng, world.ground + top) * (1 + rough * leaves + 0.02 * field(rng, shape, 1.5))
        return weathered(rng, np.moveaxis(_leaning(rng, colour * light[..., None], top), 2, 0))

    def _some_land(self, shape: tuple[int, ...]) -> np.ndarray:
        rng = self._rng
        if self._album and rng.random() < 0.7:
            return _with_nir(self._album.mosaic(rng, shape, open_ground=True).rgb)
        green = field(rng, shape, 35) + 0.4 * field(rng, shape, 7) + rng.normal(0.4, 0.7)
        green = np.clip(2 * green + 0.5, 0, 1)[..., None]
        grass, soil = (_tinted(rng, colour) for colour in (_GRASS, _SOIL))
        return (green * grass + (1 - green) * soil) * (1 + 0.05 * field(rng, shape, 2.5))[..., None]

    def _skin(self, thing: Thing, leafless: float) -> np.ndarray:
        own = np.random.default_rng([self._seed, int(thing.hue * 1e9)])
        colour = _tinted(own, pick(own, _PALETTES[thing.sort]))
        if thing.sort == "plant" and own.random() < leafless:
            colour = _tinted(own, _BARE_TWIGS)
        if thing.sort == "building" and self._album and own.random() < 0.4 and (real := self._album.roof(own)):
            rgb = np.where(real.roofs[..., None], real.rgb, np.median(real.rgb[real.roofs], axis=0).astype(np.uint8))
            skin = cv2.resize(rgb, thing.heights.shape[::-1]).astype(np.float32) / 255
            return np.dstack([skin, skin[..., 0] * np.float32(own.uniform(0.85, 1.25))])
        return np.broadcast_to(colour, (*thing.heights.shape, 4))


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


def sun(rng: Rng) -> tuple[float, float]:
    """An azimuth and an elevation, in radians."""
    return rng.uniform(0, 2 * math.pi), math.radians(rng.uniform(30, 70))


def shadows(surface: np.ndarray, azimuth: float, elevation: float) -> np.ndarray:
    """1 where the sun reaches a surface, and 0 where it does not."""
    horizon = surface
    for step in (2**n for n in range(int(math.log2(_SHADOW_CELLS)) + 1)):  # each pass doubles the reach
        nearer_sun = moved(horizon, -step * math.cos(azimuth), -step * math.sin(azimuth))
        horizon = np.maximum(horizon, nearer_sun - np.float32(step * CELL_M * math.tan(elevation)))
    return np.clip(1.3 - (horizon - surface), 0, 1)


def moved(plane: np.ndarray, right: float, down: float) -> np.ndarray:
    shift = np.array([[1, 0, right], [0, 1, down]], float)
    return cv2.warpAffine(plane, shift, plane.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def _sunlight(rng: Rng, surface: np.ndarray) -> np.ndarray:
    azimuth, elevation = sun(rng)
    down, across = np.clip(np.gradient(surface, CELL_M), -1.5, 1.5)
    sunward = across * math.cos(azimuth) + down * math.sin(azimuth)
    facing = (math.sin(elevation) - sunward * math.cos(elevation)) / np.sqrt(1 + across**2 + down**2)
    direct = np.clip(facing / math.sin(elevation), 0, 1.3) * shadows(surface, azimuth, elevation)
    sky = rng.uniform(0.3, 0.65)
    return (sky + (1 - sky) * direct).astype(np.float32)


def _leaning(rng: Rng, image: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Unless it is a true orthophoto, whatever stands high is shown away from its foot."""
    if rng.random() < 0.5:
        return image
    right, down = rng.normal(0, 0.1, 2) / CELL_M
    leaning = image.copy()
    for level_m in (level for level in _LEANING_M if level < heights.max()):
        reached = moved(heights, right * level_m, down * level_m) > level_m
        cv2.copyTo(moved(image, right * level_m, down * level_m), reached.view(np.uint8), leaning)
    return leaning


def _tinted(rng: Rng, colour: tuple[float, ...]) -> np.ndarray:
    return np.multiply(colour, np.exp(rng.normal(0, 0.16) + rng.normal(0, 0.04, 4))).astype(np.float32)


def _with_nir(rgb: np.ndarray) -> np.ndarray:
    """Real ground, with a near infrared that is bright where it is green."""
    red, green, blue = np.moveaxis(rgb.astype(np.float32) / 255, 2, 0)
    return np.dstack([red, green, blue, red * 1.05 + np.clip(3 * (2 * green - red - blue), 0, 0.45)])
