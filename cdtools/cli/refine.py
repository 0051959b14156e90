"""`cdtools refine`"""

from functools import partial
from typing import Annotated

import typer

import cdtools
from cdtools.cli.options import Console, Files, OneRaster, Output
from cdtools.cli.pipe import for_each
from cdtools.settings import RADIUS_M, Writing


def command(
    context: typer.Context,
    *,
    files: Files = None,
    output: Output = None,
    radius: Annotated[
        float, typer.Option(metavar="METRES", min=0, help="Anything narrower than twice this is removed or closed.")
    ] = RADIUS_M,
    reading: OneRaster,
    writing: Writing,
    console: Console,
) -> None:
    """Remove specks from a mask and close its gaps.

    Writes refined.tif from any mask, class or probability raster.

    \b
    Example:
      cdtools refine out/candidates.tif --radius 1.5
    """
    stage = partial(cdtools.refine, radius_m=radius, reading=reading, writing=writing)
    for_each(context, console, files, output, (1,), stage)
