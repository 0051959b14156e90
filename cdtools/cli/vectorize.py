"""`cdtools vectorize`"""

from functools import partial
from typing import Annotated

import typer

import cdtools
from cdtools.cli.options import Console, Files, Footprints, OneRaster, Only, Output
from cdtools.cli.pipe import for_each
from cdtools.settings import Prediction, Writing


def command(
    context: typer.Context,
    *,
    files: Files = None,
    output: Output = None,
    prediction: Annotated[Prediction, Only("min_area_m2")],
    footprints: Footprints = None,
    reading: OneRaster,
    writing: Writing,
    console: Console,
) -> None:
    """Turn a class raster or a mask into polygons.

    Writes changes.gpkg, or GeoJSON or CSV if -o ends that way.

    \b
    Example:
      cdtools vectorize out/change.tif -o changes.csv
    """
    stage = partial(
        cdtools.vectorize,
        min_area_m2=prediction.min_area_m2,
        footprints=footprints,
        reading=reading,
        writing=writing,
    )
    for_each(context, console, files, output, (1,), stage)
