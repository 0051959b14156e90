"""The block runner: all windowing, threading and progress."""

import inspect
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import cv2
import numpy as np
from rasterio.windows import Window

from cdtools.survey import gdal
from cdtools.survey.execution import Workers, current, thread_count
from cdtools.survey.grid import Grid

T = TypeVar("T")
Item = TypeVar("Item")

TILE_CELLS = 256
_configuring = threading.Lock()


@dataclass(frozen=True)
class Block:
    """A window of a scene. `grid` is that window with `margin` cells more on every side."""

    window: Window
    grid: Grid
    margin: int

    def crop(self, array: np.ndarray) -> np.ndarray:
        """Drop the margin from an array on `grid`."""
        m = self.margin
        return array[..., m : m + self.window.height, m : m + self.window.width]


def split(grid: Grid, margin: int = 0, scale: float = 1.0) -> list[Block]:
    """Cut a grid into blocks, row by row. `scale` multiplies their usual side."""
    side = max(16, round(current().block_cells * scale))
    if side > TILE_CELLS:
        side -= side % TILE_CELLS
    windows = (
        Window(col, row, min(side, grid.width - col), min(side, grid.height - row))
        for row in range(0, grid.height, side)
        for col in range(0, grid.width, side)
    )
    return [Block(window, grid.window(window).padded(margin), margin) for window in windows]


def run_blocks(
    grid: Grid, work: Callable[[Block], T], label: str, margin: int = 0, scale: float = 1.0
) -> Iterator[tuple[Block, T]]:
    """Do some work on each block of a grid, and yield the results in order.

    With a scheduler, work that is a method goes to the cluster, so its object must be picklable. A plain function
    stays here: those that do little but read would gain nothing by the journey.
    """
    blocks = split(grid, margin, scale)
    if (address := current().scheduler) and inspect.ismethod(work):
        from cdtools.survey import cluster

        return _in_order(blocks, cluster.workers(partial(_task, work), address), label)
    return run_each(blocks, work, label)


def run_each(items: list[Item], work: Callable[[Item], T], label: str) -> Iterator[tuple[Item, T]]:
    """Do some work on each item in threads, and yield the results in order."""
    return _in_order(items, _threads(work), label)


def _in_order(items: list[Item], pool: AbstractContextManager[Workers], label: str) -> Iterator[tuple[Item, T]]:
    """With only a few results waiting at any time."""
    waiting: deque[Future] = deque()
    submitted = 0
    with pool as workers:
        for item in with_progress(items, label):
            room = workers.room()
            while submitted < len(items) and len(waiting) < room:
                waiting.append(workers.submit(items[submitted]))
                submitted += 1
            yield item, workers.result(waiting.popleft())


@contextmanager
def _threads(work: Callable[[Item], T]) -> Iterator[Workers]:
    count = thread_count()
    pool = ThreadPoolExecutor(count)
    try:
        yield Workers(lambda item: pool.submit(copy_context().run, _task, work, item), Future.result, lambda: count + 2)
    finally:
        pool.shutdown(cancel_futures=True)


def _task(work: Callable[[Item], T], item: Item) -> T:
    with _configuring:  # OpenCV cannot be set from two threads at once
        if cv2.getNumThreads() != 1:
            cv2.setNumThreads(1)  # the blocks already fill the cores
    with gdal.environment():
        return work(item)


def with_progress(items: Iterable[Item], label: str) -> Iterable[Item]:
    if not current().progress:
        return items
    from tqdm import tqdm

    return tqdm(items, desc=label, unit="", leave=False, delay=0.5)
