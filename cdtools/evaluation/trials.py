"""Running a model over the held-out scenes of a labelled data set, as `predict` would."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from cdtools.core import confidence
from cdtools.core.checkpoint import Checkpoint, read
from cdtools.evaluation import metrics
from cdtools.evaluation.comparison import Comparison
from cdtools.evaluation.metrics import Counts
from cdtools.kinds import UNKNOWN, is_change
from cdtools.messages import quiet
from cdtools.register import fit
from cdtools.settings import MIN_AREA_M2, Alignment, Extras, PathArg, Prediction, Scoring, Writing
from cdtools.stages.judging import Disturbance, Judge
from cdtools.stages.models import RULES
from cdtools.stages.network import Network
from cdtools.stages.predict import NAME, Predictor
from cdtools.survey.blocks import split
from cdtools.survey.classes import Classes
from cdtools.survey.datasets import Scene
from cdtools.survey.discovery import Survey
from cdtools.survey.grid import Grid
from cdtools.survey.job import Job
from cdtools.survey.layer import Layer
from cdtools.survey.pair import Pair


def aligned(scene: Scene) -> Scene:
    """A scene whose DSMs are registered, unless its data set says how they lie."""
    if scene.aligned:
        return scene
    with quiet():
        return replace(scene, pair=fit(scene.pair, Alignment()).apply(scene.pair), aligned=True)


def held_out(scenes: list[Scene]) -> list[Scene]:
    """The test split; failing that the validation split; failing that everything."""
    chosen = next(
        filter(None, ([scene for scene in scenes if scene.split == split] for split in ("test", "val"))), scenes
    )
    return list(map(aligned, chosen))


def score(scenes: list[Scene], prediction: Prediction, disturb: Disturbance | None = None) -> metrics.Scores:
    units = []
    for scene, folder in predicted(scenes, prediction, Extras(), disturb):
        units += compared(scene, folder)
    return metrics.scores(metrics.pooled(units))


def judged_regions(
    checkpoint: Checkpoint, areas: Iterable[tuple[Scene, Grid]], most_cells: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each region that a model finds in some areas of labelled scenes: its evidence, and whether it is right."""
    rows = []
    for scene, area in areas:
        judge = Judge(scene.pair, Network(checkpoint, "in training", scene.pair, Prediction(device="cpu")), MIN_AREA_M2)
        blocks = [each for each in split(judge.grid, judge.margin_cells, judge.block_scale) if area.overlap(each.grid)]
        for block in blocks:
            if most_cells <= 0:
                break
            most_cells -= block.window.width * block.window.height
            for finding in judge.findings(judge.block(block).patches):
                [patch] = finding.region.patches
                row, col, height, width = patch.box
                box = judge.grid.window(Window(col, row, width, height))
                true = scene.codes(box)[patch.mask > 0]
                if area.overlap(box) and np.mean(true == UNKNOWN) < 0.5:
                    rows.append([*judge.evidence(finding.region), is_change(true[true != UNKNOWN]).mean() >= 0.5])
    table = np.reshape(rows, (-1, len(confidence.UNFITTED) + 1))
    return table[:, :-1], table[:, -1]


def predicted(
    scenes: list[Scene], prediction: Prediction, extras: Extras, disturb: Disturbance | None
) -> Iterator[tuple[Scene, Path]]:
    for scene in scenes:
        with tempfile.TemporaryDirectory(prefix="cdtools-") as folder, quiet():
            chosen = prediction
            if scene.depth and not prediction.depth and _takes_depth(prediction.model):
                chosen = replace(prediction, depth=scene.depth.paths[0])
            pair, target = scene.pair, Path(folder, NAME)
            predictor = Predictor(pair, target, chosen, extras)
            if predictor.model.estimates_height:  # with AFTER's DSM it would measure the heights that are to be scored
                pair = Pair(pair.before, Survey(ortho=pair.after.ortho))
                predictor = Predictor(pair, target, chosen, replace(extras, height=True))
            with Job("bench", predictor.targets, Writing(), {}).outputs() as outputs:
                predictor.run(outputs, pair, disturb=disturb)
            yield scene, Path(folder)


def _takes_depth(model: PathArg | None) -> bool:
    return model not in (None, RULES) and bool(read(model or "").config.depth)


def compared(scene: Scene, folder: Path) -> list[Counts]:
    cell_m, estimate = scene.grid.cell_m, folder / "height-change.tif"
    heights = None
    if scene.height_change and estimate.exists():
        heights = Layer((str(estimate),), cell_size_m=cell_m).read, partial(scene.values, scene.height_change)
    return Comparison(scene.grid, Classes((str(folder / NAME),), cell_size_m=cell_m).codes, scene.codes, heights).count(
        Scoring()
    )
