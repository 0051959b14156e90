"""`cdtools ndvi-mask`"""

from functools import partial
from typing import Annotated

import typer

import cdtools
from cdtools.cli.options import Console, Files, Only, Output
from cdtools.cli.pipe import for_each
from cdtools.settings import Reading, Thresholds, Writing


def command(
    context: typer.Context,
    *,
    files: Files = None,
    output: Output = None,
    thresholds: Thresholds,
    reading: Annotated[Reading, Only("before_ortho", "after_ortho", "bands", "bidx", "nodata", "cell_size_m")],
    writing: Writing,
    console: Console,
) -> None:
    """Mark the height changes that are not vegetation.

    From a height difference it writes candidates.tif (1 low-rise, 2 high-rise). From an orthophoto it
    writes vegetation.tif.

    \b
    Example:
      cdtools ndvi-mask out/dndsm.tif --low 2.5
    """
    stage = partial(cdtools.ndvi_mask, thresholds=thresholds, reading=reading, writing=writing)
    for_each(context, console, files, output, (1,), stage)
