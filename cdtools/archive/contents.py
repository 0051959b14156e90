"""What a survey's folder holds, judged without opening a file: whether it has changed, and whether it is whole."""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

# What browsers, rclone and FTP clients call a file until they have all of it.
_UNFINISHED = (".part", ".partial", ".filepart", ".crdownload")


@dataclass(frozen=True)
class Contents:
    digest: str  # of every file's name, size and time
    changed_at: float
    empty: bool
    unfinished: str | None

    @property
    def quiet_s(self) -> float:
        return time.time() - self.changed_at


def look_at(folder: str) -> Contents:
    """Hidden files are no part of a survey, but rsync copies into them, so their times count."""
    files, changed_at = [], 0.0
    with suppress(OSError):
        changed_at = _changed_at(os.stat(folder))
    for name, entry in _walk(folder, "", set()):
        changed_at = max(changed_at, _changed_at(status := entry.stat()))
        if entry.is_file() and not entry.name.startswith("."):
            files.append((name, status.st_size, status.st_mtime_ns))
    unfinished = next((os.path.join(folder, name) for name, *_ in files if name.endswith(_UNFINISHED)), None)
    return Contents(digest(sorted(files)), changed_at, not files and os.access(folder, os.R_OK), unfinished)


def stamp(path: str) -> list[int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def _changed_at(status: os.stat_result) -> float:
    return min(status.st_mtime, status.st_ctime)  # a copy may keep a time that a wrong clock put in the future


def _walk(folder: str, prefix: str, seen: set[tuple[int, int]]) -> Iterator[tuple[str, os.DirEntry]]:
    """Through links too, but into each folder once. What vanishes or is unreadable is for `detect` to report."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                status = entry.stat()
                yield prefix + entry.name, entry
                if entry.is_dir() and not entry.name.startswith(".") and (status.st_dev, status.st_ino) not in seen:
                    seen.add((status.st_dev, status.st_ino))
                    yield from _walk(entry.path, f"{prefix}{entry.name}/", seen)
