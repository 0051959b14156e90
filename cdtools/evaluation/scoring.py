"""`eval`: scores of predictions against the truth, each alone and all pooled."""

import os
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from cdtools.errors import InputError
from cdtools.evaluation import matching, metrics
from cdtools.evaluation.comparison import ERRORS, Comparison, Reader
from cdtools.evaluation.metrics import Counts
from cdtools.kinds import Kind
from cdtools.messages import warn
from cdtools.settings import PathArg, Reading, Scoring, Writing
from cdtools.stages.predict import NAME
from cdtools.survey import geotiff
from cdtools.survey.classes import Classes, Coding, laid_over, shared_coding
from cdtools.survey.grid import Grid
from cdtools.survey.job import Job, companion, destination, names_a_file, running
from cdtools.survey.labels import Labels, open_labels
from cdtools.survey.layer import Layer
from cdtools.survey.vectors import POLYGON_SUFFIXES

_ENOUGH_SCENES = 8  # with fewer, the bootstrap draws squares of them


class Scorer:
    """Scores predictions one at a time, and keeps their counts to pool."""

    def __init__(
        self, scoring: Scoring = Scoring(), reading: Reading = Reading(), writing: Writing = Writing()
    ) -> None:
        self._scoring, self._reading, self._writing = scoring, reading, writing
        self._scenes: list[Counts] = []
        self._squares: list[Counts] = []
        self._maps: set[Path] = set()
        self._scored: dict[Path, set[Path]] = {}
        self._codings: dict[Path, Coding] = {}

    @running()
    def add(self, prediction: str, truth: PathArg) -> dict:
        """Score one file. `truth` is its truth, or a folder to find that in."""
        folder, truth = Path(truth), matching.truth_for(prediction, truth)
        if folder.is_dir():
            self._scored.setdefault(folder, set()).add(Path(truth).resolve())
        comparison = self._comparison(prediction, truth, folder)
        if self._scoring.errors:
            target = self._map_for(prediction, self._scoring.errors)
            job = Job(
                "eval", [target], self._writing, asdict(replace(self._scoring, errors=None)), files=[prediction, truth]
            )
            with job.outputs() as outputs, outputs.raster(target, comparison.grid, ERRORS) as file:
                squares = comparison.count(self._scoring, file)
        else:
            squares = comparison.count(self._scoring)
        counts = metrics.pooled(squares)
        if not any(name.startswith("cells") for name in counts):
            raise InputError(f"{truth} has no known cell to score against.")
        self._scenes.append(counts)
        self._squares += squares if self.count < _ENOUGH_SCENES else []
        return {"input": prediction, "truth": truth} | metrics.scores(counts)

    @property
    def count(self) -> int:
        return len(self._scenes)

    def pooled(self) -> dict:
        if not self.count:
            raise InputError("There is nothing to score.")
        for folder, scored in self._scored.items():
            if missed := [truth for truth in matching.truths_in(folder) if truth.resolve() not in scored]:
                warn(
                    f"{len(missed)} of the truths in {folder} have no prediction and are not scored, such as "
                    f"{missed[0]}."
                )
        row = {"input": "all", "count": self.count} | metrics.scores(metrics.pooled(self._scenes))
        if not self._scoring.bootstrap:
            return row
        by_scene = self.count >= _ENOUGH_SCENES
        return (
            row
            | metrics.intervals(self._scenes if by_scene else self._squares)
            | {"resampled": "scenes" if by_scene else "squares"}
        )

    def _comparison(self, prediction: str, truth: str, among: Path) -> Comparison:
        """On the truth's grid, so that whatever the prediction does not cover is missed."""
        rasters = [path for path in (truth, prediction) if not path.lower().endswith(POLYGON_SUFFIXES)]
        if not rasters:
            raise InputError(f"{prediction} and {truth} are both polygons. One must be a raster, to give the cells.")
        layers = [
            Classes((path,), nodata=self._reading.nodata, cell_size_m=self._reading.cell_size_m) for path in rasters
        ]
        grid = next((layer.grid for layer in layers if layer.grid.georeferenced), layers[0].grid)
        if len(layers) == 2 and all(map(_holds_heights, layers)):
            rises = _reader(prediction, grid), _reader(truth, grid)
            return Comparison(grid, *map(_moved, rises), rises)  # type: ignore[call-arg,arg-type]
        heights = None
        if self._scoring.height_truth:
            true_heights = matching.truth_for(prediction, self._scoring.height_truth, ("height-change",))
            heights = (
                _reader(str(companion(Path(prediction), NAME, "height-change.tif")), grid),
                _reader(true_heights, grid),
            )
        true = open_labels(truth, grid, self._reading.nodata)
        if among.is_dir() and isinstance(true.source, Classes) and not true.source.content:
            true = Labels(true.source.coded(self._coding_in(among)), grid)
        return Comparison(grid, open_labels(prediction, grid).codes, true.codes, heights)

    def _coding_in(self, folder: Path) -> Coding:
        if folder not in self._codings:
            rasters = [path for path in matching.truths_in(folder) if path.suffix.lower() not in POLYGON_SUFFIXES]
            layers = (Classes((str(path),), nodata=self._reading.nodata) for path in rasters)
            self._codings[folder] = shared_coding(layers, str(folder))
        return self._codings[folder]

    def _map_for(self, prediction: str, errors: PathArg) -> Path:
        path = Path(prediction).absolute()
        name = path.parent.name if path.stem == Path(NAME).stem else path.stem
        target = destination(errors, f"{name}.errors.tif")
        if target in self._maps:
            raise InputError(
                f"{target} already holds another input's errors. Give --errors a "
                f"folder{'' if names_a_file(errors) else ' for each'}."
            )
        self._maps.add(target)
        return target


def evaluate(
    predictions: PathArg | Iterable[PathArg],
    truth: PathArg,
    *,
    scoring: Scoring = Scoring(),
    reading: Reading = Reading(),
    writing: Writing = Writing(),
) -> list[dict]:
    """A row of scores for each prediction, and last the pooled row."""
    scorer = Scorer(scoring, reading, writing)
    paths = [predictions] if isinstance(predictions, str | os.PathLike) else predictions
    rows = [scorer.add(file, truth) for path in paths for file in matching.predictions_in(path)]
    return [*rows, scorer.pooled()]


def _holds_heights(layer: Classes) -> bool:
    if layer.content:
        return layer.content == geotiff.DIFFERENCE.content
    return layer.sources[0].dtype.kind == "f" and bool(layer.histogram[257])


def _reader(path: str, scene: Grid) -> Reader:
    layer = Layer((path,))
    return lambda grid: layer.read(laid_over(grid, scene, layer.grid))


def _moved(rises: Reader) -> Reader:
    """Codes for a height change given alone: changed wherever it is not zero."""

    def codes(grid: Grid) -> np.ndarray:
        rise = rises(grid)
        return np.where(np.isnan(rise), Kind.UNKNOWN, (rise != 0) * Kind.CHANGED).astype(np.uint8)

    return codes
