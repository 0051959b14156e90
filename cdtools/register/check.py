"""The check on a fit, made on the cells that were held out of it."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from cdtools.register.consensus import REACH, local_matches
from cdtools.register.ground import deviation
from cdtools.register.sample import Patches, Sample, thinned
from cdtools.survey.correction import mapped

_DISTANCE = np.hypot(*np.ogrid[-REACH : REACH + 1, -REACH : REACH + 1])
_FAR_CELLS = 6
_LEAN_M = 4.0  # roofs and relief lean this far between two true orthophotos of one place
_STABLE_M = 1.0
_HEIGHT_SIGNIFICANCE, _IMAGE_SIGNIFICANCE = (6.0, 10.0), (5.0, 6.5)  # as a rule, and for a doubtful fit
_FAINT, _NEARBY_M = 0.25, 3.0
_RIVAL = 0.9
_HOUSE_M = 12.0  # the most that one house's walls lie from its middle
_CELLS = 20_000
# Less than this may all have been rebuilt: cells, separate objects, and the share of cells at a wall.
_TOWN_CELLS, _TOWN_OBJECTS, _TOWN_WALLS = 12_000, 12, 0.03


@dataclass(frozen=True)
class Check:
    """What the held-out cells say of a fit."""

    passed: bool = False
    significant: bool = False  # far better than chance, though perhaps not everywhere or not alone
    agreement: float = 0.0  # the mean correlation of the patches' edges
    significance: float = 0.0  # of their sum, in standard deviations of its value at wrong offsets
    patches: int = 0  # those with edges in both dates
    confirming: int = 0  # those that match best at the fit
    dissenting: int = 0  # those that clearly match elsewhere


def check(sample: Sample) -> Check:
    """Match the held-out cells afresh, at every offset in reach, and see whether the fit is the best."""
    heights = sample.scene.heights
    matches = local_matches(sample, sample.held_out & sample.shared)
    matches = matches[matches.any(axis=(1, 2))]
    if not len(matches):
        return Check()
    tolerance = 1.0 if heights else float(np.clip(_LEAN_M / sample.scene.grid.cell_m, 1.5, REACH - 5))
    close, far = (np.less_equal(_DISTANCE, tolerance), np.greater_equal(_DISTANCE, max(_FAR_CELLS, tolerance + 2)))
    chance = np.sqrt(np.mean(matches[:, far] ** 2, axis=1))
    best, near = matches.max(axis=(1, 2)), matches[:, close].max(axis=1)
    confirming = (near >= _RIVAL * best) & (near > 3 * chance)
    usual = np.median(near[confirming]) if confirming.any() else 0.0
    dissenting = (near < 0.7 * best) & (best > 4 * chance) & (best > 0.7 * usual)
    pooled = matches.sum(axis=0)
    top = float(pooled[_DISTANCE <= 1.5].max())
    significance = top / max(float(np.linalg.norm(chance)), 1e-6)
    peaked = pooled[far].max() < _RIVAL * top and pooled[close].max() == pooled.max()
    # Of thousands of distant shifts, some line up a wall or two. A faint match there needs more proof.
    doubtful = top / len(matches) < _FAINT and math.hypot(*sample.correction.shift_m[:2]) > _NEARBY_M
    significant = significance >= (_HEIGHT_SIGNIFICANCE if heights else _IMAGE_SIGNIFICANCE)[doubtful]
    passed = significant and peaked and 2 * dissenting.sum() < confirming.sum()
    if heights:
        passed = (passed or _coincide(sample)) and not _one_house_moved(sample)
    counts = len(matches), int(confirming.sum()), int(dissenting.sum())
    return Check(bool(passed), significant, top / len(matches), significance, *counts)


def _coincide(sample: Sample) -> bool:
    """Whether two DSMs are nearer than a slip of half a cell in any direction would leave them.

    This confirms what has too few edges for statistics: bare hills, or a house or two.
    """
    cells = thinned(sample.shared & sample.held_out, _CELLS)
    gaps = sample.height_gaps(cells)
    same = np.abs(gaps) < _STABLE_M
    if np.count_nonzero(same) < 50:
        return False
    slopes = [np.nan_to_num(date.surface.reshape(-1, 3)[cells, 1:]) for date in (sample.before, sample.after)]
    cap = 0.3 * sample.scene.grid.cell_m  # so that one new wall does not outweigh a hillside
    old, new = (np.clip(slope - np.median(slope, axis=0), -cap, cap) for slope in slopes)
    # Each date has noise of its own, so their product holds only the relief that they share.
    shared = old[same].T @ new[same]
    weakest, strongest = np.linalg.eigvalsh((shared + shared.T) / 2)
    explained = weakest + strongest > 0.7 * max(np.sum(old**2), np.sum(new**2))
    return bool(explained and weakest > 0.1 * strongest and weakest > 4 * np.sum(gaps[same] ** 2))


def _one_house_moved(sample: Sample) -> bool:
    """Whether a fit rests on one house that it moves far, which may as well be one gone and one built."""
    places = sample.places(thinned(sample.before.walls & sample.after.walls & sample.usable, _CELLS // 10))
    if not places.size:
        return False
    radius_m = float(np.percentile(np.abs(places - places.mean()), 90))
    middle = mapped(~sample.correction.to_local, places.mean())
    moved_m = abs(mapped(sample.correction.to_local @ ~sample.correction.forward, middle) - places.mean())
    return radius_m < _HOUSE_M and moved_m > radius_m / 2


def residual(sample: Sample) -> tuple[float, float]:
    """The NMAD of the height differences about zero, and the share of them that are small."""
    gaps = sample.height_gaps(thinned(sample.shared, _CELLS))
    return deviation(gaps), float(np.mean(np.abs(gaps) < _STABLE_M)) if gaps.size else 0.0


def plainly_differ(sample: Sample) -> bool:
    """Whether two DSMs that no fit reconciles each hold too much for that to be put down to change."""

    def built_up(date: Patches) -> bool:
        walls = (date.walls & sample.shared).reshape(date.column.shape).view(np.uint8)
        objects = cv2.connectedComponents(cv2.dilate(walls, np.ones((5, 5))))[0] - 1
        return bool(objects >= _TOWN_OBJECTS and walls.sum() > _TOWN_WALLS * sample.shared.sum())

    large = bool(sample.shared.sum() >= _TOWN_CELLS)
    return large and built_up(sample.before) and built_up(sample.after) and residual(sample)[1] < 0.9


def height_stretch(sample: Sample) -> float | None:
    """How many times BEFORE's relief AFTER's is, where at least three patches show the same relief at both dates."""
    ratios = []
    for old, new, shared in zip(sample.before.values, sample.after.values, sample.shared, strict=True):
        old, new = old[shared][::5], new[shared][::5]
        if old.size > 100 and min(old.std(), new.std()) > 0.5 and np.corrcoef(old, new)[0, 1] > 0.7:
            ratios.append(new.std() / old.std())
    return float(np.median(ratios)) if len(ratios) >= 3 else None
