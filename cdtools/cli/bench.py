"""`cdtools bench`"""

from typing import Annotated

import typer

from cdtools.cli.options import Data, DataSet, Output, RequiredOutput, Talking
from cdtools.cli.session import Session, session
from cdtools.cli.tables import printed_rows
from cdtools.settings import Network, Prediction, Training, Writing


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
    from cdtools.evaluation import trials

    with session(context, console) as run:
        _print(run, [trials.uncertainty(data, prediction=prediction, reading=reading)])


def _print(run: Session, rows: list[dict]) -> None:
    with printed_rows(run, list(rows[0])) as emit:
        for row in rows:
            emit(row)
