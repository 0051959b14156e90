"""The search for a fit of two layers: each hypothesis is refined, then checked."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from cdtools.register.check import Check, check
from cdtools.register.coarse import Hypothesis
from cdtools.register.consensus import consensus
from cdtools.register.icp import icp
from cdtools.register.sample import Sample
from cdtools.register.scene import Scene
from cdtools.survey.correction import Correction

_GROWTH = 8  # a turn fitted over one region keeps a region this many times as wide within a patch's reach
_TIE = 0.93
_NEGLIGIBLE_CELLS, _NEGLIGIBLE_M = 0.02, 0.005


@dataclass(frozen=True)
class Fit:
    method: str
    sample: Sample
    check: Check

    @property
    def correction(self) -> Correction:
        return self.sample.correction


class Outcome(NamedTuple):
    fit: Fit | None
    related: bool  # whether any fit, believed or not, matched far better than chance


def search(scene: Scene, groups: Iterable[list[Hypothesis]]) -> Outcome:
    """The first fit that passes its check, unless a rival equals it."""
    related, tried = False, set()
    for group in groups:
        fits = [fit for each in group if each.correction not in tried and (fit := refine(scene, each))]
        tried |= {each.correction for each in group}
        related |= any(fit.check.significant for fit in fits)
        if passed := [fit for fit in fits if fit.check.passed]:
            return Outcome(_choose(passed, scene.grid.cell_m), related)
    return Outcome(None, related)


def refine(scene: Scene, hypothesis: Hypothesis) -> Fit | None:
    """Fit outwards from a hypothesis's core to the whole scene. None if the dates then share no ground."""
    correction, region = hypothesis.correction, hypothesis.core
    while True:
        sample = Sample.of(scene, correction, region)
        if sample is None:
            return None
        correction = consensus(sample, sample.fitted)
        if region.shape == scene.grid.shape:
            break
        region = scene.grid.overlap(region.padded(max(region.shape) * _GROWTH // 2 + 1)) or scene.grid
    sample = sample.moved(correction)
    if scene.heights:
        sample = tidied(sample, icp(sample, sample.fitted))
    result = check(sample)
    if result.passed:  # the held-out cells have done their work, and can now sharpen the fit
        sample = tidied(sample, (icp if scene.heights else consensus)(sample, sample.usable))
    return Fit(f"{hypothesis.method}, {'ICP' if scene.heights else 'local matches'}", sample, result)


def tidied(sample: Sample, correction: Correction) -> Sample:
    """Apply a correction less what is too small to measure, so surveys that agree are not resampled."""
    cell_m, radius_m = sample.scene.grid.cell_m, sample.radius_m
    east, north, up = correction.shift_m
    if math.hypot(east, north) < _NEGLIGIBLE_CELLS * cell_m:
        east = north = 0.0
    up = up if abs(up) > _NEGLIGIBLE_M / 5 else 0.0
    turns = abs(math.radians(correction.rotation_deg)) * radius_m > 2 * _NEGLIGIBLE_CELLS * cell_m
    tilts = math.hypot(*correction.tilt) * radius_m > _NEGLIGIBLE_M
    tidy = replace(
        correction,
        shift_m=(round(east, 4), round(north, 4), round(up, 4)),
        rotation_deg=round(correction.rotation_deg, 7) if turns else 0.0,
        tilt=(round(correction.tilt[0], 9), round(correction.tilt[1], 9)) if tilts else (0.0, 0.0),
    )
    return sample.moved(tidy)


def apart_m(first: Fit, second: Fit) -> float:
    """The most that two fits differ anywhere in the scene."""
    turn = math.radians(first.correction.rotation_deg - second.correction.rotation_deg)
    return math.dist(first.correction.shift_m[:2], second.correction.shift_m[:2]) + abs(turn) * first.sample.radius_m


def _choose(fits: list[Fit], cell_m: float) -> Fit | None:
    """Of fits that are as good as each other, as on a regular estate, only a very near one is believed."""
    best = max(fit.check.agreement for fit in fits)
    nearest, *others = sorted(
        (fit for fit in fits if fit.check.agreement >= _TIE * best),
        key=lambda fit: math.hypot(*fit.correction.shift_m[:2]),
    )
    shift = nearest.correction.shift_m[:2]
    gaps_m = [gap for fit in others if (gap := math.dist(fit.correction.shift_m[:2], shift)) > 4 * cell_m]
    return nearest if math.hypot(*shift) < min(gaps_m, default=math.inf) / 3 else None
