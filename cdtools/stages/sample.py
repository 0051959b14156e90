"""Reading a window of a pair as the arrays that models take (see `core.features`)."""

from collections.abc import Collection

import numpy as np

from cdtools.core.features import Sample
from cdtools.survey.grid import Grid
from cdtools.survey.layer import Dsm, Ortho
from cdtools.survey.pair import Pair
from cdtools.survey.resample import warp

COARSE_CELL_M = 2.1


def layers_of(pair: Pair) -> dict[str, Dsm | Ortho]:
    """A pair's layers under the names that a sample uses."""
    named = {
        "before_dsm": pair.before.dsm,
        "after_dsm": pair.after.dsm,
        "before_image": pair.before.ortho,
        "after_image": pair.after.ortho,
    }
    return {name: layer for name, layer in named.items() if layer}


def read(pair: Pair, names: Collection[str], grid: Grid) -> Sample:
    layers = {name: layer for name, layer in layers_of(pair).items() if name in names}
    dsms = {name: layer for name, layer in layers.items() if isinstance(layer, Dsm)}
    sample = {name: read_image(layer, grid) for name, layer in layers.items() if isinstance(layer, Ortho)}
    coarsest = max(dsms.values(), key=lambda dsm: dsm.detail_m, default=None)
    if coarsest and coarsest.detail_m > max(COARSE_CELL_M, grid.cell_m):
        # Detail that only one date shows would all look like change, so both are seen at the coarser cell.
        lattice = pair.before.main.grid.with_cell(coarsest.detail_m)
        coarse = lattice.window(lattice.cover(grid)).padded(1)
        return sample | {
            name: warp(dsm.read_bands(coarse, "bilinear"), coarse, grid, "bilinear")[0] for name, dsm in dsms.items()
        }
    return sample | {name: dsm.read(grid) for name, dsm in dsms.items()}


def read_image(ortho: Ortho, grid: Grid) -> np.ndarray:
    """Red, green, blue and NIR. Green stands in for a missing blue, and a missing NIR is NaN."""
    bands = dict(zip(ortho.colours, ortho.read_bands(grid), strict=True))
    nir = bands["nir"] if "nir" in bands else np.full(grid.shape, np.nan, np.float32)
    return np.stack([bands["red"], bands["green"], bands.get("blue", bands["green"]), nir])
