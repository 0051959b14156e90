"""The command line. A command parses, calls one library function and prints."""

import gc
import os
import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

from cdtools.cli.options import with_groups
from cdtools.version import VERSION

_COMMANDS = (
    "detect",
    "register",
    "dndsm",
    "ndvi-mask",
    "refine",
    "predict",
    "vectorize",
    "report",
    "update",
    "roofs",
    "eval",
    "info",
    "simulate",
    "train",
    "export",
    "demo",
    "shell-init",
)
_BENCHMARKS = ("networks", "robustness", "ablation", "uncertainty")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"cdtools {VERSION}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find the buildings that changed between two surveys.

    Start with `cdtools demo`.
    """


def application(wanted: str = "") -> typer.Typer:
    """With the one command wanted, since each takes a while to build; or else with all."""
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,  # drawing the help with rich would double the time that it takes to appear
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_root)
    for name in [wanted] if wanted in _COMMANDS else _COMMANDS:
        app.command(name)(with_groups(import_module(f"cdtools.cli.{name.replace('-', '_')}").command))
    if wanted in _COMMANDS:
        return app
    bench, benchmarks = typer.Typer(rich_markup_mode=None), import_module("cdtools.cli.bench")
    bench.callback(invoke_without_command=True)(with_groups(benchmarks.speed))
    for name in _BENCHMARKS:
        bench.command(name)(with_groups(getattr(benchmarks, name)))
    app.add_typer(bench, name="bench")
    return app


def main() -> None:
    # Idle threads of these libraries spin, and on a busy machine that slows a job up to a hundredfold.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # unwind, so that nothing partial is left
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    try:
        application(*sys.argv[1:2])(prog_name="cdtools")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    finally:
        gc.freeze()  # or Python would spend a fifth of a second on its way out, collecting the libraries
