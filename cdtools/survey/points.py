"""Reading the points of a cloud file, a chunk at a time."""

import math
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
_CHUNK_POINTS = 1_000_000
_PROBES, _PROBE_POINTS = 4, 500
_LAZ_BLOCK_POINTS = 50_000  # decoding can start only at a multiple of this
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
        with laspy.open(path, laz_backend=None if parallel else laspy.LazBackend.Lazrs) as file:
            yield file
    except (laspy.LaspyException, lazrs.LazrsError, CRSError, ValueError, OSError, struct.error) as error:
        raise InputError(f"{path} is not a readable point cloud ({error}).") from error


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
        for points in file.chunk_iterator(_CHUNK_POINTS):
            missing -= len(points)
            yield points
    if missing:
        raise InputError(f"{path} is incomplete: {missing} of its points are missing.")
