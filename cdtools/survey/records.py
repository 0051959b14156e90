"""Where each file format keeps its lineage record."""

import json
import os
import sqlite3
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import rasterio

from cdtools.errors import InputError, require_known_format
from cdtools.survey import gdal, npz, seal
from cdtools.version import FORMAT_VERSION

Record = dict[str, Any]

TAG = npz.TAG_PREFIX
KEY = "cdtools"
GEOTIFF_SUFFIXES = (".tif", ".tiff")
RASTER_SUFFIXES = (*GEOTIFF_SUFFIXES, ".npz")
VECTOR_SUFFIXES = (".gpkg", ".geojson", ".csv")
SELF_DESCRIBING = (*RASTER_SUFFIXES, ".gpkg", ".geojson", ".json", ".safetensors")
_HEAD_BYTES = 1 << 24


def sidecar(path: Path) -> Path:
    """Where the record goes for a format that has no room for one, such as CSV."""
    return path.with_name(f".{path.name}.cdtools.json")


def read(path: str | Path) -> Record | None:
    """The record of a local file, or None if cdtools did not write it."""
    if gdal.is_virtual(os.fspath(path)) or not os.path.isfile(path):
        return None
    try:
        with gdal.failing_as(InputError, f"{path} cannot be read"):
            record = _parse(Path(path))
    except (InputError, ValueError, KeyError, TypeError, RuntimeError, sqlite3.Error, ElementTree.ParseError):
        return None
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        return None
    require_known_format(path, record["format"], FORMAT_VERSION)
    return record if _is_whole(record) else None


def _is_whole(record: Record) -> bool:
    inputs, layers = record.get("inputs", {}), record.get("layers", {})
    if not all(isinstance(part, dict) for part in (inputs, layers, record.get("settings", {}))):
        return False
    return all(isinstance(stamp, dict) and stamp.keys() >= {"size", "mtime_ns", "crc32"} for stamp in inputs.values())


def _parse(path: Path) -> object:
    suffix = path.suffix.lower()
    if suffix in GEOTIFF_SUFFIXES:
        with gdal.environment(), rasterio.open(path.absolute(), driver="GTiff") as raster:
            return json.loads(raster.tags()[TAG])
    if suffix == ".npz":
        return json.loads(npz.read_keys(path)[KEY])
    if suffix == ".gpkg":
        with seal.reading(path) as database:
            [document] = database.execute(
                "SELECT metadata FROM gpkg_metadata WHERE instr(metadata, ?)", (f'"{TAG}"',)
            ).fetchone()
        return json.loads(ElementTree.fromstring(document).findtext(f".//MDI[@key='{TAG}']", ""))
    with (path if suffix in SELF_DESCRIBING else sidecar(path)).open("rb") as file:
        if suffix == ".safetensors":
            length = min(int.from_bytes(file.read(8), "little"), _HEAD_BYTES)
            return json.loads(json.loads(file.read(length))["__metadata__"][KEY])
        head = file.read(_HEAD_BYTES).decode(errors="replace")
    # The record comes before a GeoJSON's features, so a large one need not be parsed.
    return json.JSONDecoder().raw_decode(head.partition(f'"{KEY}":')[2].lstrip())[0]
