"""Finding a survey's layers, by content first and name second."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Literal

import numpy as np
from affine import Affine

from cdtools.errors import InputError
from cdtools.messages import warn
from cdtools.settings import PathArg, Reading
from cdtools.survey import clouds
from cdtools.survey.geotiff import CONTENT_TAG
from cdtools.survey.grid import Grid
from cdtools.survey.layer import Dsm, Layer, Ortho
from cdtools.survey.source import Source, require_file

Date = Literal["before", "after"]

RASTER_SUFFIXES = (
    *(".tif", ".tiff", ".vrt", ".npz", ".asc", ".img", ".jp2", ".png", ".jpg", ".jpeg"),
    *(".bil", ".flt", ".ecw", ".sid", ".webp"),
)
_DSM_WORDS = {"dsm", "dom", "bdom", "mns", "mds", "surface"}
_ORTHO_WORDS = {"ortho", "orthophoto", "orthomosaic", "mosaic", "dop", "rgb", "rgbi", "cir", "image", "pan"}
_TERRAIN_WORDS = {"dtm", "dgm", "mnt", "mdt", "terrain", "bare", "bareearth"}
_DERIVED_WORDS = {
    *("ndsm", "ndom", "chm", "mnh", "hillshade", "slope", "aspect", "ndvi", "intensity", "density"),
    *("mask", "truth", "label", "labels", "buildings", "footprints", "preview", "thumbnail"),
}
# Where OpenDroneMap and Pix4D put their final products, among many others.
_PROJECT_FILES = (
    "odm_dem/dsm.tif",
    "odm_orthophoto/odm_orthophoto.tif",
    "odm_georeferencing/odm_georeferenced_model.la[sz]",
    "3_dsm_ortho/1_dsm/*_dsm.tif",
    "3_dsm_ortho/2_mosaic/*mosaic*.tif",
    "2_densification/point_cloud/*.la[sz]",
)
_TILE_OVERLAP = 0.35  # tiles may share a buffer; two versions of one layer share most of their ground


@dataclass(frozen=True)
class Survey:
    """One date. A point cloud stands in for the DSM where there is none."""

    dsm: Dsm | None = None
    ortho: Ortho | None = None

    @property
    def layers(self) -> dict[str, Dsm | Ortho]:
        return {role: layer for role, layer in (("dsm", self.dsm), ("ortho", self.ortho)) if layer}

    @property
    def main(self) -> Dsm | Ortho:
        return next(iter(self.layers.values()))


def open_survey(path: PathArg, date: Date = "before", reading: Reading = Reading()) -> Survey:
    """Find the layers in a folder or one file."""
    path = os.fspath(path)
    require_file(path)
    crs, cell_size_m = getattr(reading, f"{date}_crs"), reading.cell_size_m
    found = _sort(_files(path), crs, reading, chosen=not os.path.isdir(path))
    for role in ("dsm", "ortho"):
        if named := getattr(reading, f"{date}_{role}"):
            named = os.fspath(named)
            inside = os.path.join(path, named)
            named = inside if os.path.exists(inside) and not os.path.exists(named) else named
            require_file(named)
            files = _files(named)
            points = [file for file in files if _is_cloud(file)]
            found[role] = {file: Source(file, crs).grid for file in files if file not in points}
            if role == "dsm":
                found["cloud"] = dict.fromkeys(points)

    dsm: Dsm | None = None
    z_unit = getattr(reading, f"{date}_z_unit")
    if found["dsm"]:
        tiles = _one_layer(found["dsm"], "DSM", f"--{date}-dsm")
        dsm = Dsm(tiles, crs, reading.nodata, cell_size_m, reading.bidx, z_unit=z_unit)
    elif found["cloud"]:
        tiles = _one_layer({file: _extent(file) for file in found["cloud"]}, "point cloud", f"--{date}-dsm")
        dsm = clouds.Cloud(tiles, crs, cell_size_m=cell_size_m, z_unit=z_unit)
    ortho = None
    if found["ortho"]:
        tiles = _one_layer(found["ortho"], "orthophoto", f"--{date}-ortho")
        bands = getattr(reading, f"{date}_bands") or reading.bands
        ortho = Ortho(tiles, crs, None if dsm else reading.nodata, cell_size_m, bands=bands)
    if not dsm and not ortho:
        if found["terrain"]:
            raise InputError(
                f"{next(iter(found['terrain']))} is a terrain model, which shows no buildings. "
                f"Give a DSM; if this is one, name it with --{date}-dsm."
            )
        raise InputError(
            f"{path} holds no DSM, orthophoto or point cloud. If it does, name it with --{date}-dsm or --{date}-ortho."
        )
    survey = Survey(dsm, ortho)
    for layer in survey.layers.values():
        warn_if_in_pixels(layer)
        if layer.grid.georeferenced and not layer.grid.crs:
            warn(f"{layer.name} declares no CRS and is taken to be in metres; --{date}-crs names one.")
    return survey


def warn_if_in_pixels(layer: Layer) -> None:
    if not layer.grid.georeferenced:
        warn(
            f"{layer.name} has no georeferencing: its cells are taken to be {layer.grid.cell_m:g} m "
            "(--cell-size), and positions are in pixels."
        )


def _files(path: str) -> list[str]:
    folder = Path(path)
    if not folder.is_dir():
        return [path]
    if project := [file for pattern in _PROJECT_FILES for file in sorted(folder.glob(pattern))]:
        return [str(file) for file in project]
    named = _DSM_WORDS | _ORTHO_WORDS | {"las", "laz", "lidar", "cloud", "clouds", "tiles", "dem"}
    folders = [folder, *(sub for sub in sorted(folder.iterdir()) if sub.is_dir() and _words(sub.name) & named)]
    return [
        str(file)
        for parent in folders
        for file in sorted(parent.iterdir())
        if file.suffix.lower() in RASTER_SUFFIXES + clouds.SUFFIXES and not file.name.startswith(".")
    ]


def _is_cloud(path: str) -> bool:
    return path.lower().endswith(clouds.SUFFIXES)


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+", os.path.splitext(os.path.basename(name))[0].lower()))


def _sort(files: Sequence[str], crs: str | None, reading: Reading, chosen: bool) -> dict[str, dict]:
    """The files of each role, with their grids. A file that the user `chosen` is not dismissed by its name."""
    found: dict[str, dict] = {role: {} for role in ("dsm", "ortho", "cloud", "terrain", "other")}
    found["cloud"] = dict.fromkeys(filter(_is_cloud, files))
    wanted = [file for file in files if not _is_cloud(file) and (chosen or not _words(file) & _DERIVED_WORDS)]
    sources = [Source(file, crs, reading.nodata, reading.cell_size_m) for file in wanted]
    members = {os.path.abspath(file) for source in sources for file in source.files[1:]}
    sources = [source for source in sources if os.path.abspath(source.name) not in members]  # a VRT's tiles
    roles = {source: role_of(source, reading.bidx) for source in sources}
    heights = [source for source in sources if roles[source] == "dsm"]
    if _overlapping({source.name: source.grid for source in heights}):
        built_up = [source for source in heights if _has_walls(source)]
        roles |= {source: "terrain" for source in heights if built_up and source not in built_up}
    placed = any(source.grid.georeferenced for source in sources if roles[source] in ("dsm", "ortho"))
    for source, role in roles.items():
        if source.grid.georeferenced or not (placed or found["cloud"]):  # else a snapshot beside the data
            found[role][source.name] = source.grid
    return found


def role_of(source: Source, bidx: int | None) -> str:
    words = _words(source.name)
    if content := source.tags.get(CONTENT_TAG):
        return content if content in ("dsm", "ortho") else "other"
    if source.count >= 3 and (bidx is None or source.dtype == np.uint8):
        return "ortho"
    if source.palette:
        return "ortho"
    if words & _TERRAIN_WORDS and not words & _DSM_WORDS:
        return "terrain"
    if source.dtype == np.uint8 and not words & (_DSM_WORDS - {"dom"}):
        return "ortho" if np.unique(source.sample).size > 16 else "other"
    return "ortho" if source.dtype.kind == "u" and words & _ORTHO_WORDS and not words & _DSM_WORDS else "dsm"


def _has_walls(source: Source) -> bool:
    steps = np.concatenate([np.abs(np.diff(patch[0])).ravel() for patch in source.patches()])
    return bool(np.count_nonzero(steps > 2 + source.grid.cell_m) > 0.001 * np.count_nonzero(steps == steps))


def _extent(cloud: str) -> Grid:
    west, south, east, north = clouds.read_header(cloud).bounds
    cell = max(east - west, north - south, 1e-9) / 1000
    width, height = (max(1, round(side / cell)) for side in (east - west, north - south))
    return Grid(None, Affine(cell, 0, west, 0, -cell, north), width, height)


def _overlapping(grids: dict[str, Grid]) -> tuple[str, str] | None:
    """Two files that cover much the same ground, if there are any."""
    if len(grids) < 2:
        return None
    lattice = next(iter(grids.values()))
    boxes = {name: lattice.cover(grid).flatten() for name, grid in grids.items()}
    for (first, (x, y, w, h)), (second, (x2, y2, w2, h2)) in combinations(boxes.items(), 2):
        across, down = min(x + w, x2 + w2) - max(x, x2), min(y + h, y2 + h2) - max(y, y2)
        if across > 0 and down > 0 and across * down > _TILE_OVERLAP * min(w * h, w2 * h2):
            return first, second
    return None


def _one_layer(grids: dict[str, Grid], what: str, flag: str) -> tuple[str, ...]:
    if rivals := _overlapping(grids):
        raise InputError(f"{rivals[0]} and {rivals[1]} could both be the {what}. Name the right one with {flag}.")
    return tuple(grids)
