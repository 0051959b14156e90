"""`bench uncertainty`: whether the variance under Monte Carlo dropout is high where the model is wrong."""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from cdtools.core.tiling import DOUBTFUL_VARIANCE
from cdtools.evaluation import metrics
from cdtools.evaluation.metrics import Counts
from cdtools.evaluation.trials import compared, held_out, predicted, score
from cdtools.kinds import UNKNOWN, is_change
from cdtools.settings import Extras, PathArg, Prediction, Reading
from cdtools.survey.blocks import Block, run_blocks
from cdtools.survey.datasets import Scene, open_dataset
from cdtools.survey.job import running
from cdtools.survey.layer import Layer


@running()
def uncertainty(data: PathArg, *, prediction: Prediction = Prediction(), reading: Reading = Reading()) -> dict:
    """How well Monte Carlo dropout's variance follows the error, and what its down-weighting does to F1."""
    scenes = held_out(open_dataset(data, reading))
    units: list[Counts] = []
    sums: Counts = Counter()
    for scene, folder in predicted(scenes, prediction, Extras(probability=True, uncertainty=True), None):
        units += compared(scene, folder)
        chance, variance = (
            Layer((str(folder / name),), cell_size_m=scene.grid.cell_m)
            for name in ("probability.tif", "uncertainty.tif")
        )
        for _, moments in run_blocks(chance.grid, partial(_moments, scene, chance, variance), "uncertainty"):
            sums.update(moments)
    x, y, xx, yy, xy, doubtful = (sums[name] / sums["cells"] for name in ("x", "y", "xx", "yy", "xy", "doubtful"))
    spread = np.sqrt(max((xx - x * x) * (yy - y * y), 0))
    return {
        "pearson_r": float((xy - x * y) / spread) if spread else None,
        "down_weighted_share": doubtful,
        "f1": score(scenes, replace(prediction, passes=0))["f1"],
        "f1_sampled": metrics.scores(metrics.pooled(units))["f1"],
    }


def _moments(scene: Scene, chance: Layer, variance: Layer, block: Block) -> dict:
    true, probability = scene.codes(block.grid), chance.read(block.grid)
    known = (true != UNKNOWN) & ~np.isnan(probability)
    x = variance.read(block.grid)[known].astype(np.float64)
    y = np.abs(probability - is_change(true))[known].astype(np.float64)
    return {
        "cells": x.size,
        "x": x.sum(),
        "y": y.sum(),
        "xx": x @ x,
        "yy": y @ y,
        "xy": x @ y,
        "doubtful": np.sum(x > DOUBTFUL_VARIANCE),
    }
