"""`cdtools dndsm`"""

from functools import partial
from typing import Annotated

import typer

import cdtools
from cdtools.cli.options import Console, Output, SurveysOrFile
from cdtools.cli.pipe import for_each
from cdtools.settings import Normalization, Reading, Writing


def command(
    context: typer.Context,
    *,
    inputs: SurveysOrFile = None,
    output: Output = None,
    normalize: Annotated[
        Normalization, typer.Option(help="Metres, or divided by the mean elevation, or as a z-score.")
    ] = "none",
    reading: Reading,
    writing: Writing,
    console: Console,
) -> None:
    """Subtract BEFORE from AFTER.

    Writes dndsm.tif. It does not align the two: register does.

    \b
    Example:
      cdtools dndsm a.tif b.tif -o dz.tif | xargs gdalinfo -stats
    """
    stage = partial(cdtools.dndsm, normalize=normalize, reading=reading, writing=writing)
    for_each(context, console, inputs, output, (1, 2), stage)
