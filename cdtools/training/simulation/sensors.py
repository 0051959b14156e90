"""How a survey sees a scene: laser or image matching, at some cell size, with holes and a small offset."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from affine import Affine

from cdtools.survey.grid import Grid
from cdtools.survey.resample import Method, warp
from cdtools.training.simulation.noise import Rng, blur, disk, field, log_uniform, pick
from cdtools.training.simulation.world import CELL_M, World

# `satellite` is drawn only when it is named, so that it can test a model on a sensor that it never saw.
SENSORS = {"lidar": 4, "sparse-lidar": 1.2, "drone": 3, "stereo": 2.6, "satellite": 0}


@dataclass(frozen=True)
class Sensor:
    """`style` seeds the sensor's settings and `seed` its noise, so two dates can share either."""

    name: str
    cell_m: float
    style: int
    seed: int


def two_sensors(rng: Rng, names: dict[str, float]) -> tuple[Sensor, Sensor]:
    def draw() -> Sensor:
        cell_m = pick(rng, {CELL_M: 11, 0.8: 0.5, 1.0: 2.8, 1.5: 0.2, 2.0: 0.3})
        return Sensor(pick(rng, names), cell_m, *rng.integers(1 << 31, size=2).tolist())

    first, second = draw(), draw()
    relation = pick(rng, {"unrelated": 5, "same sensor": 2, "same noise": 2, "same noise, coarser": 0.8, "coarse": 0.1})
    if relation == "same sensor":
        second = replace(first, seed=second.seed)
    elif relation == "same noise":
        second = first
    elif relation == "same noise, coarser":
        second = replace(first, cell_m=1.0)
    elif relation == "coarse":  # `predict` averages both dates to the coarser cell when that is over 2 m
        cell_m = rng.uniform(2.2, 5)
        first, second = replace(first, cell_m=cell_m), replace(second, cell_m=cell_m)
    return first, second


def survey(rng: Rng, world: World, sensor: Sensor) -> np.ndarray:
    """A DSM of the scene, NaN where the sensor saw nothing."""
    style, noise = np.random.default_rng(sensor.style), np.random.default_rng(sensor.seed)
    hard = np.maximum(world.heights(world.of("building") + world.of("clutter")), world.rest)
    plants = world.of("plant")
    real, generated = (world.heights([plant for plant in plants if plant.solid == solid]) for solid in (True, False))
    if sensor.name.endswith("lidar"):
        surface = world.ground + np.maximum.reduce([hard, real, _penetrated(style, noise, generated)])
        surface = _scanned(style, noise, surface, sensor.name == "sparse-lidar")
    elif sensor.name == "satellite":
        surface = _swept(style, noise, world.ground + np.maximum.reduce([hard, real, generated]))
    else:
        canopy = np.maximum(real, generated)
        closed = sensor.name == "drone" or style.random() < 0.5
        canopy = _closed(style, canopy) if closed else np.maximum(real, _penetrated(style, noise, generated))
        surface = _matched(style, noise, world.ground + np.maximum(hard, canopy), sensor.name == "stereo")
    surface[world.unknown | _holes(style, noise, surface)] = np.nan
    return _gridded(style, rng, surface, sensor.cell_m)


def _penetrated(style: Rng, noise: Rng, canopy: np.ndarray) -> np.ndarray:
    """A laser stops anywhere in a crown, and goes right through a leafless one."""
    gaps, roughness = log_uniform(style, 0.02, 0.6), style.uniform(0.1, 0.7)
    depth = noise.random(canopy.shape, np.float32)
    through = noise.random(canopy.shape, np.float32) < gaps * (1 + 0.6 * field(noise, canopy.shape, 4))
    leaves = np.maximum(canopy + roughness * field(noise, canopy.shape, 1), 0) * (canopy > 0)
    return np.where(through, canopy * np.clip(1.5 * depth - 0.5, 0, 1), leaves)


def _closed(style: Rng, canopy: np.ndarray) -> np.ndarray:
    """Image matching drapes a smooth skin over crowns."""
    skin = cv2.morphologyEx(canopy, cv2.MORPH_CLOSE, disk(style.integers(1, 5)))
    skin = cv2.dilate(skin, disk(style.choice([0, 0, 1, 2])))
    if style.random() < 0.3:  # lumpy, with steep sides
        return cv2.medianBlur(skin, 5)
    sigma = log_uniform(style, 0.6, 3)
    if style.random() < 0.5:
        return blur(skin, sigma)
    inside = (skin > 0).astype(np.float32)  # smooth on top, with its steep side kept
    return blur(skin, sigma) / np.maximum(blur(inside, sigma), 0.05) * inside


def _scanned(style: Rng, noise: Rng, surface: np.ndarray, sparse: bool) -> np.ndarray:
    scatter = style.uniform(0.5, 1.1) if sparse else style.choice([0, 0, 0.3, 0.45])
    if scatter:
        surface = _jittered(noise, surface, scatter, style.uniform(1, 2.5) if sparse else 1, cv2.INTER_NEAREST)
    gridding = pick(style, {"as is": 5, "highest": 2, "mean": 1.5})
    if gridding == "highest":
        reached = noise.random(surface.shape) < style.uniform(0.2, 1)
        surface = np.where(reached, cv2.dilate(surface, disk(1)), surface)
    elif gridding == "mean":
        surface = blur(surface, style.uniform(0.4, 1.0 if sparse else 0.7))
    return surface + field(noise, surface.shape, 1) * np.float32(log_uniform(style, 0.005, 0.12))


