"""Polygons in and out."""

import csv
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from rasterio import features, warp
from rasterio.crs import CRS

from cdtools.errors import InputError, OutputError
from cdtools.kinds import CHANGES, Kind
from cdtools.messages import warn
from cdtools.survey import gdal, records
from cdtools.survey.grid import Grid, on_earth
from cdtools.survey.outputs import Outputs
from cdtools.survey.source import parse_crs, require_file

POLYGON_SUFFIXES = (".gpkg", ".geojson", ".shp", ".fgb")
LAYER = "changes"


def write(outputs: Outputs, target: Path, crs: CRS | None, polygons: np.ndarray, fields: dict[str, np.ndarray]) -> None:
    """Write a GeoPackage, GeoJSON or CSV, by the target's suffix. NaN is written as null."""
    path, record = outputs.path(target), outputs.record(target)
    if target.suffix.lower() == ".gpkg":
        from pyogrio import errors, raw

        try:
            raw.write(
                str(path.absolute()),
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
        except (errors.DataSourceError, errors.DataLayerError) as error:
            raise OutputError(f"{target} cannot be written ({error}).") from error
        return
    columns = ([value if value == value else None for value in column.tolist()] for column in fields.values())
    rows = [dict(zip(fields, values, strict=True)) for values in zip(*columns, strict=True)]
    with path.open("w", encoding="utf-8", newline="") as file:
        if target.suffix.lower() == ".csv":
            table = csv.DictWriter(file, [*fields, "x", "y", "WKT"])
            table.writeheader()
            for row, polygon in zip(rows, polygons, strict=True):
                x, y = polygon.point_on_surface().coords[0]
                table.writerow(row | {"x": x, "y": y, "WKT": polygon.wkt})
            return
        if not on_earth(crs):
            warn(f"With no CRS to convert from, {target} is not in longitude and latitude, as GeoJSON should be.")
        shapes = shapely.orient_polygons(reprojected(polygons, crs, CRS.from_epsg(4326)))  # RFC 7946
        members = [
            {"type": "Feature", "properties": row, "geometry": shape.__geo_interface__}
            for row, shape in zip(rows, shapes, strict=True)
        ]
        json.dump({"type": "FeatureCollection", "name": LAYER, records.KEY: record, "features": members}, file)


def reprojected(polygons: np.ndarray, source: CRS | None, target: CRS | None) -> np.ndarray:
    if not (on_earth(source) and on_earth(target) and len(polygons)) or source == target:
        return polygons
    with gdal.failing_as(InputError, "The polygons lie outside the CRS that they declare"):
        return shapely.transform(polygons, lambda xy: np.column_stack(warp.transform(source, target, *xy.T)))


@dataclass(frozen=True)
class Polygons:
    """The first layer of a vector file, in a raster's CRS. A `kind` field gives each polygon's code."""

    path: str
    crs: CRS | None

    @property
    def files(self) -> list[str]:
        return [self.path]

    @cached_property
    def table(self) -> tuple[np.ndarray, dict[str, Any]]:
        from pyogrio import errors, raw

        require_file(self.path)
        try:
            meta, _, geometry, columns = raw.read(self.path, layer=0, force_2d=True)
        except (errors.DataSourceError, errors.DataLayerError) as error:
            raise InputError(f"{self.path} is not a readable vector file ({error}).") from error
        if geometry is None:
            raise InputError(f"{self.path} has no polygons.")
        polygons = reprojected(shapely.from_wkb(geometry), parse_crs(meta["crs"]) if self.crs else None, self.crs)
        return polygons, dict(zip(meta["fields"], columns, strict=True))

    @cached_property
    def kinds(self) -> Sequence[int]:
        polygons, fields = self.table
        names = {name: kind for kind in CHANGES for name in (kind.label, str(kind.value))}
        return [names.get(str(name).lower(), Kind.CHANGED) for name in fields.get("kind", polygons)]

    @cached_property
    def _index(self) -> shapely.STRtree:
        return shapely.STRtree(self.table[0])

    def codes(self, grid: Grid) -> np.ndarray:
        corners = [grid.transform @ (col, row) for col in (0, grid.width) for row in (0, grid.height)]
        near = np.sort(self._index.query(shapely.multipoints(corners)))
        codes = np.zeros(grid.shape, np.uint8)
        if near.size:
            shapes = [(self.table[0][index], int(self.kinds[index])) for index in near]
            features.rasterize(shapes, out=codes, transform=grid.transform)
        return codes
