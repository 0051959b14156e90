"""Choosing what judges a pair: the rules, or a network."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from cdtools.core import devices
from cdtools.core.config import DSMS, IMAGES
from cdtools.core.features import Sample
from cdtools.core.tiling import Box
from cdtools.errors import InputError
from cdtools.kinds import is_change
from cdtools.settings import CELL_SIZE_M, RADIUS_M, Prediction, Thresholds
from cdtools.stages import candidates, morphology
from cdtools.stages.network import Network
from cdtools.stages.sample import layers_of, too_coarse
from cdtools.survey.grid import Grid
from cdtools.survey.layer import Ortho
from cdtools.survey.pair import Pair

RULES = "rules"


class Model(Protocol):
    """`judge` gives `probability`, NaN where unknown. It may add `variance`, `height_change`, and `kinds`:
    logits for the codes in `kinds`. Its window starts on a multiple of `step_cells`, with `margin_cells` to spare.
    """

    name: str
    layers: tuple[str, ...]
    kinds: tuple[int, ...]
    cell_m: float
    step_cells: int
    margin_cells: int
    files: list[Path]
    removes_specks: bool
    estimates_height: bool
    caution: str  # what every user of it should be told
    calibration: tuple[float, ...]

    def judge(self, sample: Sample, grid: Grid, wanted: np.ndarray, scene: Box) -> Sample: ...


@dataclass
class Rules:
    """Threshold, vegetation and morphology: what `dndsm | ndvi-mask | refine` does.

    On coarse cells a wall smears over a cell's width and height, so both limits grow to match.
    """

    layers: tuple[str, ...]
    coarse_m: float = 0.0  # the coarser date's cell size, if that is too coarse to show a house
    name: str = RULES
    kinds: tuple[int, ...] = ()
    cell_m: float = CELL_SIZE_M
    step_cells: int = 1
    margin_cells: int = field(init=False)
    files: list[Path] = field(default_factory=list)
    removes_specks: bool = True
    estimates_height: bool = False
    caution: str = ""
    calibration: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        self._radius_m = max(RADIUS_M, 1.5 * self.coarse_m)
        self._thresholds = Thresholds(low_m=min(max(Thresholds.low_m, self.coarse_m), Thresholds.high_m))
        self.margin_cells = math.ceil(8 * self._radius_m / self.cell_m)

    def judge(self, sample: Sample, grid: Grid, wanted: np.ndarray, scene: Box) -> Sample:
        rise = sample["after_dsm"] - sample["before_dsm"]
        levels = candidates.levels(rise, {name: sample[name] for name in IMAGES if name in sample}, self._thresholds)
        marked = is_change(morphology.refined(levels, morphology.disk(grid, self._radius_m))) & wanted
        return {"probability": np.where(rise == rise, marked, np.float32(np.nan))}


def choose(pair: Pair, prediction: Prediction) -> Model:
    """The model named, or the shipped one for the layers that the pair has."""
    there = layers_of(pair)
    if prediction.device != "auto":
        devices.choose(prediction.device)
    coarsest = too_coarse(there[name] for name in DSMS) if set(DSMS) <= there.keys() else None
    coarse_m = coarsest.detail_m if coarsest else 0.0
    # The shipped network tells roofs from crowns by their shape, which such cells do not show.
    if prediction.model == RULES or (coarse_m and not prediction.model and not prediction.passes):
        pair.dsms("--model rules")
        if prediction.model:
            candidates.say_what_is_masked({name: layer for name, layer in there.items() if isinstance(layer, Ortho)})
        return Rules(tuple(there), coarse_m)
    if prediction.model:
        return Network.of(prediction.model, pair, prediction)
    images = [there[name] for name in IMAGES] if set(IMAGES) <= there.keys() else []
    if set(DSMS) <= there.keys():
        return Network.of("fused" if images and not too_coarse(images) else "height", pair, prediction)
    if images:
        return Network.of("optical", pair, prediction)
    heights, image = (pair.before, pair.after) if pair.before.dsm else (pair.after, pair.before)
    remedy = ", or a DPG-CD checkpoint with --model" if pair.before.dsm else ""
    raise InputError(
        f"{image.main.name} is an orthophoto, but {heights.main.name} holds heights. Give a DSM for each date{remedy}."
    )
