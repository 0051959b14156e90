"""The pipe contract: jobs come from the arguments or standard input, and a path goes out as each one ends."""

import codecs
import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

import typer

from cdtools.cli.options import Console
from cdtools.cli.session import WRONG_USAGE, Session, session
from cdtools.errors import InputError, UsageError

MAX_LINE_BYTES = 1 << 16
_SHAPES = {(1,): "one path", (2,): "BEFORE and AFTER", (1, 2): "one file, or BEFORE and AFTER"}

Paths = tuple[str, ...]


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
            placed = _placed(jobs(run, arguments), output)
        for paths, place in placed:
            with run.job("\t".join(paths)):
                if len(paths) not in sizes:
                    raise InputError(
                        f"Each line should hold {_SHAPES[sizes]}{', with a tab between the two' * (2 in sizes)}."
                    )
                run.print_path(stage(*paths, output=place))


def jobs(run: Session, arguments: list[str] | None) -> Iterator[Paths]:
    """One job an argument; with none, one a line of standard input."""
    if arguments:
        return ((argument,) for argument in arguments)
    if sys.stdin is None or sys.stdin.isatty():
        print(run.context.get_help(), file=sys.stderr)
        raise typer.Exit(WRONG_USAGE)
    return (tuple(os.fsdecode(line).split("\t")) for line in _lines() if line.strip())


def _lines() -> Iterator[bytes]:
    """As they arrive. Input that has a NUL in it, as from `-0` or `find -print0`, is split at those."""
    held, separator = b"", b"\n"
    while chunk := os.read(sys.stdin.fileno(), MAX_LINE_BYTES):
        separator = b"\0" if b"\0" in chunk else separator
        *lines, held = (held + chunk).split(separator)
        if max(map(len, [held, *lines])) > MAX_LINE_BYTES:
            raise InputError(
                f"A line of standard input is over the limit of {MAX_LINE_BYTES} bytes. It should hold paths."
            )
        yield from (line.removeprefix(codecs.BOM_UTF8).removesuffix(b"\r") for line in lines)
    yield held.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")


def _placed(jobs: Iterator[Paths], output: str | None) -> Iterator[tuple[Paths, str | None]]:
    """Each job with where it writes. Pairs always get a subfolder, and single files do if there are several."""
    from cdtools.survey.job import names_a_file

    if output is None:
        yield from ((paths, None) for paths in jobs)
        return
    first = list(islice(jobs, 1))
    if first and (len(first[0]) == 1 or names_a_file(output)):
        first += islice(jobs, 1)
        if len(first) == 1:
            yield first[0], output
            return
        if names_a_file(output):
            raise UsageError(f"-o {output} is one file, and there are several jobs. Give a folder.")
    owners: dict[str, Paths] = {}
    for paths in chain(first, jobs):
        name = folder_name(paths)
        if owners.setdefault(name, paths) != paths:
            name += "-" + hashlib.sha256(os.fsencode("\t".join(paths))).hexdigest()[:8]
        yield paths, os.path.join(output, name, "")


def folder_name(paths: Paths) -> str:
    """`site/2023` and `site/2025` make `site_2023_2025`; `site/mask.tif` alone makes `site_mask`."""
    parts = [Path(os.path.abspath(path.partition("?")[0])).parts for path in paths]  # a URL's query may hold a key
    shared = len(Path(os.path.commonpath([Path(*each[:-1]) for each in parts])).parts)
    names = []
    for path, each in zip(paths, parts, strict=True):
        last = each[-1] if os.path.isdir(path) else Path(each[-1]).stem
        names.append("-".join([*each[shared:-1][-2:], last]))
    return "_".join([*parts[0][max(shared - 1, 1) : shared], *names]).lstrip(".")[-80:] or "pair"
