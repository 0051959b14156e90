"""Polygons in and out."""

import csv
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import shapely
from rasterio import features, warp
from rasterio.crs import CRS

from cdtools.errors import InputError, OutputError
from cdtools.kinds import CHANGES, Kind
from cdtools.messages import warn
from cdtools.survey import gdal, qgis, records
from cdtools.survey.aoi import transformed
from cdtools.survey.grid import Grid, on_earth
from cdtools.survey.outputs import Outputs
from cdtools.survey.source import parse_crs, require_file

POLYGON_SUFFIXES = (".gpkg", ".geojson", ".shp", ".fgb")
LAYER = "changes"
Columns = dict[str, np.ndarray]

_SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg")
_FORMULA = re.compile(r"\s*[-=+@]|[\t\r]")


def write(outputs: Outputs, target: Path, crs: CRS | None, polygons: np.ndarray, fields: Columns) -> None:
    """Write a GeoPackage, GeoJSON or CSV, by the target's suffix. NaN is written as null."""
    path, record = outputs.path(target), outputs.record(target)
    if target.suffix.lower() == ".gpkg":
        from pyogrio import errors, raw

        try:
            with gdal.vector_file(path) as name:
                raw.write(
                    name,
                    shapely.to_wkb(polygons),
                    list(fields.values()),
                    list(fields),
                    layer=LAYER,
                    driver="GPKG",
                    geometry_type="Polygon",
                    crs=crs.to_wkt() if crs else 'LOCAL_CS["Undefined Cartesian SRS",UNIT["metre",1]]',
                    dataset_metadata={records.TAG: json.dumps(record)},
                    dataset_options={"VERSION": "1.2"},  # later versions make GDAL before 3.7 warn
                )
                if "kind" in fields:
                    qgis.add_style(name, LAYER)
        except (errors.DataSourceError, errors.DataLayerError) as error:
            raise OutputError(f"{target} cannot be written ({error}).") from error
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        if target.suffix.lower() == ".csv":
            file.writelines(csv_lines(fields | places(polygons) | {"WKT": shapely.to_wkt(polygons, -1)}))
            return
        rows = [dict(zip(fields, row, strict=True)) for row in zip(*map(plain, fields.values()), strict=True)]
        if not on_earth(crs):
            warn(f"With no CRS to convert from, {target} is not in longitude and latitude, as GeoJSON should be.")
        shapes = shapely.orient_polygons(reprojected(polygons, crs, CRS.from_epsg(4326)))  # RFC 7946
        members = [
            {"type": "Feature", "properties": row, "geometry": shape.__geo_interface__}
            for row, shape in zip(rows, shapes, strict=True)
        ]
        json.dump({"type": "FeatureCollection", "name": LAYER, records.KEY: record, "features": members}, file)


def plain(column: np.ndarray) -> list[Any]:
    """A column as Python's values, with None for NaN."""
    return [value if value == value else None for value in column.tolist()]


def places(polygons: np.ndarray) -> Columns:
    """A point inside each polygon."""
    return dict(zip("xy", shapely.get_coordinates(shapely.point_on_surface(polygons)).T, strict=True))


def in_cells(polygons: np.ndarray, grid: Grid) -> np.ndarray:
    """From the coordinates that a grid's files carry to its columns and rows."""
    return transformed(~grid.file_transform, polygons)


def boxes(polygons: np.ndarray, grid: Grid) -> np.ndarray:
    """The row, column, height and width of the cells that hold each polygon."""
    bounds = shapely.bounds(in_cells(polygons, grid))
    first, last = np.floor(bounds[:, 1::-1]), np.ceil(bounds[:, :1:-1])
    return np.hstack([first, last - first]).astype(int)


