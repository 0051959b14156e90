"""`cdtools register`"""

from functools import partial

import typer

import cdtools
from cdtools.cli.options import Console, Output, Surveys
from cdtools.cli.pipe import for_each
from cdtools.settings import Alignment, Reading, Writing


def command(
    context: typer.Context,
    *,
    surveys: Surveys = None,
    output: Output = None,
    alignment: Alignment,
    reading: Reading,
    writing: Writing,
    console: Console,
) -> None:
    """Align AFTER on BEFORE's grid.

    Writes dsm.tif, ortho.tif and cloud.laz, as far as AFTER has them, and registration.json.

    \b
    Example:
      cdtools register surveys/2023 surveys/2025 -o out/
    """
    stage = partial(cdtools.align, alignment=alignment, reading=reading, writing=writing)
    for_each(context, console, surveys, output, (2,), stage)
