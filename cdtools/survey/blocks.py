"""The block runner: all windowing, threading and progress."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np
from rasterio.windows import Window

from cdtools.survey import gdal
from cdtools.survey.grid import Grid

T = TypeVar("T")
Item = TypeVar("Item")

TILE_CELLS = 256
_MAX_DEFAULT_THREADS = 8  # each holds a block, so this bounds memory on large machines


@dataclass(frozen=True)
class _Execution:
    threads: int | None = None
    block_cells: int = 4 * TILE_CELLS
    progress: bool = False


_execution: ContextVar[_Execution] = ContextVar("execution", default=_Execution())  # noqa: B039 (frozen)


@contextmanager
def execution(
    threads: int | None = None, block_cells: int = _Execution.block_cells, progress: bool = False
) -> Iterator[None]:
    """Set how the work inside the `with` block is run. Results do not depend on it."""
    token = _execution.set(_Execution(threads, block_cells, progress))
    try:
        yield
    finally:
        _execution.reset(token)


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return _execution.get().threads or min(cores, _MAX_DEFAULT_THREADS)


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
    side = max(16, round(_execution.get().block_cells * scale))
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
    """Do some work on each block of a grid, and yield the results in order."""
    return run_each(split(grid, margin, scale), work, label)


def run_each(items: list[Item], work: Callable[[Item], T], label: str) -> Iterator[tuple[Item, T]]:
    """Do some work on each item in threads, with only a few results waiting at any time."""
    cv2.setNumThreads(1)  # the blocks already fill the cores
    threads = thread_count()

    def task(item: Item) -> T:
        with gdal.environment():
            return work(item)

    pool = ThreadPoolExecutor(threads)
    waiting: deque[Future[T]] = deque()
    submitted = 0
    try:
        for item in with_progress(items, label):
            while submitted < len(items) and len(waiting) <= threads + 1:
                waiting.append(pool.submit(copy_context().run, task, items[submitted]))
                submitted += 1
            yield item, waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def with_progress(items: Iterable[Item], label: str) -> Iterable[Item]:
    if not _execution.get().progress:
        return items
    from tqdm import tqdm

    return tqdm(items, desc=label, unit="", leave=False, delay=0.5)