def _matched(style: Rng, noise: Rng, surface: np.ndarray, distant: bool) -> np.ndarray:
    if style.random() < 0.35:  # narrow streets fill up, and thin things vanish
        surface = cv2.morphologyEx(surface, cv2.MORPH_CLOSE, disk(style.integers(1, 4 if distant else 3)))
    if style.random() < 0.3:
        surface = cv2.medianBlur(surface, 5 if distant else 3)
    if style.random() < 0.5:
        wobble = style.uniform(0.2, 1.1 if distant else 0.6)
        surface = _jittered(noise, surface, wobble, style.uniform(3, 9), cv2.INTER_LINEAR)
    if distant or style.random() < 0.55:
        surface = blur(surface, style.uniform(0.6, 2.2) if distant else style.uniform(0.3, 1))
    level = log_uniform(style, 0.1, 0.65) if distant else log_uniform(style, 0.01, 0.15)
    for length in (1, style.uniform(2, 5), style.uniform(6, 25)):
        surface = surface + field(noise, surface.shape, length) * np.float32(level * style.uniform(0.1, 0.9))
    if style.random() < (0.45 if distant else 0.15):  # blunders in shadow and on blank surfaces
        blunders = field(noise, surface.shape, style.uniform(3, 8))
        excess = blunders - np.clip(blunders, -2.5, 2.5)
        surface = surface + excess * np.float32(style.uniform(3, 14))
    return surface


def _swept(style: Rng, noise: Rng, surface: np.ndarray) -> np.ndarray:
    """Semi-global matching: roofs fatten along the baseline, errors streak along it, and heights come in steps."""
    baseline = np.zeros((7, 7), np.float32)
    east, south = np.round(3 * np.sin(style.uniform(0, np.pi) + np.array([np.pi / 2, 0]))).astype(int).tolist()
    cv2.line(baseline, (3 - east, 3 - south), (3 + east, 3 + south), 1)
    fattened = cv2.medianBlur(cv2.dilate(surface, baseline[2:5, 2:5].astype(np.uint8)), 3)
    streaks = cv2.filter2D(field(noise, surface.shape, 1.5), -1, baseline / np.sqrt(baseline.sum()))
    step_m = np.float32(style.uniform(0.25, 0.7))
    return np.round((fattened + streaks * np.float32(style.uniform(0.08, 0.25))) / step_m) * step_m


def _jittered(noise: Rng, surface: np.ndarray, cells: float, length: float, interpolation: int) -> np.ndarray:
    rows, cols = (
        axis + np.float32(cells) * field(noise, surface.shape, length) for axis in np.indices(surface.shape, np.float32)
    )
    return cv2.remap(surface, cols, rows, interpolation, borderMode=cv2.BORDER_REPLICATE)


def _holes(style: Rng, noise: Rng, surface: np.ndarray) -> np.ndarray:
    holes = np.zeros(surface.shape, bool)
    if style.random() < 0.2:  # wet or dark surfaces
        holes |= field(noise, surface.shape, log_uniform(style, 2, 25)) > style.uniform(1.7, 2.6)
    if style.random() < 0.15:  # the ground behind walls
        hidden = np.roll(surface, style.integers(-3, 4, 2), (0, 1)) - surface > 4
        holes |= hidden & (field(noise, surface.shape, 6) > style.uniform(-1, 1))
    if style.random() < 0.08:
        holes |= noise.random(surface.shape) < log_uniform(style, 0.005, 0.15)
    return holes


def _gridded(style: Rng, rng: Rng, surface: np.ndarray, cell_m: float) -> np.ndarray:
    """Deliver the surface at the sensor's cell size, and bring it back as registration would."""
    grid = Grid(None, Affine.scale(CELL_M), *surface.shape[::-1])
    native = grid.with_cell(cell_m)
    if cell_m > CELL_M:
        box = (round(cell_m / CELL_M),) * 2
        pooling = pick(style, {"mean": 3, "highest": 1.5, "point": 1}) if cell_m <= 2 else "mean"
        if pooling != "point":
            level = np.float32(np.nanmin(surface, initial=1e4))
            known = (surface == surface).astype(np.float32)
            filled = np.nan_to_num(surface - level)
            pooled = (
                cv2.dilate(filled, np.ones(box, np.uint8))
                if pooling == "highest"
                else cv2.blur(filled, box) / np.maximum(cv2.blur(known, box), 1e-3)
            )
            surface = np.where(known > 0, pooled + level, np.float32(np.nan))
            # An even box is centred half a cell off.
            grid_of_boxes = replace(grid, transform=grid.transform @ Affine.translation(*[-0.5 * (1 - box[0] % 2)] * 2))
        else:
            grid_of_boxes = grid
        surface = warp(surface[None], grid_of_boxes, native, "nearest")[0]
    leftover_m = rng.normal(0, pick(rng, {0.0: 3, 0.08: 3, 0.17: 3, 0.3: 0.7}), 2)
    methods: dict[Method, float] = {"walls": 3, "bilinear": 1.5} if cell_m <= 2 else {"bilinear": 1}
    moved = replace(native, transform=Affine.translation(*leftover_m) @ native.transform)
    return warp(surface[None], moved, grid, pick(rng, methods))[0] + np.float32(rng.normal(0, 0.06))
