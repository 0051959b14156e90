"""Registration of a pair: which layers are matched, and what is concluded."""

import math
import os
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np

from cdtools.errors import InputError, RegistrationError
from cdtools.messages import warn
from cdtools.register.check import built_up, check, residual
from cdtools.register.coarse import Hypothesis, hypotheses
from cdtools.register.icp import icp
from cdtools.register.result import Registration
from cdtools.register.scene import Sample, Scene, spread
from cdtools.register.search import Fit, apart_m, search, tidy
from cdtools.settings import Alignment
from cdtools.survey import gdal
from cdtools.survey.correction import Correction
from cdtools.survey.discovery import Survey
from cdtools.survey.grid import Grid
from cdtools.survey.layer import Layer
from cdtools.survey.pair import Pair

_OWN_OFFSET_M = 0.5


def fit(pair: Pair, alignment: Alignment = Alignment()) -> Registration:
    """Find the correction that puts AFTER on BEFORE, and check it on cells that it was not fitted to."""
    with gdal.environment():
        scenes = _scenes(pair, alignment)
        main = scenes[0]
        found = search(main, hypotheses(main))
        images = _fit_images(scenes[1], found) if len(scenes) > 1 else None
        if images and not found:
            found = replace(images, method=f"{images.method} on the orthophotos")
        if found:
            _require_within_limit(main, found.correction)
        if found and found.sample.scene is main:
            sample: Sample | None = found.sample
        elif (sample := Sample.of(main, found.correction if found else main.unmoved)) and main.heights:
            sample = sample.moved(tidy(icp(sample, across=False), sample))
        if sample is None:
            raise _nothing_shared(main)
        registration = _measured(sample, found)
        if not found:
            _refuse_or_warn(sample, registration)
        elif images and _has_own_offset(images, registration.correction):
            registration = replace(registration, ortho_correction=images.correction)
        return registration


def _scenes(pair: Pair, alignment: Alignment) -> list[Scene]:
    """The layers to match, best first: DSMs, orthophotos, or else one of each."""
    dsm, ortho = pair.after.dsm, pair.after.ortho
    after = Survey(dsm and dsm.corrected(None), ortho and ortho.corrected(None))
    pair = Pair(pair.before, after)
    shared = extent = pair.overlap(alignment.max_shift_m)
    with suppress(RegistrationError):
        shared = pair.overlap()
    unmoved = Correction(shared.centre, shared.unit_m)
    stable = Layer((os.fspath(alignment.stable),)) if alignment.stable else None
    if stable and stable.grid.georeferenced != extent.georeferenced:
        raise InputError(f"{stable.name} (--stable) must be georeferenced if and only if the surveys are.")
    old, new = pair.before.layers, after.layers
    couples = [(old[role], new[role]) for role in old if role in new] or [(pair.before.main, after.main)]
    return [Scene(*couple, extent, unmoved, alignment.max_shift_m, stable) for couple in couples]


def _fit_images(scene: Scene, heights: Fit | None) -> Fit | None:
    first = [[Hypothesis("the DSMs' fit", heights.correction, scene.grid)]] if heights else []
    return search(scene, chain(first, hypotheses(scene)))


def _has_own_offset(images: Fit, correction: Correction) -> bool:
    return apart_m(images.correction, correction) > max(_OWN_OFFSET_M, images.sample.scene.grid.cell_m)


def _measured(sample: Sample, found: Fit | None) -> Registration:
    scene = sample.scene
    result = found.check if found else check(sample)
    unmoved = sample.moved(scene.unmoved)
    if scene.heights:
        before, (after, stable_share) = residual(unmoved)[0], residual(sample)
    else:
        before, after = 1 - check(unmoved).agreement, 1 - result.agreement
        stable_share = result.confirming / max(result.patches, 1)
    return Registration(
        scene.extent,
        sample.correction,
        "aligned" if found else "unverified",
        found.method if found else "height only" if scene.heights else "none",
        before,
        after,
        "m" if scene.heights else "1 - correlation",
        stable_share,
        result,
    )


def _require_within_limit(scene: Scene, correction: Correction) -> None:
    needed_m = max(map(abs, correction.shift_m[:2]))
    if needed_m > scene.max_shift_m + scene.grid.cell_m:
        raise RegistrationError(
            f"{scene.after.name} fits {scene.before.name} only if it is moved {needed_m:.1f} m, and the limit "
            f"is {scene.max_shift_m:g} m. If that can be right, pass --max-shift {math.ceil(1.2 * needed_m)}."
        )


def _refuse_or_warn(sample: Sample, registration: Registration) -> None:
    scene = sample.scene
    names = f"{scene.after.name} and {scene.before.name}"
    shared = sample.usable & np.isfinite(sample.after.values)
    if scene.heights and all(built_up(date.values, shared) for date in (sample.before, sample.after)):
        raise RegistrationError(
            f"{names} do not show the same place: no shift of up to {scene.max_shift_m:g} m makes their "
            "buildings agree. Check the files and their CRSs, or widen the search with --max-shift."
        )
    heights = (
        f" Heights are corrected by {registration.correction.shift_m[2]:+.2f} m." if scene.heights else ""
    )
    warn(
        f"The alignment of {names} is unverified: they share too little structure to trust a fit, "
        f"so the files' own positions are kept.{heights}"
    )


def _nothing_shared(scene: Scene) -> Exception:
    def empty(layer: Layer, grid: Grid) -> bool:
        return all(np.isnan(layer.read(tile)).all() for tile in spread(grid, 1024))

    for layer in (scene.before, scene.after):
        if empty(layer, layer.grid):
            return InputError(f"{layer.name} holds only nodata.")
    return RegistrationError(
        f"{scene.after.name} and {scene.before.name} do not overlap: no ground is surveyed in both, and no "
        f"shift of up to {scene.max_shift_m:g} m makes them agree. Widen the search with --max-shift."
    )
