"""NPZ as a raster format: `data`, with `transform` (a, b, c, d, e, f), `crs` and `nodata` beside it.

Both directions pass through a GeoTIFF strip by strip, so the rest of cdtools has one way to read and write.
"""

import math
import shutil
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from rasterio.windows import Window

from cdtools.errors import InputError
from cdtools.survey import gdal

TAG_PREFIX = "CDTOOLS"
MAX_BYTES = 1 << 36
_MAX_KEY_BYTES = 1 << 28
_STRIP_ROWS = 256
_KEYS = ("transform", "crs", "nodata", "unit", "bands")
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, SyntaxError, tokenize.TokenError),
    *(ValueError, TypeError, KeyError, AttributeError, OverflowError, MemoryError),
)


def read_keys(path: str | Path) -> dict[str, Any]:
    """What an NPZ says of its raster, as Python values."""
    with _opened(path) as archive:
        raster = _raster_member(archive, path)
        members = {each.filename.removesuffix(".npy"): each for each in archive.infolist() if each is not raster}
        return {
            key: np.lib.format.read_array(archive.open(member)).tolist()
            for key, member in members.items()
            if (key in _KEYS or key.upper().startswith(TAG_PREFIX)) and member.file_size < _MAX_KEY_BYTES
        }


def claimed_size(path: str) -> tuple[int, int]:
    """The cells and the bands of the raster, from its header alone."""
    with gdal.failing_as(InputError, f"{path} is not a readable NPZ"), _opened(path) as archive:
        shapes = {member: _shape(archive, member) for member in archive.infolist() if member.filename.endswith(".npy")}
        shape = shapes[_raster_member(archive, path)]
    bands = 1 if len(shape) != 3 else shape[2] if _has_bands_last(shape) else shape[0]
    return math.prod(shape) // max(bands, 1), bands


def to_geotiff(path: str, target: str) -> None:
    with gdal.environment(), gdal.offline(), gdal.failing_as(InputError, f"{path} is not a readable NPZ"):
        keys = read_keys(path)
        unpacked = Path(target).with_suffix(".npy")
        with _opened(path) as archive:
            with unpacked.open("wb") as file:
                shutil.copyfileobj(archive.open(_raster_member(archive, path)), file)
            _copy_strips(unpacked, target, keys)
        unpacked.unlink()


def from_geotiff(path: Path, target: Path, comment: str) -> None:
    """Repack a GeoTIFF. The tags that cdtools wrote become keys in lower case."""
    with rasterio.open(path) as file, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as out:
        out.comment = comment.encode()
        shape = file.shape if file.count == 1 else (file.count, *file.shape)
        with out.open("data.npy", "w", force_zip64=True) as member:
            header = {"descr": np.dtype(file.dtypes[0]).str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(member, header)
            for band in file.indexes:
                for row in range(0, file.height, _STRIP_ROWS):
                    member.write(file.read(band, window=Window(0, row, file.width, _STRIP_ROWS)).tobytes())
        beside: dict[str, Any] = {
            "transform": file.transform[:6],
            "crs": file.crs and file.crs.to_wkt(),
            "nodata": file.nodata,
            "unit": file.units[0],
            "bands": file.descriptions if all(file.descriptions) else None,
        }
        tags = file.tags() | file.tags(ns=TAG_PREFIX)
        beside |= {tag.lower(): text for tag, text in tags.items() if tag.startswith(TAG_PREFIX)}
        for key, value in beside.items():
            if value is not None:
                with out.open(f"{key}.npy", "w") as member:
                    np.lib.format.write_array(member, np.asarray(value), allow_pickle=False)


def _raster_member(archive: zipfile.ZipFile, path: str | Path) -> zipfile.ZipInfo:
    members = archive.infolist()
    if "data.npy" not in archive.namelist() and len(members) != 1:
        raise InputError(f"{path} has no array named 'data'.")
    member = archive.getinfo("data.npy") if len(members) > 1 else members[0]
    if member.file_size > MAX_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {MAX_BYTES >> 30} GiB.")
    return member


def _copy_strips(unpacked: Path, target: str, keys: dict[str, Any]) -> None:
    def bands() -> np.ndarray:
        # Mapped afresh for each strip, so that the pages already read do not count as our memory.
        data = np.load(unpacked, mmap_mode="r", allow_pickle=False)
        data = data.view(np.uint8) if data.dtype == bool else data
        if _has_bands_last(data.shape):
            return np.moveaxis(data, 2, 0)
        return data[None] if data.ndim == 2 else data

    count, height, width = bands().shape
    profile = {"count": count, "height": height, "width": width, "dtype": bands().dtype.name}
    transform = Affine(*np.ravel(keys["transform"])[:6]) if "transform" in keys else None
    place = {"transform": transform, "crs": keys.get("crs") or None, "nodata": keys.get("nodata")}
    with rasterio.open(target, "w", driver="GTiff", tiled=True, photometric="minisblack", **profile, **place) as out:
        for row in range(0, height, _STRIP_ROWS):
            strip = np.asarray(bands()[:, row : row + _STRIP_ROWS], out.dtypes[0])
            out.write(strip, window=Window(0, row, width, strip.shape[1]))
        out.update_tags(**{key.upper(): text for key, text in keys.items() if key.upper().startswith(TAG_PREFIX)})
        out.units = [keys.get("unit", "")] * count
        out.descriptions = keys.get("bands", [""] * count)


def _has_bands_last(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] < min(shape[0], 8)


def _shape(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> tuple[int, ...]:
    with archive.open(member) as file:
        first = np.lib.format.read_magic(file) == (1, 0)
        shape, _, dtype = (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise ValueError(f"{member.filename} is one")
    return shape


@contextmanager
def _opened(path: str | Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except _DAMAGE as error:
        raise InputError(f"{path} is not an NPZ of plain arrays, and pickles are never loaded ({error}).") from error
