"""Finding a survey's layers."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from affine import Affine

from cdtools.errors import InputError
from cdtools.messages import log, warn
from cdtools.settings import PathArg, Reading
from cdtools.survey import points, records, roles
from cdtools.survey.aoi import Aoi
from cdtools.survey.clouds import Cloud
from cdtools.survey.correction import Correction
from cdtools.survey.grid import Grid
from cdtools.survey.layer import Dsm, Layer, Ortho
from cdtools.survey.source import RASTER_SUFFIXES, Source, require_file

Date = Literal["before", "after"]

_SUBFOLDER_WORDS = roles.DSM_WORDS | roles.ORTHO_WORDS | {"las", "laz", "lidar", "cloud", "clouds", "tiles", "dem"}
# Where OpenDroneMap and Pix4D put their final products, among many others.
_PROJECT_FILES = (
    "odm_dem/dsm.tif",
    "odm_orthophoto/odm_orthophoto.tif",
    "odm_georeferencing/odm_georeferenced_model.la[sz]",
    "3_dsm_ortho/1_dsm/*_dsm.tif",
    "3_dsm_ortho/2_mosaic/*mosaic*.tif",
    "2_densification/point_cloud/*.la[sz]",
)


@dataclass(frozen=True)
class Survey:
    """One date. A point cloud stands in for a missing DSM, and its colours for a missing orthophoto."""

    dsm: Dsm | None = None
    ortho: Ortho | None = None

    @property
    def layers(self) -> dict[str, Dsm | Ortho]:
        return {role: layer for role, layer in (("dsm", self.dsm), ("ortho", self.ortho)) if layer}

    @property
    def main(self) -> Dsm | Ortho:
        return next(iter(self.layers.values()))

    def corrected(self, correction: Correction | None, ortho_correction: Correction | None = None) -> "Survey":
        dsm, ortho = self.dsm, self.ortho
        return Survey(dsm and dsm.corrected(correction), ortho and ortho.corrected(ortho_correction or correction))

    def within(self, aoi: Aoi | None) -> "Survey":
        return Survey(self.dsm and self.dsm.within(aoi), self.ortho and self.ortho.within(aoi))


def open_survey(path: PathArg, date: Date = "before", reading: Reading = Reading()) -> Survey:
    """Find the layers in a folder or one file."""
    path = os.fspath(path)
    require_file(path)
    crs, z_unit = getattr(reading, f"{date}_crs"), getattr(reading, f"{date}_z_unit")
    found = _sorted_files(path, date, reading)
    dsm: Dsm | None = None
    if found["dsm"]:
        tiles = _one_layer(found["dsm"], "DSM", f"--{date}-dsm")
        dsm = Dsm(tiles, crs, reading.nodata, reading.cell_size_m, reading.bidx, z_unit=z_unit)
    elif found["cloud"]:
        dsm = _cloud(list(found["cloud"]), date, reading, coloured=not found["ortho"])
    ortho: Ortho | None = None
    if found["ortho"]:
        tiles = _one_layer(found["ortho"], "orthophoto", f"--{date}-ortho")
        bands = getattr(reading, f"{date}_bands") or reading.bands
        ortho = Ortho(tiles, crs, None if dsm else reading.nodata, reading.cell_size_m, bands=bands)
    elif isinstance(dsm, Cloud):
        ortho = dsm.image
    elif found["cloud"]:
        ortho = _image_beside_a_dsm(list(found["cloud"]), date, reading)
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


def _cloud(files: list[str], date: Date, reading: Reading, coloured: bool) -> Cloud:
    if len(files) > 1:
        _one_layer({file: _extent(file) for file in files}, "point cloud", f"--{date}-dsm")
    crs, z_unit = getattr(reading, f"{date}_crs"), getattr(reading, f"{date}_z_unit")
    colours = points.colours_of(files) if coloured else ()
    return Cloud(tuple(files), crs, cell_size_m=reading.cell_size_m, z_unit=z_unit, colours=colours)


def _image_beside_a_dsm(files: list[str], date: Date, reading: Reading) -> Ortho | None:
    """The survey is complete without the cloud, so one that cannot be used does not stop it."""
    try:
        cloud = _cloud(files, date, reading, coloured=True)
        return cloud.image if cloud.colours and cloud.z_unit_m else None  # gridding will need the unit
    except InputError as error:
        log.info("%s Its colours are left out.", error)
        return None


def warn_if_in_pixels(layer: Layer) -> None:
    if not layer.grid.georeferenced:
        warn(
            f"{layer.name} has no georeferencing: its cells are taken to be {layer.grid.cell_m:g} m "
            "(--cell-size), and positions are in pixels."
        )


def _sorted_files(path: str, date: Date, reading: Reading) -> dict[str, dict]:
    """The files of each role, with their grids. The user's flags override what is found."""
    named = {role: getattr(reading, f"{date}_{role}") for role in ("dsm", "ortho")}
    crs = getattr(reading, f"{date}_crs")
    rasters, clouds = _files(path)
    sources = []
    for file in rasters:
        try:
            sources.append(Source(file, crs, reading.nodata, reading.cell_size_m))
        except InputError as error:
            if not named["dsm"]:  # it may be the DSM, still being copied
                raise
            warn(f"{error} It is left out.")
    found: dict[str, dict] = {role: {} for role in ("dsm", "ortho", "terrain", "other")} | {
        "cloud": dict.fromkeys(clouds)
    }
    if os.path.isdir(path):
        judged = roles.roles_in(path, sources, reading.bidx, bool(clouds))
    else:
        judged = {source: roles.role_of(source, reading.bidx) for source in sources}
    for source, role in judged.items():
        found[role][source.name] = source.grid
    for role, name in named.items():
        if name:
            inside = os.path.join(path, name)
            files, clouds = _files(inside if os.path.exists(inside) else os.fspath(name))
            found[role] = {file: Source(file, crs).grid for file in files}
            other = "ortho" if role == "dsm" else "dsm"
            if not named[other]:  # one file is not both
                chosen = set(map(os.path.realpath, files))
                found[other] = {key: grid for key, grid in found[other].items() if os.path.realpath(key) not in chosen}
            found["cloud"] = dict.fromkeys(clouds) if role == "dsm" else found["cloud"]
    return found


