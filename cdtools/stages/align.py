"""`register`: AFTER aligned on BEFORE's grid."""

import os
from dataclasses import asdict
from pathlib import Path

from cdtools.errors import OutputError
from cdtools.register import aligned_cloud, fit
from cdtools.settings import Alignment, PathArg, Reading, Writing
from cdtools.survey.clouds import Cloud
from cdtools.survey.discovery import Survey
from cdtools.survey.job import Job, companion, destination, running
from cdtools.survey.layer import Dsm, Ortho
from cdtools.survey.pair import Pair, open_pair
from cdtools.survey.records import Record


@running()
def align(
    before: PathArg,
    after: PathArg,
    output: PathArg | None = None,
    *,
    alignment: Alignment = Alignment(),
    reading: Reading = Reading(),
    writing: Writing = Writing(),
) -> Path:
    """Write `dsm.tif`, `ortho.tif` and `cloud.laz`, as far as AFTER has them, and `registration.json`."""
    destination(output, "dsm.tif")  # wrong usage is reported before any file is opened
    pair = open_pair(before, after, reading)
    names = {role: f"{role}.tif" for role in pair.after.layers}
    first = next(iter(names.values()))
    main = destination(output, first)
    rasters = {role: main if name == first else companion(main, first, name) for role, name in names.items()}
    report, points = (companion(main, first, name) for name in ("registration.json", "cloud.laz"))
    cloud = pair.after.dsm if isinstance(pair.after.dsm, Cloud) else None
    settings, files = alignment_inputs(alignment)
    if any(os.path.isdir(survey) and main.parent.resolve() == Path(survey).resolve() for survey in (before, after)):
        raise OutputError(
            f"{main.parent} is an input, and {main.name} would become a part of that survey. Choose another -o."
        )
    targets = [*rasters.values(), report, *([points] if cloud else [])]
    unwanted = [
        path for name in ("dsm.tif", "ortho.tif", "cloud.laz") if (path := companion(main, first, name)) not in targets
    ]
    job = Job("register", targets, writing, settings, pair.layers, files, unwanted)
    if job.is_done():
        return main

    with job.outputs() as outputs:
        registration = fit(pair, alignment)
        moved = registration.apply(pair)
        written = {
            role: (Dsm if role == "dsm" else Ortho)(
                (str(rasters[role]),), cell_size_m=layer.cell_size_m, surveyed_cell_m=layer.detail_m
            )
            for role, layer in moved.after.layers.items()
        }
        # Files cut to an area of interest lack the surroundings that a model judges by, so later stages read AFTER.
        passed = moved if moved.aoi else Pair(pair.before, Survey(**written))  # type: ignore[arg-type]
        outputs.pass_on(passed, own=tuple(rasters.values()))
        for role, layer in moved.after.layers.items():
            like = pair.before.layers.get(role, pair.before.main)
            outputs.layer(rasters[role], layer, like.grid.overlap(moved.grid) or moved.grid)
        if cloud:
            aligned_cloud.write(cloud, registration.correction, outputs.path(points), moved.grid.crs)
        outputs.json(report, registration.to_json())
    return main


def alignment_inputs(alignment: Alignment) -> tuple[Record, list[PathArg]]:
    """The settings and the files that decide a fit, as a job takes them."""
    settings = asdict(alignment) | {"stable": bool(alignment.stable)}
    return settings, [alignment.stable] if alignment.stable else []
