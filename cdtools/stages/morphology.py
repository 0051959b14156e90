"""`refine`: opening, then closing (DDDMNet, Eq. 10 and 11), with the radius in metres."""

from pathlib import Path

import cv2
import numpy as np

from cdtools.errors import UsageError
from cdtools.kinds import CHANGED, UNKNOWN
from cdtools.settings import RADIUS_M, PathArg, Reading, Writing
from cdtools.stages.inputs import open_classes, pair_behind
from cdtools.survey import geotiff
from cdtools.survey.blocks import Block, run_blocks
from cdtools.survey.grid import Grid
from cdtools.survey.job import Job, destination, running

_MAX_RADIUS_CELLS = 128


def disk(grid: Grid, radius_m: float) -> np.ndarray:
    """The cells whose centres are within a radius."""
    across, down = (
        np.arange(-int(radius_m / side + 1e-6), int(radius_m / side + 1e-6) + 1) * side for side in grid.cell_sides_m
    )
    return (np.hypot(across, down[:, None]) <= radius_m + 0.25 * grid.cell_m).view(np.uint8)


def margin_cells(element: np.ndarray) -> int:
    return 4 * (max(element.shape) // 2)


def refined(codes: np.ndarray, element: np.ndarray) -> np.ndarray:
    """Remove what the element does not fit in, then fill what it does not fit between. Codes are kept."""
    unknown = (codes == UNKNOWN).view(np.uint8)
    codes = codes * (1 - unknown)
    marked = (codes > 0).view(np.uint8)
    # A hole in the survey does not eat into the change around it.
    opened = cv2.dilate(cv2.erode(marked | unknown, element) & marked, element) & marked
    kept = codes * opened
    spread = cv2.dilate(kept, element)
    gaps = (cv2.erode(spread, element) > 0).view(np.uint8) & ~opened
    return (kept + spread * gaps) | unknown * UNKNOWN


@running()
def refine(
    path: PathArg,
    output: PathArg | None = None,
    *,
    radius_m: float = RADIUS_M,
    reading: Reading = Reading(),
    writing: Writing = Writing(),
) -> Path:
    """Write `refined.tif`. Kinds and levels keep their codes; any other mask, or a probability, becomes 0 and 1."""
    target = destination(output, "refined.tif", read=path)
    classes = open_classes(path, reading)
    pair = pair_behind(path)
    job = Job("refine", [target], writing, {"radius_m": radius_m}, {"mask": classes} | (pair.layers if pair else {}))
    if job.is_done():
        return target
    if not 0 <= radius_m <= _MAX_RADIUS_CELLS * classes.grid.cell_m:
        raise UsageError(f"--radius must be from 0 to {_MAX_RADIUS_CELLS * classes.grid.cell_m:g} m on this grid.")

    element = disk(classes.grid, radius_m)
    style = {"kinds": geotiff.KINDS, "levels": geotiff.LEVELS}.get(classes.coding, geotiff.MASK)

    def work(block: Block) -> np.ndarray:
        codes = block.crop(refined(classes.codes(block.grid), element))
        return np.where(codes == CHANGED, np.uint8(1), codes) if style is geotiff.MASK else codes

    with job.outputs() as outputs, outputs.raster(target, classes.grid, style) as file:
        outputs.pass_on(pair)
        for block, codes in run_blocks(classes.grid, work, "refine", margin_cells(element)):
            file.write(codes, 1, window=block.window)
    return target
