"""Small scenes whose right answers are known by construction, and ways to save and run them."""

import json
import subprocess
import sys
from dataclasses import dataclass, replace

import cv2
import laspy
import numpy as np
import pyproj
import rasterio
from affine import Affine
from rasterio import warp

CELL = 0.5
WEST, NORTH = 500_000.0, 5_800_000.0
CRS = "EPSG:32631"
TRANSFORM = Affine(CELL, 0, WEST, 0, -CELL, NORTH)
GRASS, ROOF, LEAVES = (70, 110, 50, 190), (150, 90, 80, 130), (40, 80, 35, 180)


def save(path, values, transform=TRANSFORM, crs=CRS, **profile):
    bands = values.reshape(-1, *values.shape[-2:])
    path.parent.mkdir(parents=True, exist_ok=True)
    size = {"count": len(bands), "height": bands.shape[1], "width": bands.shape[2], "dtype": bands.dtype}
    with rasterio.open(path, "w", **{"driver": "GTiff", "transform": transform, "crs": crs, **size, **profile}) as file:
        file.write(bands)
    return path


def load(path):
    with rasterio.open(path) as file:
        return file.read(1)


def reprojected(path, dsm, crs):
    height, width = dsm.shape
    place, *size = warp.calculate_default_transform(
        CRS, crs, width, height, WEST, NORTH - height * CELL, WEST + width * CELL, NORTH
    )
    moved = np.full(size[::-1], np.nan, np.float32)
    warp.reproject(dsm, moved, TRANSFORM, src_crs=CRS, dst_transform=place, dst_crs=crs, dst_nodata=np.nan)
    return save(path, moved, place, crs)


def cloud(path, dsm, version="1.2", classification=1, extra=(), image=None, crs=CRS, off=(0, 0)):
    """A point at the centre of each known cell, coloured by `image`, and then the `extra` ones in bright red."""
    rows, cols = np.nonzero(dsm == dsm)
    points = np.vstack([np.column_stack([*(TRANSFORM @ (cols + 0.5, rows + 0.5)), dsm[rows, cols]]), *extra])
    layout = ("1.4", 8) if image is not None else (version, 6 if version == "1.4" else 1)
    header = laspy.LasHeader(version=layout[0], point_format=layout[1])
    header.offsets, header.scales = [WEST, NORTH, 0], [0.001] * 3
    if crs:
        header.add_crs(pyproj.CRS(crs))
    data = laspy.LasData(header)
    data.x, data.y, data.z = np.add(points, (*off, 0)).T
    data.classification = np.full(len(points), classification, np.uint8)
    if image is not None:
        red = np.tile([[255], [1], [1], [1]], len(extra))
        data.red, data.green, data.blue, data.nir = np.hstack([image[:, rows, cols], red]).astype(np.uint16)
    data.write(path)
    return path


def cells(east, south, width, depth):
    """The cells of a rectangle, in metres from the top left corner."""
    return np.s_[round(south / CELL) : round((south + depth) / CELL), round(east / CELL) : round((east + width) / CELL)]


@dataclass(frozen=True)
class Town:
    dsm: np.ndarray
    image: np.ndarray

    @classmethod
    def lawn(cls, width=100, depth=100, seed=0):
        shape = (round(depth / CELL), round(width / CELL))
        ground = 20 + 0.004 * np.arange(shape[1]) + np.random.default_rng(seed).normal(0, 0.02, shape)
        return cls(ground.astype(np.float32), np.broadcast_to(np.uint8(GRASS)[:, None, None], (4, *shape)))

    def with_building(self, east=30, south=40, width=10, depth=8, height=6):
        """A negative height takes storeys off what is there."""
        dsm, image = self.dsm.copy(), self.image.copy()
        dsm[cells(east, south, width, depth)] += height
        image[:, *cells(east, south, width, depth)] = np.uint8(ROOF)[:, None, None]
        return Town(dsm, image)

    def with_tree(self, east, south, radius=5, height=12):
        rows, cols = np.indices(self.dsm.shape) * CELL
        reach = np.hypot(cols - east, rows - south) / radius
        crown = height * np.sqrt(np.clip(1 - reach**2, 0, 1)) * np.random.default_rng(1).uniform(0.6, 1, reach.shape)
        return Town(
            self.dsm + crown.astype(np.float32), np.where(reach < 1, np.uint8(LEAVES)[:, None, None], self.image)
        )

    def lifted(self, metres):
        return replace(self, dsm=self.dsm + np.float32(metres))

    def save(self, folder, image=False, off=(0, 0)):
        """As a survey folder, placed `off` metres east and north of where it belongs."""
        transform = Affine.translation(*off) @ TRANSFORM
        save(folder / "dsm.tif", self.dsm, transform)
        if image:
            save(folder / "ortho.tif", self.image, transform)
        return folder


