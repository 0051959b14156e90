"""`report`: any result as `report.html` and `overview.png`."""

import math
from pathlib import Path

import numpy as np
import shapely
from affine import Affine

from cdtools.errors import InputError
from cdtools.kinds import UNKNOWN
from cdtools.messages import warn
from cdtools.report import overview, page
from cdtools.report.content import Content
from cdtools.report.gallery import BlockPictures, Gallery, Painter
from cdtools.report.origins import Origins
from cdtools.settings import MIN_AREA_M2, PathArg, Writing
from cdtools.stages import changes, heights, listing, predict
from cdtools.stages.changes import WorkList
from cdtools.stages.inputs import pair_behind
from cdtools.stages.summary import summarised
from cdtools.stages.vectorize import changes_in
from cdtools.survey import records, vectors
from cdtools.survey.blocks import Block, run_blocks, run_each
from cdtools.survey.classes import Classes
from cdtools.survey.discovery import warn_if_in_pixels
from cdtools.survey.grid import Grid
from cdtools.survey.job import Job, companion, destination, running
from cdtools.survey.outputs import Outputs
from cdtools.survey.pair import Pair

PAGE, PICTURE = "report.html", "overview.png"
_BARE_CELLS = 4096  # the side of a map that has no raster behind it


@running()
def write_report(path: PathArg, output: PathArg | None = None, *, writing: Writing = Writing()) -> Path:
    """Write `report.html` and `overview.png` from a class raster, a work list, or a folder of results."""
    origins = Origins(_result_in(Path(path)))
    target = destination(output, PAGE, (".html",), read=origins.path)
    is_list = origins.path.suffix.lower() in records.VECTOR_SUFFIXES
    work_list, raster = (origins.path, origins.raster) if is_list else (origins.work_list, origins.path)
    classes = Classes((str(raster),), cell_size_m=origins.cell_size_m, offline=is_list) if raster else None
    if classes and not origins.chain:
        warn_if_in_pixels(classes)
    pair = pair_behind(origins.path)
    picture = companion(target.with_name(target.name.replace(f".{PAGE}", ".html")), PAGE, PICTURE)
    layers = ({"classes": classes} if classes else {}) | (pair.layers if pair else {})
    job = Job("report", [target, picture], writing, {}, layers, [work_list] if work_list else [])
    if job.is_done():
        return target

    with job.outputs() as outputs:
        scene = classes.grid if classes else pair.grid if pair else _grid_around(origins.path)
        if classes and not work_list:
            found = WorkList.of(changes_in(classes, pair, origins.min_area_m2))
        else:
            found = WorkList.read(work_list or origins.path, scene.crs)
            found = found.where(shapely.area(found.polygons) > 0)  # an editor may leave a row with no outline
        if not pair:
            warn(f"The surveys behind {origins.path.name} are not at hand, so the report has no pictures of them.")
        grid = changes.region_grid(scene, MIN_AREA_M2)
        gallery, known_cells = _survey(grid, found, pair, classes)
        compared_m2 = known_cells * grid.cell_area_m2 if classes else None
        whole, aoi = (pair.before.main.grid, pair.aoi) if pair else (scene, None)
        summary = summarised(found, whole, aoi, compared_m2, origins.model)
        summary["warnings"] = list(dict.fromkeys([*origins.warnings, *outputs.warnings]))
        write(outputs, target, picture, Content(found, gallery, summary, origins.registration, origins.surveys))
    return target


def write(outputs: Outputs, page_file: Path, picture_file: Path, content: Content) -> None:
    writers = [(page.write, outputs.path(page_file)), (overview.write, outputs.path(picture_file))]
    list(run_each(writers, lambda writer: writer[0](writer[1], content), "report"))


def _result_in(path: Path) -> Path:
    if not path.is_dir():
        return path
    names = (listing.NAME, predict.NAME, predict.NAME.replace(".tif", ".npz"))
    if found := next((path / name for name in names if (path / name).is_file()), None):
        return found
    raise InputError(f"{path} holds no {listing.NAME} or {predict.NAME}. Name the result's file.")


def _survey(grid: Grid, found: WorkList, pair: Pair | None, classes: Classes | None) -> tuple[Gallery, int]:
    """One pass over the scene for its pictures, and for how many of its cells are known."""
    boxes = vectors.boxes(found.polygons, grid)

    def work(block: Block) -> tuple[BlockPictures | None, int]:
        top_left, bottom_right = np.transpose(block.window.toranges())
        first, last = np.maximum(boxes[:, :2], top_left), np.minimum(boxes[:, :2] + boxes[:, 2:], bottom_right)
        inside = np.hstack([first, last - first])[(last > first).all(axis=1)].tolist()
        known = np.count_nonzero(classes.codes(grid.window(block.window)) != UNKNOWN) if classes else 0
        return Painter(pair, grid).paint(block, {}, block.grid, inside) if pair else None, int(known)

    results = [result for _, result in run_blocks(grid, work, "report", heights.margin_cells(grid))]
    return Gallery.of(grid, [pictures for pictures, _ in results if pictures]), sum(known for _, known in results)


def _grid_around(work_list: Path) -> Grid:
    """For a list that has been parted from its rasters."""
    listed = vectors.Polygons(str(work_list), None)
    polygons = listed.table[0]
    west, south, east, north = shapely.total_bounds(polygons) if len(polygons) else (0, 0, 1, 1)
    cell = max(east - west, north - south) / _BARE_CELLS
    width, height = (math.ceil(side / cell) for side in (east - west, north - south))
    return Grid.of(listed.declared_crs, Affine(cell, 0, west, 0, -cell, north), width, height).padded(_BARE_CELLS // 20)
