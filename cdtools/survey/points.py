"""Reading the points of a cloud file, a chunk at a time."""

import math
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from rasterio.crs import CRS

from cdtools.errors import InputError
from cdtools.survey import open3d_io
from cdtools.survey.bands import COLOURS
from cdtools.survey.source import parse_crs, require_file

if TYPE_CHECKING:
    import laspy

Chunk = tuple[np.ndarray, ...]

SUFFIXES = (".las", ".laz", *open3d_io.SUFFIXES)
MAX_POINTS = 10**11
_CHUNK_POINTS, _CHUNK_BYTES = 1_000_000, 1 << 27
_PROBES, _PROBE_POINTS = 4, 500
_LAZ_BLOCK_POINTS = 50_000  # decoding can start only at a multiple of this
_DAMAGE = (ValueError, OSError, struct.error, OverflowError, MemoryError, KeyError, IndexError)
_HEADER_BYTES, _TO_LASZIP_FIELDS = 375, 38
_NOISE_CLASSES = (7, 18)
_VERTICAL_UNIT_KEY = 4099
_UNIT_CODES = {9001: "m", 9002: "ft", 9003: "us-ft"}


@dataclass(frozen=True)
class Header:
    crs: CRS | None
    z_unit: str | None
    bounds: tuple[float, float, float, float]
    points: int


@contextmanager
def open_las(path: str, parallel: bool = True) -> Iterator["laspy.LasReader"]:
    import laspy
    import lazrs
    from pyproj.exceptions import CRSError

    require_file(path)
    try:
        parallel &= _checked_block_points(path) <= _CHUNK_POINTS  # each thread holds a whole block
        with laspy.open(path, laz_backend=None if parallel else laspy.LazBackend.Lazrs) as file:
            yield file
    except (laspy.LaspyException, lazrs.LazrsError, CRSError, *_DAMAGE) as error:
        raise InputError(f"{path} is not a readable point cloud ({error}).") from error


def _checked_block_points(path: str) -> int:
    """The points in each compressed block, or 0 if that is not fixed. A ValueError if any count is impossible.

    laspy loops over the counts in a file as it finds them, and lazrs aborts if it cannot reserve room for them.
    """
    size = os.path.getsize(path)
    with open(path, "rb") as file:
        head = file.read(_HEADER_BYTES)
        if not head.startswith(b"LASF"):
            raise ValueError("it does not start as LAS and LAZ files do")
        start, records, point_format = struct.unpack_from("<IIB", head, 96)
        extended_start, extended = struct.unpack_from("<QI", head, 235) if head[25] >= 4 else (0, 0)
        if not records * 54 <= start <= size or (extended and extended_start + extended * 60 > size):
            raise ValueError("its header lists more than the file holds")
        if not point_format & 0x80:  # not compressed
            return 0
        file.seek(0)
        laszip = file.read(start).partition(b"laszip encoded")[2][_TO_LASZIP_FIELDS:]
        compressor, block_points = struct.unpack_from("<H10xi", laszip)
        [table] = struct.unpack("<q", file.read(8))
        if compressor < 2:  # the oldest LAZ files have no blocks
            return 0
        if table == -1:  # written as a stream, so the table's place is given last
            file.seek(-8, os.SEEK_END)
            [table] = struct.unpack("<q", file.read(8))
        if not start < table <= size - 8:
            raise ValueError("it is cut short")
        file.seek(table + 4)
        if int.from_bytes(file.read(4), "little") > size or block_points < -1:
            raise ValueError("its table of blocks is damaged")
        return max(block_points, 0)


