"""`predict`: which cells belong to a changed building, and how it changed."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from rasterio.windows import Window

from cdtools.core.config import DSMS
from cdtools.errors import InputError, UsageError
from cdtools.kinds import UNKNOWN
from cdtools.messages import warn
from cdtools.settings import DROPOUT_PASSES, Extras, PathArg, Prediction, Reading, Writing
from cdtools.stages import changes, models
from cdtools.stages.changes import Finding
from cdtools.stages.inputs import Coverage, open_classes, pair_from
from cdtools.stages.judging import Disturbance, Judge, Watch
from cdtools.stages.regions import Patch
from cdtools.stages.sample import layers_of, too_coarse
from cdtools.survey import geotiff, records
from cdtools.survey.blocks import run_blocks
from cdtools.survey.classes import Classes
from cdtools.survey.job import Job, companion, destination, running
from cdtools.survey.outputs import Outputs
from cdtools.survey.pair import Pair
from cdtools.survey.records import Record

NAME = "change.tif"
_SMALLEST_CELLS = 4  # of the coarser survey: a change smaller than that cannot be told from noise


class _Extra(NamedTuple):
    file: str
    plane: str  # its name among a model's results
    style: geotiff.Style


_EXTRAS = {
    "probability": _Extra("probability.tif", "probability", geotiff.PROBABILITY),
    "uncertainty": _Extra("uncertainty.tif", "variance", geotiff.VARIANCE),
    "height": _Extra("height-change.tif", "height_change", geotiff.DIFFERENCE),
}


@dataclass(frozen=True)
class Outcome:
    judge: Judge
    findings: list[Finding]
    known_cells: int
    watched: list[tuple[Window, Any]]


class Predictor:
    """A model with its settings and the rasters to write. `predict` and `detect` each run one inside their job."""

    def __init__(self, pair: Pair, main: Path, prediction: Prediction, extras: Extras) -> None:
        if extras.uncertainty and not prediction.passes:
            prediction = replace(prediction, passes=DROPOUT_PASSES)
        if prediction.model == models.RULES and prediction.passes:
            raise UsageError("--model rules has no uncertainty to sample.")
        self.model = models.choose(pair, prediction)
        has_heights = bool(pair.before.dsm and pair.after.dsm) or self.model.estimates_height
        if extras.height and not has_heights:
            raise InputError("--height needs a DSM for each date, or a DPG-CD model.")
        self._prediction, self._main = prediction, main
        self._extras = {
            companion(main, NAME, extra.file): extra for name, extra in _EXTRAS.items() if getattr(extras, name)
        }

    @property
    def targets(self) -> list[Path]:
        return [self._main, *self._extras]

    @property
    def unwanted(self) -> list[Path]:
        paths = (companion(self._main, NAME, extra.file) for extra in _EXTRAS.values())
        return [path for path in paths if path not in self._extras]

    @property
    def settings(self) -> Record:
        """Files are known by their content, so only their names are settings. Devices differ only by rounding."""
        depth = self._prediction.depth and os.path.basename(self._prediction.depth)
        return asdict(replace(self._prediction, model=self.model.name, depth=depth, device="auto"))

    def run(
        self,
        outputs: Outputs,
        pair: Pair,
        candidates: Classes | None = None,
        disturb: Disturbance | None = None,
        watch: Watch | None = None,
    ) -> Outcome:
        rasters = tuple(extra.plane for extra in self._extras.values())
        judge = Judge(pair, self.model, self._smallest_m2(pair), candidates, rasters, disturb, watch)
        grid, coverage = judge.grid, Coverage(pair)
        if self.model.caution:
            warn(self.model.caution)
        with ExitStack() as stack:
            change_file = stack.enter_context(outputs.resampled_raster(self._main, grid, pair.grid, geotiff.KINDS))
            files = {
                extra.plane: stack.enter_context(outputs.resampled_raster(path, grid, pair.grid, extra.style))
                for path, extra in self._extras.items()
            }
            # Kinds are settled only when every block has been seen. Until then what is known waits on disk.
            waiting = stack.enter_context(tempfile.TemporaryFile(dir=outputs.hidden))
            blocks, watched = [], []
            for block, verdict in run_blocks(grid, judge.block, "predict", judge.margin_cells, judge.block_scale):
                coverage.add(int(np.count_nonzero(verdict.known)), verdict.offset_m)
                waiting.write(np.packbits(verdict.known).tobytes())
                blocks.append((block.window, verdict.patches))
                watched.append((block.window, verdict.watched))
                for name, values in verdict.rasters.items():
                    files[name].write(values, 1, window=block.window)
            coverage.check()
            findings = judge.findings([patch for _, patches in blocks for patch in patches])
            waiting.seek(0)
            for window, codes in _painted(blocks, waiting, findings):
                change_file.write(codes, 1, window=window)
            change_file.update_tags(ns=records.TAG, **changes.confidence_tag(findings))
        return Outcome(judge, findings, coverage.known_cells, watched)

    def _smallest_m2(self, pair: Pair) -> float:
        used = {name: layer for name, layer in layers_of(pair).items() if name in self.model.layers}
        # Beside two DSMs the images only help, so their cells set no limit.
        coarsest = too_coarse([used[name] for name in DSMS] if set(DSMS) <= used.keys() else used.values())
        if not coarsest:
            return self._prediction.min_area_m2
        smallest_m2 = max(self._prediction.min_area_m2, _SMALLEST_CELLS * coarsest.detail_m**2)
        warn(
            f"{coarsest.name} was surveyed in {coarsest.detail_m:.3g} m cells, too coarse to show most buildings. "
            f"Changes under {smallest_m2:,.0f} m² are left out, and the rest are uncertain."
        )
        return smallest_m2


def _painted(
    blocks: list[tuple[Window, list[Patch]]], known_bits: IO[bytes], findings: list[Finding]
) -> Iterator[tuple[Window, np.ndarray]]:
    """The codes of each block: its findings' kinds, on a ground of unchanged and unknown."""
    kinds = {id(patch): each.kind.value for each in findings for patch in each.region.patches}
    for window, patches in blocks:
        cells = window.width * window.height
        known = np.unpackbits(np.frombuffer(known_bits.read(-(-cells // 8)), np.uint8), count=cells)
        codes = (1 - known.reshape(window.height, window.width)) * UNKNOWN
        for patch in (patch for patch in patches if id(patch) in kinds):
            row, col, height, width = patch.box
            codes[row - window.row_off :, col - window.col_off :][:height, :width] |= patch.mask * kinds[id(patch)]
        yield window, codes


@running()
def predict(
    before: PathArg,
    after: PathArg | None = None,
    output: PathArg | None = None,
    *,
    prediction: Prediction = Prediction(),
    extras: Extras = Extras(),
    candidates: PathArg | None = None,
    reading: Reading = Reading(),
    writing: Writing = Writing(),
) -> Path:
    """Write `change.tif`. With no `after`, `before` is any earlier stage's file; if a mask, it gives the candidates."""
    target = destination(output, NAME, read=before if after is None else None)
    pair = pair_from(before, after, reading)
    given = [] if after else [before]
    if given and (records.read(os.fspath(before)) or {}).get("stage") in ("ndvi-mask", "refine"):
        candidates = candidates or before
    mask = open_classes(candidates, Reading(cell_size_m=reading.cell_size_m)) if candidates else None
    predictor = Predictor(pair, target, prediction, extras)
    layers = pair.layers | ({"candidates": mask} if mask else {})
    job = Job(
        "predict",
        predictor.targets,
        writing,
        predictor.settings,
        layers,
        [*given, *predictor.model.files],
        predictor.unwanted,
    )
    if not job.is_done():
        with job.outputs() as outputs:
            outputs.pass_on(pair)
            predictor.run(outputs, pair, candidates=mask)
    return target
