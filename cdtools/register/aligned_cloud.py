"""AFTER's point cloud, corrected. It stays in its own CRS and units, with its other attributes untouched."""

import copy
import math
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from cdtools.errors import InputError, OutputError
from cdtools.settings import PathArg
from cdtools.survey import open3d_io
from cdtools.survey.clouds import Cloud
from cdtools.survey.correction import Correction, mapped
from cdtools.survey.grid import Grid
from cdtools.survey.points import open_las, read_records

if TYPE_CHECKING:
    import laspy

_SCALE_M = 0.001  # of a LAS file made from PLY or PCD


def write(cloud: Cloud, correction: Correction, path: PathArg, before_crs: CRS | None = None) -> None:
    """Write all of a cloud's tiles as one file, in the format of the path's suffix.

    `before_crs` is that of the correction. It is needed wherever it may differ from the cloud's own.
    """
    import laspy

    path = os.fspath(path)
    formats = {open3d_io.handles(tile) for tile in cloud.paths}
    if len(formats) > 1:
        raise InputError(f"The tiles of {cloud.name} mix LAS with PLY or PCD. Convert them to one format.")
    if open3d_io.handles(path):
        if formats == {False}:
            raise OutputError(f"{path} could not keep the attributes of {cloud.name}. Name a .laz file.")
        _write_open3d(cloud, correction, path, before_crs)
        return

    header = _las_header(cloud)
    middle = np.array([[*cloud.grid.centre, 0.0]]).T
    # Stored coordinates are 32-bit, so their origin must follow the points.
    origin = corrected(cloud, correction, middle, before_crs)[:, 0] + (0, 0, header.offsets[2])
    header.offsets = header.offsets + np.round((origin - header.offsets) / header.scales) * header.scales
    with laspy.open(path, "w", header=header, do_compress=path.lower().endswith(".laz")) as file:
        for xyz, points in _las_chunks(cloud, header):
            points.scales, points.offsets = header.scales, header.offsets
            try:
                points.x, points.y, points.z = corrected(cloud, correction, xyz, before_crs)
            except OverflowError as error:
                raise InputError(
                    f"The scales in the header of {cloud.name} are too fine to hold its points."
                ) from error
            file.write_points(points)
        if header.evlrs:
            file.write_evlrs(header.evlrs)


def to_local(cloud: Cloud, correction: Correction, xyz: np.ndarray, before_crs: CRS | None) -> np.ndarray:
    """Corrected points as rows of metres east and north of the correction's centre, and height."""
    x, y = _plane(cloud.grid.crs).locate(xyz[0], xyz[1], _plane(before_crs))
    places = mapped(correction.to_local @ correction.forward, x + 1j * y)
    return np.array([places.real, places.imag, xyz[2] * cloud.z_unit_m + correction.lift_at(places)])


def corrected(cloud: Cloud, correction: Correction, xyz: np.ndarray, before_crs: CRS | None) -> np.ndarray:
    """Corrected points in the cloud's own coordinates."""
    east, north, up = to_local(cloud, correction, xyz, before_crs)
    places = mapped(~correction.to_local, east + 1j * north)
    x, y = _plane(before_crs).locate(places.real, places.imag, _plane(cloud.grid.crs))
    return np.array([x, y, up / cloud.z_unit_m])


def _plane(crs: CRS | None) -> Grid:
    return Grid(crs, Affine.identity(), 1, 1)


def _las_header(cloud: Cloud) -> "laspy.LasHeader":
    import laspy

    if open3d_io.handles(cloud.paths[0]):
        header = laspy.LasHeader(version="1.4", point_format=7)
        header.scales = _SCALE_M / np.array([*cloud.grid.unit_m, cloud.z_unit_m])
        if cloud.grid.crs:
            header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(cloud.grid.crs.wkt))
            header.global_encoding.wkt = True
        return header
    with open_las(cloud.paths[0]) as file:
        header = file.header
    # A COPC index would describe where the points used to be.
    for records in (header.vlrs, header.evlrs or []):
        records[:] = [record for record in records if record.user_id != "copc"]
    header = copy.deepcopy(header)
    if header.version.minor == 0:  # laspy reads 1.0 but does not write it
        header.version = laspy.header.Version(1, 1)
    return header


def _las_chunks(cloud: Cloud, header: "laspy.LasHeader") -> Iterator[tuple[np.ndarray, Any]]:
    import laspy

    for tile in cloud.paths:
        if open3d_io.handles(tile):
            read = open3d_io.read(tile)
            xyz = open3d_io.positions(read)
            points = laspy.ScaleAwarePointRecord.zeros(xyz.shape[1], header=header)
            points.red, points.green, points.blue = open3d_io.colours(read)
            yield xyz, points
            continue
        for points in read_records(tile):
            if points.point_format != header.point_format:
                raise InputError(f"{tile} and {cloud.paths[0]} have different attributes. Convert them to one.")
            yield np.array([points.x, points.y, points.z]), points


def _write_open3d(cloud: Cloud, correction: Correction, path: str, before_crs: CRS | None) -> None:
    open3d = open3d_io.library(path)
    whole = None
    for tile in map(open3d_io.read, cloud.paths):
        xyz = corrected(cloud, correction, open3d_io.positions(tile), before_crs)
        if "normals" in tile.point:
            turn = open3d.geometry.get_rotation_matrix_from_xyz((0, 0, math.radians(correction.rotation_deg)))
            normals = tile.point.normals.numpy()
            normals[:] = normals @ turn.T
        tile.point.positions = open3d.core.Tensor(np.ascontiguousarray(xyz.T))
        try:
            whole = tile if whole is None else whole.append(tile)
        except RuntimeError as error:
            raise InputError(f"The tiles of {cloud.name} have different attributes.") from error
    if not open3d.t.io.write_point_cloud(path, whole):
        raise OutputError(f"{path} cannot be written.")
