"""The supply of things to plant: generated, or cut from real surfaces."""

import math
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from cdtools.training.simulation import buildings, nature
from cdtools.training.simulation.noise import Rng, log_uniform, pick
from cdtools.training.simulation.photos import Album
from cdtools.training.simulation.world import Thing, World

_REAL_SHARE = 0.45
_HOUSE_CELLS, _WOOD_CELLS = 2000, 12_000
_CUT_ABOVE_CELLS, _LEAST_CELLS = (300, 8000), 40


@dataclass
class Stock:
    roofs: list[Thing] = field(default_factory=list)
    crowns: list[Thing] = field(default_factory=list)
    album: Album = field(default_factory=Album)

    def take_from(self, world: World) -> None:
        """A big roof is listed more often, since more cuttings can be taken from it. Crowns must be whole."""
        inside = np.pad(np.ones(np.subtract(world.shape, 2), bool), 1)
        self.roofs += [roof for roof in world.of("building") for _ in range(1 + roof.mask.sum() // _HOUSE_CELLS)]
        self.crowns += [one for one in world.of("plant") if one.under(inside).all() and one.mask.sum() < _WOOD_CELLS]

    def building(self, rng: Rng, types: dict[str, float], angle: float) -> Thing:
        if self.roofs and rng.random() < _REAL_SHARE:
            roof = self.roofs[rng.integers(len(self.roofs))]
            while roof.mask.sum() > log_uniform(rng, *_CUT_ABOVE_CELLS):  # a town block is many buildings
                cutting = buildings.trimmed(replace(roof, heights=roof.heights * buildings.part(rng, roof)))
                if not _LEAST_CELLS <= cutting.mask.sum() < roof.mask.sum():
                    break
                roof = cutting
            return _varied(rng, _one_storey(rng, roof) if rng.random() < 0.2 else roof)
        building = buildings.building(rng, pick(rng, types), angle)
        return buildings.ragged(rng, building) if rng.random() < 0.25 else building

    def tree(self, rng: Rng, species: str | None = None, size: float = 1.0) -> Thing:
        if self.crowns and not species and rng.random() < _REAL_SHARE:
            return _varied(rng, self.crowns[rng.integers(len(self.crowns))])
        return nature.tree(rng, species or pick(rng, nature.SPECIES), size)


def _one_storey(rng: Rng, roof: Thing) -> Thing:
    relief = np.maximum(roof.heights - np.percentile(roof.heights[roof.mask], 30), 0) * rng.uniform(0.1, 0.7)
    return replace(roof, heights=((relief + rng.uniform(2.2, 3)) * roof.mask).astype(np.float32))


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
