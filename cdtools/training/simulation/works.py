"""What happens to a scene between two dates: building works, and everything that looks like them."""

import math
from dataclasses import replace

import cv2
import numpy as np

from cdtools.training.simulation import buildings, nature, town
from cdtools.training.simulation.noise import Rng, closed, field, grown, log_uniform, opened, pick
from cdtools.training.simulation.stock import Stock
from cdtools.training.simulation.world import Thing, World

_NEW_TYPES = {"shed": 3, "house": 5, "range": 1.2, "terrace": 1, "block": 1.3, "tower": 0.25, "hall": 1, "giant": 0.2}
_WORKS = {"build": 3, "demolish": 2.5, "extend": 3, "raise": 1.6, "lower": 1, "trim": 0.6, "rebuild": 0.4}


def two_dates(rng: Rng, world: World, stock: Stock, changes_per_ha: float) -> tuple[World, World]:
    """A scene before and after. The scene itself is left as it is."""
    before, after = world.copy(), world.copy()
    _let_plants_change(rng, after, stock)
    _move_earth(rng, after)
    touched: set[Thing] = set()
    for _ in range(rng.poisson(changes_per_ha * town.hectares(world.shape))):
        _do_work(rng, after, stock, touched)
    moorings = town.boats(rng, world.unknown) if world.unknown.any() else []
    for date in (before, after):
        _park(rng, date)
        _moor(rng, date, moorings)
    return before, after


def _do_work(rng: Rng, world: World, stock: Stock, touched: set[Thing]) -> None:
    work = pick(rng, _WORKS)
    standing = [thing for thing in world.of("building") if thing not in touched and thing.mask.sum() >= 40]
    known = set(world.things)
    if work == "build" or not standing:
        building = stock.building(rng, _NEW_TYPES, rng.uniform(0, math.pi) * (rng.random() < 0.9))
        _build(rng, world, [building.at(*town.anywhere(rng, world.shape)) for _ in range(12)], 0.02)
    else:
        old = standing[rng.integers(len(standing))]
        if work == "extend":
            _extend(rng, world, old)
        else:
            world.things.remove(old)
        if work in ("raise", "lower"):
            world.things.append(_with_storeys(rng, old, 1 if work == "raise" else -1))
        elif work == "trim":
            world.things.append(replace(old, heights=old.heights * ~buildings.part(rng, old)))
        elif work in ("demolish", "rebuild"):
            _tidy_plot(rng, world, old)
        if work == "rebuild":
            _build(rng, world, [stock.building(rng, _NEW_TYPES, buildings.heading(old)).at(*old.centre)], 0.05)
        touched.add(old)
    touched.update(set(world.things) - known)


def _build(rng: Rng, world: World, sites: list[Thing], overlap: float) -> None:
    """Put a building on the first site that is free enough, and clear the plants from it."""
    built = world.heights(world.of("building")) > 0
    # Unidentified tall things may be roofs, and building over one would make the labels wrong.
    taken = built | (world.rest > 2) | world.unknown
    for site in sites:
        if (below := site.under(taken)).size and below.mean() <= overlap and site.under(taken & ~built).mean() < 0.3:
            building = world.levelled(replace(site, heights=site.heights * ~site.around(built)))
            plot = world.heights([building]) > 0
            cleared = grown(plot, rng.integers(0, 5))
            for plant in world.of("plant") if rng.random() < 0.7 else ():  # or it goes up among and under them
                if (covered := plant.under(plot)).any() and (covered.mean() > 0.15 or rng.random() < 0.8):
                    world.things.remove(plant)
                    if plant.solid and covered.mean() < 0.5:
                        world.things.append(replace(plant, heights=plant.heights * ~plant.around(cleared)))
            world.rest[plot] = 0
            world.things.append(building)
            return


def _extend(rng: Rng, world: World, old: Thing) -> None:
    usual_m = float(np.median(old.heights[old.mask]))
    eaves_m = rng.uniform(2.4, 4.5) if rng.random() < 0.55 else max(2.5, usual_m * rng.uniform(0.5, 1.1))
    if rng.random() < 0.15 and (gap := _infill(rng, world, old, usual_m * rng.uniform(0.6, 1.2))):
        _build(rng, world, [gap], 0.5)
        return
    if rng.random() < 0.4:
        _build(rng, world, [buildings.lean_to(rng, old, eaves_m) for _ in range(4)], 0.5)
        return
    if rng.random() < 0.3:  # one that follows the walls, round a corner or into a yard
        depth = int(rng.integers(5, 12))
        skirt = replace(
            old,
            heights=grown(np.pad(old.mask, depth), depth) * np.float32(eaves_m),
            row=old.row - depth,
            col=old.col - depth,
        )
        _build(rng, world, [replace(skirt, heights=skirt.heights * buildings.part(rng, skirt), hue=rng.random())], 0.8)
        return
    annex = buildings.annex(rng, buildings.heading(old) + rng.integers(2) * math.pi / 2, eaves_m)
    rows, cols = np.nonzero(grown(np.pad(old.mask, 6), 6) & ~grown(np.pad(old.mask, 6), 2))
    places = rng.integers(rows.size, size=10)
    _build(rng, world, [annex.at(old.row - 6 + rows[i], old.col - 6 + cols[i]) for i in places], 0.3)


def _infill(rng: Rng, world: World, old: Thing, height_m: float) -> Thing | None:
    """A roof over the largest alley or yard beside a building."""
    built = world.heights(world.of("building")) > 0
    gaps = closed(built, rng.integers(3, 9)) & ~built & grown(world.heights([old]) > 0, 12)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(opened(gaps, 1).view(np.uint8))
    sizes = stats[1:, cv2.CC_STAT_AREA]
    if sizes.max(initial=0) < 40:
        return None
    roof = grown(labels == 1 + sizes.argmax(), 1) * np.float32(max(2.5, height_m))
    return buildings.trimmed(Thing("building", roof, hue=rng.random()))


