"""Files appear whole or not at all: they are written in a hidden folder, then moved into place."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = ".cdtools-partial-"
# What GDAL, QGIS and SQLite keep beside a file. Left there, they would describe the old content.
_COMPANIONS = (".aux.xml", ".ovr", ".msk", "-wal", "-shm", "-journal")


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A hidden folder inside `folder`. After a failure nothing is left, not even folders made for it."""
    made = [parent for parent in (folder, *folder.parents) if not parent.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder):
            _sweep(folder)
            hidden = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=folder))
            claim = _lock(hidden, fcntl.LOCK_EX)
        try:
            yield hidden
        finally:
            shutil.rmtree(hidden, ignore_errors=True)
            os.close(claim)
    except BaseException:
        for parent in made:
            with suppress(OSError):
                parent.rmdir()
        raise


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs from publishing in a folder."""
    descriptor = _lock(folder, fcntl.LOCK_EX)
    try:
        yield
    finally:
        os.close(descriptor)


def publish(staged: Path, target: Path) -> None:
    with staged.open("rb") as file:
        os.fsync(file.fileno())
    target.parent.mkdir(parents=True, exist_ok=True)
    for ending in _COMPANIONS:
        Path(f"{target}{ending}").unlink(missing_ok=True)
    staged.replace(target)


def _lock(folder: Path, how: int) -> int:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
    except OSError:
        # Some network file systems cannot lock a folder. Renames are atomic there too.
        if how & fcntl.LOCK_NB:
            os.close(descriptor)
            raise
    return descriptor


def _sweep(folder: Path) -> None:
    """Remove what killed runs left. A live run holds a lock on its own folder."""
    for hidden in folder.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            os.close(_lock(hidden, fcntl.LOCK_EX | fcntl.LOCK_NB))
            shutil.rmtree(hidden)
