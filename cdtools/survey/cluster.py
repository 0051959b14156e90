"""The workers of a Dask cluster. Its scheduler gives a lost worker's items to the others."""

import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from typing import Any

from cdtools.errors import CdtoolsError
from cdtools.messages import warn
from cdtools.survey import errands
from cdtools.survey.execution import Workers

try:
    from distributed import Client, KilledWorker
    from distributed.client import ClosedClientError
except ImportError as missing:
    raise CdtoolsError(
        "--scheduler needs distributed. Install cdtools with its extra: pip install '.[cluster]'."
    ) from missing


@contextmanager
def workers(work: Callable[[Any], Any], address: str) -> Iterator[Workers]:
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CdtoolsError(f"No Dask scheduler answers at {address} ({str(error).rstrip('.')}).") from error

    @contextmanager
    def connected() -> Iterator[None]:
        try:
            yield
        except (CancelledError, ClosedClientError, OSError) as error:
            raise CdtoolsError(f"The scheduler at {address} was lost. Run again when it is back.") from error

    @connected()
    def submit(item: Any) -> Future:
        return executor.submit(errands.perform, packed, pickle.dumps(item))

    @connected()
    def room() -> int:
        return 2 * sum(client.nthreads().values()) + 2

    def result(future: Future) -> Any:
        try:
            with connected():
                reply = future.result()
        except KilledWorker as error:
            raise CdtoolsError("Every worker that tried it died. If memory ran out, give them more.") from error
        except ImportError as error:
            raise CdtoolsError(f"A worker of {address} lacks cdtools ({error}). Install it there.") from error
        return reply.result()

    with client:
        if not client.nthreads():
            warn(f"The scheduler at {address} has no workers. Waiting for one.")
        # As a task and not scattered data, which would be lost with the worker that held it.
        packed = client.submit(bytes, errands.pack(work, threads=1), pure=False)
        executor = client.get_executor(pure=False)
        yield Workers(submit, result, room)
