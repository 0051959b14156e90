"""Splitting by place. Windows of one place on both sides of a split would score memory, not skill."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely
from rasterio.crs import CRS
from rasterio.windows import Window

from cdtools.errors import InputError
from cdtools.stages.regions import groups
from cdtools.survey import lineage
from cdtools.survey.datasets import Scene
from cdtools.survey.grid import Grid
from cdtools.survey.vectors import reprojected

_HELD_OUT = 0.12
_LONGITUDE_LATITUDE = CRS.from_epsg(4326)


@dataclass(frozen=True)
class Part:
    """A scene, or a strip of one."""

    scene: Scene
    grid: Grid


def split(scenes: list[Scene], seed: int) -> tuple[list[Part], list[Part]]:
    """The parts to train on, and those to choose a checkpoint on. A test split is in neither."""
    places = _places(scenes)
    for place in places:
        first = place[0]
        if other := next((scene for scene in place if (scene.split or "train") != (first.split or "train")), None):
            raise InputError(
                f"{first.name} ({first.split or 'train'}) and {other.name} ({other.split or 'train'}) show the same "
                "ground, so scores would be inflated. Move one, so that each place is in one split."
            )
    training = [place for place in places if place[0].split in ("train", None)]
    if not training:
        raise InputError("The data set has no training split.")
    validation = [place for place in places if place[0].split == "val"]
    if not validation and len(training) == 1:
        return _by_strip(training[0])
    if not validation:
        shuffled = [training[index] for index in np.random.default_rng(seed).permutation(len(training))]
        room = _HELD_OUT * sum(map(len, training))
        for place in shuffled:
            if len(place) <= room:
                validation.append(place)
                room -= len(place)
        validation = validation or [min(shuffled, key=len)]
        held = {id(place) for place in validation}
        training = [place for place in training if id(place) not in held]
    whole = [[Part(scene, scene.pair.grid) for place in side for scene in place] for side in (training, validation)]
    return whole[0], whole[1]


def _by_strip(place: list[Scene]) -> tuple[list[Part], list[Part]]:
    """With only one place, hold out one end of it."""
    whole = place[0].pair.grid.union([scene.pair.grid for scene in place])
    width, height = whole.width, whole.height
    cut = round(max(width, height) * (1 - 2 * _HELD_OUT))
    windows = (
        [(0, 0, cut, height), (cut, 0, width - cut, height)]
        if width >= height
        else [(0, 0, width, cut), (0, cut, width, height - cut)]
    )
    training, validation = (
        [Part(scene, grid) for scene in place if (grid := scene.pair.grid.overlap(whole.window(Window(*window))))]
        for window in windows
    )
    return training, validation


def _places(scenes: list[Scene]) -> list[list[Scene]]:
    """Scenes grouped with those that they overlap on the map, or whose first layer is the same file's copy."""
    return [[scenes[index] for index in group] for group in groups(len(scenes), _same_ground(scenes))]


def _same_ground(scenes: list[Scene]) -> Iterator[tuple[int, int]]:
    copies: dict[tuple, int] = {}
    outlines = np.full(len(scenes), None)
    for index, scene in enumerate(scenes):
        grid = scene.grid
        if grid.georeferenced:
            corners = [
                (0.5, 0.5),
                (grid.width - 0.5, 0.5),
                (grid.width - 0.5, grid.height - 0.5),
                (0.5, grid.height - 0.5),
            ]
            outline = np.array([shapely.Polygon([grid.transform @ corner for corner in corners])])
            outlines[index] = reprojected(outline, grid.crs, _LONGITUDE_LATITUDE)[0]
        else:
            stamps = (lineage.stamp(layer.paths[0]) for layer in scene.pair.layers.values())
            yield index, copies.setdefault(tuple((stamp["size"], stamp["crc32"]) for stamp in stamps), index)
    yield from shapely.STRtree(outlines).query(outlines, "intersects").T.tolist()
