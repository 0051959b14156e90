"""`report.html`: one file with its style, script, data and pictures inside."""

import hashlib
import json
from base64 import b64encode
from importlib.resources import files
from pathlib import Path
from string import Template

import numpy as np
import shapely

from cdtools.kinds import CHANGES, COLOURS
from cdtools.report import facts
from cdtools.report.content import Content
from cdtools.report.gallery import CONTEXT_M, jpeg, overview_step
from cdtools.report.pictures import PALETTES, RISE_RANGE_M, UNKNOWN_RGB, coloured
from cdtools.stages.footprints import STATUSES
from cdtools.survey import vectors
from cdtools.survey.records import Record
from cdtools.version import VERSION

_SCRIPTS = ("scene.js", "pictures.js", "map.js", "list.js", "main.js")
_POINTS_A_CELL = 10


def write(path: Path, content: Content) -> None:
    script = "".join(map(_asset, _SCRIPTS))
    style = _colours() + _asset("page.css")
    fields = {
        "headline": facts.headline(content.summary),
        "surveys": facts.surveys(content),
        "warnings": facts.warnings(content.summary),
        "cards": facts.cards(content),
        # With no "<" in it, no text of the user's can end the element that holds it.
        "data": json.dumps(_data(content), separators=(",", ":"), default=str).replace("<", "\\u003c"),
        "policy": f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(script)}",
        "style": style,
        "script": script,
        "range_m": f"{RISE_RANGE_M:g}",
        "version": VERSION,
    }
    head, tail = (
        Template(part).substitute(fields).encode(errors="replace") for part in _asset("page.html").split("$pictures")
    )
    gallery = content.gallery
    with path.open("wb") as file:
        file.write(head)
        file.writelines(b64encode(jpeg(coloured(*each))) + b"\n" for each in gallery.overview.items())
        file.writelines(b64encode(close_up.jpeg) + b"\n" for close_up in gallery.close_ups)
        file.write(tail)


def _data(content: Content) -> Record:
    gallery, changes, grid = content.gallery, content.changes, content.gallery.grid
    parts, part_owners = shapely.get_parts(vectors.in_cells(changes.polygons, grid), return_index=True)
    rings, ring_owners = shapely.get_rings(parts, return_index=True)
    columns = changes.columns | vectors.places(changes.polygons)
    return {
        "toMetres": grid.to_metres[:6],
        "size": [grid.width, grid.height],
        "contextM": CONTEXT_M,
        "planes": list(gallery.overview),
        "overviewStep": overview_step(grid),
        "closeUps": [close_up.cells for close_up in gallery.close_ups],
        "pointsACell": _POINTS_A_CELL,
        "points": np.rint(shapely.get_coordinates(rings) * _POINTS_A_CELL).astype(int).ravel().tolist(),
        "ringLengths": shapely.get_num_coordinates(rings).tolist(),
        "ringOwners": part_owners[ring_owners].tolist(),
        "columns": [[name, vectors.plain(column)] for name, column in columns.items()],
        "csv": vectors.csv_lines(columns),
        "colours": {kind.label: COLOURS[kind][:3] for kind in CHANGES},
        "statuses": STATUSES,
    }


def _colours() -> str:
    def css(rgb: tuple[int, ...] | np.ndarray) -> str:
        return "rgb({} {} {})".format(*rgb)

    ramps = (
        f"--{name}:linear-gradient(90deg,{','.join(map(css, palette[1::14, 0, ::-1]))});"
        for name, palette in PALETTES.items()
    )
    kinds = (f"[data-kind={kind.label}]{{--kind:{css(COLOURS[kind])}}}" for kind in CHANGES)
    return f":root{{--unknown:{css(UNKNOWN_RGB)};{''.join(ramps)}}}{''.join(kinds)}\n"


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
