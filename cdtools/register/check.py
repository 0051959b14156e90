"""The check on a fit, made on the cells that were held out of it."""

from dataclasses import dataclass

import cv2
import numpy as np

from cdtools.register.consensus import REACH, local_matches
from cdtools.register.icp import deviation
from cdtools.register.sample import Patches, Sample, thinned

_DISTANCE = np.hypot(*np.ogrid[-REACH : REACH + 1, -REACH : REACH + 1])
_LEAN_M = 4.0  # roofs and relief lean this far between two true orthophotos of one place
_STABLE_M = 1.0


@dataclass(frozen=True)
class Check:
    """What the held-out cells say of a fit."""

    agreement: float  # the mean correlation of the patches' edges
    significance: float  # of their sum, in standard deviations of its value at wrong offsets
    rival: float  # the highest sum at a wrong offset, as a share of that at the fit
    off_cells: float  # how far from the fit the sum peaks
    confirming: int  # patches that match best at the fit
    dissenting: int  # patches that clearly match elsewhere
    patches: int
    heights: bool

    @property
    def passed(self) -> bool:
        if self.heights:
            return (
                self.significance >= 6
                and self.rival < 0.9
                and self.off_cells <= 1
                and 2 * self.dissenting < self.confirming
            )
        return self.significance >= 5 and self.rival < 0.9 and 2 * self.dissenting <= self.confirming


def check(sample: Sample) -> Check:
    heights = sample.scene.heights
    matches = local_matches(sample, sample.held_out)
    matches = matches[matches.any(axis=(1, 2))]
    if not len(matches):
        return Check(0.0, 0.0, 1.0, 0.0, 0, 0, 0, heights)
    tolerance = 1.0 if heights else float(np.clip(_LEAN_M / sample.scene.grid.cell_m, 1.5, REACH - 5))
    far = max(6, tolerance + 2) <= _DISTANCE
    if not heights:  # streets that run one way raise the correlation at every offset
        matches -= np.median(matches, axis=(1, 2), keepdims=True)
    chance = np.sqrt(np.mean(matches[:, far] ** 2, axis=1))
    best, near = matches.max(axis=(1, 2)), matches[:, tolerance >= _DISTANCE].max(axis=1)
    confirming = (near >= 0.9 * best) & (near > 3 * chance)
    usual = np.median(near[confirming]) if confirming.any() else 0.0
    dissenting = (near < 0.7 * best) & (best > 4 * chance) & (best > 0.7 * usual)
    pooled = matches.sum(axis=0)
    top = max(float(pooled[_DISTANCE <= 1.5].max()), 1e-6)
    return Check(
        agreement=top / len(matches),
        significance=top / max(float(np.linalg.norm(chance)), 1e-6),
        rival=float(pooled[far].max()) / top,
        off_cells=float(_DISTANCE.ravel()[pooled.argmax()]),
        confirming=int(confirming.sum()),
        dissenting=int(dissenting.sum()),
        patches=len(matches),
        heights=heights,
    )


def residual(sample: Sample) -> tuple[float, float]:
    """The NMAD of held-out height differences about zero, and the share of them that are small."""
    held_out = sample.shared & sample.held_out
    gaps = sample.height_gaps(thinned(held_out if held_out.any() else sample.shared, 20_000))
    return deviation(gaps), float(np.mean(np.abs(gaps) < _STABLE_M)) if gaps.size else 0.0


def plainly_differ(sample: Sample) -> bool:
    """Whether two DSMs that no fit reconciles each hold too much for that to be put down to change."""

    def built_up(date: Patches) -> bool:
        walls = (date.walls & sample.shared).reshape(date.column.shape).view(np.uint8)
        objects = cv2.connectedComponents(cv2.dilate(walls, np.ones((5, 5))))[0] - 1
        return bool(objects >= 12 and walls.sum() > 0.03 * sample.shared.sum())

    return built_up(sample.before) and built_up(sample.after) and residual(sample)[1] < 0.9
