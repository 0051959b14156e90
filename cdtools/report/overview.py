"""`overview.png`: the changes over the later survey, with a key and a scale, for a message or a slide."""

import math
from pathlib import Path

import cv2
import numpy as np
import shapely
from affine import Affine

from cdtools.kinds import CHANGES, COLOURS
from cdtools.report.content import Content
from cdtools.report.gallery import overview_step
from cdtools.report.pictures import coloured
from cdtools.survey import vectors

_SIDES, _LEAST_WIDTH, _KEY_HEIGHT = (720, 1200), 1000, 44
_PAPER, _INK = (255, 255, 255), (40, 40, 40)
_FRACTION_BITS = 4
_FONT = (cv2.FONT_HERSHEY_SIMPLEX, 0.55)


def write(path: Path, content: Content) -> None:
    grid = content.gallery.grid
    north_up = Affine.scale(1, -1) @ grid.to_metres
    corners = np.array(grid.corners(north_up))
    extent_m = np.ptp(corners, axis=0)
    pixel_m = extent_m.max() / np.clip(max(grid.shape), *_SIDES)
    width, height = np.maximum(np.round(extent_m / pixel_m), (_LEAST_WIDTH, 1)).astype(int).tolist()
    middle = Affine.translation(width / 2, height / 2) @ Affine.scale(1 / pixel_m)
    to_pixels = middle @ Affine.translation(*-corners.mean(axis=0)) @ north_up

    picture = _backdrop(content, to_pixels, (width, height))
    _draw_changes(picture, content, to_pixels)
    path.write_bytes(cv2.imencode(".png", np.vstack([picture, _key(content, width, pixel_m)]))[1].tobytes())


def _backdrop(content: Content, to_pixels: Affine, size: tuple[int, int]) -> np.ndarray:
    planes = content.gallery.overview
    name = next((name for name in ("after_image", "after_dsm") if name in planes), None)
    if not name:
        return np.full((*size[::-1], 3), 240, np.uint8)
    between = to_pixels @ Affine.scale(overview_step(content.gallery.grid))
    centres = Affine.translation(-0.5, -0.5) @ between @ Affine.translation(0.5, 0.5)
    return cv2.warpAffine(coloured(name, planes[name]), np.reshape(centres[:6], (2, 3)), size, borderValue=_PAPER)


def _draw_changes(picture: np.ndarray, content: Content, to_pixels: Affine) -> None:
    for kind in CHANGES:
        polygons = content.changes.polygons[content.changes.columns["kind"] == kind.label]
        rings = shapely.get_rings(shapely.get_parts(vectors.in_cells(polygons, content.gallery.grid)))
        points = np.column_stack(to_pixels @ tuple(shapely.get_coordinates(rings).T))
        fixed = ((points - 0.5) * (1 << _FRACTION_BITS)).astype(np.int32)
        outlines = np.split(fixed, np.cumsum(shapely.get_num_coordinates(rings)))[:-1]
        if outlines:
            tinted = cv2.fillPoly(picture.copy(), outlines, COLOURS[kind][2::-1], shift=_FRACTION_BITS)
            cv2.addWeighted(tinted, 0.5, picture, 0.5, 0, picture)
            cv2.polylines(picture, outlines, False, COLOURS[kind][2::-1], 2, shift=_FRACTION_BITS)


def _key(content: Content, width: int, pixel_m: float) -> np.ndarray:
    strip = np.full((_KEY_HEIGHT, width, 3), _PAPER, np.uint8)

    def text(words: str, left: int) -> int:
        cv2.putText(strip, words, (left, 28), *_FONT, _INK, 1, cv2.LINE_AA)
        return left + cv2.getTextSize(words, *_FONT, 1)[0][0]

    left = 12
    for kind in CHANGES:
        if count := content.summary["kinds"][kind.label]["count"]:
            cv2.rectangle(strip, (left, 15), (left + 14, 29), COLOURS[kind][2::-1], cv2.FILLED)
            left = text(f"{count:,} {kind.label}", left + 20) + 16
    if not content.summary["count"]:
        text("No changes found", left)
    decade = 10 ** math.floor(math.log10(110 * pixel_m))
    bar_m = max(decade * each for each in (1, 2, 5) if decade * each <= 110 * pixel_m)
    cv2.rectangle(strip, (width - 90 - round(bar_m / pixel_m), 21), (width - 90, 24), _INK, cv2.FILLED)
    text(f"{bar_m:,g} m", width - 82)
    return strip
