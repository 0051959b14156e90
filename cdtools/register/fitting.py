"""Registration of a pair: which layers are matched, and what is concluded."""

import math
import os
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np

from cdtools.errors import CdtoolsError, InputError, RegistrationError
from cdtools.messages import warn
from cdtools.register import cloud_icp
from cdtools.register.bend import bent
from cdtools.register.check import check, height_stretch, plainly_differ, residual
from cdtools.register.coarse import Hypothesis, hypotheses
from cdtools.register.icp import icp
from cdtools.register.result import Registration
from cdtools.register.sample import Sample
from cdtools.register.scene import Scene, spread
from cdtools.register.search import Fit, apart_m, search, tidied
from cdtools.settings import Alignment
from cdtools.survey import gdal
from cdtools.survey.clouds import CloudImage
from cdtools.survey.correction import Correction
from cdtools.survey.labels import open_labels
from cdtools.survey.pair import Pair

_FOOT_M = 0.3048
_OWN_OFFSET_M = 0.5
_FURTHEST_M = 4e7  # round the Earth


def fit(pair: Pair, alignment: Alignment = Alignment()) -> Registration:
    """Find the correction that puts AFTER on BEFORE, and check it on cells that it was not fitted to."""
    with gdal.environment():
        main, *orthos = _scenes(pair, alignment)
        found, related = search(main, hypotheses(main))
        if main.heights:
            _require_one_unit(found.sample if found else Sample.of(main, main.unmoved))
        images = _fit_orthos(orthos[0], found) if orthos else None
        if found:
            result = _aligned(_finished(found) if main.heights else found)
        elif images:
            heights = _heights_only(main, images.correction)
            result = _aligned(Fit(f"{images.method} on the orthophotos", heights, images.check))
        else:
            return _unverified(main, related)
        if found and images:
            least_m = max(_OWN_OFFSET_M, images.sample.scene.grid.cell_m)
            if apart_m(images, found) > least_m and _needed_m(images.correction) <= alignment.max_shift_m:
                return replace(result, ortho_correction=images.correction)
        return result


def _scenes(pair: Pair, alignment: Alignment) -> list[Scene]:
    """The layers to match, best first: DSMs, orthophotos, or else one of each."""
    # An area of interest is where things changed. The ground around it is what holds a fit.
    pair = Pair(pair.before, pair.after.corrected(None).within(None))
    max_shift_m = min(alignment.max_shift_m, _FURTHEST_M)
    shared = extent = pair.overlap(max_shift_m)
    with suppress(RegistrationError):
        shared = pair.overlap()
    unmoved = Correction(shared.centre, shared.unit_m)
    stable = open_labels(os.fspath(alignment.stable), pair.before.main.grid) if alignment.stable else None
    old, new = pair.before.layers, pair.after.layers
    couples = [(old[role], new[role]) for role in old if role in new] or [(pair.before.main, pair.after.main)]
    if "dsm" in old and "dsm" in new:  # a cloud's colours lie where its heights do, and say less
        couples = [couple for couple in couples if not any(isinstance(layer, CloudImage) for layer in couple)]
    return [Scene(*couple, extent, unmoved, max_shift_m, stable) for couple in couples]


def _require_one_unit(sample: Sample | None) -> None:
    """Edges match whatever unit the heights are in, so a fit alone does not show feet taken for metres."""
    stretch = height_stretch(sample) if sample else None
    for date, ratio in (("after", stretch), ("before", stretch and 1 / stretch)):
        if sample and ratio and abs(ratio * _FOOT_M - 1) < 0.15:
            raise InputError(
                f"Everything in {getattr(sample.scene, date).name} stands {ratio:.1f} times as high as at the other "
                f"date, so its heights seem to be in feet. If they are, pass --{date}-z-unit ft or us-ft."
            )


def _fit_orthos(scene: Scene, heights: Fit | None) -> Fit | None:
    first = [[Hypothesis("the DSMs' fit", heights.correction, scene.grid)]] if heights else []
    return search(scene, chain(first, hypotheses(scene))).fit


