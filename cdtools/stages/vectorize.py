"""`vectorize`: a class raster or a mask as polygons, with the heights of the surveys behind it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cdtools.core.config import DSMS
from cdtools.kinds import CHANGED, is_change
from cdtools.settings import MIN_AREA_M2, PathArg, Reading, Writing
from cdtools.stages import changes, heights, regions
from cdtools.stages import sample as samples
from cdtools.stages.changes import Change, Finding
from cdtools.stages.inputs import open_classes, pair_behind
from cdtools.stages.listing import LACKING, NAME, Lister
from cdtools.survey.blocks import Block, run_blocks
from cdtools.survey.classes import Classes
from cdtools.survey.grid import Grid
from cdtools.survey.job import Job, companion, destination, running
from cdtools.survey.pair import Pair
from cdtools.survey.records import VECTOR_SUFFIXES

_BLOCK_SCALE = 1.5  # less of a larger block is margin


@running()
def vectorize(
    path: PathArg,
    output: PathArg | None = None,
    *,
    min_area_m2: float = MIN_AREA_M2,
    footprints: PathArg | None = None,
    reading: Reading = Reading(),
    writing: Writing = Writing(),
) -> Path:
    """Write `changes.gpkg`, or GeoJSON or CSV by the output's suffix. `footprints` is a building register to join."""
    target = destination(output, NAME, VECTOR_SUFFIXES, read=path)
    pair = pair_behind(path)
    if pair and not pair.before.main.grid.georeferenced:  # a raster in pixels does not say how large they are
        reading = replace(reading, cell_size_m=reading.cell_size_m or pair.before.main.cell_size_m)
    classes = open_classes(path, reading)
    lister = Lister(target, companion(target, NAME, LACKING), footprints, classes.grid)
    job = Job(
        "vectorize",
        lister.targets,
        writing,
        {"min_area_m2": min_area_m2} | lister.settings,
        {"classes": classes} | (pair.layers if pair else {}),
        lister.files,
        lister.unwanted,
    )
    if not job.is_done():
        with job.outputs() as outputs:
            outputs.pass_on(pair)
            lister.check()
            lister.run(outputs, changes_in(classes, pair, min_area_m2))
    return target


def changes_in(classes: Classes, pair: Pair | None, min_area_m2: float) -> list[Change]:
    grid = changes.region_grid(classes.grid, min_area_m2)
    measured = pair if pair and pair.before.dsm and pair.after.dsm else None
    return changes.describe(_findings(classes, measured, grid, min_area_m2), grid, min_area_m2)


def _findings(classes: Classes, pair: Pair | None, grid: Grid, min_area_m2: float) -> list[Finding]:
    """`pair` has two DSMs, if it is given. They then settle the kinds of a plain mask."""
    coding, min_cells = classes.coding, min_area_m2 / grid.cell_area_m2

    def work(block: Block) -> list[regions.Patch]:
        codes = classes.codes(block.grid)
        marked = is_change(codes)
        if not block.crop(marked).any():
            return []
        sample = samples.read(pair, DSMS, block.grid) if pair else {}
        values = marked * (codes if coding == "kinds" else CHANGED)
        if sample and coding != "kinds":
            values = changes.by_direction(marked, sample["after_dsm"] - sample["before_dsm"])

        def measure(rows: np.ndarray, cols: np.ndarray) -> dict[str, np.ndarray]:
            chance = (
                {"probability": block.crop(classes.read(block.grid))[rows, cols]} if coding == "probability" else {}
            )
            return chance | (heights.measure(sample, marked, block, rows, cols) if sample else {})

        return regions.find_patches(np.ascontiguousarray(block.crop(values)), block.window, measure, min_cells)

    blocks = run_blocks(grid, work, "vectorize", heights.margin_cells(grid) if pair else 0, _BLOCK_SCALE)
    recorded = changes.recorded_confidences(classes.sources[0].tags)
    findings = []
    for region in regions.join((patch for _, patches in blocks for patch in patches), min_cells):
        kind = changes.settled(region, coding != "kinds" and heights.stood_at_both_dates(region))
        fallback = region.mean("probability") if coding == "probability" else changes.smoothness(region)
        findings.append(Finding(region, kind, recorded.get(changes.key(region), fallback)))
    return findings
