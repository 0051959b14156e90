"""Reading a window of a pair as the arrays that models take (see `core.features`)."""

from collections.abc import Collection, Iterable
from operator import attrgetter

import numpy as np

from cdtools.core.features import Sample
from cdtools.survey.grid import Grid
from cdtools.survey.layer import Dsm, Layer, Ortho
from cdtools.survey.pair import Pair
from cdtools.survey.resample import warp

_COARSE_CELL_M = 2.1


def layers_of(pair: Pair) -> dict[str, Dsm | Ortho]:
    """A pair's layers under the names that a sample uses."""
    named = {
        "before_dsm": pair.before.dsm,
        "after_dsm": pair.after.dsm,
        "before_image": pair.before.ortho,
        "after_image": pair.after.ortho,
    }
    return {name: layer for name, layer in named.items() if layer}


def too_coarse(layers: Iterable[Layer]) -> Layer | None:
    """The coarsest of some layers, if its cells are too large to show a house."""
    return max((layer for layer in layers if layer.detail_m > _COARSE_CELL_M), key=attrgetter("detail_m"), default=None)


def read(pair: Pair, names: Collection[str], grid: Grid) -> Sample:
    layers = {name: layer for name, layer in layers_of(pair).items() if name in names}
    dsms = {name: layer for name, layer in layers.items() if isinstance(layer, Dsm)}
    sample = {name: read_image(layer, grid) for name, layer in layers.items() if isinstance(layer, Ortho)}
    if (coarsest := too_coarse(dsms.values())) and coarsest.detail_m > grid.cell_m:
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
