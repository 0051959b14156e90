"""Labelled windows from scenes of any size, at the model's cell size."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from rasterio.windows import Window

from cdtools.core.config import Config
from cdtools.core.depth import RASTER
from cdtools.core.features import Sample
from cdtools.kinds import UNKNOWN, Kind, is_change
from cdtools.stages import sample as samples
from cdtools.survey.blocks import run_each, split
from cdtools.survey.grid import Grid
from cdtools.training.splits import Part

_ON_CHANGE = 0.6  # the share of windows placed on a change
_LARGEST_HELD_CELLS = 4096**2
_HELD_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 5


@dataclass
class _Area:
    part: Part
    grid: Grid
    anchors: np.ndarray  # (row, column) of cells in changes: one for a small change, more for a large one
    codes: set[int]
    held: Sample | None = None  # the whole area in memory, if there is room


class Windows:
    """`layers` are the sample's arrays to read, with `height_change` and `depth` if they are wanted."""

    def __init__(self, parts: list[Part], layers: tuple[str, ...], cell_m: float) -> None:
        self.layers, self.cell_m = layers, cell_m
        self._room = _HELD_BYTES
        self._areas = [area for _, area in run_each(parts, self._index, "reading the data set")]
        sizes = np.array([area.grid.width * area.grid.height for area in self._areas])
        self.cells = int(sizes.sum())
        self.codes = set().union(*(area.codes for area in self._areas))
        self._by_size, self._by_change = (np.cumsum(sizes), np.cumsum([len(area.anchors) for area in self._areas]))
        self.anchors = int(self._by_change[-1])

    def random(self, rng: np.random.Generator, side: int, margin: int) -> Sample:
        """A window of `side` cells, read with a margin around it."""
        on_change = self.anchors and rng.random() < _ON_CHANGE
        totals = self._by_change if on_change else self._by_size
        area = self._areas[np.searchsorted(totals, rng.integers(totals[-1]), side="right")]
        last = np.maximum(np.array(area.grid.shape) - side, 0)
        if on_change:
            corner = area.anchors[rng.integers(len(area.anchors))] - rng.integers(side, size=2)
        else:
            corner = rng.integers(-side // 4, last + side // 4 + 1)  # so that edges are seen as often as middles
        row, col = np.clip(corner, 0, last).tolist()
        return self._window(area, row, col, side, margin)

    def regular(self, side: int, margin: int, limit: int) -> Iterator[Sample]:
        """Windows side by side over every area, in a fixed random order, up to a limit."""
        places = [
            (area, min(row, max(area.grid.height - side, 0)), min(col, max(area.grid.width - side, 0)))
            for area in self._areas
            for row in range(0, max(area.grid.height - side // 2, 1), side)
            for col in range(0, max(area.grid.width - side // 2, 1), side)
        ]
        for index in np.random.default_rng(0).permutation(len(places))[:limit]:
            area, row, col = places[index]
            yield self._window(area, row, col, side, margin)

    def _index(self, part: Part) -> _Area:
        grid = part.grid.with_cell(self.cell_m)
        anchors, present = [np.zeros((0, 2), int)], set()
        for block in split(grid):
            codes = part.scene.codes(block.grid)
            present |= set(np.flatnonzero(np.bincount(codes.ravel())).tolist())
            anchors.append(_anchors(is_change(codes)) + np.array([block.window.row_off, block.window.col_off]))
        area = _Area(part, grid, np.concatenate(anchors), present - {Kind.UNCHANGED, Kind.UNKNOWN})
        if self._room > 0 and grid.width * grid.height <= _LARGEST_HELD_CELLS:
            area.held = self._read(part, grid)
            self._room -= sum(array.nbytes for array in area.held.values())
        return area

    def _read(self, part: Part, grid: Grid) -> Sample:
        scene = part.scene
        sample = samples.read(scene.pair, self.layers, grid) | {"labels": scene.codes(grid)}
        for name, layer in (("height_change", scene.height_change), ("depth", scene.depth)):
            if layer and name in self.layers:
                sample[name] = scene.values(layer, grid)
        # Half precision halves the memory held. It is used either way, so that results do not depend on room.
        return {name: array.astype(np.float16) if name.endswith("image") else array for name, array in sample.items()}

    def _window(self, area: _Area, row: int, col: int, side: int, margin: int) -> Sample:
        wanted = Window(col - margin, row - margin, side + 2 * margin, side + 2 * margin)
        inside = area.grid.clip(wanted)
        assert inside
        if area.held:
            found = {name: array[(..., *inside.toslices())] for name, array in area.held.items()}
        else:
            found = self._read(area.part, area.grid.window(inside))
        place = Window(inside.col_off - wanted.col_off, inside.row_off - wanted.row_off, inside.width, inside.height)
        sample = {}
        for name, array in found.items():
            blank = UNKNOWN if name == "labels" else np.float32(np.nan)
            sample[name] = np.full((*array.shape[:-2], wanted.height, wanted.width), blank)
            sample[name][(..., *place.toslices())] = array
        return sample


def layers_to_read(config: Config, available: set[str]) -> tuple[str, ...]:
    """What the network takes, and what its height targets are made from."""
    wanted = set(config.layers)
    if config.arch in ("dpg-cd", "height-from-image"):
        wanted |= {"before_dsm", "after_dsm", "height_change"}
    if config.depth == RASTER:
        wanted.add("depth")
    return tuple(sorted(wanted & available))


def _anchors(changed: np.ndarray) -> np.ndarray:
    cells = np.argwhere(changed)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(changed.view(np.uint8))
    patch = labels[changed]
    order = np.argsort(patch, kind="stable")
    sizes = stats[1:, cv2.CC_STAT_AREA]
    # Anchors by the fourth root of the area: a shed is a building to find just as a hall is.
    picks = [
        start + (np.arange(count) + 0.5) * size // count
        for start, size in zip(np.cumsum(sizes) - sizes, sizes, strict=True)
        if (count := int((size / 16) ** 0.25))
    ]
    return cells[order[np.concatenate(picks).astype(int)]] if picks else cells[:1]
