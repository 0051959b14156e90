"""`cdtools eval`"""

from typing import Annotated

import typer

from cdtools.cli.options import Files, Only, Talking
from cdtools.cli.pipe import jobs
from cdtools.cli.session import session
from cdtools.cli.tables import printed_rows
from cdtools.errors import CdtoolsError, InputError, UsageError
from cdtools.settings import Reading, Scoring, Writing


def command(
    context: typer.Context,
    *,
    predictions: Files = None,
    truth: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH", help="Labels: a raster, polygons, or a folder to match by name. One, or one for each FILE."
        ),
    ] = None,
    fail_under: Annotated[
        float | None, typer.Option(metavar="SCORE", help="Exit 1 if the pooled score is lower.")
    ] = None,
    metric: Annotated[str, typer.Option(metavar="NAME", help="The score that --fail-under tests.")] = "f1",
    scoring: Scoring,
    reading: Annotated[Reading, Only("nodata", "cell_size_m")],
    writing: Writing,
    console: Talking,
) -> None:
    """Score predictions against the truth.

    Takes files or folders. A line of standard input may also name its own truth after a tab. The last row
    pools all inputs.

    \b
    Example:
      cdtools eval out/change.tif --truth truth.tif --fail-under 0.9
    """
    from cdtools.evaluation.matching import predictions_in
    from cdtools.evaluation.scoring import Scorer

    with session(context, console) as run:
        truths = truth or []
        if len(truths) not in ((1, len(predictions)) if predictions else (0, 1)):
            raise UsageError("Give --truth once, or once for each prediction.")
        scorer = Scorer(scoring, reading, writing)
        with printed_rows(run, ("input", "f1", "precision", "recall", "iou", "object_f1")) as emit:
            for index, (path, *own) in enumerate(jobs(run, predictions)):
                files = []
                with run.job(path):
                    if not own and not truths:
                        raise InputError("No truth is given. Pass --truth, or add it to the line after a tab.")
                    files = predictions_in(path)
                for file in files:
                    with run.job(file):
                        emit(scorer.add(file, own[0] if own else truths[index % len(truths)]))
            if run.status and not scorer.count:
                return
            pooled = scorer.pooled()
            emit(pooled)
        if fail_under is not None:
            if not isinstance(pooled.get(metric), int | float):
                raise UsageError(f"--metric {metric} is not among the scores of these inputs.")
            if pooled[metric] < fail_under:
                raise CdtoolsError(f"{metric} is {pooled[metric]:.4f}, under {fail_under:g}.")
