"""Generated buildings, from sheds to halls."""

import math
from dataclasses import replace

import cv2
import numpy as np

from cdtools.training.simulation.noise import Rng, blur, field, log_uniform, pick
from cdtools.training.simulation.world import CELL_M, Thing, axes

# Length, width and height of the eaves in metres, and the chance of a flat roof.
TYPES = {
    "shed": ((3.5, 8), (3, 5.5), (2, 3.5), 0.55),
    "house": ((7, 18), (6, 12), (2.5, 8), 0.3),
    "range": ((12, 50), (3.4, 6.5), (2.3, 7), 0.35),
    "terrace": ((20, 70), (7, 13), (3, 14), 0.35),
    "block": ((16, 60), (10, 28), (6, 28), 0.7),
    "tower": ((14, 36), (14, 30), (25, 110), 0.95),
    "hall": ((25, 80), (15, 50), (3.5, 14), 0.55),
    "giant": ((70, 200), (50, 150), (5, 20), 0.65),
}
_PITCHED = {"gable": 5, "hip": 3, "lean": 1, "mansard": 0.8, "barrel": 0.5, "ridges": 0.7}


def building(rng: Rng, type_: str, angle: float) -> Thing:
    if type_ == "shed" and rng.random() < 0.45:
        return outbuildings(rng, angle)
    lengths, widths, eaves, flat = TYPES[type_]
    width, length = sorted(log_uniform(rng, *span) for span in (lengths, widths))
    eaves_m = log_uniform(rng, *eaves)
    u, v = axes(math.hypot(length, width) * 0.7, angle, (rng.uniform(0, 0.5), rng.uniform(0, 0.5)))
    roof = "flat" if rng.random() < flat else pick(rng, _PITCHED)
    heights = wing(rng, u, v, length, width, eaves_m, roof)
    if type_ == "terrace" and rng.random() < 0.6:
        plots = rng.normal(0, rng.uniform(0.3, 2.5), 64).astype(np.float32)
        steps = plots[np.floor(u / rng.uniform(5, 9)).astype(int) % 64]
        heights = np.where(heights > 0, np.maximum(heights + steps, 2.5), 0)
    if type_ in ("range", "terrace") and rng.random() < 0.4:  # it turns a corner
        leg = length * rng.uniform(0.3, 0.55)
        turned = wing(rng, v - (leg - width) / 2, u - (length - width) / 2, leg, width, eaves_m, roof)
        heights = np.maximum(heights, turned)
    for _ in range(rng.integers(0, 4) if type_ != "shed" else 0):
        sides = max(3, width * rng.uniform(0.4, 1.3)), max(3, width * rng.uniform(0.35, 0.9))
        along, across = u - rng.uniform(-0.45, 0.45) * length, v - rng.uniform(-0.5, 0.5) * width
        wing_eaves_m = max(2.4, eaves_m * (1 if rng.random() < 0.4 else rng.uniform(0.3, 1.3)))
        style = roof if rng.random() < 0.6 else "flat"
        heights = np.maximum(heights, wing(rng, across, along, *sides, wing_eaves_m, style))
    plan = rng.random()
    if plan < 0.12:  # a plot that is not square
        slant = rng.uniform(0, 2 * math.pi)
        heights[u * math.cos(slant) + v * math.sin(slant) > rng.uniform(0.25, 0.5) * width] = 0
    elif plan < 0.22 and width > 18:  # a courtyard
        heights[(np.abs(u) < length / 2 - 7) & (np.abs(v - rng.choice([0, 8])) < width / 2 - 7)] = 0
    elif plan < 0.24 and 8 < width < 40:  # a tank or a silo
        radius = np.hypot(u, v)
        heights = np.where(radius < width / 2, eaves_m + 2 + (width / 2 - radius) * rng.uniform(0, 0.3), 0)
    if type_ != "shed" and rng.random() < 0.7:
        _add_fittings(rng, heights, u, v, length, width)
    if rng.random() < 0.4:
        heights = np.where(heights > 0, heights + field(rng, heights.shape, 1) * rng.uniform(0.01, 0.1), 0)
    return trimmed(Thing("building", heights.astype(np.float32), hue=rng.random()))


def outbuildings(rng: Rng, angle: float) -> Thing:
    """Sheds and garages that touch each other, as at the ends of gardens: low, and seldom in line."""
    u, v = axes(16, angle, (rng.uniform(0, 0.5), rng.uniform(0, 0.5)))
    heights, eaves_m = np.zeros(u.shape, np.float32), rng.uniform(2.05, 2.8)
    along = across = 0.0
    for _ in range(rng.integers(2, 7)):
        length, width = rng.uniform(2.2, 5.5), rng.uniform(2.4, 5)
        along, across = along + length / 2 - 0.2, across + rng.normal(0, 0.9) * (rng.random() < 0.6)
        roof = pick(rng, {"flat": 6, "lean": 1, "gable": 1})
        one = wing(rng, u + 12 - along, v - across, length, width, max(2, eaves_m + rng.normal(0, 0.15)), roof)
        heights, along = np.maximum(heights, one), along + length / 2
    heights += (heights > 0) * field(rng, u.shape, 1) * np.float32(rng.uniform(0, 0.12))
    return trimmed(Thing("building", heights, hue=rng.random()))


