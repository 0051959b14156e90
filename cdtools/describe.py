"""`info`: what cdtools takes a path or a model to be."""

import os
from dataclasses import asdict
from typing import Any

from cdtools.core import checkpoint
from cdtools.settings import PathArg, Reading
from cdtools.stages.models import RULES
from cdtools.stages.predict import NAME
from cdtools.survey import records
from cdtools.survey.clouds import Cloud
from cdtools.survey.discovery import Survey, open_survey
from cdtools.survey.geotiff import CONTENT_TAG
from cdtools.survey.job import running
from cdtools.survey.layer import Layer, Ortho
from cdtools.survey.roles import role_of
from cdtools.survey.source import RASTER_SUFFIXES
from cdtools.survey.vectors import POLYGON_SUFFIXES, Polygons


@running()
def info(path: PathArg, *, reading: Reading = Reading()) -> dict[str, Any]:
    """A model's card; a survey's layers; or another file's grid. A file of cdtools' own adds its lineage."""
    name = os.fspath(path)
    if records.read(result := os.path.join(name, NAME)) and not records.read(os.path.join(name, "dsm.tif")):
        name = result
    record = records.read(name)
    made = {key: record.get(key) for key in ("stage", "format", "version", "settings", "warnings")} if record else {}
    made = {"lineage": made | {"sources": list(record.get("inputs", {}))}} if record else {}
    if name == RULES and not os.path.exists(name):
        return {
            "path": name,
            "type": "model",
            "card": {"summary": "A height threshold, a vegetation mask and morphology. No network."},
        }
    if name.endswith(checkpoint.SUFFIX) or (name in checkpoint.shipped() and not os.path.exists(name)):
        model = checkpoint.read(name)
        return {
            "path": name,
            "type": "model",
            "parameters": model.parameters,
            "config": asdict(model.config),
            "card": model.card,
        }
    if name.lower().endswith(POLYGON_SUFFIXES):
        polygons, fields = Polygons(name, None).table
        return {"path": name, "type": "polygons", "count": len(polygons), "fields": list(fields)} | made
    if name.lower().endswith(RASTER_SUFFIXES) and not os.path.isdir(name):
        layer = Layer((name,), reading.before_crs, reading.nodata, reading.cell_size_m)
        role = role_of(layer.sources[0], reading.bidx)
        if role not in ("dsm", "ortho"):
            content = layer.sources[0].tags.get(CONTENT_TAG, role)
            return {"path": name, "type": "raster", "content": content} | _layer(layer) | made
    elif record:
        return {"path": name, "type": "result"} | made
    return {"path": name, "type": "survey"} | _survey(open_survey(name, "before", reading)) | made


def _survey(survey: Survey) -> dict[str, Any]:
    described = {}
    for role, layer in survey.layers.items():
        if isinstance(layer, Ortho):
            described[role] = _layer(layer) | {"bands": layer.colours}
        else:
            points = {"points": sum(header.points for header in layer.headers)} if isinstance(layer, Cloud) else {}
            described[role] = _layer(layer) | {"height_unit_m": layer.z_unit_m} | points
    return described


def _layer(layer: Layer) -> dict[str, Any]:
    grid = layer.grid
    xs, ys = zip(*grid.corners(grid.file_transform), strict=True)
    return {
        "files": layer.paths,
        "crs": grid.crs.to_string() if grid.crs else None,
        "georeferenced": grid.georeferenced,
        "width": grid.width,
        "height": grid.height,
        "cell_size_m": round(grid.cell_m, 4),
        "bounds": [min(xs), min(ys), max(xs), max(ys)],
    }
