"""`cdtools info`"""

import typer

import cdtools
from cdtools.cli.options import Files, OneSurvey, Talking
from cdtools.cli.pipe import jobs
from cdtools.cli.session import session
from cdtools.cli.tables import printed_rows


def command(context: typer.Context, *, paths: Files = None, reading: OneSurvey, console: Talking) -> None:
    """Say what a survey, a result or a model is.

    \b
    Example:
      cdtools info surveys/2025 out/change.tif height
    """
    with session(context, console) as run, printed_rows(run) as emit:
        for path in (path for paths_of_a_line in jobs(run, paths) for path in paths_of_a_line):
            with run.job(path):
                emit(cdtools.info(path, reading=reading))
