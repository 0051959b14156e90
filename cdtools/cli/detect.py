"""`cdtools detect`"""

from functools import partial

import typer

import cdtools
from cdtools.cli.options import Console, Footprints, Output, Register, Surveys
from cdtools.cli.pipe import for_each
from cdtools.settings import Alignment, Extras, Prediction, Reading, Writing


def command(
    context: typer.Context,
    *,
    surveys: Surveys = None,
    output: Output = None,
    prediction: Prediction,
    extras: Extras,
    footprints: Footprints = None,
    register: Register = True,
    alignment: Alignment,
    reading: Reading,
    writing: Writing,
    console: Console,
) -> None:
    """Find the changed buildings: the whole job.

    Writes change.tif, changes.gpkg, summary.json, registration.json, report.html and overview.png.

    \b
    Example:
      cdtools detect surveys/2023 surveys/2025 -o out/
    """
    stage = partial(
        cdtools.detect,
        prediction=prediction,
        extras=extras,
        footprints=footprints,
        alignment=alignment,
        register=register,
        reading=reading,
        writing=writing,
    )
    for_each(context, console, surveys, output, (2,), stage)
