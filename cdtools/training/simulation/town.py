"""A town from nothing."""

import math

import cv2
import numpy as np

from cdtools.training.simulation import nature
from cdtools.training.simulation.noise import Rng, blur, field, grown, log_uniform, pick
from cdtools.training.simulation.stock import Stock
from cdtools.training.simulation.world import CELL_M, Thing, World

# The mix of buildings, how many are tried a hectare, and the gap between them in cells.
DISTRICTS: dict[str, tuple[dict[str, float], float, int]] = {
    "suburb": ({"house": 7, "shed": 3, "range": 0.5, "terrace": 1.5, "block": 0.3}, 40, 3),
    "centre": ({"terrace": 5, "block": 3, "house": 3, "tower": 0.4, "range": 1.5, "shed": 1}, 70, 0),
    "informal": ({"shed": 6, "house": 4}, 170, 1),
    "industry": ({"hall": 5, "giant": 0.7, "block": 1, "shed": 1.5}, 9, 5),
    "country": ({"house": 3, "shed": 2, "hall": 1}, 4, 4),
}
_DISTRICT_WEIGHTS = {"suburb": 4, "centre": 2.5, "informal": 0.7, "industry": 2, "country": 1.5}


def hectares(shape: tuple[int, ...]) -> float:
    return shape[0] * shape[1] * CELL_M**2 / 1e4


def anywhere(rng: Rng, shape: tuple[int, ...]) -> tuple[float, float]:
    return rng.uniform(0, shape[0]), rng.uniform(0, shape[1])


def town(rng: Rng, shape: tuple[int, int], stock: Stock, district: str | None = None) -> World:
    types, density, gap = DISTRICTS[district or pick(rng, _DISTRICT_WEIGHTS)]
    angle = rng.uniform(0, math.pi) * (rng.random() < 0.9)
    ground, water = _terrain(rng, shape)
    world = World(ground, np.zeros(shape, np.float32), water & (rng.random() < 0.6), _streets(rng, shape, angle))

    taken = (world.paved | water).astype(np.float32)
    for _ in range(rng.poisson(density * hectares(shape) * rng.uniform(0.4, 1.2))):
        turn = angle + rng.integers(2) * math.pi / 2 + rng.normal(0, 0.03 if rng.random() < 0.8 else 0.6)
        building = stock.building(rng, types, turn)
        for _ in range(4):
            building = building.at(*anywhere(rng, shape))
            if (below := building.under(taken)).size and np.mean(below > 0) <= (0.2 if gap == 0 else 0):
                world.things.append(world.levelled(building))
                plot = grown(np.pad(building.mask, gap), gap).astype(np.float32)
                Thing("building", plot, building.row - gap, building.col - gap).stamp(taken)
                break

    built = (world.heights(world.things) > 0) | water
    world.things += [
        plant for plant in plants(rng, shape, stock, angle) if np.mean(np.append(plant.under(built), 0)) < 0.25
    ]
    if water.any():
        world.things += [boat for boat in boats(rng, water) if rng.random() < 0.5]
    if rng.random() < 0.5:  # fences and garden walls
        for _ in range(rng.poisson(8 * hectares(shape))):
            _line(
                world.rest,
                anywhere(rng, shape),
                angle + rng.integers(2) * math.pi / 2,
                rng.uniform(10, 50),
                rng.uniform(0.8, 2.2),
                1,
            )
    return world


