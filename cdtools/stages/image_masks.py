"""Running a rule over one orthophoto to make a mask."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from cdtools.errors import InputError
from cdtools.kinds import UNKNOWN
from cdtools.settings import PathArg, Reading
from cdtools.stages.inputs import require_no_aoi
from cdtools.stages.sample import read_image
from cdtools.survey import geotiff
from cdtools.survey.blocks import Block, run_blocks
from cdtools.survey.discovery import open_survey
from cdtools.survey.job import Job
from cdtools.survey.layer import Ortho
from cdtools.survey.resample import warp


def open_ortho(path: PathArg, reading: Reading) -> Ortho:
    require_no_aoi(reading)
    # A cloud's heights only choose which point gives a cell its colour, so their unit need not be known.
    survey = open_survey(
        path, "before", replace(reading, before_ortho=None, before_z_unit=reading.before_z_unit or "m")
    )
    if not survey.ortho:
        raise InputError(f"{survey.main.name} holds heights, and an orthophoto is needed here.")
    return survey.ortho


def write_mask(
    job: Job, ortho: Ortho, rule: Callable[[np.ndarray], np.ndarray], cell_m: float | None = None, margin_m: float = 0
) -> Path:
    """Write the job's target on the orthophoto's grid. The rule sees cells of `cell_m`, if that is given."""
    lattice = ortho.grid.with_cell(cell_m) if cell_m else ortho.grid

    def mask(block: Block) -> np.ndarray:
        grid = lattice.window(lattice.cover(block.grid)).padded(lattice.cells(margin_m))
        image = read_image(ortho, grid)
        marked = warp((rule(image) & ~np.isnan(image[:1])).astype(np.float32), grid, block.grid, "nearest")[0]
        own = image[0] if grid == block.grid else ortho.read(block.grid)  # so that holes keep their size
        return np.where(np.isnan(own), UNKNOWN, marked.astype(np.uint8))

    if not job.is_done():
        scale = min(1.0, lattice.cell_m / ortho.grid.cell_m)
        with job.outputs() as outputs, outputs.raster(job.targets[0], ortho.grid, geotiff.MASK) as file:
            for block, values in run_blocks(ortho.grid, mask, job.stage, scale=scale):
                file.write(values, 1, window=block.window)
    return job.targets[0]