def read_header(path: str) -> Header:
    if open3d_io.handles(path):
        x, y, _ = open3d_io.positions(open3d_io.read(path))
        return Header(None, None, (float(x.min()), float(y.min()), float(x.max()), float(y.max())), x.size)
    with open_las(path) as file:
        header = file.header
        crs = header.parse_crs()
        keys = {key.id: key.value_offset for vlr in header.vlrs.get("GeoKeyDirectoryVlr") for key in vlr.geo_keys}
        west, south, east, north = (float(v) for v in (*header.mins[:2], *header.maxs[:2]))
    if not 0 < header.point_count <= MAX_POINTS:
        raise InputError(f"{path} has {header.point_count} points; cdtools reads from 1 to {MAX_POINTS:.0e}.")
    if not (west <= east and south <= north and math.isfinite(west + east + south + north)):
        raise InputError(f"{path} has impossible bounds in its header.")
    z_unit = _UNIT_CODES.get(keys.get(_VERTICAL_UNIT_KEY, 0))
    return Header(parse_crs(crs and crs.to_wkt()), z_unit, (west, south, east, north), header.point_count)


def colours_of(paths: Sequence[str]) -> tuple[str, ...]:
    """The bands that a cloud really has, by a few of its points. Unused fields hold zeros, white, or a grey."""
    spread = paths[:: max(1, len(paths) // _PROBES)]
    red, green, blue, nir = np.concatenate([probe for path in spread for probe in _probes(path)], axis=1)
    return COLOURS[: 3 + bool(nir.any())] if np.any((red != green) | (green != blue)) else ()


def _probes(path: str) -> Iterator[np.ndarray]:
    if open3d_io.handles(path):
        yield np.pad(open3d_io.colours(open3d_io.read(path)), ((0, 1), (0, 0)))
        return
    import lazrs

    yield np.zeros((len(COLOURS), 0))
    with open_las(path, parallel=False) as file, suppress(lazrs.LazrsError):  # the oldest LAZ files cannot seek
        if "red" in file.header.point_format.dimension_names:
            starts = range(0, file.header.point_count, _LAZ_BLOCK_POINTS)
            for start in starts[:: max(1, -(-len(starts) // _PROBES))]:
                if start:
                    file.seek(start)
                yield _bands(file.read_points(_PROBE_POINTS), COLOURS)


def _bands(points: "laspy.ScaleAwarePointRecord", colours: tuple[str, ...]) -> np.ndarray:
    there = set(points.point_format.standard_dimension_names)
    return np.array([points[name] if name in there else np.zeros(len(points), np.uint16) for name in colours])


def read_points(path: str, classes: tuple[int, ...] = (), colours: tuple[str, ...] = ()) -> Iterator[Chunk]:
    """Chunks of x, y, z and each of `colours` in bytes, without noise or withheld points.

    Overlap points (class 12) are real returns.
    """
    if open3d_io.handles(path):
        if not classes:  # these formats have none
            cloud = open3d_io.read(path)
            yield *open3d_io.positions(cloud), *(open3d_io.colours(cloud) >> 8 if colours else ())
        return
    brightest = np.zeros((len(colours), 1), np.uint16)
    for points in read_records(path):
        keep = ~np.isin(points.classification, _NOISE_CLASSES) & ~np.asarray(points.withheld, bool)
        if classes:
            keep &= np.isin(points.classification, classes)
        if not keep.any():
            continue
        chunk = tuple(np.asarray(axis)[keep] for axis in (points.x, points.y, points.z))
        if colours:
            # LAS asks for 16 bits, and many writers store 8, or a camera's 12.
            bands = _bands(points, colours)[:, keep]
            brightest = np.maximum(brightest, bands.max(axis=1, keepdims=True))
            spare_bits = np.uint16(4) * (brightest > 255) + np.uint16(4) * (brightest > 4095)
            chunk += tuple((bands >> spare_bits).astype(np.uint8))
        yield chunk


def read_records(path: str) -> Iterator["laspy.ScaleAwarePointRecord"]:
    """Chunks of every point of a LAS or LAZ file, with all its attributes."""
    with open_las(path) as file:
        missing = file.header.point_count
        for points in file.chunk_iterator(min(_CHUNK_POINTS, _CHUNK_BYTES // file.header.point_format.size)):
            missing -= len(points)
            yield points
    if missing:
        raise InputError(f"{path} is incomplete: {missing} of its points are missing.")