def plants(rng: Rng, shape: tuple[int, ...], stock: Stock, angle: float, amount: float = 1.0) -> list[Thing]:
    """Lone trees, and now and then a wood, an avenue or orchard, hedges or a crop."""
    area = hectares(shape) * amount
    grown_up = [stock.tree(rng).at(*anywhere(rng, shape)) for _ in range(rng.poisson(log_uniform(rng, 3, 45) * area))]
    for _ in range(rng.poisson(0.2 * area)):
        species, (row, col), spread = (pick(rng, nature.SPECIES), anywhere(rng, shape), log_uniform(rng, 10, 60))
        grown_up += [
            stock.tree(rng, species).at(row + rng.normal(0, spread), col + rng.normal(0, spread))
            for _ in range(int(min(130, spread**2 / 18)))
        ]
    for _ in range(rng.poisson(0.25 * area)):
        model, (row, col) = stock.tree(rng), anywhere(rng, shape)
        step = model.heights.shape[0] * rng.uniform(0.35, 0.9) * complex(math.cos(angle), math.sin(angle))
        for along, across in np.ndindex(rng.integers(3, 12), rng.choice([1, 1, 2, 5])):
            place = step * complex(along, across) + complex(*rng.normal(0, 0.8, 2))
            heights = np.rot90(model.heights, int(rng.integers(4))) * np.float32(rng.uniform(0.85, 1.15))
            grown_up.append(
                Thing("plant", heights, hue=model.hue, solid=model.solid).at(row + place.imag, col + place.real)
            )
    for make, rate in ((nature.hedge, 1.0), (nature.crop, 0.06)):
        grown_up += [
            make(rng, angle + rng.integers(2) * math.pi / 2).at(*anywhere(rng, shape))
            for _ in range(rng.poisson(rate * area))
        ]
    return grown_up


def boats(rng: Rng, water: np.ndarray) -> list[Thing]:
    rows, cols = np.nonzero(water)
    fleet = (nature.boat(rng, rng.uniform(0, math.pi)).at(rows[i], cols[i]) for i in rng.integers(rows.size, size=12))
    return [boat for boat in fleet if boat.mask.any() and boat.under(water).all()]


def relief(rng: Rng, shape: tuple[int, ...]) -> np.ndarray:
    """Hills, from almost none to a mountainside."""
    slope = log_uniform(rng, 0.001, 0.35)
    rows, cols = np.indices(shape, np.float32) * CELL_M
    heading = rng.uniform(0, 2 * math.pi)
    return slope * (cols * math.cos(heading) + rows * math.sin(heading) + 18 * field(rng, shape, 130))


def _terrain(rng: Rng, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    ground = relief(rng, shape)
    if rng.random() < 0.15:  # terraces behind retaining walls
        step_m = rng.uniform(1.5, 5)
        ground = blur(np.round(ground / step_m) * np.float32(step_m), rng.uniform(0.5, 4))
    ground += field(rng, shape, 20) * rng.uniform(0, 0.25) + field(rng, shape, 3) * rng.uniform(0, 0.07)
    water = np.zeros(shape, np.float32)
    if rng.random() < 0.2 and np.ptp(ground) < 8:
        _line(water, anywhere(rng, shape), rng.uniform(0, math.pi), 2 * sum(shape), 1, int(log_uniform(rng, 10, 90)))
        ground = np.where(water > 0, ground.min() - np.float32(rng.uniform(0.3, 2)), ground)
    return ground, water > 0


def _streets(rng: Rng, shape: tuple[int, int], angle: float) -> np.ndarray:
    rows, cols = np.indices(shape, np.float32) * CELL_M
    paved = np.zeros(shape, bool)
    for turn, spacing_m in ((angle, rng.uniform(45, 110)), (angle + math.pi / 2, rng.uniform(70, 220))):
        across = rows * math.cos(turn) - cols * math.sin(turn) + rng.uniform(0, spacing_m)
        paved |= across % spacing_m < rng.uniform(4, 11)
    return paved


def _line(
    canvas: np.ndarray, middle: tuple[float, float], angle: float, length: float, value: float, width: int
) -> None:
    reach = np.array([math.cos(angle), math.sin(angle)]) * length / 2
    start, end = (np.round(middle[::-1] + sign * reach).astype(int).tolist() for sign in (-1, 1))
    cv2.line(canvas, start, end, value, width)
