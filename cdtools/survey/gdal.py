"""GDAL's settings, and its failures as cdtools errors."""

import os
import tempfile
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.errors import CRSError, NotGeoreferencedWarning, RasterioError

from cdtools.errors import CdtoolsError

# GDAL's default cache is 5% of the machine's memory. This holds a row of blocks of two wide DSMs.
_DEFAULTS = {"GDAL_CACHEMAX": 128 << 20, "GTIFF_REPORT_COMPD_CS": "YES"}

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


def environment() -> rasterio.Env:
    """GDAL as cdtools needs it. The user's own variables win."""
    return rasterio.Env(**{key: value for key, value in _DEFAULTS.items() if key not in os.environ})


@contextmanager
def failing_as(error: type[CdtoolsError], what: str) -> Iterator[None]:
    """Report a failure of GDAL or of the system as `what (its cause)`."""
    try:
        yield
    except (RasterioError, CRSError, CPLE_BaseError, OSError) as failure:
        cause = getattr(failure, "strerror", None) or failure.__cause__ or failure
        raise error(f"{what} ({str(cause).strip().rstrip('.')}).") from failure


def is_virtual(path: str) -> bool:
    """Whether only GDAL can open a path: a URL, or a member of an archive."""
    return path.startswith("/vsi") or "://" in path


class Scratch:
    """The `path` of a temporary GeoTIFF, which is removed when this object is."""

    def __init__(self) -> None:
        folder = tempfile.TemporaryDirectory(prefix="cdtools-")
        weakref.finalize(self, folder.cleanup)
        self.path = Path(folder.name, "scratch.tif")
