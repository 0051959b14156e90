"""Connected regions of a raster that is seen block by block. A region across blocks comes out whole, and once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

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

    @property
    def mask(self) -> np.ndarray:
        height, width = self.box[2:]
        return np.unpackbits(np.frombuffer(self.bits, np.uint8), count=height * width).reshape(height, width)


class Region:
    def __init__(self, patches: list[Patch]) -> None:
        self.patches, self._sums = patches, patches[0].sums
        if len(patches) > 1:
            self._sums = {name: sum(patch.sums[name] for patch in patches) for name in self._sums}

    @property
    def value(self) -> int:
        return self.patches[0].value

    @property
    def first_cell(self) -> tuple[int, int]:
        return min(patch.first_cell for patch in self.patches)

    def total(self, name: str) -> float:
        return self._sums.get(name, 0.0)

    def mean(self, name: str, over: str = "cells") -> float:
        count = self._sums.get(over)
        return self._sums.get(name, 0.0) / count if count else np.nan


def find_patches(
    values: np.ndarray, window: Window, measure: Measure, min_cells: float, connectivity: int = 4
) -> list[Patch]:
    """The patches of each non-zero value in a block, less those that are too small and cannot grow."""
    height, width = values.shape
    flat = np.flatnonzero(values != 0)
    codes, owners = values.ravel()[flat], np.empty(len(flat), np.intp)
    labelled: list[tuple[int, np.ndarray, int]] = []  # for each owner: its value, an array of labels, and its own
    for value in np.flatnonzero(np.bincount(codes)).tolist():
        count, labels = cv2.connectedComponents((values == value).view(np.uint8), connectivity=connectivity)
        own = codes == value
        owners[own] = labels.ravel()[flat[own]] + (len(labelled) - 1)
        labelled += [(value, labels, label) for label in range(1, count)]
    rows, cols = np.divmod(flat, width)
    on_edge = (rows == 0) | (cols == 0) | (rows == height - 1) | (cols == width - 1)
    edges = defaultdict(list)
    for owner, at_row, at_col in zip(*(part[on_edge].tolist() for part in (owners, rows, cols)), strict=True):
        edges[owner].append((window.row_off + at_row, window.col_off + at_col))
    sizes = np.bincount(owners)
    kept = sizes >= min_cells
    kept[list(edges)] = True
    if not kept.any():
        return []

    owners, rows, cols = (part[kept[owners]] for part in (owners, rows, cols))
    sums = {name: np.bincount(owners, each).tolist() for name, each in measure(rows, cols).items()}
    sums["cells"] = sizes.tolist()
    corners = np.full((4, len(sizes)), max(height, width))
    for corner, places in zip(corners, (rows, cols, -rows, -cols), strict=True):
        np.minimum.at(corner, owners, places)
    corners[2:] = 1 - corners[2:]
    patches = []
    for owner, (top, left, bottom, right) in zip(kept.nonzero()[0].tolist(), corners.T[kept].tolist(), strict=True):
        value, labels, label = labelled[owner]
        mask = labels[top:bottom, left:right] == label
        row, col = window.row_off + top, window.col_off + left
        totals = {name: column[owner] for name, column in sums.items()}
        first_cell = row, col + int(mask[0].argmax())
        patches.append(
            Patch(value, (row, col, *mask.shape), np.packbits(mask).tobytes(), totals, first_cell, edges[owner])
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
