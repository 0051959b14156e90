"""`cdtools update`"""

from typing import Annotated

import typer

import cdtools
from cdtools.cli.options import Console, RequiredOutput
from cdtools.cli.session import session


def command(
    context: typer.Context,
    *,
    archive: Annotated[str, typer.Argument(metavar="ARCHIVE", help="A folder of SITE/DATE/ surveys.")],
    output: RequiredOutput,
    console: Console,
) -> None:
    """Compare each new survey of an archive with the one before it.

    \b
    Example:
      cdtools update archive/ -o results/
    """
    with session(context, console) as run:
        for result in cdtools.update(archive, output):
            run.print_path(result)
