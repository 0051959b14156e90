"""`dndsm`: the change in height (DDDMNet, Eq. 1 and 2)."""

import math
from pathlib import Path

import numpy as np

from cdtools.errors import InputError
from cdtools.settings import Normalization, PathArg, Reading, Writing
from cdtools.stages.inputs import Coverage, pair_from
from cdtools.survey import geotiff
from cdtools.survey.blocks import Block, run_blocks
from cdtools.survey.grid import Grid
from cdtools.survey.job import Job, destination, running
from cdtools.survey.layer import Dsm
from cdtools.survey.source import Source

# Two numbers, c and u: a stored value v is a change of c + u v metres.
SCALING_TAG = "CDTOOLS_METRES"
_LEAST_MEAN_M = 1.0


@running()
def dndsm(
    before: PathArg,
    after: PathArg | None = None,
    output: PathArg | None = None,
    *,
    normalize: Normalization = "none",
    reading: Reading = Reading(),
    writing: Writing = Writing(),
) -> Path:
    """Write `dndsm.tif`: AFTER less BEFORE. With no `after`, `before` is a file from `register`."""
    target = destination(output, "dndsm.tif", read=before if after is None else None)
    pair = pair_from(before, after, reading)
    old, new = pair.dsms("dndsm")
    grid = pair.grid
    job = Job("dndsm", [target], writing, {"normalize": normalize}, pair.layers, [] if after else [before])
    if job.is_done():
        return target

    with job.outputs() as outputs:
        outputs.pass_on(pair)
        centre_m, unit_m = (0.0, 1.0) if normalize == "none" else _scaling(old, new, grid, normalize)

        def work(block: Block) -> tuple[np.ndarray, int, float]:
            rise = new.read(block.grid)
            rise -= old.read(block.grid)
            seen = int(np.count_nonzero(rise == rise)), Coverage.offset_m(rise)
            return rise if normalize == "none" else (rise - centre_m) / unit_m, *seen

        coverage = Coverage(pair)
        style = geotiff.DIFFERENCE if normalize == "none" else geotiff.SCALED_DIFFERENCE
        with outputs.raster(target, grid, style) as file:
            for block, (values, *seen) in run_blocks(grid, work, "dndsm"):
                file.write(values, 1, window=block.window)
                coverage.add(*seen)  # type: ignore[arg-type]
            coverage.check()
            file.update_tags(**{SCALING_TAG: f"{centre_m!r} {unit_m!r}"})
    return target


def recorded_scaling(source: Source) -> tuple[float, float]:
    """What turns a stored difference back into metres: the centre to add, and the unit to multiply by."""
    try:
        centre_m, unit_m = map(float, source.tags.get(SCALING_TAG, "0 1").split())
    except ValueError as error:
        raise InputError(f"{source.name} has a damaged {SCALING_TAG} tag. Make the file again.") from error
    return centre_m, unit_m


def _scaling(before: Dsm, after: Dsm, grid: Grid, normalize: Normalization) -> tuple[float, float]:
    """What to subtract from the differences, and what to divide them by."""

    def sums(block: Block) -> list[float]:
        old = before.read(block.grid)
        rise = after.read(block.grid) - old
        old, rise = (values[rise == rise].astype(np.float64) for values in (old, rise))
        return [rise.size, old.sum(), rise.sum(), rise @ rise]

    count, *totals = np.sum([block_sums for _, block_sums in run_blocks(grid, sums, "statistics")], axis=0)
    elevation_m, mean_m, square_m2 = (float(total / max(count, 1)) for total in totals)
    if normalize == "zscore":
        return mean_m, math.sqrt(max(square_m2 - mean_m**2, 0)) or 1.0
    if count and elevation_m < _LEAST_MEAN_M:
        raise InputError(
            f"The mean elevation of {before.name} is {elevation_m:.2f} m. Dividing by less than {_LEAST_MEAN_M:g} m "
            "would blow the changes up or turn them over: use --normalize zscore, or none for metres."
        )
    return 0.0, elevation_m or 1.0
