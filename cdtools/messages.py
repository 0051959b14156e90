"""Warnings and notes. They go to the `cdtools` logger, and a job keeps its warnings with its results."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("cdtools")
_URL_QUERY = re.compile(r"(://[^\s?]*)\?\S*")
_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)
_muted: ContextVar[bool] = ContextVar("muted", default=False)


def warn(message: str) -> None:
    """Log a warning, once a job."""
    message = _URL_QUERY.sub(r"\1", message)  # it may hold a key, and warnings are kept in the results
    seen = _warnings.get()
    if seen is None or message not in seen:
        log.log(logging.INFO if _muted.get() else logging.WARNING, "%s", message)
        if seen is not None:
            seen.append(message)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Gather the warnings given inside the block. Nested blocks share one list."""
    outer = _warnings.get()
    seen = [] if outer is None else outer
    token = _warnings.set(seen)
    try:
        yield seen
    finally:
        _warnings.reset(token)


@contextmanager
def quiet() -> Iterator[None]:
    """Show the warnings given inside the block only with -v."""
    token = _muted.set(True)
    try:
        yield
    finally:
        _muted.reset(token)
