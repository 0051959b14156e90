"""`cdtools update`"""

from typing import Annotated

import typer

import cdtools
from cdtools.cli.options import Console, Footprints, Register
from cdtools.cli.session import session
from cdtools.settings import Alignment, Extras, Prediction, Reading, Updating, Writing


def command(
    context: typer.Context,
    *,
    archive: Annotated[str, typer.Argument(metavar="ARCHIVE", help="A folder of SITE/DATE/ surveys.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="PATH", help="The folder of results.")],
    updating: Updating,
    prediction: Prediction,
    extras: Extras,
    footprints: Footprints = None,
    register: Register = True,
    alignment: Alignment,
    reading: Reading,
    writing: Writing,
    console: Console,
) -> None:
    """Compare each new survey of an archive with the one before it.

    Writes what detect writes in SITE/BEFORE_AFTER/, for each pair that is new or has changed, and keeps
    SITE/history.gpkg. With nothing to do it is silent.

    \b
    Example:
      cdtools update archive/ -o results/ --settle 600
    """
    with session(context, console) as run:
        cdtools.update(
            archive,
            output,
            updating=updating,
            prediction=prediction,
            extras=extras,
            alignment=alignment,
            register=register,
            footprints=footprints,
            reading=reading,
            writing=writing,
            on_result=lambda pair: run.print_path(*((pair.before, pair.after) if updating.dry_run else (pair,))),
            on_failure=run.fail,
        )
