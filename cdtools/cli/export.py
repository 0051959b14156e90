"""`cdtools export`"""

from typing import Annotated

import typer

import cdtools
from cdtools.cli.options import Console, Only, RequiredOutput
from cdtools.cli.session import session
from cdtools.settings import Precision, Writing


def command(
    context: typer.Context,
    *,
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A shipped model or a checkpoint.")],
    output: RequiredOutput,
    precision: Annotated[Precision, typer.Option(help="The network's numbers. auto: fp32.")] = "auto",
    writing: Annotated[Writing, Only("overwrite")],
    console: Annotated[Console, Only("null", "quiet", "verbose")],
) -> None:
    """Write a model as ONNX.

    INT8 is in the symmetric QDQ form that TensorRT takes.

    \b
    Example:
      cdtools export height --precision int8 -o height.onnx
    """
    with session(context, console) as run:
        run.print_path(cdtools.export(model, output, precision=precision, writing=writing))
