"""Taking a real surface apart into ground, buildings and trees, so that each can be changed.

Only things that are plainly one or the other become objects. The rest stays as it is at both dates,
so a doubtful case can never become a wrong label.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from cdtools.core.terrain import filled, local_ground
from cdtools.training.simulation.noise import closed, grown, opened
from cdtools.training.simulation.world import CELL_M, Sort, Thing, World

_TALL_M = 2.0
_MIN_CELLS = 40


def take_apart(
    dsm: np.ndarray, dtm: np.ndarray | None, footprints: np.ndarray | None, plants: np.ndarray | None, cell_m: float
) -> World:
    """`cell_m` is the cell size that the surface was surveyed at. Masks not given are found by shape."""
    unknown = np.isnan(dsm)
    if dtm is None or np.isnan(dtm).all():
        dtm = np.where(dsm - local_ground(dsm, 80 / CELL_M) < 1, dsm, np.float32(np.nan))
    ground = filled(dtm)
    above = np.nan_to_num(dsm - ground)
    planar = _planar(ground + above, max(1, round(cell_m / CELL_M)))
    tall = above > _TALL_M
    if footprints is None:
        roofs = opened(tall & grown(planar & tall, 1), 2)
        roofs = closed(roofs, 2) & tall
    else:
        roofs = (footprints | (grown(footprints, 1) & planar)) & tall

    world = World(ground + np.minimum(above, 0), np.maximum(above, 0), unknown, np.zeros(dsm.shape, bool))
    for roof in _things("building", roofs, above):
        outside = grown(np.pad(roof.mask, 3), 3) & ~grown(np.pad(roof.mask, 3), 1)
        rim = Thing("clutter", outside.astype(np.float32), roof.row - 3, roof.col - 3)
        flat, walled = roof.under(planar).mean(), np.append(rim.under(above < 1.5), 0).mean()
        if (
            (flat > 0.15 and np.median(roof.under(above)) > 2.1)
            if footprints is not None
            else (flat > 0.55 and walled > 0.5)
        ):
            world.things.append(roof)
    near_roofs = grown(roofs if footprints is None else roofs | footprints, 2)
    leaves = closed(tall & ~near_roofs if plants is None else tall & ~near_roofs & plants, 1)
    crowns = grown(opened(leaves, 2), 2) & ~near_roofs & (above > 0.3)
    world.things += [
        crown
        for crown in _things("plant", crowns, above)
        if plants is not None or crown.under(planar & tall).mean() < 0.1
    ]
    world.rest[world.heights(world.things) > 0] = 0
    return world


def _planar(surface: np.ndarray, stride: int) -> np.ndarray:
    """Cells in some 3 by 3 window that does not bend in any direction."""
    padded = np.pad(surface, stride, mode="edge")
    height, width = surface.shape

    def at(down: int, across: int) -> np.ndarray:
        return padded[(1 + down) * stride :, (1 + across) * stride :][:height, :width]

    bend = np.max(
        [np.abs(at(*way) + at(-way[0], -way[1]) - 2 * surface) for way in ((0, 1), (1, 0), (1, 1), (1, -1))], axis=0
    )
    return cv2.dilate((bend < 0.25 + 0.05 * stride).view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)


def _things(sort: Sort, mask: np.ndarray, above: np.ndarray) -> Iterator[Thing]:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    for label, (col, row, width, height, cells) in enumerate(stats.tolist()):
        if label and cells >= _MIN_CELLS:
            box = np.s_[row : row + height, col : col + width]
            yield Thing(sort, np.where(labels[box] == label, above[box], 0), row, col, hue=label * 0.618 % 1)
