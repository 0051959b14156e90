"""`cdtools train`"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

import cdtools
from cdtools.cli.options import Data, DataSet, OneJob, RequiredOutput
from cdtools.cli.session import session
from cdtools.cli.tables import table
from cdtools.settings import Network, Training, Writing

_COLUMNS = ("step", "epoch", "minutes", "loss", "f1", "precision", "recall", "rmse_m", "crmse_m", "best")


def command(
    context: typer.Context,
    *,
    data: Data,
    output: RequiredOutput,
    network: Network,
    training: Training,
    reading: DataSet,
    writing: Writing,
    console: OneJob,
) -> None:
    """Train a network on labelled pairs.

    Writes the best checkpoint, and a log beside it. After a kill, the same command carries on.

    \b
    Example:
      cdtools train pairs/ --from height --minutes 10 -o mine.safetensors
    """
    from cdtools.core import devices

    with session(context, console) as run, _live_table(sys.stderr.isatty() and not console.quiet) as watch:
        devices.require("torch", "Training")
        path = cdtools.train(
            data, output, network=network, training=training, reading=reading, writing=writing, watch=watch
        )
        if os.environ.get("RANK", "0") == "0":  # under torchrun, one process speaks for all
            run.print_path(path)


@contextmanager
def _live_table(shown: bool) -> Iterator[Callable[[list[dict]], None] | None]:
    if not shown:
        yield None
        return
    import rich.console
    import rich.live

    with rich.live.Live(console=rich.console.Console(stderr=True), auto_refresh=False, redirect_stdout=False) as live:
        yield lambda rows: live.update(table(rows, _COLUMNS), refresh=True)
