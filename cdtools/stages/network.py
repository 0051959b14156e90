"""A checkpoint as a model: what it needs of a pair, where it need not look, and what tempers its answer."""

import math
import os
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from cdtools.core import checkpoint, depth, devices, features, tiling
from cdtools.core.checkpoint import Checkpoint
from cdtools.core.config import DSMS, IMAGES
from cdtools.core.features import Sample
from cdtools.core.tiling import Box, Inference
from cdtools.errors import InputError, UsageError
from cdtools.settings import PathArg, Prediction, Thresholds
from cdtools.stages import vegetation
from cdtools.stages.sample import layers_of
from cdtools.survey.classes import laid_over
from cdtools.survey.grid import Grid
from cdtools.survey.layer import Layer
from cdtools.survey.pair import Pair
from cdtools.survey.source import RASTER_SUFFIXES

_VEGETATION_WEIGHT = 0.3
_LEVEL_M, _LEAST_RISE_M = 0.3, 1.0
_AROUND_CANDIDATES_CELLS = 8


class Network:
    def __init__(self, saved: Checkpoint, name: str, pair: Pair, prediction: Prediction) -> None:
        self._checkpoint, self.name = saved, name
        self._config = config = saved.config
        self._prediction, scene = prediction, pair.grid if pair.aoi else pair.before.main.grid
        self._cells = math.prod(scene.shape) * scene.cell_area_m2 / config.cell_m**2
        if config.arch == "height-from-image":
            raise InputError(f"{name} estimates heights and finds no changes. Give it to a DPG-CD model with --depth.")
        there = layers_of(pair)
        if missing := [name for name in config.layers if name not in there]:
            date, layer = missing[0].split("_")
            survey = pair.before if date == "before" else pair.after
            wanted = "a DSM or a point cloud" if layer == "dsm" else "an orthophoto"
            raise InputError(
                f"The model {self.name} needs {wanted} for {date.upper()}, which has only {survey.main.name}."
            )
        filtering = [name for name in (*DSMS, *IMAGES) if name in there and prediction.vegetation_filter]
        if prediction.vegetation_filter and not (set(DSMS) <= there.keys() and set(IMAGES) & there.keys()):
            raise InputError("--vegetation-filter needs a DSM for each date and an orthophoto for at least one.")
        self.layers = tuple(dict.fromkeys([*config.layers, *filtering]))
        self.kinds, self.cell_m = config.kinds, config.cell_m
        self.step_cells = tiling.STRIDE if config.is_local else config.tile_cells // 2
        # The ground filter's own reach comes on top of the network's.
        local_cells = (tiling.CONTEXT_CELLS + tiling.STRIDE) * (2 if config.has_any_dsm else 1)
        self.margin_cells = local_cells if config.is_local else config.tile_cells
        self.removes_specks = config.uses("morphology")
        self.caution = str(self._checkpoint.card.get("caution", ""))
        self.calibration = self._checkpoint.calibration
        self.estimates_height = config.arch == "dpg-cd"
        given = prediction.depth and os.fspath(prediction.depth)
        if given and not config.depth:
            raise UsageError(f"The model {self.name} takes no --depth.")
        if not given and config.depth == depth.RASTER:
            raise InputError(f"The model {self.name} was trained on depth rasters. Give AFTER's with --depth.")
        self._depth_raster = Layer((given,)) if given and given.lower().endswith(RASTER_SUFFIXES) else None
        self._after = pair.after.ortho
        self.files = [Path(given)] if given and os.path.isfile(given) else []

    @classmethod
    def of(cls, model: PathArg, pair: Pair, prediction: Prediction) -> Self:
        """From a shipped name or a checkpoint's file."""
        path = checkpoint.locate(model)
        network = cls(_loaded(path, path.stat().st_mtime_ns), path.stem, pair, prediction)
        network.files.insert(0, path)
        return network

    def judge(self, sample: Sample, grid: Grid, wanted: np.ndarray, scene: Box) -> Sample:
        config = self._config
        known = features.known(config, sample)
        wanted = wanted & known
        step_m = cv2.absdiff(sample["after_dsm"], sample["before_dsm"]) if config.has_heights else None
        if step_m is not None and not self._prediction.all_tiles:
            wanted &= near_candidates(_moved(step_m))
        results = {"probability": np.zeros(known.shape, np.float32)}
        if wanted.any():
            results = self._run(sample, grid, wanted, scene)
            if len(results.get("kinds", ())) != len(self.kinds):
                raise InputError(f"The model {self.name} is damaged: its graph does not give the kinds that it lists.")
        probability = results["probability"] * wanted
        if step_m is not None:  # a cell that stayed level may be inside a change, but is not its edge
            cv2.copyTo(cv2.erode(probability, None), (step_m < _LEVEL_M).view(np.uint8), probability)
        if "variance" in results:
            probability = tiling.down_weighted(probability, results["variance"])
        if self._prediction.vegetation_filter:
            rise = sample["after_dsm"] - sample["before_dsm"]
            plants = (np.abs(rise) > Thresholds.low_m) & vegetation.on_top(rise, sample, Thresholds.ndvi)
            probability[plants] *= _VEGETATION_WEIGHT
        np.copyto(probability, np.nan, where=~known)
        return results | {"probability": probability}

    def _run(self, sample: Sample, grid: Grid, wanted: np.ndarray, scene: Box) -> Sample:
        if self._config.roofs:
            from cdtools.stages.roofs import with_roofs

            sample = with_roofs(sample, self.cell_m)
        inputs = features.prepare(self._config, sample)
        if self._config.is_local:
            return self._inference.whole(inputs, wanted, scene)
        if self._depth_raster and self._after:
            # The raster was made from AFTER's image, so it moves with it.
            source = self._after.correction.source_grid(grid) if self._after.correction else grid
            prior = self._depth_raster.read(laid_over(source, self._after.grid, self._depth_raster.grid), "bilinear")
            return self._inference.blended(inputs, wanted, scene, prior.__getitem__)
        model = self._prior
        return self._inference.blended(
            inputs, wanted, scene, model and (lambda tile: model(sample["after_image"][None, :, *tile])[0])
        )

    @cached_property
    def _inference(self) -> Inference:
        asked = self._prediction
        device = devices.choose(asked.device, {"int8": 0, "fp16": math.inf}.get(asked.precision, self._cells))
        return Inference(self._checkpoint, device, asked.flips, asked.passes, asked.precision)

    @cached_property
    def _prior(self) -> depth.Prior | None:
        given, device = self._prediction.depth and os.fspath(self._prediction.depth), self._inference.device
        if given and given.endswith(checkpoint.SUFFIX):
            return depth.from_checkpoint(checkpoint.read(given), device)
        return depth.prior_of(given or self._config.depth, self._checkpoint.blobs, device)


def near_candidates(marked: np.ndarray) -> np.ndarray:
    """The squares of a window's lattice that have a candidate in or close by them."""
    step, reach = tiling.STRIDE, _AROUND_CANDIDATES_CELLS
    square = np.ones((step + 2 * reach,) * 2, np.uint8)
    squares = cv2.dilate(marked.view(np.uint8), square, anchor=(reach, reach))[::step, ::step]
    return squares.repeat(step, 0).repeat(step, 1)[: marked.shape[0], : marked.shape[1]].view(bool)


def _moved(step_m: np.ndarray) -> np.ndarray:
    """Patches whose height changed at all, more than a misplaced wall explains. No building changed elsewhere."""
    still = step_m < _LEAST_RISE_M
    return (cv2.dilate(still.view(np.uint8), np.ones((3, 3), np.uint8)) == 0) & (step_m == step_m)


@lru_cache(maxsize=2)
def _loaded(path: Path, mtime_ns: int) -> Checkpoint:
    """Read once for all the jobs of a pipe."""
    return checkpoint.read(path)
