"""The batch runner: many jobs, one after another or side by side."""

import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from cdtools.survey.execution import Workers, current

T = TypeVar("T")
Item = TypeVar("Item")

_LONE_AFTER_S = 1.0  # in a pipe, the end of the input follows its last line as soon as the writer has exited


@dataclass(frozen=True)
class _End:
    error: Exception | None = None


@dataclass(frozen=True)
class _Done:
    item: Any
    future: Future


def run_batch(items: Iterable[Item], work: Callable[[Item], T]) -> Generator[tuple[Item, Callable[[], T]], None, None]:
    """Yield each item as its job ends, with a function that gives the job's result or raises its error.

    `items` may be slow to arrive. They and `work` must be picklable. Closing the generator stops the jobs.
    """
    if current().jobs == 1 and not current().scheduler:
        yield from ((item, partial(work, item)) for item in items)
        return
    events: SimpleQueue = SimpleQueue()
    places = threading.Semaphore(2)
    threading.Thread(target=_feed, args=(items, events, places), daemon=True).start()
    early = [events.get()]
    if not isinstance(early[0], _End):
        with suppress(Empty):
            early.append(events.get(timeout=_LONE_AFTER_S))
    if isinstance(end := early[-1], _End):
        # A lone job runs here, so that the block runner can share it out.
        yield from ((item, partial(work, item)) for item in early[:-1])
    else:
        with _workers(work) as workers:
            end, running, room = None, 0, 0
            while not end or running:
                if (more := workers.room() - room) > 0:  # a cluster may grow
                    places.release(more)
                    room += more
                event = early.pop(0) if early else events.get()
                if isinstance(event, _End):
                    end = event
                elif isinstance(event, _Done):
                    running -= 1
                    places.release()
                    yield event.item, partial(workers.result, event.future)
                else:
                    running += 1
                    workers.submit(event).add_done_callback(partial(_report, events, event))
    if end.error:
        raise end.error


def _feed(items: Iterable[Item], events: SimpleQueue, places: threading.Semaphore) -> None:
    """In a thread of its own, so that waiting for the next item does not hold back a result."""
    try:
        for item in items:
            places.acquire()
            events.put(item)
    except Exception as error:
        events.put(_End(error))
    else:
        events.put(_End())


def _report(events: SimpleQueue, item: Any, future: Future) -> None:
    events.put(_Done(item, future))


def _workers(work: Callable[[Any], Any]) -> AbstractContextManager[Workers]:
    if address := current().scheduler:
        from cdtools.survey import cluster

        return cluster.workers(work, address)
    from cdtools.survey import processes

    return processes.workers(work, current().jobs)
