"""Connected regions of a raster that is seen block by block. A region across blocks comes out whole, and once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from rasterio.windows import Window

# From the rows and columns of some cells in a block, to named values for each of them.
Measure = Callable[[np.ndarray, np.ndarray], dict[str, np.ndarray]]

_NEIGHBOURS = {4: ((0, -1), (-1, 0)), 8: ((0, -1), (-1, -1), (-1, 0), (-1, 1), (1, -1))}


@dataclass(slots=True)
class Patch:
    """The part of a region inside one block. `box` and `edge_cells` are in the cells of the whole raster."""

    value: int
    box: tuple[int, int, int, int]  # row, column, height, width
    bits: bytes
    sums: dict[str, float]  # always with "cells"
    first_cell: tuple[int, int]
    edge_cells: list[tuple[int, int]]
    outline: Any = None  # its polygon, if it is a whole region and that was made early

    @property
    def mask(self) -> np.ndarray:
        height, width = self.box[2:]
        return np.unpackbits(np.frombuffer(self.bits, np.uint8), count=height * width).reshape(height, width)


@dataclass(slots=True)
class Region:
    patches: list[Patch]

    @property
    def value(self) -> int:
        return self.patches[0].value

    @property
    def first_cell(self) -> tuple[int, int]:
        return min(patch.first_cell for patch in self.patches)

    def total(self, name: str) -> float:
        if len(self.patches) == 1:
            return self.patches[0].sums.get(name, 0.0)
        return sum(patch.sums.get(name, 0.0) for patch in self.patches)

    def mean(self, name: str, over: str = "cells") -> float:
        count = self.total(over)
        return self.total(name) / count if count else np.nan


def find_patches(
    values: np.ndarray, window: Window, measure: Measure, min_cells: float, connectivity: int = 4
) -> list[Patch]:
    """The patches of each non-zero value in a block, less those that are too small and cannot grow."""
    height, width = values.shape
    labels = np.zeros(values.shape, np.int32)
    kept: list[tuple[int, int, list[int]]] = []
    count = 0
    for value in np.flatnonzero(cv2.calcHist([values], [0], None, [255], [1, 256])) + 1:
        _, found, stats, _ = cv2.connectedComponentsWithStats(
            (values == value).view(np.uint8), connectivity=connectivity
        )
        col, row, across, down, cells = stats.T
        wanted = (cells >= min_cells) | (row == 0) | (col == 0) | (row + down == height) | (col + across == width)
        kept += [(int(value), count + int(label), stats[label].tolist()) for label in np.flatnonzero(wanted[1:]) + 1]
        np.add(found, count, out=labels, where=found > 0)
        count += len(stats)
    if not kept:
        return []

    flat = np.flatnonzero(values)
    rows, cols = np.divmod(flat, width)
    owners = labels.ravel()[flat]
    sums = {name: np.bincount(owners, each, count).tolist() for name, each in measure(rows, cols).items()}
    edges = defaultdict(list)
    on_edge = (rows == 0) | (cols == 0) | (rows == height - 1) | (cols == width - 1)
    for owner, at_row, at_col in zip(*(part[on_edge].tolist() for part in (owners, rows, cols)), strict=True):
        edges[owner].append((window.row_off + at_row, window.col_off + at_col))
    patches = []
    for code, label, (left, top, wide, high, area) in kept:
        mask = labels[top : top + high, left : left + wide] == label
        box = (window.row_off + top, window.col_off + left, high, wide)
        totals = {name: column[label] for name, column in sums.items()} | {"cells": area}
        patches.append(
            Patch(
                code, box, np.packbits(mask).tobytes(), totals, (box[0], box[1] + int(mask[0].argmax())), edges[label]
            )
        )
    return patches


def join(patches: Iterable[Patch], min_cells: float, connectivity: int = 4) -> list[Region]:
    """The regions that are large enough, in reading order."""
    patches = list(patches)
    owner = {cell: index for index, patch in enumerate(patches) for cell in patch.edge_cells}
    touching = (
        (index, other)
        for (row, col), index in owner.items()
        for down, across in _NEIGHBOURS[connectivity]
        if (other := owner.get((row + down, col + across), index)) != index
        and patches[other].value == patches[index].value
    )
    regions = (Region([patches[index] for index in group]) for group in groups(len(patches), touching))
    return sorted(
        (region for region in regions if region.total("cells") >= min_cells), key=lambda region: region.first_cell
    )


def groups(count: int, links: Iterable[tuple[int, int]]) -> Iterator[list[int]]:
    """The numbers below `count`, in the sets that links join."""
    leaders = list(range(count))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    for first, second in links:
        leaders[leader(first)] = leader(second)
    members = defaultdict(list)
    for index in range(count):
        members[leader(index)].append(index)
    yield from members.values()
