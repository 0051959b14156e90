"""`detect`: the whole job, with nothing written between its stages."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cdtools.register import Registration, fit
from cdtools.report import stage as report
from cdtools.report.content import Content
from cdtools.report.gallery import Gallery, Painter
from cdtools.report.origins import survey_names
from cdtools.settings import Alignment, Extras, PathArg, Prediction, Reading, Writing
from cdtools.stages import changes, listing
from cdtools.stages.align import alignment_inputs
from cdtools.stages.changes import Change
from cdtools.stages.listing import Lister
from cdtools.stages.predict import NAME, Predictor
from cdtools.stages.summary import summarised
from cdtools.survey.job import Job, companion, destination, running
from cdtools.survey.pair import open_pair


@dataclass(frozen=True)
class Result:
    """What `detect` wrote. `path` is `change.tif`; the rest is read from the files beside it when asked for."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    @cached_property
    def changes(self) -> list[Change]:
        return changes.read(self.file(listing.NAME))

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
    footprints: PathArg | None = None,
    reading: Reading = Reading(),
    writing: Writing = Writing(),
) -> Result:
    """Find the buildings that changed between two surveys.

    `model` is short for `Prediction(model=...)`. `footprints` is a building register to join the changes to.
    """
    prediction = replace(prediction, model=model or prediction.model)
    result = Result(destination(output, NAME))
    pair = open_pair(before, after, reading)
    pair.overlap(alignment.max_shift_m * register)
    predictor = Predictor(pair, result.path, prediction, extras)
    lister = Lister(result.file(listing.NAME), result.file(listing.LACKING), footprints, pair.before.main.grid)
    summary_file, fit_file, page, picture = map(
        result.file, ("summary.json", "registration.json", report.PAGE, report.PICTURE)
    )
    settings, files = alignment_inputs(alignment)
    results = [*predictor.targets, *lister.targets, summary_file, fit_file]
    job = Job(
        "detect",
        [*results, page, picture],
        writing,
        settings | predictor.settings | lister.settings | {"register": register},
        pair.layers,
        [*files, *predictor.model.files, *lister.files],
        [*predictor.unwanted, *lister.unwanted],
    )
    # `report` may have made the page again, with an inspector's notes. That is no reason to judge the surveys again.
    if replace(job, targets=results).is_done():
        if not (page.exists() and picture.exists()):
            report.write_report(result.path, page, writing=writing)
        return result

    with job.outputs() as outputs:
        lister.check()
        registration = fit(pair, alignment) if register else Registration.skipped(pair)
        pair = registration.apply(pair) if register else pair
        outputs.pass_on(pair)
        outcome = predictor.run(outputs, pair, watch=Painter(pair, pair.grid).watch)
        grid = outcome.judge.grid
        found = lister.run(outputs, changes.describe(outcome.findings, grid, prediction.min_area_m2))
        compared_m2 = outcome.known_cells * grid.cell_area_m2
        summary = summarised(found, pair.before.main.grid, pair.aoi, compared_m2, predictor.model.name)
        summary |= {"registration": registration.status, "warnings": outputs.warnings}
        outputs.json(fit_file, registration.to_json())
        outputs.json(summary_file, summary)
        gallery = Gallery.of(grid, [pictures for _, pictures in outcome.watched])
        content = Content(found, gallery, summary, registration.to_json(), survey_names(outputs.header))
        report.write(outputs, page, picture, content)
    return result
