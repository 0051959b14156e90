"""`ndvi-mask`: the cells whose height changed, less those that are plants (DDDMNet, Eq. 8 and 9)."""

import os
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from cdtools.core.features import Sample
from cdtools.errors import InputError, UsageError
from cdtools.kinds import UNKNOWN, is_change
from cdtools.messages import warn
from cdtools.settings import PathArg, Reading, Thresholds, Writing
from cdtools.stages import vegetation
from cdtools.stages.difference import recorded_scaling
from cdtools.stages.image_masks import open_ortho, write_mask
from cdtools.stages.inputs import pair_behind, require_no_aoi
from cdtools.stages.sample import layers_of, read_image
from cdtools.survey import geotiff, points
from cdtools.survey.blocks import Block, run_blocks
from cdtools.survey.job import Job, destination, running
from cdtools.survey.layer import Layer, Ortho
from cdtools.survey.roles import role_of


def levels(rise_m: np.ndarray, images: Sample, thresholds: Thresholds) -> np.ndarray:
    """0, or 1 for a low-rise change, or 2 for a high-rise one; 255 where unknown."""
    size = np.abs(rise_m)
    codes = (size >= thresholds.low_m).view(np.uint8) + (size >= thresholds.high_m).view(np.uint8)
    if images:
        moved = np.flatnonzero(codes > 0)
        colours = {name: image.reshape(len(image), -1).take(moved, axis=1) for name, image in images.items()}
        codes.put(moved[vegetation.on_top(rise_m.take(moved), colours, thresholds.ndvi)], 0)
    codes |= np.isnan(rise_m).view(np.uint8) * UNKNOWN
    return codes


def say_what_is_masked(orthos: dict[str, Ortho]) -> None:
    if not orthos:
        warn("There is no orthophoto, so vegetation is not masked.")
    elif len(orthos) == 1:
        warn(
            f"Only {next(iter(orthos)).removesuffix('_image').upper()} has an orthophoto, so vegetation is masked "
            f"only where that date is the higher."
        )
    for ortho in orthos.values():
        if "nir" not in ortho.colours:
            warn(f"{ortho.name} has no near infrared band, so vegetation is judged by its green colour.")


@running()
def ndvi_mask(
    path: PathArg,
    output: PathArg | None = None,
    *,
    thresholds: Thresholds = Thresholds(),
    reading: Reading = Reading(),
    writing: Writing = Writing(),
) -> Path:
    """Write `candidates.tif` from a height difference, or `vegetation.tif` from an orthophoto."""
    require_no_aoi(reading)
    if not 0 < thresholds.low_m <= thresholds.high_m:
        raise UsageError("--low must be above 0, and no more than --high.")
    difference = Layer((os.fspath(path),), nodata=reading.nodata, cell_size_m=reading.cell_size_m, bidx=reading.bidx)
    is_survey = os.path.isdir(path) or os.fspath(path).lower().endswith(points.SUFFIXES)
    if is_survey or role_of(difference.sources[0], reading.bidx) == "ortho":
        return _vegetation(path, output, thresholds, reading, writing)
    content = difference.sources[0].tags.get(geotiff.CONTENT_TAG, geotiff.DIFFERENCE.content)
    if content not in (geotiff.DIFFERENCE.content, geotiff.SCALED_DIFFERENCE.content):
        raise InputError(f"{path} holds {content}, and ndvi-mask takes a height difference. Run `cdtools dndsm` first.")
    target = destination(output, "candidates.tif", read=path)
    pair = pair_behind(path)
    orthos = {name: layer for name, layer in (layers_of(pair) if pair else {}).items() if isinstance(layer, Ortho)}
    for date in ("before", "after"):
        if named := getattr(reading, f"{date}_ortho"):
            orthos[f"{date}_image"] = open_ortho(named, reading)
    job = Job(
        "ndvi-mask",
        [target],
        writing,
        asdict(thresholds),
        {"difference": difference} | (pair.layers if pair else {}) | orthos,
    )
    if job.is_done():
        return target

    say_what_is_masked(orthos)
    centre_m, unit_m = recorded_scaling(difference.sources[0])

    def work(block: Block) -> np.ndarray:
        rise_m = difference.read(block.grid)
        if (centre_m, unit_m) != (0, 1):
            rise_m = centre_m + unit_m * rise_m
        return levels(rise_m, {name: read_image(ortho, block.grid) for name, ortho in orthos.items()}, thresholds)

    with job.outputs() as outputs, outputs.raster(target, difference.grid, geotiff.LEVELS) as file:
        outputs.pass_on(pair)
        marked = known = 0
        for block, codes in run_blocks(difference.grid, work, "ndvi-mask"):
            file.write(codes, 1, window=block.window)
            marked += int(np.count_nonzero(is_change(codes[::8, ::8])))
            known += int(np.count_nonzero(codes[::8, ::8] != UNKNOWN))
        if marked > 0.9 * known:
            warn(
                f"Nearly every cell of {path} is a candidate. Is it a DSM, or the difference of two that are not "
                f"registered?"
            )
    return target


def _vegetation(
    path: PathArg, output: PathArg | None, thresholds: Thresholds, reading: Reading, writing: Writing
) -> Path:
    ortho = open_ortho(path, reading)
    say_what_is_masked({"before_image": ortho, "after_image": ortho})
    job = Job(
        "ndvi-mask",
        [destination(output, "vegetation.tif", read=path)],
        writing,
        {"ndvi": thresholds.ndvi},
        {"ortho": ortho},
    )
    return write_mask(job, ortho, partial(vegetation.is_vegetation, ndvi=thresholds.ndvi))