def _files(path: str) -> tuple[list[str], list[str]]:
    """The rasters and the clouds."""
    require_file(path)
    folder, files = Path(path), [path]
    if folder.is_dir():
        inner = [sub for sub in sorted(folder.iterdir()) if sub.is_dir() and roles.words(sub.name) & _SUBFOLDER_WORDS]
        project = [file for pattern in _PROJECT_FILES for file in sorted(folder.glob(pattern))]
        files = [
            str(file)
            for file in project or (file for parent in (folder, *inner) for file in sorted(parent.iterdir()))
            if file.suffix.lower() in RASTER_SUFFIXES + points.SUFFIXES and not file.name.startswith(".")
        ]
        files = [file for file in files if not (file.lower().endswith(".png") and records.read(file))]  # our overviews
    clouds = [file for file in files if file.lower().endswith(points.SUFFIXES)]
    return [file for file in files if not file.lower().endswith(points.SUFFIXES)], clouds


def _extent(cloud: str) -> Grid:
    west, south, east, north = points.read_header(cloud).bounds
    cell = max(east - west, north - south, 1e-9) / 1000
    width, height = (max(1, round(side / cell)) for side in (east - west, north - south))
    return Grid(None, Affine(cell, 0, west, 0, -cell, north), width, height)


def _one_layer(grids: dict[str, Grid], what: str, flag: str) -> tuple[str, ...]:
    if rivals := roles.overlapping(grids):
        raise InputError(f"{rivals[0]} and {rivals[1]} could both be the {what}. Name the right one with {flag}.")
    return tuple(grids)
