"""Work for another process: packed with all that it depends on, and answered with its messages."""

import io
import logging
import os
import pickle
import socket
import threading
import traceback
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from cdtools.errors import CdtoolsError, InputError
from cdtools.messages import log, warn
from cdtools.survey import gdal
from cdtools.survey.execution import current, execution
from cdtools.survey.source import Source
from cdtools.version import VERSION

_Lock = type(threading.Lock())


@dataclass
class Reply:
    value: Any = None
    error: Exception | None = None
    messages: list[tuple[int, str]] = field(default_factory=list)

    def result(self) -> Any:
        """Log, return and raise as if the work had been done here."""
        for level, message in self.messages:
            if level == logging.WARNING:
                warn(message)
            else:
                log.log(level, "%s", message)
        if self.error:
            raise self.error
        return self.value


@dataclass(frozen=True)
class _Errand:
    pickled_work: bytes
    files: tuple[str, ...]
    folder: str
    threads: int
    block_cells: int
    version: str
    run: uuid.UUID  # so that a worker does not reuse the open files of an earlier run

    @cached_property
    def work(self) -> Callable[[Any], Any]:
        if self.version != VERSION:
            raise CdtoolsError(f"{socket.gethostname()} has cdtools {VERSION}. Install {self.version} there.")
        for file in self.files:
            _require_shared(file)
        return pickle.loads(self.pickled_work)


class _Packer(pickle.Pickler):
    """Notes the rasters that the work reads. Locks guard one process's handles, so each process gets its own."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.files: list[str] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Source) and not gdal.is_virtual(value.path):
            self.files.append(value.path)
        return (threading.Lock, ()) if isinstance(value, _Lock) else NotImplemented


def pack(work: Callable[[Any], Any], threads: int) -> bytes:
    packer = _Packer(pickled := io.BytesIO())
    packer.dump(work)
    files, block_cells = tuple(packer.files), current().block_cells
    return pickle.dumps(_Errand(pickled.getvalue(), files, os.getcwd(), threads, block_cells, VERSION, uuid.uuid4()))


def perform(packed: bytes, pickled_item: bytes) -> Reply:
    """Do packed work on one item. Many threads may call this at once."""
    errand = _unpacked(packed)
    reply = Reply()
    try:
        with _listening(reply), _working_in(errand.folder), execution(errand.threads, errand.block_cells):
            reply.value = errand.work(pickle.loads(pickled_item))
    except (CdtoolsError, OSError) as error:
        reply.error = error
    except Exception as error:  # a library's own error may not survive pickling
        reply.error = RuntimeError(f"{type(error).__name__}: {error}")
        reply.error.add_note(traceback.format_exc())
    return reply


@lru_cache(maxsize=2)
def _unpacked(packed: bytes) -> _Errand:
    """Once for all its items, so that they share a loaded network and open files."""
    return pickle.loads(packed)


def _require_shared(path: str) -> None:
    if not os.path.exists(path):
        raise InputError(
            f"The worker on {socket.gethostname()} cannot see {path}. Workers need the working folder and the files "
            "at the same paths as here. For point clouds and NPZ that includes the temporary folder: set TMPDIR."
        )


_reply: ContextVar[Reply | None] = ContextVar("reply", default=None)


class _Listener(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if reply := _reply.get():
            reply.messages.append((record.levelno, record.getMessage()))


_listener = _Listener()


@contextmanager
def _listening(reply: Reply) -> Iterator[None]:
    log.addHandler(_listener)
    log.setLevel(logging.INFO)
    token = _reply.set(reply)
    try:
        yield
    finally:
        _reply.reset(token)


_turn = threading.Condition()
_visits: list[str] = []  # the process's own folder, then that of each errand under way


@contextmanager
def _working_in(folder: str) -> Iterator[None]:
    """Paths may be relative. A process has one working folder, so errands from different ones take turns."""
    _require_shared(folder)
    with _turn:
        _turn.wait_for(lambda: not _visits or _visits[-1] == folder)
        home = [] if _visits else [os.getcwd()]
        os.chdir(folder)
        _visits.extend([*home, folder])
    try:
        yield
    finally:
        with _turn:
            _visits.pop()
            if len(_visits) == 1:
                _turn.notify_all()
                os.chdir(_visits.pop())
