"""`vectorize`: a class raster or a mask as polygons, with the heights of the surveys behind it."""

import json
from pathlib import Path

import numpy as np

from cdtools.core.config import DSMS
from cdtools.kinds import CHANGED, is_change
from cdtools.settings import MIN_AREA_M2, PathArg, Reading, Writing
from cdtools.stages import changes, heights, regions
from cdtools.stages import sample as samples
from cdtools.stages.changes import Finding
from cdtools.stages.inputs import open_classes, pair_behind
from cdtools.survey.blocks import Block, run_blocks
from cdtools.survey.classes import Classes
from cdtools.survey.grid import Grid
from cdtools.survey.job import Job, destination, running
from cdtools.survey.pair import Pair
from cdtools.survey.records import VECTOR_SUFFIXES


@running()
def vectorize(
    path: PathArg,
    output: PathArg | None = None,
    *,
    min_area_m2: float = MIN_AREA_M2,
    reading: Reading = Reading(),
    writing: Writing = Writing(),
) -> Path:
    """Write `changes.gpkg`, or GeoJSON or CSV by the output's suffix."""
    target = destination(output, "changes.gpkg", VECTOR_SUFFIXES, read=path)
    classes = open_classes(path, reading)
    pair = pair_behind(path)
    job = Job(
        "vectorize",
        [target],
        writing,
        {"min_area_m2": min_area_m2},
        {"classes": classes} | (pair.layers if pair else {}),
    )
    if not job.is_done():
        with job.outputs() as outputs:
            outputs.pass_on(pair)
            grid = changes.region_grid(classes.grid, min_area_m2)
            measured = pair if pair and pair.before.dsm and pair.after.dsm else None
            findings = _findings(classes, measured, grid, min_area_m2 / grid.cell_area_m2)
            changes.write(outputs, target, grid, changes.describe(findings, grid, min_area_m2))
    return target


def _findings(classes: Classes, pair: Pair | None, grid: Grid, min_cells: float) -> list[Finding]:
    """`pair` has two DSMs, if it is given. They then settle the kinds of a plain mask."""
    coding = classes.coding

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

    blocks = run_blocks(grid, work, "vectorize", heights.margin_cells(grid) if pair else 0)
    recorded = json.loads(classes.sources[0].tags.get(changes.CONFIDENCE_TAG, "{}"))
    findings = []
    for region in regions.join((patch for _, patches in blocks for patch in patches), min_cells):
        kind = changes.settled(region, coding != "kinds" and heights.stood_at_both_dates(region))
        fallback = region.mean("probability") if coding == "probability" else changes.smoothness(region)
        findings.append(Finding(region, kind, recorded.get(changes.key(region), fallback)))
    return findings
