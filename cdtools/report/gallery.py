"""A report's pictures, gathered from blocks as they pass: an overview of bounded size, and a close-up a change."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np
from rasterio.windows import Window

from cdtools.core.features import Sample
from cdtools.report.pictures import Easel, Planes, coloured
from cdtools.stages import sample as samples
from cdtools.stages.regions import Patch
from cdtools.survey.blocks import Block
from cdtools.survey.grid import Grid
from cdtools.survey.pair import Pair

CONTEXT_M = 6.0  # shown around a change

_OVERVIEW_PIXELS, _OVERVIEW_SIDE = 2048**2, 8192
_CLOSE_UP_SIDE = 96
_JPEG_SQUARE = 16  # planes that are stacked at multiples of this do not bleed into each other
_QUALITY = 70
_CLOSE_UP_QUALITY = 50  # with thousands of close-ups, their bytes decide how soon the page opens

Box = Sequence[int]  # row, column, height, width


class CloseUp(NamedTuple):
    """A window of the scene's cells, with its planes one under another."""

    cells: tuple[int, int, int, int]  # column, row, width, height
    jpeg: bytes


@dataclass(frozen=True)
class BlockPictures:
    corner: tuple[int, int]  # the row and column in the overview
    overview: Planes
    close_ups: list[CloseUp]


def overview_step(grid: Grid) -> int:
    """Cells a pixel."""
    return math.ceil(max(math.sqrt(grid.width * grid.height / _OVERVIEW_PIXELS), max(grid.shape) / _OVERVIEW_SIDE))


def jpeg(picture: np.ndarray, quality: int = _QUALITY) -> bytes:
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


@dataclass(frozen=True)
class Painter:
    """Paints the blocks of any grid over `extent`. It keeps nothing, so it can run in any thread or process."""

    pair: Pair
    extent: Grid

    def watch(self, block: Block, sample: Sample, grid: Grid, patches: Sequence[Patch]) -> BlockPictures:
        return self.paint(block, sample, grid, [patch.box for patch in patches])

    def paint(self, block: Block, sample: Sample, grid: Grid, boxes: Sequence[Box]) -> BlockPictures:
        """`sample` is what has been read already, on `grid`. The pair's other layers are read here."""
        sample = sample | samples.read(self.pair, samples.layers_of(self.pair).keys() - sample.keys(), grid)
        scene = block.grid.window(block.grid.cover(self.extent))
        easel, step = Easel(sample, grid, scene), overview_step(scene)
        room, context = scene.cover(grid), scene.cells(CONTEXT_M)
        (top, bottom), (left, right) = (-(-np.array(ends) // step) for ends in block.window.toranges())
        part = Window(*(int(value) * step for value in (left, top, right - left, bottom - top)))
        close_ups = []
        for box in boxes:
            window, fine = _around(box, context, room)
            if fine < step:
                stacked = np.vstack([coloured(*each) for each in easel.draw(window, fine).items()])
                close_ups.append(CloseUp(window.flatten(), jpeg(stacked, _CLOSE_UP_QUALITY)))
        return BlockPictures((top, left), easel.draw(part, step), close_ups)


def _around(box: Box, context: int, room: Window) -> tuple[Window, int]:
    """A square around a box, moved and cut to lie within `room`, and the cells a pixel at which to draw it."""
    row, col, height, width = box
    side = max(height, width) + 2 * context
    step = math.ceil(side / _CLOSE_UP_SIDE)
    unit = _JPEG_SQUARE * step

    def span(middle: int, first: int, space: int) -> tuple[int, int]:
        length = unit * max(1, min(math.ceil(side / unit), space // unit))
        return min(max(middle - length // 2, first), first + space - length), length

    left, across = span(col + width // 2, room.col_off, room.width)
    top, down = span(row + height // 2, room.row_off, room.height)
    return Window(left, top, across, down), step


@dataclass(frozen=True)
class Gallery:
    """All the pictures of a scene. Without its surveys there are none."""

    grid: Grid
    overview: Planes
    close_ups: list[CloseUp]

    @classmethod
    def of(cls, grid: Grid, blocks: Sequence[BlockPictures]) -> Self:
        shape = [math.ceil(side / overview_step(grid)) for side in grid.shape]
        overview: Planes = {}
        for block in blocks:
            top, left = block.corner
            for name, part in block.overview.items():
                if name not in overview:
                    overview[name] = np.zeros((*shape, *part.shape[2:]), np.uint8)
                overview[name][top : top + part.shape[0], left : left + part.shape[1]] = part
        return cls(grid, overview, [close_up for block in blocks for close_up in block.close_ups])
