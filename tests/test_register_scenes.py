"""Made-up towns for the registration tests, and a test that they move as the others suppose."""

import json
from dataclasses import dataclass
from itertools import count

import cv2
import numpy as np
import rasterio
from affine import Affine

from cdtools.register import fit
from cdtools.settings import Alignment
from cdtools.survey.pair import open_pair

WEST, NORTH, CELL_M, CRS = 120_000.0, 480_000.0, 0.5, "EPSG:28992"
_names = count()


def town(seed, shape=(256, 256), m2_a_house=450):
    """Rolling ground with flat and pitched roofs at any angle."""
    rng = np.random.default_rng(seed)
    rows, cols = np.indices(shape, dtype=np.float32)
    heights = 0.4 * np.sin(cols / 47 + seed) + 0.3 * np.cos(rows / 31)
    ys, xs = np.mgrid[-24:25, -24:25]
    padded = np.pad(heights, 24, mode="edge")
    for _ in range(round(heights.size * CELL_M**2 / m2_a_house)):
        row, col = rng.integers(shape)
        turned = (xs + 1j * ys) * np.exp(1j * rng.uniform(0, np.pi))
        inside = (abs(turned.real) < rng.uniform(8, 20)) & (abs(turned.imag) < rng.uniform(6, 11))
        roof = rng.uniform(7, 14) - rng.choice([0, 0.3]) * abs(turned.imag)
        padded[row : row + 49, col : col + 49][inside] = roof[inside]
    return padded[24:-24, 24:-24]


def noisy(values, sigma=0.05, seed=0):
    return values + np.random.default_rng(seed).normal(0, sigma, values.shape)


def photo(heights, seed):
    """The town in some year: every roof in a shade of its own, on mottled ground."""
    rng = np.random.default_rng(seed)
    number, roofs = cv2.connectedComponents((heights > 2).astype(np.uint8))
    shades = np.r_[120, 120 + rng.choice([-1, 1], number - 1) * rng.uniform(35, 90, number - 1)]
    mottle = cv2.GaussianBlur(rng.normal(0, 40, heights.shape), (0, 0), 2)
    return np.stack([shades[roofs] + mottle + tint for tint in (8, 0, -8)]).clip(1, 255).astype(np.uint8)


def placed(shape=(256, 256), shift_m=(0, 0), rotation_deg=0.0, cell_m=CELL_M):
    """The transform of a file that needs this turn, about the town's centre, and this shift."""
    centre = Affine.translation(WEST + shape[1] * CELL_M / 2, NORTH - shape[0] * CELL_M / 2)
    move = centre @ Affine.translation(*shift_m[:2]) @ Affine.rotation(rotation_deg) @ ~centre
    return ~move @ Affine(cell_m, 0, WEST, 0, -cell_m, NORTH)


@dataclass
class Site:
    folder: object

    def write(self, values, transform=None, crs=CRS, path=None):
        path = path or self.folder / f"{next(_names)}.tif"
        path.parent.mkdir(exist_ok=True)
        bands = np.array(values, values.dtype if values.dtype == np.uint8 else np.float32, ndmin=3)
        shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
        with rasterio.open(path, "w", dtype=bands.dtype, crs=crs, transform=transform or placed(), **shape) as file:
            file.write(bands)
        return path

    def pair(self, before, after, shift_m=(0, 0), rotation_deg=0.0):
        return open_pair(self.write(before), self.write(after, placed(after.shape[-2:], shift_m, rotation_deg)))

    def register(self, before, after, shift_m=(0, 0), **alignment):
        """The content of registration.json, read back as strict JSON."""
        registration = fit(self.pair(before, after, shift_m), Alignment(**alignment))
        return json.loads(json.dumps(registration.to_json(), allow_nan=False))


def miss_m(correction, filed, shape=(256, 256)):
    """How far the worst corner of a file that `placed` put wrongly is from where it belongs."""
    corners = (shape[1] * np.array([0, 0, 1, 1]), shape[0] * np.array([0, 1, 0, 1]))
    return np.hypot(*np.subtract(correction.forward @ filed @ corners, placed(shape) @ corners)).max()


def left_over(pair, registration):
    """AFTER less BEFORE once aligned."""
    grid = pair.before.dsm.grid
    return registration.apply(pair).after.dsm.read(grid) - pair.before.dsm.read(grid)


def test_a_file_that_must_move_north_east_lies_to_the_south_west():
    assert placed(shift_m=(3, 2)) @ (0, 0) == (WEST - 3, NORTH - 2)
