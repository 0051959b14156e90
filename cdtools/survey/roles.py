"""What each file of a survey is, by content first and name second."""

import os
import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from cdtools.survey.geotiff import CONTENT_TAG
from cdtools.survey.grid import Grid
from cdtools.survey.source import Source

DSM_WORDS = {"dsm", "dom", "bdom", "mns", "mds", "surface"}
ORTHO_WORDS = {"ortho", "orthophoto", "orthomosaic", "mosaic", "dop", "rgb", "rgbi", "cir", "image", "pan"}
_TERRAIN_WORDS = {"dtm", "dgm", "mnt", "mdt", "terrain", "bareearth"}
_DERIVED_WORDS = {
    *("ndsm", "ndom", "chm", "mnh", "hillshade", "slope", "aspect", "ndvi", "intensity", "density"),
    *("mask", "truth", "label", "labels", "buildings", "footprints", "preview", "thumbnail"),
}
_TILE_OVERLAP = 0.35  # tiles may share a buffer; two versions of one layer share most of their ground
_SOME_WALLS = 0.001


def words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+", os.path.splitext(os.path.basename(name))[0].lower()))


def role_of(source: Source, bidx: int | None, folder: str = "") -> str:
    """dsm, ortho, terrain or other, for one file alone. `folder` is the subfolder of its survey that it is in."""
    named = words(source.name)
    named |= set() if named & DSM_WORDS else words(folder)
    if content := source.tags.get(CONTENT_TAG):
        return content if content in ("dsm", "ortho") else "other"
    if source.palette or (source.count >= 3 and (bidx is None or source.dtype == np.uint8)):
        return "ortho"
    if named & _TERRAIN_WORDS and not named & DSM_WORDS:
        return "terrain"
    if source.dtype == np.uint8 and not named & (DSM_WORDS - {"dom"}):
        return "ortho" if np.unique(source.sample).size > 16 else "other"
    return "ortho" if source.dtype.kind == "u" and named & ORTHO_WORDS and not named & DSM_WORDS else "dsm"


def roles_in(survey: str, sources: Sequence[Source], bidx: int | None, has_cloud: bool) -> dict[Source, str]:
    """The role of each raster in a survey's folder, each judged beside the others."""
    members = {os.path.abspath(file) for source in sources for file in source.files[1:]}
    roles = {
        source: role_of(source, bidx, os.path.relpath(os.path.dirname(source.name), survey))
        for source in sources
        if os.path.abspath(source.name) not in members  # a VRT's tiles
    }
    plain = [source for source in roles if not words(source.name) & _DERIVED_WORDS]
    for source in roles.keys() - plain:
        alike = [other.grid for other in plain if roles[other] == roles[source]]
        if not _is_next_tile(source.grid, alike):  # such as north_slope.tif
            roles[source] = "other"

    heights = [source for source, role in roles.items() if role == "dsm"]
    if has_cloud or overlapping({source.name: source.grid for source in heights}):
        bare = [source for source in heights if wall_share(source) < _SOME_WALLS]
        if len(bare) < len(heights) and not overlapping({source.name: source.grid for source in heights}):
            bare = []  # fields among the tiles of a town
        if has_cloud or len(bare) < len(heights):
            roles |= {source: "terrain" for source in bare if not words(source.name) & DSM_WORDS}

    if has_cloud or any(source.grid.georeferenced for source, role in roles.items() if role in ("dsm", "ortho")):
        roles |= {source: "other" for source in roles if not source.grid.georeferenced}  # snapshots beside the data
    return roles


def wall_share(source: Source) -> float:
    """The share of cells at which the surface jumps. A terrain model has almost none."""
    steps = np.concatenate([np.abs(np.diff(patch[0])).ravel() for patch in source.patches()])
    return int(np.sum(steps > 2 + source.grid.cell_m)) / max(1, int(np.sum(steps == steps)))


def looks_like_terrain(source: Source, other_date: Source) -> bool:
    """Whether a raster that is not called a DSM has no walls where the other date has a town's."""
    if words(source.name) & DSM_WORDS or source.tags.get(CONTENT_TAG):
        return False
    return wall_share(source) < _SOME_WALLS and wall_share(other_date) > 4 * _SOME_WALLS


def overlapping(grids: dict[str, Grid]) -> tuple[str, str] | None:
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


def _is_next_tile(grid: Grid, tiles: list[Grid]) -> bool:
    if not any(grid.offset_in(tile) and grid.gap_m(tile) == 0 for tile in tiles):
        return False
    return not any(overlapping({"new": grid, "old": tile}) for tile in tiles)