def ragged(rng: Rng, thing: Thing) -> Thing:
    """With notches in its outline, as porches, bays and balconies leave them."""
    heights = np.pad(thing.heights, 4)
    inside = blur((heights > 0).astype(np.float32), rng.uniform(0.8, 2))
    notches = np.sign(field(rng, heights.shape, rng.uniform(2, 9))) * rng.uniform(0.1, 0.35)
    kept = (heights * (inside > 0.55 + notches))[4:-4, 4:-4]
    return trimmed(replace(thing, heights=kept)) if kept.any() else thing


def annex(rng: Rng, angle: float, eaves_m: float) -> Thing:
    """An extension: one plain wing, often long and narrow."""
    length, width = log_uniform(rng, 4, 26), log_uniform(rng, 3, 10)
    u, v = axes(math.hypot(length, width) / 2, angle, (rng.uniform(0, 0.5), rng.uniform(0, 0.5)))
    heights = wing(rng, u, v, length, width, eaves_m, pick(rng, {"flat": 6, "lean": 2, "gable": 2}))
    return trimmed(Thing("building", heights, hue=rng.random()))


def lean_to(rng: Rng, house: Thing, eaves_m: float) -> Thing:
    """A narrow extension along much of one wall."""
    (col, row), sides, degrees = cv2.minAreaRect(cv2.findNonZero(house.mask.astype(np.uint8)))
    turns = int(rng.integers(4))
    along, across = (side * CELL_M for side in sides[:: -1 if turns % 2 else 1])
    angle, length, width = (
        math.radians(degrees + 90 * turns),
        min(30, along * rng.uniform(0.6, 1.1)),
        rng.uniform(2.6, 5),
    )
    u, v = axes(math.hypot(length, width) / 2, angle, (rng.uniform(0, 0.5), rng.uniform(0, 0.5)))
    heights = wing(rng, u, v, max(length, 4), width + 1, eaves_m, pick(rng, {"flat": 3, "lean": 1}))
    reach = (across + width - 0.5) / 2 / CELL_M  # a metre of it lies inside the house, so that no gap is left
    place = house.row + row + reach * math.cos(angle), house.col + col - reach * math.sin(angle)
    return trimmed(Thing("building", heights, hue=house.hue if rng.random() < 0.4 else rng.random()).at(*place))


def wing(rng: Rng, u: np.ndarray, v: np.ndarray, length: float, width: float, eaves_m: float, roof: str) -> np.ndarray:
    """The heights of a rectangle under one roof."""
    from_end, from_side = length / 2 - np.abs(u), width / 2 - np.abs(v)
    from_edge = np.minimum(from_end, from_side)
    pitch = min(rng.uniform(0.2, 1.3), rng.uniform(6, 16) / width)
    if roof == "flat":
        parapet = (from_edge < 0.6) * rng.uniform(0, 0.9) * (rng.random() < 0.35)
        rise = parapet + v * rng.uniform(0, 0.02)
    elif roof == "gable":
        rise = from_side * pitch
    elif roof == "hip":
        rise = from_edge * pitch
    elif roof == "lean":
        rise = (v + width / 2) * pitch * 0.3
    elif roof == "mansard":
        rise = np.minimum(from_edge * 1.8, rng.uniform(1.5, 3) + from_edge * 0.15)
    elif roof == "barrel":
        rise = (1 - (2 * v / width) ** 2) * width * pitch * 0.35
    else:  # a saw-tooth, or a row of gables as on a glasshouse
        span = rng.uniform(3.5, 14)
        phase = v / span % 1
        rise = (phase if rng.random() < 0.4 else 1 - np.abs(2 * phase - 1)) * span * rng.uniform(0.1, 0.35)
    return np.where(from_edge > 0, eaves_m + rise, 0).astype(np.float32)


def heading(building: Thing) -> float:
    """The direction of a building's long side."""
    _, (width, height), degrees = cv2.minAreaRect(cv2.findNonZero(building.mask.astype(np.uint8)))
    return math.radians(degrees + (90 if height > width else 0))


def part(rng: Rng, building: Thing) -> np.ndarray:
    """One end of a building, or a slice from the middle of a row."""
    angle = heading(building) + (rng.random() < 0.25) * math.pi / 2 + rng.integers(2) * math.pi
    rows, cols = np.indices(building.heights.shape)
    along = np.asarray(cols * math.cos(angle) + rows * math.sin(angle))
    low, high = along[building.mask].min(), along[building.mask].max()
    start = low + (high - low) * rng.uniform(0.1, 0.6) * (rng.random() < 0.4)
    return building.mask & (along >= start) & (along <= start + max(9, (high - low) * rng.uniform(0.15, 0.6)))


def trimmed(thing: Thing) -> Thing:
    """The same thing on the smallest patch that holds it."""
    rows, cols = (np.flatnonzero(thing.mask.any(axis=axis)) for axis in (1, 0))
    if not rows.size:
        return thing
    heights = thing.heights[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1]
    return Thing(thing.sort, heights, thing.row + rows[0], thing.col + cols[0], thing.hue, thing.solid)


def _add_fittings(rng: Rng, heights: np.ndarray, u: np.ndarray, v: np.ndarray, length: float, width: float) -> None:
    """Chimneys, dormers, plant rooms and roof lights."""
    for _ in range(rng.integers(1, 3 + min(10, int(length * width / 80)))):
        side = log_uniform(rng, 0.4, max(1.0, min(4.0, width / 6)))
        box = np.abs(u - rng.uniform(-0.45, 0.45) * length) < side * rng.uniform(0.6, 2)
        box &= (np.abs(v - rng.uniform(-0.4, 0.4) * width) < side) & (heights > 0)
        if box.any():
            heights[box] = heights[box].max() + log_uniform(rng, 0.2, 2.5)
