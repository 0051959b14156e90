"""How each sort of raster is stored."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.io import DatasetWriter

from cdtools.errors import UsageError
from cdtools.kinds import COLOURS, Kind
from cdtools.survey.blocks import TILE_CELLS
from cdtools.survey.grid import Grid


@dataclass(frozen=True)
class Style:
    """`content` is stored as a tag, so that later stages need not guess what the values mean."""

    content: str
    dtype: str
    nodata: float
    bands: tuple[str, ...] = ("",)
    unit: str = ""
    palette: Mapping[Any, tuple[int, int, int, int]] | None = None


CONTENT_TAG = "CDTOOLS_CONTENT"

HEIGHTS = Style("dsm", "float32", np.nan, unit="metre")
DIFFERENCE = Style("difference", "float32", np.nan, unit="metre")
SCALED_DIFFERENCE = Style("scaled difference", "float32", np.nan)
PROBABILITY = Style("probability", "float32", np.nan)
VARIANCE = Style("variance", "float32", np.nan)
MASK = Style("mask", "uint8", Kind.UNKNOWN)
LEVELS = Style("levels", "uint8", Kind.UNKNOWN)
KINDS = Style("kinds", "uint8", Kind.UNKNOWN, palette=COLOURS)


def image_style(colours: tuple[str, ...], deep: bool) -> Style:
    """Zero is nodata, so `encode_image` keeps known cells above it."""
    return Style("ortho", "uint16" if deep else "uint8", 0, colours)


def encode_image(image: np.ndarray, style: Style) -> np.ndarray:
    """Bands with white at 1 as whole numbers. Sixteen bits leave room for NIR far brighter than white."""
    white = 255 if style.dtype == "uint8" else 4095
    return np.nan_to_num(np.clip(image * white + 0.5, 1, np.iinfo(style.dtype).max)).astype(style.dtype)


def create(path: Path, grid: Grid, style: Style, creation_options: Iterable[str] = ()) -> DatasetWriter:
    """Open a tiled, compressed GeoTIFF. `creation_options` are GDAL's, as KEY=VALUE."""
    options = {"tiled": "yes", "blockxsize": TILE_CELLS, "blockysize": TILE_CELLS, "bigtiff": "if_safer"}
    # Deflate for the small results that every program must open; Zstandard where writing time counts.
    small = style.dtype == "uint8" and len(style.bands) == 1
    options |= {"compress": "deflate", "zlevel": 1} if small else {"compress": "zstd", "zstd_level": 1}
    if len(style.bands) > 1:
        options["photometric"] = "rgb" if style.bands[:3] == ("red", "green", "blue") else "minisblack"
    for option in creation_options:
        key, equals, value = option.partition("=")
        if not (key and equals):
            raise UsageError(f"--co takes KEY=VALUE, not {option}.")
        if key.upper() in ("PROFILE", "TFW"):
            raise UsageError(
                f"--co {key} is not offered: a result is one file that carries its own position and lineage."
            )
        options[key.lower()] = int(value) if value.isdigit() else value
    file = rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=grid.width,
        height=grid.height,
        count=len(style.bands),
        dtype=style.dtype,
        nodata=float(style.nodata),
        crs=grid.crs,
        transform=grid.transform if grid.georeferenced else None,
        **options,
    )
    file.update_tags(**{CONTENT_TAG: style.content})
    file.descriptions = style.bands
    if style.unit:
        file.units = (style.unit,)
    if style.palette:
        file.write_colormap(1, {int(code): colour for code, colour in style.palette.items()})
    return file
