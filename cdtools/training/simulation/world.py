"""One date of a scene: the ground, and the things that stand on it."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self, get_args

import numpy as np

from cdtools.kinds import Kind

CELL_M = 0.5
Sort = Literal["building", "plant", "clutter"]
_STOREY_M = 1.5  # a roof that moved less than this has not changed


@dataclass(frozen=True, eq=False)
class Thing:
    """A patch of heights above the ground, zero outside the thing, with its first cell at `row`, `col`."""

    sort: Sort
    heights: np.ndarray
    row: int = 0
    col: int = 0
    hue: float = 0.0  # from 0 to 1: picks its colour, the same at both dates
    solid: bool = True  # false for a generated crown, which a laser has yet to pass through

    @property
    def mask(self) -> np.ndarray:
        return self.heights > 0

    @property
    def centre(self) -> tuple[float, float]:
        return self.row + self.heights.shape[0] / 2, self.col + self.heights.shape[1] / 2

    def at(self, row: float, col: float) -> Self:
        """The same thing centred somewhere else."""
        height, width = self.heights.shape
        return replace(self, row=round(row - height / 2), col=round(col - width / 2))

    def slices(self, shape: tuple[int, ...]) -> tuple[tuple[slice, slice], tuple[slice, slice]]:
        """Where it lies in a scene, and the part of its patch that lies there."""
        top, left = max(self.row, 0), max(self.col, 0)
        bottom = max(top, min(self.row + self.heights.shape[0], shape[0]))
        right = max(left, min(self.col + self.heights.shape[1], shape[1]))
        return (
            (slice(top, bottom), slice(left, right)),
            (slice(top - self.row, bottom - self.row), slice(left - self.col, right - self.col)),
        )

    def under(self, scene: np.ndarray) -> np.ndarray:
        """The values of a scene-sized array in the thing's cells."""
        where, part = self.slices(scene.shape)
        return scene[where][self.heights[part] > 0]

    def around(self, scene: np.ndarray) -> np.ndarray:
        """A scene-sized array cut to the thing's patch, zero beyond the scene."""
        where, part = self.slices(scene.shape)
        patch = np.zeros(self.heights.shape, scene.dtype)
        patch[part] = scene[where]
        return patch

    def stamp(self, scene: np.ndarray) -> None:
        """Raise a scene-sized array to the thing's heights."""
        where, part = self.slices(scene.shape)
        np.maximum(scene[where], self.heights[part], out=scene[where])


@dataclass
class World:
    ground: np.ndarray
    rest: np.ndarray  # heights of whatever in a real surface could not be told apart
    unknown: np.ndarray  # water and other holes
    paved: np.ndarray
    things: list[Thing] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.ground.shape

    def copy(self) -> "World":
        return World(self.ground.copy(), self.rest.copy(), self.unknown.copy(), self.paved, list(self.things))

    def of(self, sort: Sort) -> list[Thing]:
        return [thing for thing in self.things if thing.sort == sort]

    def heights(self, things: list[Thing]) -> np.ndarray:
        scene = np.zeros(self.shape, np.float32)
        for thing in things:
            thing.stamp(scene)
        return scene

    def cover(self) -> np.ndarray:
        """A number for the sort of thing that is on top in each cell, or 0."""
        return np.argmax([self.rest, *(self.heights(self.of(sort)) for sort in get_args(Sort))], axis=0)

    def levelled(self, building: Thing) -> Thing:
        """A building whose roof stays level where the ground slopes."""
        below = building.under(self.ground)
        if not below.size:
            return building
        heights = building.heights + np.percentile(below, 70) - building.around(self.ground)
        inside = building.around(np.ones(self.shape, bool)) & building.mask
        return replace(building, heights=np.where(inside, np.maximum(heights, 1.0), 0).astype(np.float32))


def axes(radius_m: float, angle: float, offset: tuple[float, float] = (0, 0)) -> tuple[np.ndarray, np.ndarray]:
    """Metres along and across a direction, on a square patch that holds a circle of that radius."""
    cells = int(radius_m / CELL_M) + 2
    steps = np.arange(-cells, cells + 1, dtype=np.float32) * CELL_M
    x, y = steps[None] + offset[0], steps[:, None] + offset[1]
    cos, sin = np.float32(np.cos(angle)), np.float32(np.sin(angle))
    return x * cos + y * sin, y * cos - x * sin


def truth(before: World, after: World) -> np.ndarray:
    """The codes of `change.tif`, from the buildings alone. A change under a crown is unknown."""
    old, new = (world.heights(world.of("building")) for world in (before, after))
    rise = after.ground + new - before.ground - old
    codes = np.zeros(old.shape, np.uint8)
    codes[rise >= _STOREY_M] = Kind.RAISED
    codes[rise <= -_STOREY_M] = Kind.LOWERED
    codes[old == 0] = Kind.NEW
    codes[new == 0] = Kind.DEMOLISHED
    codes[(old == 0) & (new == 0)] = Kind.UNCHANGED
    hidden = np.where(rise > 0, after.heights(after.of("plant")) > new, before.heights(before.of("plant")) > old)
    codes[(codes > 0) & hidden] = Kind.UNKNOWN
    return codes
