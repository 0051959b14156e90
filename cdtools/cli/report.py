"""`cdtools report`"""

from functools import partial

import typer

import cdtools
from cdtools.cli.options import Console, Files, Output
from cdtools.cli.pipe import for_each
from cdtools.settings import Writing


def command(
    context: typer.Context, *, files: Files = None, output: Output = None, writing: Writing, console: Console
) -> None:
    """Show a result as a map and a work list, in one HTML file.

    Takes a class raster, a work list, or a folder that holds them. Writes report.html and overview.png.

    \b
    Example:
      cdtools report out/changes.gpkg
    """
    for_each(context, console, files, output, (1,), partial(cdtools.write_report, writing=writing))
