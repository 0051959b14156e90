"""`cdtools bench`"""

import sys
from typing import Annotated

import typer

from cdtools.cli.options import Console, Data, DataSet, Only, Output, RequiredOutput, Talking
from cdtools.cli.session import Session, session
from cdtools.cli.tables import printed_rows
from cdtools.settings import Network, Prediction, Reading, Training, Writing


def speed(
    context: typer.Context,
    *,
    size: Annotated[
        list[float] | None,
        typer.Option(metavar="METRES", min=64, help="The side of a scene. May be repeated. 256 and 4096 by default."),
    ] = None,
    case: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="What to time. May be repeated. All by default.")
    ] = None,
    runs: Annotated[int, typer.Option(metavar="N", min=1, help="Report the median of this many runs.")] = 3,
    peer_python: Annotated[
        str | None, typer.Option(metavar="PATH", help="A Python that has xDEM and scikit-image, if this one has not.")
    ] = None,
    given: Annotated[Reading, Only("before_dsm", "after_dsm", "before_ortho", "after_ortho")],
    console: Annotated[Console, Only("quiet", "verbose")],
) -> None:
    """Measure speed and memory, or a model on labelled data.

    Alone, it times every command as a process, beside xDEM, GDAL and TinyCD where they are installed. Its scenes
    mirror the layers that you name, or else a simulated town. By default it takes about half an hour on two cores.

    \b
    Example:
      cdtools bench --size 256 --case detect --case dndsm --runs 1
    """
    if context.invoked_subcommand:
        return
    from cdtools.benchmarks import speed

    columns = ("case", "cells", "seconds", "km2_per_s", "peak_gb", "peer_s", "peer_gb", "times_as_fast")
    with session(context, console) as run, printed_rows(run, columns) as emit:
        for row in speed.speed(size or speed.SIDES_M, case or (), runs, given, peer_python):
            if sys.stdout.isatty() and not console.quiet:
                print(f"{row['case']}, {row['cells']} cells: {row['seconds']} s", file=sys.stderr)
            emit(row)


def networks(
    context: typer.Context,
    *,
    models: Annotated[list[str] | None, typer.Argument(metavar="[MODEL]...", help="All shipped by default.")] = None,
    prediction: Annotated[Prediction, Only("device")],
    console: Talking,
) -> None:
    """Give each network's size, latency and throughput at each precision.

    \b
    Example:
      cdtools bench networks height
    """
    from cdtools.core import timing
    from cdtools.survey.execution import thread_count

    with session(context, console) as run:
        _print(run, list(timing.networks(models or (), prediction.device, thread_count())))


def robustness(
    context: typer.Context,
    *,
    data: Data,
    output: Output = None,
    prediction: Prediction,
    reading: DataSet,
    writing: Writing,
    console: Talking,
) -> None:
    """Score a model under five perturbations at three levels.

    With -o it also plots robustness.png.

    \b
    Example:
      cdtools bench robustness pairs/ --model mine.safetensors -o plots/
    """
    from cdtools.evaluation import robustness

    with session(context, console) as run:
        _print(run, robustness.robustness(data, output, prediction=prediction, reading=reading, writing=writing))


def ablation(
    context: typer.Context,
    *,
    data: Data,
    output: RequiredOutput,
    test: Annotated[
        str | None, typer.Option(metavar="DATA", help="The pairs to score on, if DATA has no test split.")
    ] = None,
    part: Annotated[
        list[str] | None, typer.Option(metavar="PART", help="A part to try without. May be repeated. All by default.")
    ] = None,
    network: Network,
    training: Training,
    reading: DataSet,
    writing: Writing,
    console: Talking,
) -> None:
    """Train a network whole and without each of its parts, and score each.

    Keeps the checkpoints in -o, with ablation.png.

    \b
    Example:
      cdtools bench ablation pairs/ --test other-pairs/ --epochs 5 -o ablation/
    """
    from cdtools.core import devices

    with session(context, console) as run:
        devices.require("torch", "An ablation")
        from cdtools.training import ablation

        _print(
            run,
            ablation.ablation(
                data,
                output,
                test=test,
                parts=part or (),
                network=network,
                training=training,
                reading=reading,
                writing=writing,
            ),
        )


def uncertainty(
    context: typer.Context, *, data: Data, prediction: Prediction, reading: DataSet, console: Talking
) -> None:
    """Correlate Monte Carlo dropout's variance with the error.

    \b
    Example:
      cdtools bench uncertainty pairs/ --model height
    """
    from cdtools.evaluation import uncertainty

    with session(context, console) as run:
        _print(run, [uncertainty.uncertainty(data, prediction=prediction, reading=reading)])


def _print(run: Session, rows: list[dict]) -> None:
    with printed_rows(run, list(rows[0])) as emit:
        for row in rows:
            emit(row)
