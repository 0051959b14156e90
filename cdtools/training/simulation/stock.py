"""The supply of things to plant: generated, or cut from real surfaces."""

import math
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from cdtools.training.simulation import buildings, nature
from cdtools.training.simulation.noise import Rng, pick
from cdtools.training.simulation.world import Thing

_REAL_SHARE = 0.4


@dataclass
class Stock:
    roofs: list[Thing] = field(default_factory=list)
    crowns: list[Thing] = field(default_factory=list)

    def building(self, rng: Rng, types: dict[str, float], angle: float) -> Thing:
        if self.roofs and rng.random() < _REAL_SHARE:
            return _varied(rng, self.roofs[rng.integers(len(self.roofs))])
        return buildings.building(rng, pick(rng, types), angle)

    def tree(self, rng: Rng, species: str | None = None, size: float = 1.0) -> Thing:
        if self.crowns and not species and rng.random() < _REAL_SHARE:
            return _varied(rng, self.crowns[rng.integers(len(self.crowns))])
        return nature.tree(rng, species or pick(rng, nature.SPECIES), size)


def _varied(rng: Rng, thing: Thing) -> Thing:
    """A real thing turned and resized."""
    height, width = thing.heights.shape
    scale = rng.uniform(0.85, 1.25)
    side = int(math.hypot(height, width) * scale) + 2
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(0, 360), scale)
    matrix[:, 2] += (side - width) / 2, (side - height) / 2
    near, smooth = (
        cv2.warpAffine(thing.heights, matrix, (side, side), flags=how) for how in (cv2.INTER_NEAREST, cv2.INTER_LINEAR)
    )
    heights = np.where((np.abs(smooth - near) < 0.4) & (near > 0), smooth, near) * np.float32(rng.uniform(0.9, 1.25))
    return buildings.trimmed(replace(thing, heights=heights, hue=rng.random()))
