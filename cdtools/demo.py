"""`demo`: a simulated town, surveyed twice, and what `detect` finds in it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cdtools.detection import Result, detect
from cdtools.evaluation.scoring import evaluate
from cdtools.settings import PathArg, Writing
from cdtools.survey.job import Job, destination
from cdtools.training.simulation import pairs, town, works
from cdtools.training.simulation.sensors import Sensor
from cdtools.training.simulation.stock import Stock
from cdtools.training.simulation.world import CELL_M

_CELLS = 512
_CHANGES_PER_HA = 2.5


@dataclass(frozen=True)
class Demo:
    town: Path
    result: Result
    scores: dict


def demo(output: PathArg, *, writing: Writing = Writing()) -> Demo:
    """Write the two surveys and their truth in `town`, and the results beside it."""
    folder = destination(output, "town", suffixes=())
    job = Job("simulate", pairs.targets(folder, heights=True, images=True), writing, {"demo": True})
    if not job.is_done():
        rng, stock, grid = np.random.default_rng(0), Stock(), pairs.sea_grid(_CELLS)
        dates = works.two_dates(rng, town.town(rng, grid.shape, stock, "suburb"), stock, _CHANGES_PER_HA)
        pairs.write(
            job,
            pairs.surveyed(
                rng, grid, dates, [Sensor("lidar", CELL_M, 1, 1), Sensor("drone", CELL_M, 2, 2)], images=True
            ),
        )
    result = detect(folder / "before", folder / "after", folder.parent, writing=writing)
    return Demo(folder, result, evaluate(result.path, folder / "truth.tif")[-1])
