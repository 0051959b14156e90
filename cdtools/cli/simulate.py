"""`cdtools simulate`"""

from typing import Annotated

import typer

import cdtools
from cdtools.cli.options import OneJob, OneSurvey, RequiredOutput
from cdtools.cli.session import session
from cdtools.settings import Simulation, Writing


def command(
    context: typer.Context,
    *,
    surfaces: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SURVEY]...", help="Single-date surveys, or folders of image and mask files, to plant changes in."
        ),
    ] = None,
    output: RequiredOutput,
    simulation: Simulation,
    reading: OneSurvey,
    writing: Writing,
    console: OneJob,
) -> None:
    """Make labelled pairs to train or test on.

    With no SURVEY the towns are generated. Each pair is a folder with before, after and truth.tif.

    \b
    Example:
      cdtools simulate surveys/2025 --footprints buildings.gpkg -n 200 -o pairs/
    """
    with session(context, console) as run:
        run.print_path(
            cdtools.simulate(output, surfaces or (), simulation=simulation, reading=reading, writing=writing)
        )
