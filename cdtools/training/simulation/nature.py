"""Generated things that change a surface and are not buildings: plants, vehicles and earthworks."""

import math

import numpy as np

from cdtools.training.simulation.noise import Rng, field, log_uniform, pick
from cdtools.training.simulation.world import CELL_M, Thing, axes

SPECIES = {"broadleaf": 7, "conifer": 1.2, "palm": 0.6, "column": 0.4, "bush": 1.5}
# Length, width and height in metres, and how common each is.
_VEHICLES = {
    ((3.8, 5.5), (1.7, 2.5), (1.2, 1.9)): 6,
    ((5, 7), (1.9, 2.3), (2, 2.8)): 2,
    ((7, 18), (2.3, 2.65), (2.6, 4.1)): 2.5,
}


def tree(rng: Rng, species: str, size: float = 1.0) -> Thing:
    radius_m = size * log_uniform(rng, *((1, 3) if species in ("bush", "palm", "column") else (1.8, 8.5)))
    tallness = {"broadleaf": (1.5, 3.6), "conifer": (2.5, 5.5), "palm": (2, 6), "column": (5, 10), "bush": (0.8, 1.8)}
    top_m = min(38, radius_m * rng.uniform(*tallness[species]))
    u, v = axes(radius_m * 1.5, rng.uniform(0, math.pi), (rng.uniform(0, 0.5), rng.uniform(0, 0.5)))
    reach = np.hypot(u, v * rng.uniform(1, 1.35)) / radius_m
    lumps = rng.uniform(0, 1) ** 1.5
    reach = reach * (1 + 0.17 * lumps * field(rng, u.shape, max(2, radius_m * 1.3)))
    if species == "palm":
        reach *= 1 + 0.25 * np.sin(np.arctan2(v, u) * rng.integers(5, 10))
    inside = np.clip(1 - reach, 0, 1)
    dome = np.clip(1 - np.abs(reach) ** rng.uniform(1.8, 3.2), 0, 1) ** rng.uniform(0.4, 1)
    skirt = rng.uniform(0, 0.7) if species != "palm" else 0.8
    heights = top_m * (skirt + (1 - skirt) * (inside if species == "conifer" else dome))
    heights += field(rng, u.shape, rng.uniform(2, 6)) * lumps * min(1.1, 0.1 * top_m)
    heights = np.where(inside > 0, np.maximum(heights, 0.3), 0)
    return Thing("plant", heights.astype(np.float32), hue=rng.random(), solid=False)


def hedge(rng: Rng, angle: float) -> Thing:
    length, width, top_m = log_uniform(rng, 8, 45), rng.uniform(1, 3), log_uniform(rng, 1.2, 4)
    u, v = axes(length / 2 + 1, angle)
    across = np.abs(v + rng.uniform(0.2, 0.6) * field(rng, u.shape, 4)) * 2 / width
    heights = top_m * (1 - 0.4 * across**2) * (1 + rng.uniform(0.08, 0.2) * field(rng, u.shape, rng.uniform(3, 8)))
    heights = np.where((across < 1) & (np.abs(u) < length / 2), np.maximum(heights, 0.3), 0)
    return Thing("plant", heights.astype(np.float32), hue=rng.random(), solid=False)


def crop(rng: Rng, angle: float) -> Thing:
    """A field of maize, cane or vines."""
    length, width = log_uniform(rng, 25, 100), log_uniform(rng, 15, 60)
    u, v = axes(math.hypot(length, width) / 2, angle)
    heights = rng.uniform(0.8, 2.6) * (1 + 0.12 * field(rng, u.shape, 14) + 0.1 * field(rng, u.shape, 2))
    heights *= 1 - rng.uniform(0, 0.5) * (np.sin(v * rng.uniform(1.5, 4)) > 0.5)
    inside = (np.abs(u) < length / 2) & (np.abs(v + 0.4 * field(rng, u.shape, 5)) < width / 2)
    return Thing("plant", np.where(inside, heights, 0).astype(np.float32), hue=rng.random(), solid=False)


def vehicle(rng: Rng, angle: float) -> Thing:
    length, width, top_m = (rng.uniform(*span) for span in pick(rng, _VEHICLES))
    u, v = axes(length / 2 + 1, angle, (rng.uniform(0, 0.5), rng.uniform(0, 0.5)))
    heights = top_m * np.where(u > length / 2 - 1.6, rng.choice([1, rng.uniform(0.6, 0.95)]), 1)
    inside = (np.abs(u) < length / 2) & (np.abs(v) < width / 2)
    return Thing("clutter", np.where(inside, heights, 0).astype(np.float32), hue=rng.random())


def boat(rng: Rng, angle: float) -> Thing:
    length = log_uniform(rng, 7, 60)
    u, v = axes(length / 2 + 1, angle)
    hull = np.abs(v) < length * rng.uniform(0.07, 0.13) * np.clip(1 - np.abs(2 * u / length) ** 4, 0, 1)
    cabin = np.abs(u - rng.uniform(-0.3, 0.3) * length) < length * rng.uniform(0.08, 0.25)
    heights = hull * (rng.uniform(0.8, 2.5) + cabin * rng.uniform(1, 3) + 0.15 * rng.random(u.shape))
    return Thing("clutter", heights.astype(np.float32), hue=rng.random())


def crane(rng: Rng, angle: float) -> Thing:
    """A jib or a power line: high, thin and seen only in part."""
    length = rng.uniform(25, 65)
    u, v = axes(length / 2, angle)
    seen = (np.abs(v) < rng.uniform(0.3, 1.1)) & (np.abs(u) < length / 2) & (rng.random(u.shape) < rng.uniform(0.5, 1))
    return Thing("clutter", (seen * (rng.uniform(12, 55) + rng.random(u.shape))).astype(np.float32))


def earthwork(rng: Rng) -> Thing:
    """A heap, a bank or a terrace, no steeper than loose soil stands. Subtracted, it is a pit."""
    radius_m, stretch = log_uniform(rng, 4, 30), 1 + 2 * rng.random() ** 2
    u, v = axes(radius_m * 1.4, rng.uniform(0, math.pi))
    form = pick(rng, {"bell": 3, "cone": 3, "terrace": 2})
    reach = np.hypot(u, v * stretch) if form != "terrace" else np.maximum(np.abs(u), np.abs(v) * stretch) * 1.1
    reach = reach * (1 + rng.uniform(0, 0.12) * field(rng, u.shape, radius_m / CELL_M / 2))
    narrow_m = radius_m / stretch
    if form == "bell":
        top_m = min(9, narrow_m * rng.uniform(0.3, 1.0))
        heights = top_m * np.clip(np.exp(-3 * (reach / radius_m) ** 2) - 0.02, 0, 1)
    else:
        heights = np.clip((radius_m - reach) / stretch * rng.uniform(0.35, 0.95), 0, log_uniform(rng, 1.5, 9))
    heights = heights + np.minimum(heights, 1) * field(rng, u.shape, rng.uniform(2, 8)) * rng.uniform(0, 0.25)
    return Thing("clutter", np.maximum(heights, 0).astype(np.float32))