def _with_storeys(rng: Rng, old: Thing, sign: int) -> Thing:
    part = buildings.part(rng, old) if rng.random() < 0.35 else old.mask
    inside = old.heights[part]
    if not inside.size:
        return old
    step_m = log_uniform(rng, 2.2, 7 if rng.random() < 0.85 else 25)
    if sign < 0:
        step_m = min(step_m, float(np.percentile(inside, 25)) - 2.4)
        if step_m < 2.2:
            sign, step_m = 1, rng.uniform(2.4, 4)
    heights = np.maximum(old.heights + sign * step_m, np.minimum(old.heights, 2.2))
    if rng.random() < 0.35:  # a new, flat roof instead of the old one moved
        heights = np.full_like(heights, max(2.4, np.percentile(inside, 50 + 35 * sign) + sign * step_m))
    return replace(old, heights=np.where(part, heights, old.heights).astype(np.float32))


def _tidy_plot(rng: Rng, world: World, old: Thing) -> None:
    """After a demolition: real eaves go too, mostly, and there may be rubble or a cellar."""
    plot = world.heights([old]) > 0
    if rng.random() < 0.8:
        world.rest[grown(plot, 2)] = 0
    aftermath = rng.random()
    if aftermath < 0.2:
        world.ground += plot * np.abs(field(rng, world.shape, rng.uniform(2, 8))) * np.float32(rng.uniform(0.1, 0.6))
    elif aftermath < 0.25:
        world.ground -= (plot & (world.heights(world.of("building")) == 0)) * np.float32(rng.uniform(0.5, 3))


def _let_plants_change(rng: Rng, world: World, stock: Stock) -> None:
    felled, growing = rng.uniform(0.05, 0.5), rng.choice([0.15, 0.4, 1.0])
    clearing = field(rng, world.shape, 70) > rng.uniform(0.8, 3.5)
    built = world.heights(world.of("building")) > 0
    plants, world.things = world.of("plant"), world.of("building") + world.of("clutter")
    for plant in plants:
        fate = rng.random()
        if fate < felled or np.append(plant.under(clearing), 0).mean() > 0.5:
            continue
        if fate > 0.9:  # part of a crown or a clump, cut along a circle
            rows, cols = np.indices(plant.heights.shape)
            row, col = town.anywhere(rng, plant.heights.shape)
            plant = replace(plant, heights=plant.heights * (np.hypot(rows - row, cols - col) > rng.uniform(4, 18)))
        elif rng.random() < growing:
            plant = _grown_up(rng, plant)
        world.things.append(plant)
    saplings = town.plants(rng, world.shape, stock, rng.uniform(0, math.pi), rng.uniform(0, 0.4))
    world.things += [plant for plant in saplings if np.append(plant.under(built | world.unknown), 0).mean() < 0.2]


def _grown_up(rng: Rng, plant: Thing) -> Thing:
    spread = int(rng.choice([0, 0, 1, 2]))
    heights = cv2.dilate(np.pad(plant.heights, spread), np.ones((spread + 1,) * 2, np.uint8))
    if rng.random() < 0.6:
        heights = heights * np.float32(rng.uniform(0.65, 1.5))
    else:
        heights = heights + (heights > 0) * np.float32(rng.uniform(0.3, 4))
    return replace(plant, heights=heights, row=plant.row - spread, col=plant.col - spread)


def _move_earth(rng: Rng, world: World) -> None:
    open_ground = (world.heights(world.of("building")) == 0) & (world.rest < 2)
    for _ in range(rng.poisson(rng.choice([0.2, 0.8, 1.8]) * town.hectares(world.shape))):
        heap = nature.earthwork(rng)
        for _ in range(5):
            heap = heap.at(*town.anywhere(rng, world.shape))
            if np.append(heap.under(open_ground), 1).mean() > 0.85:
                world.ground += world.heights([heap]) * open_ground * (1 if rng.random() < 0.6 else -1)
                break


def _park(rng: Rng, world: World) -> None:
    """Vehicles, and sometimes a crane: different at every date."""
    area, angle = town.hectares(world.shape), rng.uniform(0, math.pi)
    taken = grown(world.heights(world.of("building")) > 0, 2) | (world.rest > 2) | world.unknown
    for _ in range(rng.poisson(log_uniform(rng, 2, 25) * area)):
        turn = angle if rng.random() < 0.5 else rng.uniform(0, math.pi)
        row, col = town.anywhere(rng, world.shape)
        pitch = rng.uniform(6.5, 9)
        for bay in range(rng.choice([1, 1, 1, 1, 2, 5])):
            vehicle = nature.vehicle(rng, turn).at(
                row + bay * pitch * math.cos(turn), col - bay * pitch * math.sin(turn)
            )
            if not vehicle.under(taken).any():
                world.things.append(vehicle)
    for _ in range(rng.poisson(0.06 * area)):
        world.things.append(nature.crane(rng, rng.uniform(0, math.pi)).at(*town.anywhere(rng, world.shape)))
    world.things = [thing for thing in world.things if thing.sort != "clutter" or rng.random() < 0.8]


def _moor(rng: Rng, world: World, boats: list[Thing]) -> None:
    """Water gives no returns, but a boat does, and its cargo differs from date to date."""
    for boat in boats:
        if rng.random() < 0.8:
            cargo = buildings.part(rng, boat) * np.float32(rng.uniform(0, 6) * (rng.random() < 0.6))
            world.things.append(replace(boat, heights=boat.heights + cargo))
            world.unknown &= world.heights([boat]) == 0
