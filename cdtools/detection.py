"""`detect`: the whole job, with nothing written between its stages."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cdtools.kinds import CHANGES
from cdtools.register import Registration, fit
from cdtools.settings import Alignment, Extras, PathArg, Prediction, Reading, Writing
from cdtools.stages import changes
from cdtools.stages.align import alignment_inputs
from cdtools.stages.changes import Change
from cdtools.stages.predict import NAME, Outcome, Predictor
from cdtools.survey.job import Job, companion, destination, running
from cdtools.survey.pair import open_pair
from cdtools.survey.records import Record


@dataclass(frozen=True)
class Result:
    """What `detect` wrote. `path` is `change.tif`; the rest is read from the files beside it when asked for."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    @cached_property
    def changes(self) -> list[Change]:
        return changes.read(self.file("changes.gpkg"))

    @cached_property
    def summary(self) -> dict[str, Any]:
        return json.loads(self.file("summary.json").read_bytes())

    @cached_property
    def registration(self) -> dict[str, Any]:
        return json.loads(self.file("registration.json").read_bytes())

    def file(self, name: str) -> Path:
        return companion(self.path, NAME, name)


@running()
def detect(
    before: PathArg,
    after: PathArg,
    output: PathArg | None = None,
    *,
    model: PathArg | None = None,
    prediction: Prediction = Prediction(),
    extras: Extras = Extras(),
    alignment: Alignment = Alignment(),
    register: bool = True,
    reading: Reading = Reading(),
    writing: Writing = Writing(),
) -> Result:
    """Find the buildings that changed between two surveys. `model` is short for `Prediction(model=...)`."""
    prediction = replace(prediction, model=model or prediction.model)
    result = Result(destination(output, NAME))
    pair = open_pair(before, after, reading)
    pair.overlap(alignment.max_shift_m * register)
    predictor = Predictor(pair, result.path, prediction, extras)
    work_list, summary, report = map(result.file, ("changes.gpkg", "summary.json", "registration.json"))
    settings, files = alignment_inputs(alignment)
    settings |= predictor.settings | {"register": register}
    job = Job(
        "detect",
        [*predictor.targets, work_list, summary, report],
        writing,
        settings,
        pair.layers,
        [*files, *predictor.model.files],
        predictor.unwanted,
    )
    if job.is_done():
        return result

    with job.outputs() as outputs:
        registration = fit(pair, alignment) if register else Registration.skipped(pair)
        pair = registration.apply(pair) if register else pair
        outputs.pass_on(pair)
        outcome = predictor.run(outputs, pair)
        found = changes.describe(outcome.findings, outcome.judge.grid, prediction.min_area_m2)
        changes.write(outputs, work_list, outcome.judge.grid, found)
        outputs.json(report, registration.to_json())
        outputs.json(
            summary, _summary(found, outcome) | {"registration": registration.status, "warnings": outputs.warnings}
        )
    return result


def _summary(found: list[Change], outcome: Outcome) -> Record:
    def totals(some: list[Change]) -> Record:
        volumes = [change.volume_change_m3 for change in some if change.volume_change_m3 is not None]
        return {
            "count": len(some),
            "area_m2": round(sum(change.area_m2 for change in some), 1),
            "volume_change_m3": round(sum(volumes), 1) if volumes or not some else None,
        }

    judge = outcome.judge
    whole = judge.pair.before.main.grid
    compared_m2 = outcome.known_cells * judge.grid.cell_area_m2
    return totals(found) | {
        "kinds": {kind.label: totals([change for change in found if change.kind == kind.label]) for kind in CHANGES},
        "compared_area_m2": round(compared_m2, 1),
        "unknown_share": round(max(0.0, 1 - compared_m2 / (whole.width * whole.height * whole.cell_area_m2)), 4),
        "coordinates": "map" if whole.georeferenced else "pixels",
        "model": judge.model.name,
    }
