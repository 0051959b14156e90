"""Worker processes on this machine.

ProcessPoolExecutor will not do: one worker's death fails every job, its workers outlive a killed parent, and
Ctrl-C makes each of them print a traceback.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

from cdtools.errors import CdtoolsError
from cdtools.survey.execution import Workers, core_count, current

# Or glibc gives each job's arrays back to the system, and the next job has to fault them in again.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}


class _Process:
    """It ends, and removes what it was writing, when the other end of `lifeline` is closed."""

    def __init__(self, lifeline: int) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=lifeline,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=_KEEP_FREED_MEMORY | dict(os.environ) | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,
            )

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            self._connection.send((function, arguments))
            return self._connection.recv()
        except (EOFError, ConnectionError):
            status = self._child.wait()
            how = f"signal {-status}" if status < 0 else f"status {status}"
            raise CdtoolsError(f"Its process ended with {how}. If memory ran out, lower --jobs.") from None

    def join(self) -> None:
        self._connection.close()
        self._child.wait()


@contextmanager
def workers(work: Callable[[Any], Any], count: int, threads: int | None = None) -> Iterator[Workers]:
    """Unless `threads` says how many each gets, they share the cores."""
    from cdtools.survey import errands  # not at the top: a worker must watch its lifeline before it loads GDAL

    packed = errands.pack(work, threads=threads or max(1, (current().threads or core_count()) // count))
    lifeline, held_end = os.pipe()
    started: list[_Process] = []
    own = threading.local()

    def task(item: Any) -> errands.Reply:
        if not (hasattr(own, "process") and own.process.alive):
            own.process = _Process(lifeline)
            started.append(own.process)
        return own.process.call(errands.perform, packed, pickle.dumps(item))

    pool = ThreadPoolExecutor(count)
    try:
        yield Workers(lambda item: pool.submit(task, item), lambda future: future.result().result(), lambda: count)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        os.close(held_end)
        pool.shutdown()
        os.close(lifeline)
        for process in started:
            process.join()


def _serve(connection: Connection) -> None:
    def watch(main_thread: int) -> None:
        os.read(sys.stdin.fileno(), 1)
        signal.pthread_kill(main_thread, signal.SIGTERM)

    logging.captureWarnings(True)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    threading.Thread(target=watch, args=[threading.get_ident()], daemon=True).start()
    try:
        # A library that is stopped while it loads turns the stop into an ImportError.
        with suppress(EOFError, ConnectionError, ImportError):
            while True:
                function, arguments = connection.recv()
                connection.send(function(*arguments))
    finally:
        signal.signal(signal.SIGTERM, lambda *_: None)  # let the temporary files be removed


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
