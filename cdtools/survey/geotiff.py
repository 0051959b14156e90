"""How each sort of raster is stored."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.io import DatasetWriter, MemoryFile

from cdtools.errors import UsageError
from cdtools.kinds import COLOURS, Kind
from cdtools.settings import Writing
from cdtools.survey import gdal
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
_NOT_OFFERED = {
    *("profile", "tfw", "streamable_output", "copy_src_mdd"),  # would part a result from its position or lineage
    *("tiling_scheme", "target_srs", "res", "extent"),  # would move it off BEFORE's grid
    *("driver", "strict", "src", "dst"),  # rasterio would take these for its own arguments
}
_LOSSY = {"jpeg", "webp", "jxl", "nbits", "discard_lsb", "max_z_error"}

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
    options |= {"compress": _compression(style), "zlevel": 1, "zstd_level": 1}
    if len(style.bands) > 1:
        options["photometric"] = "rgb" if style.bands[:3] == ("red", "green", "blue") else "minisblack"
    options |= _parsed(creation_options)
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
    file.update_tags(**{CONTENT_TAG: style.content}, AREA_OR_POINT="Point" if grid.pixel_is_point else "Area")
    file.descriptions = style.bands
    if style.unit:
        file.units = (style.unit,)
    if style.palette:
        file.write_colormap(1, {int(code): colour for code, colour in style.palette.items()})
    return file


def copy_as_cog(path: Path, target: Path, style: Style, creation_options: Iterable[str]) -> None:
    """Lay a GeoTIFF out as a COG. An overview of codes takes the commonest one, since a mean of them means nothing."""
    options = {"compress": _compression(style), "level": 1, "blocksize": TILE_CELLS, "bigtiff": "if_safer"}
    options |= {"overview_resampling": "mode" if _holds_codes(style) else "average", "copy_src_mdd": "yes"}
    given = _parsed(creation_options)
    if "compress" in given:
        del options["level"]
    rasterio.shutil.copy(path, target, driver="COG", **options | given)


def has_every_block(path: Path) -> bool:
    """Whether each block that a GeoTIFF lists, in its overviews too, lies within the file."""
    size = path.stat().st_size
    with rasterio.open(path) as file:
        height, width = file.block_shapes[0]
        return all(
            sum(
                int(file.get_tag_item(f"BLOCK_{item}_{col}_{row}", "TIFF", band, level) or 0)
                for item in ("OFFSET", "SIZE")
            )
            <= size
            for band in file.indexes
            for level, factor in [(None, 1), *enumerate(file.overviews(band))]
            for row, col in np.ndindex(-(-file.height // factor // height), -(-file.width // factor // width))
        )


def require_valid(writing: Writing) -> None:
    """Refuse creation options that GDAL would only warn of, and then ignore."""
    if not (options := _parsed(writing.creation_options)):
        return
    with (
        gdal.environment(),
        MemoryFile() as trial,
        rasterio.open("blank", "w+", driver="MEM", width=16, height=16, count=1, dtype="uint8") as blank,
        gdal.complaints() as complaints,
        suppress(CPLE_BaseError),  # what suits only some types of cell is left to the real file
    ):
        rasterio.shutil.copy(blank, trial.name, driver="COG" if writing.cog else "GTiff", **options)
    if unknown := [text for text in complaints if "creation option" in text]:
        raise UsageError(f"--co: {unknown[0].rstrip('.')}.")


def require_lossless(style: Style, writing: Writing) -> None:
    options = _parsed(writing.creation_options)
    if _holds_codes(style) and (lossy := _LOSSY & {*options, str(options.get("compress")).lower()}):
        raise UsageError(f"--co {min(lossy).upper()} would alter the codes of the {style.content}. Use DEFLATE or LZW.")


def _parsed(creation_options: Iterable[str]) -> dict[str, Any]:
    options = {}
    for option in creation_options:
        key, equals, value = option.partition("=")
        if not (key and equals):
            raise UsageError(f"--co takes KEY=VALUE, not {option}.")
        if key.lower() in _NOT_OFFERED:
            raise UsageError(f"--co {key} is not offered: a result is one file, on BEFORE's grid, with its lineage.")
        options[key.lower()] = int(value) if value.isdecimal() else value
    return options


def _holds_codes(style: Style) -> bool:
    return style.dtype == "uint8" and len(style.bands) == 1


def _compression(style: Style) -> str:
    """Deflate for the small results that every program must open; Zstandard where writing time counts."""
    return "deflate" if _holds_codes(style) else "zstd"
