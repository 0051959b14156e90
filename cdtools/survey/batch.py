"""The batch runner: many jobs, one after another or side by side."""

import threading
import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from cdtools.survey.execution import Workers, current, thread_count

T = TypeVar("T")
Item = TypeVar("Item")
Ended = Generator[tuple[Item, Callable[[], T]], None, None]

# A small job has too few blocks to fill the cores. One that is quicker still had nothing to do.
_SMALL_JOB_S, _SMALL_JOBS_IN_A_ROW, _MOST_UNASKED_PROCESSES = (0.05, 1.5), 8, 4
_LONE_AFTER_S = 1.0  # in a pipe, the end of the input follows its last line as soon as the writer has exited


@dataclass(frozen=True)
class _End:
    error: Exception | None = None


@dataclass(frozen=True)
class _Done:
    item: Any
    future: Future


def run_batch(items: Iterable[Item], work: Callable[[Item], T]) -> Ended[Item, T]:
    """Yield each item as its job ends, with a function that gives the job's result or raises its error.

    `items` may be slow to arrive. They and `work` must be picklable. Closing the generator stops the jobs.
    """
    if current().scheduler or (current().jobs or 1) > 1:
        yield from _side_by_side(items, work, _workers)
        return
    items, quick = iter(items), 0
    count = 1 if current().jobs or current().threads else min(thread_count(), _MOST_UNASKED_PROCESSES)
    for item in items:
        started = time.monotonic()
        yield item, partial(work, item)
        quick = quick + 1 if _SMALL_JOB_S[0] < time.monotonic() - started < _SMALL_JOB_S[1] else 0
        if quick == _SMALL_JOBS_IN_A_ROW and count > 1:
            yield from _in_order(items, work, count)


def _in_order(items: Iterable[Item], work: Callable[[Item], T], count: int) -> Ended[Item, T]:
    """Side by side, yet in the order given, as a script that asked for nothing expects."""
    from cdtools.survey import processes

    waiting, turn = {}, 0
    ahead = threading.Semaphore(4 * count)  # or results would pile up untold behind one slow job
    admitted = (job for job in enumerate(items) if ahead.acquire())
    # Each keeps two threads, in case a large job follows the small ones.
    pool = partial(processes.workers, count=count, threads=2)
    with closing(_side_by_side(admitted, partial(_numbered, work), pool)) as ended:
        for (number, item), result in ended:
            waiting[number] = item, result
            while turn in waiting:
                yield waiting.pop(turn)
                turn += 1
                ahead.release()


def _numbered(work: Callable[[Item], T], job: tuple[int, Item]) -> T:
    return work(job[1])


def _side_by_side(
    items: Iterable[Item], work: Callable[[Item], T], pool: Callable[..., AbstractContextManager[Workers]]
) -> Ended[Item, T]:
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
        with pool(work) as workers:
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

    return processes.workers(work, current().jobs or 1)