def _finished(found: Fit) -> Fit:
    """A fit of DSMs with the refinements that held-out data confirm."""
    if bend := bent(found.sample):
        found = _if_passed(found, icp(found.sample.moved(bend), found.sample.fitted), "bend")
    if closer := cloud_icp.refine(found.sample):
        found = _if_passed(found, closer, "cloud ICP")
    return found


def _if_passed(found: Fit, correction: Correction, step: str) -> Fit:
    sample = tidied(found.sample, correction)
    result = check(sample)
    return Fit(f"{found.method}, {step}", sample, result) if result.passed else found


def _heights_only(scene: Scene, correction: Correction) -> Sample:
    """A sample at a given position, with only its heights fitted."""
    sample = Sample.of(scene, correction)
    if sample is None:
        raise _nothing_shared(scene)
    if not scene.heights:
        return sample
    sample = tidied(sample, icp(sample, sample.usable, across=False))
    bend = bent(sample)
    return sample.moved(bend) if bend else sample


def _aligned(found: Fit) -> Registration:
    scene, correction = found.sample.scene, found.correction
    region = scene.covered(scene.grid, correction) or scene.grid
    filed = scene.covered(scene.grid, scene.unmoved)
    if filed is None or 2 * filed.width * filed.height < region.width * region.height:
        # The files hardly overlap, so the shift is told for the point that ends up in the overlap's centre.
        correction = correction.about(~correction.forward @ region.centre)
    needed_m = _needed_m(correction)
    if needed_m > scene.max_shift_m + scene.grid.cell_m:
        raise RegistrationError(
            f"{scene.after.name} fits {scene.before.name} only if it is moved {needed_m:.1f} m. The limit "
            f"is {scene.max_shift_m:g} m; to allow more, pass --max-shift {math.ceil(1.2 * needed_m)}."
        )
    return replace(_measured(found), status="aligned", correction=correction)


def _unverified(scene: Scene, related: bool) -> Registration:
    sample = _heights_only(scene, scene.unmoved)
    names = f"{scene.after.name} and {scene.before.name}"
    if scene.heights and not related and plainly_differ(sample):
        raise RegistrationError(
            f"{names} do not show the same place: no shift of up to {scene.max_shift_m:g} m makes their "
            "buildings agree. Check the files and their CRSs, or widen the search with --max-shift."
        )
    heights = f" Heights are corrected by {sample.correction.up_m:+.2f} m." if scene.heights else ""
    warn(
        f"The alignment of {names} is unverified: no fit could be confirmed, so the files' own positions "
        f"are kept.{heights}"
    )
    return _measured(Fit("height only" if scene.heights else "none", sample, check(sample)))


def _measured(found: Fit) -> Registration:
    """A fit with its residuals, not yet called aligned."""
    scene = found.sample.scene
    result = Registration(scene.extent, found.correction, "unverified", found.method, check=found.check)
    unmoved = found.sample.moved(scene.unmoved)
    if scene.heights:
        before, (after, share), unit = residual(unmoved)[0], residual(found.sample), "m"
    else:
        before, after, unit = 1 - check(unmoved).agreement, 1 - found.check.agreement, "1 - correlation"
        share = found.check.confirming / max(found.check.patches, 1)
    return replace(
        result,
        residual_before=before if unmoved.shared.any() else None,
        residual_after=after,
        residual_unit=unit,
        stable_share=share,
    )


def _needed_m(correction: Correction) -> float:
    return max(map(abs, correction.shift_m[:2]))


def _nothing_shared(scene: Scene) -> CdtoolsError:
    for layer in (scene.before, scene.after):
        if all(np.isnan(layer.read(layer.grid.window(tile))).all() for tile in spread(layer.grid, 1024)):
            return InputError(f"{layer.name} holds only nodata.")
    if scene.stable and Sample.of(replace(scene, stable=None), scene.unmoved):
        return InputError(
            f"The --stable mask marks no ground that both {scene.after.name} and {scene.before.name} "
            "cover. Its set cells or polygons are the stable ground."
        )
    return RegistrationError(
        f"{scene.after.name} and {scene.before.name} do not overlap: no ground is surveyed in both, and no "
        f"shift of up to {scene.max_shift_m:g} m makes them agree. Widen the search with --max-shift."
    )
