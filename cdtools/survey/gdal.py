"""GDAL's settings, and its failures as cdtools errors."""

import logging
import os
import tempfile
import warnings
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.errors import CRSError, NotGeoreferencedWarning, RasterioError

from cdtools.errors import CdtoolsError

# GDAL's default cache is 5% of the machine's memory. This holds a row of blocks of two wide DSMs.
_DEFAULTS = {"GDAL_CACHEMAX": 128 << 20, "GTIFF_REPORT_COMPD_CS": "YES"}
# No file name passes the first, and curl gives up on such a proxy before it opens a socket.
_OFFLINE = {"CPL_VSIL_CURL_ALLOWED_FILENAME": "none", "GDAL_HTTP_PROXY": "off://x", "GDAL_HTTPS_PROXY": "off://x"}
_heard: ContextVar[list[str] | None] = ContextVar("heard", default=None)

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


def environment() -> rasterio.Env:
    """GDAL as cdtools needs it. The user's own variables win."""
    return rasterio.Env(**{key: value for key, value in _DEFAULTS.items() if key not in os.environ})


def offline() -> rasterio.Env:
    """For files that the user did not name. A VRT, a sidecar or a CRS can each point GDAL at a URL."""
    return rasterio.Env(**_OFFLINE)


@contextmanager
def vector_file(path: str | os.PathLike[str]) -> Iterator[str]:
    """The name under which to give pyogrio a file, to read or to write.

    It takes what precedes a `!` for an archive, and merely by opening a GeoPackage leaves an `.aux.xml` beside it.
    """
    import pyogrio

    with ExitStack() as stack:
        name = os.fspath(path) if is_virtual(os.fspath(path)) else os.path.abspath(path)
        if "!" in os.path.dirname(name) and not is_virtual(name):
            link = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cdtools-")), "folder")
            link.symlink_to(os.path.dirname(name))
            name = str(link / os.path.basename(name))
        pyogrio.set_gdal_config_options({"GDAL_PAM_ENABLED": False})
        stack.callback(pyogrio.set_gdal_config_options, {"GDAL_PAM_ENABLED": None})
        yield name


@contextmanager
def complaints() -> Iterator[list[str]]:
    """What GDAL warns of inside the block, on this thread."""
    heard: list[str] = []
    token = _heard.set(heard)
    try:
        yield heard
    finally:
        _heard.reset(token)


def _hear(record: logging.LogRecord) -> bool:
    if (heard := _heard.get()) is not None and record.levelno >= logging.WARNING:
        heard.append(record.getMessage().split(" in ", 1)[-1])
    return logging.getLogger("rasterio").isEnabledFor(record.levelno)


# Its warnings must reach the filter even while rasterio is silenced. The filter then passes what rasterio would.
logging.getLogger("rasterio._env").setLevel(logging.WARNING)
logging.getLogger("rasterio._env").addFilter(_hear)


@contextmanager
def failing_as(error: type[CdtoolsError], what: str) -> Iterator[None]:
    """Report a failure of GDAL or of the system as `what (its cause)`."""
    try:
        yield
    except (RasterioError, CRSError, CPLE_BaseError, OSError, UnicodeError) as failure:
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
