"""The head of a report: warnings, totals, and how far the comparison can be trusted. It needs no script."""

from collections.abc import Iterable
from html import escape

from cdtools.report.content import Content
from cdtools.stages.footprints import STATUS, STATUSES
from cdtools.survey.records import Record

_NOTHING = "\N{EN DASH}"


def headline(summary: Record) -> str:
    count = summary["count"]
    return f"{count:,} building change{'s' * (count > 1)}" if count else "No building changes found"


def surveys(content: Content) -> str:
    return escape(" \N{RIGHTWARDS ARROW} ".join(content.surveys))


def warnings(summary: Record) -> str:
    if not (messages := summary["warnings"]):
        return ""
    items = "".join(f"<li>{escape(message)}</li>" for message in messages)
    title = "Warning" if len(messages) == 1 else f"{len(messages)} warnings"
    return f'<section id="warnings"><h2>{title}</h2><ul>{items}</ul></section>'


def cards(content: Content) -> str:
    summary = content.summary
    register = _register(summary[STATUS]) if STATUS in summary else ""
    return _totals(summary) + register + _registration(content.registration) + _coverage(content)


def _totals(summary: Record) -> str:
    if not summary["count"]:
        return ""

    def row(label: str, totals: Record) -> str:
        figures = (f"{totals['count']:,}", f"{totals['area_m2']:,.0f}", _figure(totals["volume_change_m3"], "{:+,.0f}"))
        return f"<tr><th>{label}</th>{''.join(f'<td>{figure}</td>' for figure in figures)}</tr>"

    rows = "".join(
        row(f'<span class="kind" data-kind="{kind}">{kind}</span>', totals)
        for kind, totals in summary["kinds"].items()
        if totals["count"]
    )
    head = "<tr><th><h2>Totals</h2></th><td>Count</td><td>Area m²</td><td>Volume m³</td></tr>"
    return (
        f'<section id="totals"><table><thead>{head}</thead><tbody>{rows}</tbody>'
        f"<tfoot>{row('all', summary)}</tfoot></table></section>"
    )


def _register(counts: Record) -> str:
    rows = [(f"{status}: {meaning}", f"{counts[status]:,}") for status, meaning in STATUSES.items()]
    return _card("register", "Building register", rows)


def _registration(fit: Record | None) -> str:
    if not fit or fit["method"] == "none":
        return _card("registration", "Registration", [("Status", "none on record")], doubtful=True)
    if "shift_m" in fit:
        shift = ("Shift east, north, up", "{:+.2f}, {:+.2f}, {:+.2f} m".format(*fit["shift_m"]))
    else:
        shift = ("Shift right, down", "{:+.1f}, {:+.1f} px".format(*fit["shift_px"]))
    in_metres = fit["residual_unit"] == "m"
    residuals = (_figure(fit[f"residual_{when}"], "{:.2f}") for when in ("before", "after"))
    rows = [
        ("Status", fit["status"]),
        shift,
        ("Rotation", f"{round(fit['rotation_deg'], 3) + 0:.3f}°"),
        (
            "Height residual" if in_metres else "Edge mismatch",
            " \N{RIGHTWARDS ARROW} ".join(residuals) + " m" * in_metres,
        ),
        ("Stable ground" if in_metres else "Patches that agree", _figure(fit["stable_share"], "{:.0%}")),
    ]
    return _card("registration", "Registration", rows, doubtful=fit["status"] != "aligned")


def _coverage(content: Content) -> str:
    summary, grid = content.summary, content.gallery.grid
    compared_m2 = summary["compared_area_m2"]
    if grid.georeferenced:
        place = ":".join(grid.crs.to_authority() or ["a CRS without a code"]) if grid.crs else "no CRS"
    else:
        place = f"pixels, taken as {grid.cell_m:.3g} m"
    rows = [
        ("Compared", _figure(compared_m2 and compared_m2 / 1e4, "{:,.2f} ha")),
        ("Unsurveyed", _figure(summary["unknown_share"], "{:.1%}")),
        ("Coordinates", place),
        ("Model", summary["model"] or _NOTHING),
    ]
    return _card("coverage", "Coverage", rows)


def _card(name: str, title: str, rows: Iterable[tuple[str, str]], doubtful: bool = False) -> str:
    body = "".join(f"<tr><th>{escape(label)}</th><td>{escape(value)}</td></tr>" for label, value in rows)
    return f'<section id="{name}" class="{"doubtful" * doubtful}"><h2>{title}</h2><table>{body}</table></section>'


def _figure(value: float | None, form: str) -> str:
    return _NOTHING if value is None else form.format(value)
