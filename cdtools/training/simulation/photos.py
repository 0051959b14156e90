"""Real images with their footprints, as a supply of roofs and of open ground."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from cdtools.training.simulation.noise import Rng, grown, log_uniform

SHADOW_CELLS = 4  # how far around a footprint its eaves, walls and shadow reach
_SCALES = (0.8, 1.6)
_LEAST_ROOF_CELLS = 100
_CROWDED, _PIECE_CELLS = 0.16, 21


@dataclass(eq=False)
class Photo:
    """`rgb` is uint8 (rows, columns, 3). The masks are boolean."""

    rgb: np.ndarray
    roofs: np.ndarray
    known: np.ndarray

    @classmethod
    def blank(cls, shape: tuple[int, ...]) -> "Photo":
        return cls(np.zeros((*shape, 3), np.uint8), np.zeros(shape, bool), np.zeros(shape, bool))

    def copy(self) -> "Photo":
        return Photo(self.rgb.copy(), self.roofs.copy(), self.known.copy())

    def __getitem__(self, box: tuple[slice, slice]) -> "Photo":
        """A view: pasting into it changes this photo."""
        return Photo(self.rgb[box], self.roofs[box], self.known[box])

    @cached_property
    def boxes(self) -> list[tuple[slice, slice]]:
        """Around each roof."""
        stats = cv2.connectedComponentsWithStats(self.roofs.astype(np.uint8), connectivity=4)[2][1:].tolist()
        return [np.s_[y : y + h, x : x + w] for x, y, w, h, cells in stats if cells >= _LEAST_ROOF_CELLS]

    def paste(self, other: "Photo", where: np.ndarray, softness: float = 0.7) -> None:
        where = where & other.known
        opacity = cv2.GaussianBlur(where.astype(np.float32), (0, 0), softness)
        opacity[where & (other.roofs | self.roofs | ~self.known)] = 1
        opacity[~other.known] = 0
        self.rgb[:] = cv2.blendLinear(other.rgb, np.ascontiguousarray(self.rgb), opacity, 1 - opacity)
        np.copyto(self.roofs, other.roofs, where=where)
        self.known |= where

    def warped(self, matrix: np.ndarray, shape: tuple[int, ...]) -> "Photo":
        rgb = cv2.warpAffine(self.rgb, matrix, shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        roofs, known = (
            cv2.warpAffine(mask.view(np.uint8) * np.uint8(255), matrix, shape[::-1]) > 127
            for mask in (self.roofs, self.known)
        )
        return Photo(rgb, roofs, known)


@dataclass
class Album:
    """Photos by the place that they show. A place with many is drawn only a little more often than one with few."""

    places: list[list[Photo]] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.places)

    def place(self, rng: Rng) -> list[Photo]:
        weights = np.array([len(photos) for photos in self.places]) ** 0.3
        return self.places[rng.choice(len(weights), p=weights / weights.sum())]

    def mosaic(self, rng: Rng, shape: tuple[int, ...], open_ground: bool = False) -> Photo:
        """Photos of one place, turned and laid side by side until they cover a shape."""
        photos = (self._emptier if open_ground else self).place(rng)
        canvas, scale = Photo.blank(shape), log_uniform(rng, *_SCALES)
        for _ in range(60):
            gaps = np.argwhere(~canvas.known[::3, ::3])
            if not len(gaps):
                break
            photo, (row, col) = photos[rng.integers(len(photos))], 3 * gaps[rng.integers(len(gaps))]
            reach = int(math.hypot(*photo.roofs.shape) * scale / 2)
            top, left = max(0, row - reach), max(0, col - reach)
            part = canvas[top : row + reach, left : col + reach]
            tile = photo.warped(_placing(rng, photo, scale, (col - left, row - top)), part.known.shape)
            if open_ground:
                tile.known &= clear_of(tile.roofs)
            part.paste(tile, ~grown(part.roofs, 1) & grown(~part.known, 3), 1.5)
        if canvas.known.any():
            canvas.rgb[~canvas.known] = np.median(canvas.rgb[::4, ::4][canvas.known[::4, ::4]], axis=0)
        canvas.known[:] = True
        return canvas

    @cached_property
    def _emptier(self) -> "Album":
        """The ground between crowded roofs is all scraps, and some of those are roofs that nobody outlined."""
        places = ([photo for photo in photos if photo.roofs.mean() < _CROWDED] for photos in self.places)
        return Album([photos for photos in places if photos] or self.places)

    def roof(self, rng: Rng) -> Photo | None:
        """The box around some real roof."""
        photos = [photo for photo in self.place(rng) if photo.boxes]
        if not photos:
            return None
        photo = photos[rng.integers(len(photos))]
        return photo[photo.boxes[rng.integers(len(photo.boxes))]]


def clear_of(roofs: np.ndarray) -> np.ndarray:
    """Open ground in large pieces. Next to a footprint there are eaves, walls and sheds that nobody outlined."""
    square = np.ones((_PIECE_CELLS, _PIECE_CELLS), np.uint8)
    return cv2.morphologyEx(grown(roofs, 2 * SHADOW_CELLS).view(np.uint8), cv2.MORPH_CLOSE, square) == 0


def _placing(rng: Rng, photo: Photo, scale: float, at: tuple[int, int]) -> np.ndarray:
    """The matrix that turns, perhaps mirrors and resizes a photo, and puts its middle at a column and row."""
    linear = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), scale)[:, :2] * [1, rng.choice([1, -1])]
    return np.column_stack([linear, at - linear @ np.array(photo.roofs.shape[::-1]) / 2])
