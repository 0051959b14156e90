"""Reading the points of a cloud file, a chunk at a time."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from rasterio.crs import CRS

from cdtools.errors import InputError
from cdtools.survey import open3d_io
from cdtools.survey.source import parse_crs, require_file

if TYPE_CHECKING:
    import laspy

SUFFIXES = (".las", ".laz", *open3d_io.SUFFIXES)
MAX_POINTS = 10**11
_CHUNK_POINTS = 1_000_000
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
def open_las(path: str) -> Iterator["laspy.LasReader"]:
    import laspy
    import lazrs
    from pyproj.exceptions import CRSError

    require_file(path)
    try:
        with laspy.open(path) as file:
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


def read_points(path: str, classes: tuple[int, ...] = ()) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Chunks of x, y and z, without noise or withheld points. Overlap points (class 12) are real returns."""
    if open3d_io.handles(path):
        if not classes:  # these formats have none
            x, y, z = open3d_io.positions(open3d_io.read(path))
            yield x, y, z
        return
    for points in read_records(path):
        keep = ~np.isin(points.classification, _NOISE_CLASSES) & ~np.asarray(points.withheld, bool)
        if classes:
            keep &= np.isin(points.classification, classes)
        if keep.any():
            yield np.asarray(points.x)[keep], np.asarray(points.y)[keep], np.asarray(points.z)[keep]


def read_records(path: str) -> Iterator["laspy.ScaleAwarePointRecord"]:
    """Chunks of every point of a LAS or LAZ file, with all its attributes."""
    with open_las(path) as file:
        missing = file.header.point_count
        for points in file.chunk_iterator(_CHUNK_POINTS):
            missing -= len(points)
            yield points
    if missing:
        raise InputError(f"{path} is incomplete: {missing} of its points are missing.")
