"""The pipe contract: jobs come from the arguments or standard input, and a path goes out as each one ends."""

import codecs
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

import typer

from cdtools.cli.options import Console
from cdtools.cli.places import Paths, placed_in
from cdtools.cli.session import WRONG_USAGE, Session, session
from cdtools.errors import InputError, UsageError
from cdtools.survey.batch import run_batch

MAX_LINE_BYTES = 1 << 16
NEEDS_INPUT = "CDTOOLS_NEEDS_INPUT"  # set by the `cd` function, for which no input must be a failure
_SHAPES = {(1,): "one path", (2,): "BEFORE and AFTER", (1, 2): "one file, or BEFORE and AFTER"}


def for_each(
    context: typer.Context,
    console: Console,
    arguments: list[str] | None,
    output: str | None,
    sizes: tuple[int, ...],
    stage: Callable[..., os.PathLike[str]],
) -> None:
    """Call `stage(*paths, output=...)` for each job. `sizes` are the numbers of paths that a job may have."""
    with session(context, console) as run:
        if arguments and sizes != (1,):
            if len(arguments) not in sizes:
                raise UsageError(f"Give {_SHAPES[sizes]}, or nothing to read them from standard input.")
            placed: Iterator[tuple[Paths, str | None]] = iter([(tuple(arguments), output)])
        else:
            placed = placed_in(jobs(run, arguments), output)
        with closing(run_batch(placed, partial(_call, stage, sizes))) as ended:
            for (paths, _), result in ended:
                with run.job("\t".join(paths)):
                    run.print_path(result())


def _call(stage: Callable[..., os.PathLike[str]], sizes: tuple[int, ...], job: tuple[Paths, str | None]) -> str:
    paths, place = job
    if len(paths) not in sizes or not all(paths):
        raise InputError(f"Each line should hold {_SHAPES[sizes]}{', with a tab between the two' * (2 in sizes)}.")
    return os.fspath(stage(*paths, output=place))


def jobs(run: Session, arguments: list[str] | None) -> Iterator[Paths]:
    """One job an argument; with none, one a line of standard input."""
    if arguments:
        return ((argument,) for argument in arguments)
    if sys.stdin is None or sys.stdin.isatty():
        print(run.context.get_help(), file=sys.stderr)
        raise typer.Exit(WRONG_USAGE)
    return _read_jobs()


def _read_jobs() -> Iterator[Paths]:
    paths = None
    for paths in (tuple(os.fsdecode(line).split("\t")) for line in _lines() if line.strip()):
        yield paths
    if paths is None and os.environ.get(NEEDS_INPUT):
        raise InputError("There is no such folder, and nothing came on standard input.")


def _lines() -> Iterator[bytes]:
    """As they arrive. Input that has a NUL in it, as from `-0` or `find -print0`, is split at those."""
    held, separator = b"", b"\n"
    while chunk := os.read(sys.stdin.fileno(), MAX_LINE_BYTES):
        if not held and chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise InputError("Standard input is in UTF-16. Convert it with `iconv -f utf-16 -t utf-8`.")
        separator = b"\0" if b"\0" in chunk else separator
        *lines, held = (held + chunk).split(separator)
        yield from (_within_limit(line).removeprefix(codecs.BOM_UTF8).removesuffix(b"\r") for line in lines)
        _within_limit(held)
    yield held.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")


def _within_limit(line: bytes) -> bytes:
    if len(line) > MAX_LINE_BYTES:
        raise InputError(f"A line of standard input is over the limit of {MAX_LINE_BYTES} bytes. It should hold paths.")
    return line
