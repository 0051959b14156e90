"""The plot of a benchmark's table."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from cdtools.core import devices
from cdtools.settings import PathArg, Writing
from cdtools.survey.job import Job, destination
from cdtools.survey.records import Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SCORES = ("f1", "precision", "recall", "iou", "object_f1")
_BLUE, _GREY = "#0072b2", "#888888"


class Chart:
    """Made before the work starts, so that a plot that could not be written is refused first. No `output`, no plot."""

    def __init__(self, name: str, output: PathArg | None, writing: Writing, settings: Record) -> None:
        self._job = None
        if output is not None:
            devices.require("matplotlib", "A plot")
            self._job = Job(f"bench {name}", [destination(output, f"{name}.png", [".png"])], writing, settings)
            self._job.require_replaceable()

    def lines(self, rows: list[dict], group: str, x: str, y: str) -> None:
        """A panel for each group, against the first row as a dashed line."""
        groups = list(dict.fromkeys(row[group] for row in rows[1:] if row[y] is not None))

        def draw(figure: "Figure") -> None:
            panels = figure.subplots(1, max(1, len(groups)), sharey=True, squeeze=False)[0]
            panels[0].set_ylabel(y)
            for panel, name in zip(panels, groups, strict=False):
                points = [row for row in rows if row[group] == name]
                panel.axhline(rows[0][y], color=_GREY, linestyle="--")
                panel.plot([row[x] for row in points], [row[y] for row in points], "o-", color=_BLUE)
                panel.set(title=name, xlabel=points[0]["unit"], xticks=[row[x] for row in points])

        self._save((2.4 * max(2, len(groups)), 3), draw)

    def bars(self, rows: list[dict], label: str, value: str) -> None:
        def draw(figure: "Figure") -> None:
            panel = figure.subplots()
            bars = panel.barh(
                [row[label] for row in rows], [row[value] for row in rows], color=[_GREY] + [_BLUE] * len(rows)
            )
            panel.bar_label(bars, fmt="%.3f", padding=3)
            panel.set(xlabel=value, xlim=(0, 1.1))
            panel.invert_yaxis()

        self._save((6.4, 1 + 0.35 * len(rows)), draw)

    def _save(self, inches: tuple[float, float], draw: Callable[["Figure"], None]) -> None:
        if self._job:
            from matplotlib.figure import Figure

            figure = Figure(inches, dpi=120, layout="constrained")
            draw(figure)
            with self._job.outputs() as outputs:
                figure.savefig(outputs.path(self._job.targets[0]))
