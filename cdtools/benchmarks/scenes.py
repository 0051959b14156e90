"""Scenes of any size to time on, made by mirroring real ones: flat synthetic rasters compress unfairly well."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from affine import Affine
from rasterio.windows import Window

from cdtools.settings import Reading, Simulation
from cdtools.stages.align import align
from cdtools.survey import geotiff
from cdtools.survey.blocks import split
from cdtools.survey.discovery import open_survey
from cdtools.survey.grid import Grid
from cdtools.survey.job import running
from cdtools.survey.layer import Layer, Ortho
from cdtools.training.simulation.pairs import sea_grid, simulate
from cdtools.training.simulation.world import CELL_M

_OFF_M = (1.3, -2.1)
_LARGEST_PATTERN_CELLS = 2048
_AS_DELIVERED = ("compress=deflate", "zlevel=1")


@running()
def build(folder: Path, side_m: float, given: Reading) -> int:
    """`before/` and `after/` on one grid, and `off.tif`: AFTER's DSM a few metres from where it belongs.

    Layers that are not given come from a simulated town. Returns the number of bands in the orthophotos.
    """
    simulation = Simulation(size_m=min(side_m, 512), changes_per_ha=1, sensors=("lidar",))
    town = simulate(folder / "town", simulation=simulation) / "pair-0001"
    grid = sea_grid(round(side_m / CELL_M))
    for role in ("dsm", "ortho"):
        before, after = (getattr(given, f"{date}_{role}") for date in ("before", "after"))
        paths = (before, after) if before and after else (town / f"before/{role}.tif", town / f"after/{role}.tif")
        aligned = align(paths[0], paths[1], folder / role)
        first, second = (open_survey(path, "before", Reading()).main for path in (paths[0], aligned))
        shared = first.grid.overlap(second.grid) or first.grid
        for date, layer in (("before", first), ("after", second)):
            places = {folder / date / f"{role}.tif": grid}
            if (date, role) == ("after", "dsm"):
                places[folder / "off.tif"] = replace(grid, transform=Affine.translation(*_OFF_M) @ grid.transform)
            pattern, style = _pattern(layer, shared.with_cell(CELL_M))
            for path, place in places.items():
                path.parent.mkdir(exist_ok=True)
                with geotiff.create(path, place, style, _AS_DELIVERED) as file:
                    for block in split(place):
                        file.write(_mirrored(pattern, block.window), window=block.window)
    return len(pattern)


def _pattern(layer: Layer, grid: Grid) -> tuple[np.ndarray, geotiff.Style]:
    sides = (min(side, _LARGEST_PATTERN_CELLS) for side in (grid.width, grid.height))
    values = layer.read_bands(grid.window(Window(0, 0, *sides)))
    if not isinstance(layer, Ortho):
        return values, geotiff.HEIGHTS
    style = geotiff.image_style(layer.colours, deep=False)
    return geotiff.encode_image(values, style), style


def _mirrored(pattern: np.ndarray, window: Window) -> np.ndarray:
    for axis, part in zip((1, 2), window.toslices(), strict=True):
        period = 2 * pattern.shape[axis]
        cells = np.arange(part.start, part.stop) % period
        pattern = pattern.take(np.minimum(cells, period - 1 - cells), axis)
    return pattern