def csv_lines(fields: Columns) -> list[str]:
    """The header and the rows. Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def inert(values: list[Any]) -> list[Any]:
        return [f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value for value in values]

    lines: list[str] = []
    table = csv.writer(SimpleNamespace(write=lines.append))
    table.writerow(inert(list(fields)))
    table.writerows(zip(*(inert(plain(column)) for column in fields.values()), strict=True))
    return lines


def reprojected(polygons: np.ndarray, source: CRS | None, target: CRS | None) -> np.ndarray:
    if not (on_earth(source) and on_earth(target) and len(polygons)) or source == target:
        return polygons
    with gdal.failing_as(InputError, "The polygons lie outside the CRS that they declare"):
        return shapely.transform(polygons, lambda xy: np.column_stack(warp.transform(source, target, *xy.T)))


@dataclass(frozen=True)
class Polygons:
    """A vector file's first layer of polygons, in a raster's CRS. A `kind` field gives each polygon's code.

    With `bounds`, in that CRS, only the features that reach into them are read.
    """

    path: str
    crs: CRS | None
    bounds: tuple[float, float, float, float] | None = None

    @property
    def files(self) -> list[str]:
        path = Path(self.path)
        if path.is_dir():
            return [str(file) for file in sorted(path.iterdir()) if file.is_file()]
        parts = _SHAPEFILE_PARTS if path.suffix.lower() == ".shp" else ()
        return [self.path, *(str(part) for suffix in parts if (part := path.with_suffix(suffix)).is_file())]

    @property
    def table(self) -> tuple[np.ndarray, dict[str, Any]]:
        return self._features[:2]

    @property
    def ids(self) -> np.ndarray:
        """The features' own numbers in their file."""
        return self._features[2]

    @property
    def declared_crs(self) -> CRS | None:
        return self._features[3]

    @cached_property
    def _features(self) -> tuple[np.ndarray, Columns, np.ndarray, CRS | None]:
        from pyogrio import errors, list_layers, raw, read_info

        require_file(self.path)
        try:
            with gdal.vector_file(self.path) as file:
                layers = [(name, sort) for name, sort in list_layers(file) if sort]
                if not layers:
                    raise InputError(f"{self.path} has no polygons.")
                layer, _ = min(layers, key=lambda each: "Polygon" not in each[1])
                bounds = self.bounds and self._in_own_crs(self.bounds, parse_crs(read_info(file, layer=layer)["crs"]))
                meta, ids, geometry, columns = raw.read(
                    file, layer=layer, force_2d=True, bbox=bounds, return_fids=True, datetime_as_string=True
                )
        except (errors.DataSourceError, errors.DataLayerError) as error:
            raise InputError(f"{self.path} is not a readable vector file ({error}).") from error
        declared = parse_crs(meta["crs"])
        polygons = reprojected(shapely.from_wkb(geometry, on_invalid="fix"), declared, self.crs)
        return polygons, dict(zip(meta["fields"], columns, strict=True)), ids, declared

    def _in_own_crs(self, bounds: tuple[float, ...], declared: CRS | None) -> tuple[float, ...]:
        box = shapely.box(*bounds)
        return reprojected(np.array([box.segmentize(box.length / 64)]), self.crs, declared)[0].bounds

    @cached_property
    def kinds(self) -> Sequence[int]:
        polygons, fields = self.table
        names = {name: kind for kind in CHANGES for name in (kind.label, str(kind.value))}
        return [names.get(str(name).lower(), Kind.CHANGED) for name in fields.get("kind", polygons)]

    @cached_property
    def _index(self) -> shapely.STRtree:
        return shapely.STRtree(self.table[0])

    def codes(self, grid: Grid) -> np.ndarray:
        corners = grid.corners(grid.transform)
        near = np.sort(self._index.query(shapely.multipoints(corners)))
        codes = np.zeros(grid.shape, np.uint8)
        if near.size:
            shapes = [(self.table[0][index], int(self.kinds[index])) for index in near]
            features.rasterize(shapes, out=codes, transform=grid.transform)
        return codes