def street():
    """Before and after, with one change of each kind among houses that stay. EXPECTED lists them."""
    town = Town.lawn(140, 120)
    for index, (east, south) in enumerate([(8, 10), (40, 8), (75, 14), (110, 9), (12, 95), (62, 100), (115, 92)]):
        town = town.with_building(east, south, 9 + index, 13 - index, 5 + index % 3 * 2)
    town = town.with_building(75, 45, 14, 10, 6).with_building(110, 55, 12, 12, 12)
    before = town.with_building(45, 60, 12, 9, 7)
    after = town.with_building(15, 40, 10, 8, 6).with_building(75, 45, 14, 10, 4).with_building(110, 55, 12, 12, -5)
    return before, after


def tiny_street():
    """For tests that run hundreds of times: one house of 80 m² is built, and one of 108 m² demolished."""
    town = Town.lawn(64, 48).with_building(4, 4, 9, 11, 5).with_building(46, 30, 12, 10, 8).with_building(6, 32, 11, 9)
    return town.with_building(42, 6, 12, 9, 7), town.with_building(24, 18, 10, 8, 6)


def tiny_surveys(folder):
    return [town.save(folder / date) for date, town in zip(("2023", "2025"), tiny_street(), strict=True)]


# Kind: area, height before, height after.
EXPECTED = {"new": (80, 0, 6), "raised": (140, 6, 10), "lowered": (144, 12, 7), "demolished": (108, 7, 0)}


def picture_pair(rng, side=64):
    """Two images (BGR), their 0/255 label, and both DSMs. One large building appears or goes."""
    images = [rng.integers(60, 100, (side, side, 3), np.uint8) for _ in range(2)]
    dsms = [np.full((side, side), 30, np.float32) for _ in range(2)]
    label = np.zeros((side, side), np.uint8)
    (row, col), (height, width) = rng.integers(0, side // 3, 2), rng.integers(side // 2, 2 * side // 3, 2)
    box, date = np.s_[row : row + height, col : col + width], rng.integers(2)
    images[date][box], label[box] = 210, 255
    dsms[date][box] += 8
    return images, label, dsms


def levir_like(folder, count=6, seed=0, names=("A", "B", "label"), suffixes=(".png",) * 3):
    rng = np.random.default_rng(seed)
    for index in range(count):
        images, label, _ = picture_pair(rng)
        for name, suffix, array in zip(names, suffixes, [*images, label], strict=True):
            (folder / name).mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / name / f"s{seed}_{index}{suffix}"), array)
    return folder


def survey_set(folder, count=8, seed=0):
    """Pairs of survey folders with DSMs, images and kinds, each at a place of its own."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        images, label, dsms = picture_pair(rng)
        place, pair = Affine.translation(1000 * index, 1000 * seed) @ TRANSFORM, folder / f"pair{index}"
        for date, image, dsm in zip(("before", "after"), images, dsms, strict=True):
            save(pair / date / "dsm.tif", dsm, place)
            save(pair / date / "ortho.tif", np.moveaxis(image, 2, 0), place)
        save(pair / "truth.tif", (label > 0) * np.uint8(1 if dsms[1].max() > dsms[0].max() else 2), place, nodata=255)
        save(pair / "height-change.tif", dsms[1] - dsms[0], place)
        (pair / "truth.json").write_text('{"shift_m": [0, 0, 0]}')
    return folder


COMMAND = [sys.executable, "-m", "cdtools"]


def run(*arguments, stdin="", **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], input=stdin, capture_output=True, text=True, **options)


def rows(output):
    return [json.loads(line) for line in output.splitlines()]
