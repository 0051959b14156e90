"""The truth about a scene, or its footprints: a raster or polygons, read on the scene's grids."""

from dataclasses import dataclass, replace

import numpy as np

from cdtools.errors import InputError
from cdtools.survey.classes import Classes, laid_over
from cdtools.survey.grid import Grid
from cdtools.survey.vectors import POLYGON_SUFFIXES, Polygons


@dataclass(frozen=True)
class Labels:
    source: Classes | Polygons
    scene: Grid

    def codes(self, grid: Grid) -> np.ndarray:
        if isinstance(self.source, Classes):
            return self.source.codes(laid_over(grid, self.scene, self.source.grid))
        if not self.scene.georeferenced:  # then polygons are in pixels, as `vectorize` writes them
            grid = replace(grid, transform=~self.scene.transform @ grid.transform)
        return self.source.codes(grid)


def open_labels(path: str, scene: Grid, nodata: float | None = None) -> Labels:
    if path.lower().endswith(POLYGON_SUFFIXES):
        return Labels(Polygons(path, scene.crs), scene)
    classes = Classes((path,), nodata=nodata)
    grid = classes.grid
    if grid.georeferenced and scene.georeferenced:
        if not scene.overlap(grid):
            raise InputError(f"{path} does not overlap the scene that it labels.")
    elif abs(grid.width * scene.height / (grid.height * scene.width) - 1) > 0.01:
        raise InputError(
            f"{path} is {grid.width} x {grid.height} and its scene {scene.width} x {scene.height}, "
            "and without georeferencing they cannot be laid over each other."
        )
    return Labels(classes, scene)
