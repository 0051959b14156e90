"""Rows of results: JSON lines for a program, or a table for a terminal."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from cdtools.cli.session import Session

if TYPE_CHECKING:
    from rich.table import Table


@contextmanager
def printed_rows(run: Session, columns: Sequence[str] = ()) -> Iterator[Callable[[dict], None]]:
    """A function to give rows to. A table shows the last row in full, under `columns` of all if there are any."""
    if not sys.stdout.isatty():
        yield lambda row: run.write(json.dumps(row, default=str) + "\n")
        return
    rows: list[dict] = []
    try:
        yield rows.append
    finally:  # a failure or Ctrl-C late in a long run must not lose its rows
        if columns and rows:
            show(table(rows, columns))
    for row in rows if not columns else [row for row in rows[-1:] if row.get("input") == "all"]:
        show(table([{"": name, " ": value} for name, value in _flat(row)], ("", " "), header=False))


def table(rows: Sequence[dict], columns: Sequence[str], header: bool = True) -> "Table":
    from rich import box
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=box.SIMPLE_HEAD, show_header=header)
    columns = [name for name in columns if any(name in row for row in rows)]
    for name in columns:
        numeric = header and any(isinstance(row.get(name), int | float) for row in rows)
        grid.add_column(name, justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        grid.add_row(
            *(Text(_cell(row.get(name))) for name in columns)
        )  # Text, so that brackets in names are not markup
    return grid


def show(grid: "Table") -> None:
    from rich.console import Console

    Console().print(grid)


def _flat(row: dict, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _cell(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_cell, value))
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    return "" if value is None else str(value)
