"""`bench robustness`: the five perturbations of DDDMNet's section 5.3, at three levels each."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial

import cv2
import numpy as np

from cdtools.core import features
from cdtools.core.features import Sample
from cdtools.evaluation import charts, trials
from cdtools.settings import PathArg, Prediction, Reading, Thresholds, Writing
from cdtools.stages import models, vegetation
from cdtools.stages.judging import Disturbance
from cdtools.stages.roofs import roof_mask
from cdtools.stages.sample import layers_of
from cdtools.survey.datasets import Scene, open_dataset
from cdtools.survey.grid import Grid
from cdtools.survey.job import running

_CLOUD_M = 25.0
_CLOUD_WHITE = 0.95


def elevation_bias(metres: float, sample: Sample, grid: Grid) -> Sample:
    return sample | {"after_dsm": sample["after_dsm"] + np.float32(metres)}


def image_offset(metres: float, sample: Sample, grid: Grid) -> Sample:
    return sample | {"after_image": np.roll(sample["after_image"], round(metres / grid.cell_m), axis=-1)}


def cloud_cover(share: float, sample: Sample, grid: Grid) -> Sample:
    """White patches on AFTER's image, at random but the same on every run."""
    rng = np.random.default_rng(zlib.crc32(np.nan_to_num(sample["after_image"][0, ::16, ::16]).tobytes()))
    knots = rng.random([side // grid.cells(_CLOUD_M) + 2 for side in grid.shape], np.float32)
    thickness = cv2.resize(knots, grid.shape[::-1], interpolation=cv2.INTER_CUBIC)
    clouded = (thickness > np.quantile(thickness, 1 - share)) & ~np.isnan(sample["after_image"])
    return sample | {"after_image": np.where(clouded, np.float32(_CLOUD_WHITE), sample["after_image"])}


def vegetation_growth(metres: float, sample: Sample, grid: Grid) -> Sample:
    plants = vegetation.is_vegetation(sample["after_image"], Thresholds.ndvi)
    return sample | {"after_dsm": sample["after_dsm"] + plants * np.float32(metres)}


def roof_reflectance(factor: float, sample: Sample, grid: Grid) -> Sample:
    image = sample["after_image"]
    if "after_dsm" in sample:
        roofs = (features.above_ground(sample["after_dsm"]) > 2) & ~vegetation.is_vegetation(image, Thresholds.ndvi)
    else:
        roofs = roof_mask(image, grid.cell_m)
    return sample | {"after_image": np.where(roofs, image * np.float32(factor), image)}


# The function, its levels, their unit, and the layers that it needs: the first is the one that it spoils.
PERTURBATIONS: dict[str, tuple[Callable[..., Sample], tuple[float, ...], str, tuple[str, ...]]] = {
    "elevation bias": (elevation_bias, (0.2, 0.5, 1.0), "m", ("after_dsm",)),
    "image offset": (image_offset, (0.5, 1.0, 1.5), "m", ("after_image",)),
    "cloud cover": (cloud_cover, (0.1, 0.2, 0.3), "share", ("after_image",)),
    "vegetation growth": (vegetation_growth, (0.2, 0.5, 1.0), "m", ("after_dsm", "after_image")),
    "roof reflectance": (roof_reflectance, (0.7, 1.0, 1.3), "factor", ("after_image",)),
}


@running()
def robustness(
    data: PathArg,
    output: PathArg | None = None,
    *,
    prediction: Prediction = Prediction(),
    reading: Reading = Reading(),
    writing: Writing = Writing(),
) -> list[dict]:
    """A row for the clean data, then one for each level of each perturbation. With `output`, a plot too."""
    scenes = trials.held_out(open_dataset(data, reading))
    chart = charts.Chart("robustness", output, writing, asdict(replace(prediction, model=None, depth=None)))
    rows = list(_rows(scenes, prediction))
    chart.lines(rows, "perturbation", "level", "f1")
    return rows


def _rows(scenes: list[Scene], prediction: Prediction) -> Iterator[dict]:
    def row(name: str, level: float | None, unit: str | None, scores: dict) -> dict:
        return {"perturbation": name, "level": level, "unit": unit} | {key: scores.get(key) for key in charts.SCORES}

    yield row("none", None, None, trials.score(scenes, prediction))
    seen = models.choose(scenes[0].pair, prediction).layers
    there = set.intersection(*(set(layers_of(scene.pair)) for scene in scenes))
    for name, (spoil, levels, unit, needs) in PERTURBATIONS.items():
        applies = needs[0] in seen and set(needs) <= there  # else the scores are null: there is nothing to spoil
        for level in levels:
            scores = trials.score(scenes, prediction, Disturbance(partial(spoil, level), needs)) if applies else {}
            yield row(name, level, unit, scores)
