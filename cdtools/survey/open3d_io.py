"""PLY and PCD point clouds, through the optional Open3D. Unlike LAS they are read whole, and have no CRS."""

import os
import re
from types import ModuleType
from typing import Any

import numpy as np

from cdtools.errors import InputError
from cdtools.survey.source import require_file

SUFFIXES = (".ply", ".pcd")
_HEADER_BYTES = 1 << 16
_PLY_BYTES = {"u?(char|int8)": 1, "u?(short|int16)": 2, "u?int(32)?|float(32)?": 4, "double|float64": 8}


def handles(path: str) -> bool:
    return path.lower().endswith(SUFFIXES)


def library(needed_by: str) -> ModuleType:
    """Open3D, kept from printing on standard output."""
    try:
        import open3d
    except (ImportError, OSError) as error:
        raise InputError(
            f"{needed_by} needs Open3D ({error}). Install it with: pip install '.[open3d]'. "
            "On Debian and Ubuntu it also needs the packages libgl1 and libusb-1.0-0."
        ) from error
    open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)
    return open3d


def read(path: str) -> Any:
    """An Open3D tensor cloud, which keeps every attribute and double precision, without its void points."""
    require_file(path)
    open3d = library(path)
    try:
        if _cut_short(path):
            raise InputError(f"{path} is not a readable point cloud: it ends before its last point.")
        cloud = open3d.t.io.read_point_cloud(path, remove_nan_points=False, remove_infinite_points=False)
        if "positions" in cloud.point:
            cloud = cloud.remove_non_finite_points()[0]
    except (RuntimeError, MemoryError, OSError) as error:
        raise InputError(f"{path} is not a readable point cloud.") from error
    if cloud.is_empty():
        raise InputError(f"{path} is not a readable point cloud, or holds no points.")
    return cloud


def _cut_short(path: str) -> bool:
    """Open3D fills the missing points of such a file with whatever was in memory."""
    with open(path, "rb") as file:
        header = re.match(rb"(?s).*?(end_header|DATA \w+)\r?\n", file.read(_HEADER_BYTES))
        count = header and re.search(rb"(?:element vertex|POINTS) +(\d+)\s+((?:property \S.*\n)*)", header[0])
        if not header or not count:
            return False  # Open3D refuses it
        file.seek(header.end())
        if re.search(rb"(format|DATA) ascii", header[0]):
            return sum(1 for _ in file) < int(count[1])
    kinds = [line.split()[1].decode(errors="replace") for line in count[2].splitlines()]
    sizes = [size for kind in kinds for pattern, size in _PLY_BYTES.items() if re.fullmatch(pattern, kind)]
    return os.path.getsize(path) < header.end() + int(count[1]) * sum(sizes)


def positions(cloud: Any) -> np.ndarray:
    """Rows of x, y and z."""
    return cloud.point.positions.numpy().T.astype(np.float64)


def colours(cloud: Any) -> np.ndarray:
    """Rows of red, green and blue in 16 bits, all zero if the cloud has none."""
    if "colors" not in cloud.point:
        return np.zeros((3, len(cloud.point.positions)), np.uint16)
    values = cloud.point.colors.numpy().T
    white = np.iinfo(values.dtype).max if values.dtype.kind in "iu" else 1
    return ((values / white).clip(0, 1) * 65535 + 0.5).astype(np.uint16)
