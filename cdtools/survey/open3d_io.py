"""PLY and PCD point clouds, through the optional Open3D. Unlike LAS they are read whole, and have no CRS."""

from types import ModuleType
from typing import Any

import numpy as np

from cdtools.errors import InputError
from cdtools.survey.source import require_file

SUFFIXES = (".ply", ".pcd")


def handles(path: str) -> bool:
    return path.lower().endswith(SUFFIXES)


def library(needed_by: str) -> ModuleType:
    """Open3D, kept from printing on standard output."""
    try:
        import open3d
    except (ImportError, OSError) as error:
        raise InputError(
            f"{needed_by} needs Open3D ({error}). Install it with: pip install 'cdtools[open3d]'. "
            "On Debian and Ubuntu it also needs the packages libgl1 and libusb-1.0-0."
        ) from error
    open3d.utility.set_verbosity_level(open3d.utility.VerbosityLevel.Error)
    return open3d


def read(path: str) -> Any:
    """An Open3D tensor cloud, which keeps every attribute and double precision, without its void points."""
    require_file(path)
    open3d = library(path)
    try:
        cloud = open3d.t.io.read_point_cloud(path, remove_nan_points=False, remove_infinite_points=False)
        if "positions" in cloud.point:
            cloud = cloud.remove_non_finite_points()[0]
    except (RuntimeError, MemoryError) as error:
        raise InputError(f"{path} is not a readable point cloud.") from error
    if cloud.is_empty():
        raise InputError(f"{path} is not a readable point cloud, or holds no points.")
    return cloud


def positions(cloud: Any) -> np.ndarray:
    """Rows of x, y and z."""
    return cloud.point.positions.numpy().T.astype(np.float64)
