"""How work is run: on how many cores, and where. Results do not depend on it. Nothing heavy is imported here."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

_MAX_DEFAULT_THREADS = 8  # each holds a block, so this bounds memory on large machines


@dataclass(frozen=True)
class Execution:
    threads: int | None = None
    block_cells: int = 1024
    progress: bool = False
    jobs: int | None = None
    scheduler: str | None = None


@dataclass(frozen=True)
class Workers:
    """Threads, processes or a cluster, ready to do one function. `room` is how many items keep them all busy."""

    submit: Callable[[Any], Future]
    result: Callable[[Future], Any]
    room: Callable[[], int]


_execution: ContextVar[Execution] = ContextVar("execution", default=Execution())  # noqa: B039 (frozen)


@contextmanager
def execution(
    threads: int | None = None,
    block_cells: int = Execution.block_cells,
    progress: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Iterator[None]:
    """Set how the work inside the `with` block is run.

    The jobs of a batch go to `jobs` processes, or to the Dask cluster at `scheduler`. A lone job is shared out
    by its blocks instead. With neither, only a long batch of small jobs goes to processes.
    """
    token = _execution.set(Execution(threads, block_cells, progress, jobs, scheduler))
    try:
        yield
    finally:
        _execution.reset(token)


def current() -> Execution:
    return _execution.get()


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    return current().threads or max(current().jobs or 1, min(core_count(), _MAX_DEFAULT_THREADS))
