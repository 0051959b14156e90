"""Masks, class rasters, probabilities and labels, however they are coded, read as the codes of `change.tif`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from affine import Affine
from rasterio.windows import Window

from cdtools.errors import InputError
from cdtools.kinds import CHANGED, UNKNOWN, Kind
from cdtools.survey.blocks import Block, run_blocks
from cdtools.survey.geotiff import CONTENT_TAG
from cdtools.survey.grid import Grid
from cdtools.survey.layer import Layer
from cdtools.survey.source import Source

# kinds: 1 to 5 as in change.tif. levels: 1 and 2 as in candidates.tif. mask: 1 is set. In those three,
# 255 is unknown. white: bright is set, as in a PNG or JPEG. probability: a half or more is set.
Coding = Literal["kinds", "levels", "mask", "white", "probability"]
_STORED: dict[str, Coding] = {"kinds": "kinds", "levels": "levels", "mask": "mask", "probability": "probability"}


@dataclass(frozen=True)
class Classes(Layer):
    """`given_coding` settles what one file alone may not show, such as 255 in a tile with no change."""

    given_coding: Coding | None = None

    @property
    def content(self) -> str | None:
        """What cdtools says that it stored, if cdtools wrote the file."""
        return self.sources[0].tags.get(CONTENT_TAG)

    @cached_property
    def coding(self) -> Coding:
        if self.given_coding:
            return self.given_coding
        content = self.content
        if content and content not in _STORED:
            raise InputError(f"{self.name} holds {content}, not a mask or classes. ndvi-mask or predict makes those.")
        return _STORED[content] if content else _coding_of(self.histogram, self.name)

    @cached_property
    def histogram(self) -> np.ndarray:
        """How many cells hold each of 0 to 255; then how many a fraction; then how many anything else."""

        def count(block: Block) -> np.ndarray:
            values = self.read(block.grid)
            values = values[(values != 0) & (values == values)]
            whole = (values == np.rint(values)) & (values > 0) & (values < 256)
            bins = np.where(whole, values, np.where((values > 0) & (values < 1), 256, 257))
            return np.bincount(bins.astype(np.intp), minlength=258)

        return np.sum([counts for _, counts in run_blocks(self.grid, count, "reading classes")], axis=0)

    def codes(self, grid: Grid) -> np.ndarray:
        """Uint8 codes. Levels keep their values; any other sort of mask reads as CHANGED."""
        values = self.read(grid)
        unknown = np.isnan(values)
        if self.coding in ("white", "probability"):
            codes = (values >= (128 if self.coding == "white" else 0.5)).view(np.uint8) * np.uint8(Kind.CHANGED)
        else:
            np.copyto(values, 0, where=unknown)
            codes = values.astype(np.uint8)
            unknown |= codes == UNKNOWN
            codes = (codes > 0) * CHANGED if self.coding == "mask" else np.minimum(codes, CHANGED)
        np.copyto(codes, UNKNOWN, where=unknown)
        return codes

    def coded(self, coding: Coding) -> Self:
        return replace(self, given_coding=coding)

    def _window(self, source: Source, window: Window) -> np.ndarray:
        if source.count >= 3 and not self.bidx:
            values = source.read(window, (1, 2, 3)).max(axis=0, keepdims=True)
        else:
            values = super()._window(source, window)
        if source.nodata == 0 and self.nodata is None:  # a transparent background, as gdal_rasterize leaves
            inside = source.grid.clip(window)
            if inside:
                part = Window(
                    inside.col_off - window.col_off, inside.row_off - window.row_off, inside.width, inside.height
                )
                np.nan_to_num(values[0][part.toslices()], copy=False)
        if source.palette and source.palette[0][:3] == (255, 255, 255) and source.palette[1][:3] == (0, 0, 0):
            values = 1 - values  # a black and white picture whose first colour is white
        return values


def shared_coding(layers: Iterable[Classes], name: str) -> Coding:
    """What the values of a whole set of labels mean: one tile may hold too few of them to tell."""
    return _coding_of(np.sum([layer.histogram for layer in layers], axis=0), name)


def _coding_of(histogram: np.ndarray, name: str) -> Coding:
    if histogram[257]:
        raise InputError(
            f"{name} is not a mask, classes or probabilities: it has values beyond 0 to 255, or fractions over 1."
        )
    if histogram[256]:
        return "probability"
    if histogram[128:255].any() or not histogram[1:128].any():
        if histogram[48:208].sum() > 0.5 * histogram[:256].sum():
            raise InputError(
                f"{name} looks like a picture, not a mask: most of its values are neither dark nor bright."
            )
        return "white"
    return "kinds" if histogram[2:6].any() and not histogram[6:128].any() else "mask"


def laid_over(grid: Grid, scene: Grid, label: Grid) -> Grid:
    """A grid of a scene, restated for a label that covers the same extent but is not placed on the map."""
    if label.georeferenced and scene.georeferenced:
        return grid
    to_label = label.transform @ Affine.scale(label.width / scene.width, label.height / scene.height)
    return Grid(label.crs, to_label @ ~scene.transform @ grid.transform, grid.width, grid.height, label.unit_m)
