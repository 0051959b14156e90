"""`cdtools predict`"""

from functools import partial
from typing import Annotated

import typer

import cdtools
from cdtools.cli.options import Console, Output, SurveysOrFile
from cdtools.cli.pipe import for_each
from cdtools.settings import Extras, Prediction, Reading, Writing


def command(
    context: typer.Context,
    *,
    inputs: SurveysOrFile = None,
    output: Output = None,
    candidates: Annotated[
        str | None, typer.Option(metavar="MASK", help="Look only near the cells that this marks.")
    ] = None,
    prediction: Prediction,
    extras: Extras,
    reading: Reading,
    writing: Writing,
    console: Console,
) -> None:
    """Classify each cell with a model.

    Writes change.tif. Given the file of ndvi-mask or refine, it skips the tiles with no candidate. It does
    not align the surveys: register and detect do.

    \b
    Example:
      cdtools predict out/refined.tif --probability
    """
    stage = partial(
        cdtools.predict, prediction=prediction, extras=extras, candidates=candidates, reading=reading, writing=writing
    )
    for_each(context, console, inputs, output, (1, 2), stage)
