"""`cdtools roofs`"""

from functools import partial

import typer

import cdtools
from cdtools.cli.options import Console, Files, OneSurvey, Output
from cdtools.cli.pipe import for_each
from cdtools.settings import Writing


def command(
    context: typer.Context,
    *,
    files: Files = None,
    output: Output = None,
    reading: OneSurvey,
    writing: Writing,
    console: Console,
) -> None:
    """Mask the roofs in an orthophoto.

    Writes roofs.tif, from edges and texture alone.

    \b
    Example:
      cdtools roofs surveys/2025/ortho.tif -o roofs.tif
    """
    for_each(context, console, files, output, (1,), partial(cdtools.roofs, reading=reading, writing=writing))
