"""Cloud-to-cloud ICP with the optional Open3D, from the fit of the clouds' DSMs.

Points show walls, and roofs at their true slope, where a DSM has only each cell's highest return.
"""

import math
from dataclasses import replace
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

from cdtools.errors import InputError
from cdtools.messages import warn
from cdtools.register.aligned_cloud import to_local
from cdtools.register.ground import TUKEY, deviation
from cdtools.register.sample import Sample
from cdtools.survey import open3d_io
from cdtools.survey.clouds import Cloud
from cdtools.survey.correction import Correction
from cdtools.survey.points import read_points

_POINTS = 150_000  # of each date, about
_MOVED_POINTS = 20_000
_NEIGHBOURS = 12
_GAIN = 0.98


def refine(sample: Sample) -> Correction | None:
    """A correction that brings held-out points nearer, if both dates are clouds and Open3D finds one."""
    scene, start = sample.scene, sample.correction
    if not (isinstance(scene.before, Cloud) and isinstance(scene.after, Cloud) and find_spec("open3d")):
        return None
    try:
        open3d = open3d_io.library("Cloud-to-cloud ICP")
    except InputError as error:
        warn(f"{error} The clouds are aligned through their DSMs alone.")
        return None
    # Whole patches are left out before points are thinned, since normals need close neighbours.
    density = sum(header.points for header in scene.before.headers) / _area_m2(scene.before)
    most = max(9, round(_POINTS / (density * scene.grid.cell_area_m2 * sample.patch_cells)))
    old, _ = _points(scene.before, scene.unmoved, sample, most)
    new, cells = _points(scene.after, start, sample, most)
    fitted, held_out = (new[mask.ravel()[cells]] for mask in (sample.fitted, sample.held_out))
    if min(len(old), len(fitted), len(held_out)) < 100 * _NEIGHBOURS:
        return None

    # About a local origin: millions of metres away, a small turn and a large shift are one and the same.
    origin = old.mean(axis=0)
    target = _cloud(open3d, old - origin)
    target.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(_NEIGHBOURS))
    source, witness = (
        _cloud(open3d, points[:: -(-len(points) // _MOVED_POINTS)] - origin) for points in (fitted, held_out)
    )
    registration, reach_m = open3d.pipelines.registration, 2 * scene.grid.cell_m

    def gap_m(points: Any, matrix: np.ndarray) -> float:
        pairs = np.asarray(registration.evaluate_registration(points, target, reach_m, matrix).correspondence_set)
        moved = np.asarray(points.points)[pairs[:, 0]] @ matrix[:3, :3].T + matrix[:3, 3]
        normals, partners = (np.asarray(part)[pairs[:, 1]] for part in (target.normals, target.points))
        return deviation(np.sum((moved - partners) * normals, axis=1))

    loss = registration.TukeyLoss(k=max(TUKEY * gap_m(source, np.eye(4)), 0.05))
    estimation = registration.TransformationEstimationPointToPlane(loss)
    matrix = registration.registration_icp(source, target, reach_m, np.eye(4), estimation).transformation
    if not 0 < gap_m(witness, matrix) < _GAIN * gap_m(witness, np.eye(4)):
        return None
    moved = start.then(complex(*matrix[:2, 3]), math.atan2(matrix[1, 0], matrix[0, 0]), complex(*origin[:2]))
    up = start.shift_m[2] + matrix[2, 3] - matrix[2, :2] @ origin[:2]
    tilt = (start.tilt[0] + float(matrix[2, 0]), start.tilt[1] + float(matrix[2, 1]))
    return replace(moved, shift_m=(*moved.shift_m[:2], float(up)), tilt=tilt)


def _points(cloud: Cloud, correction: Correction, sample: Sample, patches: int) -> tuple[np.ndarray, np.ndarray]:
    """A cloud's corrected points in the first few patches, and the flat index of the cell that each is in."""
    area_m2 = sample.usable[:patches].sum() * sample.scene.grid.cell_area_m2
    share = _POINTS / (sum(header.points for header in cloud.headers) * min(1, area_m2 / _area_m2(cloud)))
    rng = np.random.default_rng(0)
    points, cells = [np.empty((0, 3))], [np.empty(0, np.intp)]
    for chunk in (chunk for path in cloud.paths for chunk in read_points(path)):
        xyz = np.array(chunk)[:, rng.random(chunk[0].size) < share]
        if xyz.size:
            local = to_local(cloud, correction, xyz, sample.scene.grid.crs)
            found = sample.cells(local[0] + 1j * local[1], patches)
            points.append(local.T[found >= 0])
            cells.append(found[found >= 0])
    return np.concatenate(points), np.concatenate(cells)


def _area_m2(cloud: Cloud) -> float:
    sides = np.diff(np.reshape([header.bounds for header in cloud.headers], (-1, 2, 2)), axis=1)
    return max(float(np.prod(sides * cloud.grid.unit_m, axis=2).sum()), 1.0)


def _cloud(open3d: ModuleType, points: np.ndarray) -> Any:
    return open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
