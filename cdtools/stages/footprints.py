"""Joining changes to the user's building register."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import shapely
from rasterio import features
from rasterio.windows import Window

from cdtools.kinds import Kind, is_change
from cdtools.messages import warn
from cdtools.stages.changes import WorkList
from cdtools.survey.grid import Grid, on_earth
from cdtools.survey.labels import Labels, open_labels
from cdtools.survey.source import RASTER_SUFFIXES
from cdtools.survey.vectors import Columns, Polygons, boxes, plain

STATUS = "register"
STATUSES = {
    "missing": "stands, and is not listed",
    "extension": "adjoins a listed building",
    "obsolete": "demolished, and still listed",
    "listed": "stands, and is listed",
    "unlisted": "demolished, and not listed",
}
LACKED = ("missing", "extension")

_LISTED_SHARE = 0.5
_ADJOINING_M = 1.0  # a roof's outline and a register's walls seldom meet exactly


class Register:
    """Footprints as polygons, closed lines or points in a vector file, or as the set cells of a mask."""

    def __init__(self, path: str, scene: Grid) -> None:
        self._path, self._scene = path, scene
        self._mask = open_labels(path, scene) if path.lower().endswith(RASTER_SUFFIXES) else None
        self._polygons = Polygons(path, scene.crs, _bounds(scene))

    @property
    def files(self) -> list[str]:
        return (self._mask.source if self._mask else self._polygons).files

    def check(self) -> None:
        """Read it now, so that a bad file stops a job before the long part."""
        if self._mask:
            return
        if on_earth(self._scene.crs) and not self._polygons.declared_crs:
            warn(f"{self._path} declares no CRS, so it is taken to be in that of the surveys.")
        if not len(self._polygons.ids):
            warn(f"{self._path} has no building in the surveyed area, so it lacks them all. Is its CRS right?")

    def join(self, changes: WorkList) -> Columns:
        """Each change's status, the share of it that is listed, and the fields of the building that covers most."""
        polygons = changes.polygons
        buildings = self._traced(self._mask, polygons) if self._mask else self._buildings
        reach = _ADJOINING_M / self._scene.cell_m * abs(self._scene.file_transform.determinant) ** 0.5
        owners, near = shapely.STRtree(buildings).query(polygons, "dwithin", reach)
        common = shapely.intersection(polygons[owners], buildings[near])
        # An address point has no area, and lists all of the change that it lies in.
        shares = np.where(
            shapely.get_dimensions(buildings[near]) == 0,
            ~shapely.is_empty(common),
            shapely.area(common) / shapely.area(polygons[owners]),
        )
        share = np.minimum(np.bincount(owners, shares, len(polygons)), 1.0)
        order = np.lexsort((shapely.distance(polygons[owners], buildings[near]), -shares))
        matched, first = np.unique(owners[order], return_index=True)
        best = np.full(len(polygons), -1)
        best[matched] = near[order][first]

        gone, listed = changes.columns["kind"] == Kind.DEMOLISHED.label, share >= _LISTED_SHARE
        cases = {"obsolete": gone & listed, "unlisted": gone, "listed": listed, "extension": best >= 0}
        status = np.select(list(cases.values()), list(cases), "missing").astype(object)
        columns = {STATUS: status, "register_share": share.round(2)}
        fields = {} if self._mask else {"fid": self._polygons.ids} | self._polygons.table[1]
        for name, column in fields.items():
            joined = np.full(len(polygons), None)
            joined[matched] = _as_text(plain(column[best[matched]]))
            columns[f"building_{name.lower()}"] = joined
        return columns

    @cached_property
    def _buildings(self) -> np.ndarray:
        shapes = self._polygons.table[0].copy()
        drawn = shapely.get_dimensions(shapes) == 1  # as CAD files have them
        shapes[drawn] = shapely.build_area(shapes[drawn])
        broken = ~shapely.is_valid(shapes)
        shapes[broken] = shapely.make_valid(shapes[broken])
        return shapes

    def _traced(self, mask: Labels, polygons: np.ndarray) -> np.ndarray:
        """The mask around the changes, as polygons that do not overlap."""
        scene, shapes = self._scene, []
        for row, col, height, width in boxes(polygons, scene).tolist():
            grid = scene.window(Window(col, row, width, height)).padded(scene.cells(_ADJOINING_M) + 1)
            marked = is_change(mask.codes(grid))
            to_file = scene.file_transform @ ~scene.transform @ grid.transform
            traced = features.shapes(marked.view(np.uint8), marked, transform=to_file)
            shapes += [shapely.geometry.shape(shape) for shape, _ in traced]
        return shapely.get_parts(shapely.union_all(shapes))


def _bounds(grid: Grid) -> tuple[float, float, float, float]:
    corners = grid.corners(grid.file_transform)
    return shapely.multipoints(corners).bounds


def _as_text(values: Iterable[object]) -> list[str | None]:
    """Whole numbers are read as floats from a column that has a null."""
    return [
        None if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)
        for value in values
    ]
