"""Telling whether a file is still as cdtools wrote it.

A file is written with BLANK somewhere inside. Sealing replaces that with a checksum of the content, in
place. Any later edit, and any copy that another program rewrote, then fails to match its own seal.
"""

import re
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

_PREFIX = b"cdtools-seal:"
BLANK = _PREFIX.decode() + "0" * 8
_SEAL = re.compile(_PREFIX + rb"[0-9a-f]{8}")
_CHUNK_BYTES = 1 << 22


def checksum(path: str | Path) -> str:
    """The CRC-32 of a file's bytes."""
    crc = 0
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            crc = zlib.crc32(chunk, crc)
    return f"{crc:08x}"


def apply(path: Path) -> None:
    if path.suffix.lower() == ".gpkg":
        try:
            with closing(sqlite3.connect(path)) as database, database:
                seal = _of_database(database)[0].decode()
                database.execute("UPDATE gpkg_metadata SET metadata = replace(metadata, ?, ?)", (BLANK, seal))
        except sqlite3.Error as error:  # GDAL writes that table last, and says nothing if there was no room for it
            raise OSError(f"{error}; is the disk full?") from error
        return
    wanted, found = _of_bytes(path)
    with path.open("r+b") as file:
        for offset in found:
            file.seek(offset)
            file.write(wanted)


def is_intact(path: Path) -> bool:
    if path.suffix.lower() != ".gpkg":
        wanted, found = _of_bytes(path)
        return wanted in found.values()
    try:
        with reading(path) as database:
            wanted, seals = _of_database(database)
    except sqlite3.Error:
        return False
    return wanted in seals


def reading(geopackage: Path) -> "closing[sqlite3.Connection]":
    """Open a GeoPackage without touching it or its folder."""
    # With a write-ahead log beside it, the newest edits are there and not in the file itself.
    mode = "mode=ro" if Path(f"{geopackage}-wal").exists() else "immutable=1"
    return closing(sqlite3.connect(f"{geopackage.absolute().as_uri()}?{mode}", uri=True))


def _of_bytes(path: Path) -> tuple[bytes, dict[int, bytes]]:
    """The seal that a file should carry, and those that it does carry, by offset."""
    crc = start = 0
    found: dict[int, bytes] = {}
    held = bytearray()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            held += chunk
            at = held.find(_PREFIX)
            while at >= 0:
                if match := _SEAL.match(held, at):
                    found.setdefault(start + at, bytes(match[0]))
                    held[at : at + len(BLANK)] = BLANK.encode()
                at = held.find(_PREFIX, at + 1)
            done = max(0, len(held) - len(BLANK))  # the rest may be the start of a seal
            crc = zlib.crc32(memoryview(held)[:done], crc)
            held, start = held[done:], start + done
    return _PREFIX + b"%08x" % zlib.crc32(held, crc), found


def _of_database(database: sqlite3.Connection) -> tuple[bytes, set[bytes]]:
    """By rows, not bytes: QGIS rewrites a GeoPackage's header just by opening it."""
    crc, seals = 0, set()
    tables = "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'rtree%' ORDER BY name"
    for name, definition in database.execute(tables).fetchall():
        crc = zlib.crc32(definition.encode(), crc)
        quoted = name.replace('"', '""')
        for row in database.execute(f'SELECT * FROM "{quoted}"'):
            content = b"\0".join(cell if isinstance(cell, bytes) else repr(cell).encode() for cell in row)
            seals.update(_SEAL.findall(content))
            crc = zlib.crc32(_SEAL.sub(b"", content), crc)
    return _PREFIX + b"%08x" % crc, seals
