"""`cdtools demo`"""

import shlex

import typer

from cdtools.cli.options import RequiredOutput, Talking
from cdtools.cli.session import session
from cdtools.cli.tables import show, table
from cdtools.settings import Writing


def command(
    context: typer.Context, *, output: RequiredOutput = "cdtools-demo", writing: Writing, console: Talking
) -> None:
    """Run detect on a small simulated town, and score it.

    \b
    Example:
      cdtools demo -o demo/
    """
    from cdtools.demo import demo

    with session(context, console) as run:
        done = demo(output, writing=writing)
        line = shlex.join(["cdtools", "detect", str(done.town / "before"), str(done.town / "after"), "-o", output])
        run.write(f"This town is simulated: lidar first, then a drone survey that lies a few metres off.\n\n$ {line}\n")
        rows = [
            {
                "id": c.id,
                "kind": c.kind,
                "area m²": round(c.area_m2),
                "before m": c.height_before_m,
                "after m": c.height_after_m,
                "confidence": c.confidence,
            }
            for c in done.result.changes
        ]
        show(table(rows, list(rows[0]) if rows else []))
        scores = done.scores
        run.write(
            f"Against the simulated truth ({scores['objects_true']} changes): object F1 {scores['object_f1']:.2f}, "
            f"pixel F1 {scores['f1']:.2f}. Real surveys are harder.\n"
            f"Open {done.result.file('report.html')} in a browser, or {done.result.file('changes.gpkg')} in QGIS.\n"
        )
