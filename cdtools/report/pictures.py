"""Surveys as pictures. Every scale is fixed, so pictures that were made apart join without a seam."""

import cv2
import numpy as np
from rasterio.windows import Window

from cdtools.core.config import DSMS, IMAGES
from cdtools.core.features import Sample
from cdtools.core.terrain import local_ground
from cdtools.kinds import COLOURS, Kind
from cdtools.stages.heights import GROUND_WINDOW_M
from cdtools.survey.grid import Grid
from cdtools.survey.resample import TIE_CELLS

# A picture of each layer, and one of their difference. All but photographs are codes into a palette, 0 for unknown.
Planes = dict[str, np.ndarray]

RISE, CONTRAST = "rise", "contrast"
UNKNOWN_RGB = (88, 78, 110)
RISE_RANGE_M = 10.0

_NOISE_M = 0.7
_GROUND_STEP = 4
_TALL_M = 30.0


def _palette(places: list[float], colours: list[tuple[int, ...]]) -> np.ndarray:
    """Blue, green and red for each code, with `places` from 0 to 1."""
    ramps = [np.interp(np.linspace(0, 1, 255), places, channel) for channel in np.transpose(colours)[:3]]
    return np.vstack([UNKNOWN_RGB, np.transpose(ramps)])[:, None, ::-1].round().astype(np.uint8)


_PAPER, _FLAT = (246, 246, 244, 255), _NOISE_M / RISE_RANGE_M / 2
PALETTES = {
    **dict.fromkeys(DSMS, _palette([0, 1], [(0, 0, 0), (255, 255, 255)])),
    RISE: _palette(
        [0, 0.3, 0.5 - _FLAT, 0.5 + _FLAT, 0.7, 1],
        [(130, 45, 0, 255), COLOURS[Kind.DEMOLISHED], _PAPER, _PAPER, COLOURS[Kind.RAISED], (0, 55, 110, 255)],
    ),
    CONTRAST: _palette([0.1, 0.3, 0.6], [_PAPER, COLOURS[Kind.CHANGED], (90, 15, 65, 255)]),
}


def coloured(name: str, plane: np.ndarray) -> np.ndarray:
    """Blue, green and red, as OpenCV encodes them."""
    return cv2.applyColorMap(plane, PALETTES[name]) if name in PALETTES else plane


class Easel:
    """Draws any window of `scene` from a sample on `grid`, which has the same axes."""

    def __init__(self, sample: Sample, grid: Grid, scene: Grid) -> None:
        self._to_sample, self._cell_m = ~grid.transform @ scene.transform, scene.cell_m
        self._dsms = {name: np.ascontiguousarray(sample[name]) for name in DSMS if name in sample}
        self._images = {name: np.ascontiguousarray(sample[name][:3]) for name in IMAGES if name in sample}
        if self._dsms:
            lowest = np.fmin.reduce([dsm[::_GROUND_STEP, ::_GROUND_STEP] for dsm in self._dsms.values()])
            self._ground = local_ground(lowest, grid.cells(GROUND_WINDOW_M) / _GROUND_STEP, smooth=True)
        # The rise towards the south-east, whichever way the grid lies, is light from the north-west.
        across, down = np.multiply(~scene.to_metres @ (1, -1), scene.cell_m)
        self._light = np.array([[0, -down, 0], [-across, 0, across], [0, down, 0]], np.float32)

    def draw(self, window: Window, step: int) -> Planes:
        """With `step` cells a pixel. The window's sides are multiples of that."""
        width, height, m = window.width // step, window.height // step, self._to_sample
        # A pixel more on each side gives the slopes at the edge.
        first = [
            scale * (start - step / 2) + offset - 0.5 + TIE_CELLS
            for scale, start, offset in ((m.a, window.col_off, m.c), (m.e, window.row_off, m.f))
        ]
        matrix = np.array([[m.a * step, 0, first[0]], [0, m.e * step, first[1]]])

        def cut(band: np.ndarray, how: int, scale: float = 1.0) -> np.ndarray:
            flags, size = how | cv2.WARP_INVERSE_MAP, (width + 2, height + 2)
            return cv2.warpAffine(band, matrix * scale, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)

        planes: Planes = {}
        if self._dsms:
            dsms = [cut(dsm, cv2.INTER_NEAREST) for dsm in self._dsms.values()]
            ground = cut(self._ground, cv2.INTER_LINEAR, 1 / _GROUND_STEP)
            planes |= {name: self._relief(dsm, ground, step) for name, dsm in zip(self._dsms, dsms, strict=True)}
        how = cv2.INTER_LINEAR if m.a * step > 1.01 else cv2.INTER_NEAREST
        photos = {name: [cut(band, how) for band in bands[::-1]] for name, bands in self._images.items()}
        planes |= {name: _photo(bands) for name, bands in photos.items()}
        if len(self._dsms) == 2:
            planes[RISE] = _codes(cv2.addWeighted(dsms[1], 127 / RISE_RANGE_M, dsms[0], -127 / RISE_RANGE_M, 128))
        elif len(photos) == 2:
            planes[CONTRAST] = _codes(255 * np.mean(list(map(cv2.absdiff, *photos.values())), axis=0))
        return {name: plane[1:-1, 1:-1] for name, plane in planes.items()}

    def _relief(self, dsm: np.ndarray, ground: np.ndarray, step: int) -> np.ndarray:
        """Lit from one side, and brighter with height: by slope alone a flat roof would look like a yard."""
        slope = cv2.patchNaNs(cv2.filter2D(dsm, -1, self._light / (2 * step * self._cell_m)), 0).clip(-1.5, 1.2)
        tone = np.sqrt((dsm - ground).clip(0.3, _TALL_M))
        return _codes(cv2.addWeighted(tone, 27, slope, 36, 88))


def _codes(values: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(cv2.patchNaNs(values.clip(1, 255), 0))


def _photo(bands: list[np.ndarray]) -> np.ndarray:
    filled = [cv2.patchNaNs(band.clip(0, 1), fill / 255) for band, fill in zip(bands, UNKNOWN_RGB[::-1], strict=True)]
    return cv2.convertScaleAbs(cv2.merge(filled), alpha=255)
