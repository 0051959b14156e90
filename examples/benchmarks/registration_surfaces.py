"""Plant movements and changes in real DSMs, and measure how well they are recovered.

    python registration_surfaces.py SURFACES [--cases 200] [--xdem-python PYTHON]

SURFACES holds a folder a site, each with a north-up dsm.tif in metres. GDAL, not cdtools, makes the
later date. Errors are in cells of the earlier date, at the scene's worst corner and at its centre.
"""

import argparse
import json
import logging
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from rasterio.warp import Resampling, reproject

from cdtools.errors import RegistrationError
from cdtools.register import fit
from cdtools.survey.pair import open_pair

SIDE_CELLS = 448
XDEM_SCRIPT = Path(__file__).with_name("registration_xdem.py")


@dataclass(frozen=True)
class Case:
    folder: Path
    cell_m: float
    true: np.ndarray  # (x, y, z) of the corners
    filed: np.ndarray  # where the later date puts them

    def errors(self, found: np.ndarray) -> tuple[float, float, float]:
        """In cells at the worst corner and at the centre, and in metres of height at the centre."""
        east, north, up = found - self.true
        across = (east + 1j * north) / self.cell_m
        return np.abs(across).max(), abs(across.mean()), abs(up.mean())


def write(path: Path, heights: np.ndarray, transform: Affine, crs: object) -> None:
    shape = {"height": heights.shape[0], "width": heights.shape[1], "count": 1, "dtype": "float32"}
    with rasterio.open(path, "w", crs=crs, transform=transform, nodata=-9999, tiled=True, **shape) as file:
        file.write(np.nan_to_num(heights, nan=-9999), 1)


def read(path: Path) -> tuple[np.ndarray, Affine, object]:
    with rasterio.open(path) as file:
        return file.read(1, masked=True).filled(np.nan), file.transform, file.crs


def changed(heights: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Blocks built over, cleared, or rebuilt like another part of the site, until a share has changed."""
    result, touched = heights.copy(), np.zeros(heights.shape, bool)
    while touched.mean() < share:
        size = rng.integers(16, 90, 2)
        here, there = (
            tuple(slice(at, at + n) for at, n in zip(rng.integers(0, heights.shape - size), size, strict=True))
            for _ in range(2)
        )
        if np.isfinite(heights[here]).any():
            ground = np.nanpercentile(heights[here], 5)
            result[here] = (ground + rng.uniform(3, 25), ground, heights[there])[rng.integers(3)]
            touched[here] = True
    return result


def resurveyed(
    heights: np.ndarray, source: Affine, target: Affine, side: int, crs: object, rng: np.random.Generator
) -> np.ndarray:
    """Half the time interpolated, with soft walls; else one point somewhere in each cell, as lidar gives.

    Plain nearest-neighbour resampling would round the planted shift to whole cells.
    """
    parts, how = (1, Resampling.bilinear) if rng.random() < 0.5 else (4, Resampling.nearest)
    fine = np.full((side * parts, side * parts), np.nan, np.float32)
    grids = {"src_transform": source, "dst_transform": target @ Affine.scale(1 / parts)}
    reproject(heights, fine, src_crs=crs, dst_crs=crs, src_nodata=np.nan, resampling=how, **grids)
    return fine[tuple(parts * np.indices((side, side)) + rng.integers(parts, size=(2, side, side)))]


def plant(site: Path, folder: Path, rng: np.random.Generator) -> Case:
    heights, transform, crs = read(site)
    row, col = rng.integers(0, np.subtract(heights.shape, SIDE_CELLS) + 1)
    before = transform @ Affine.translation(col, row)
    centre = Affine.translation(*(before @ (SIDE_CELLS / 2, SIDE_CELLS / 2)))
    shift = rng.uniform(0, 25) * np.exp(2j * np.pi * rng.random())
    move = centre @ Affine.translation(shift.real, shift.imag) @ Affine.rotation(rng.uniform(-2, 2)) @ ~centre
    lift_m, coarseness = rng.uniform(-60, 60), rng.choice([0.5, 1, 1, 1.5, 2])

    later = changed(heights, rng.uniform(0, 0.4), rng)
    after = before @ Affine.scale(coarseness)
    moved = resurveyed(later, transform, move @ after, round(SIDE_CELLS / coarseness), crs, rng)
    moved += rng.normal(-lift_m, rng.uniform(0.02, 0.3), moved.shape).astype(np.float32)

    folder.mkdir()
    write(folder / "before.tif", heights[row : row + SIDE_CELLS, col : col + SIDE_CELLS], before, crs)
    write(folder / "after.tif", moved, after, crs)
    corners = before @ (SIDE_CELLS * np.array([0, 0, 1, 1]), SIDE_CELLS * np.array([0, 1, 0, 1]))
    z = np.full(4, np.nanmedian(heights))
    return Case(folder, transform.a, np.array([*corners, z]), np.array([*(~move @ corners), z - lift_m]))


def by_cdtools(case: Case) -> tuple[np.ndarray, bool]:
    """Where the corners end up, and whether the result is offered as aligned."""
    try:
        registration = fit(open_pair(case.folder / "before.tif", case.folder / "after.tif"))
    except RegistrationError:
        return case.filed, False
    correction = registration.correction
    across = correction.forward @ case.filed[:2]
    east, north = correction.to_local @ across
    z = case.filed[2] + correction.lift_at(east + 1j * north)
    return np.array([*across, z]), registration.status == "aligned"


def by_xdem(python: str, cases: list[Case]) -> list[tuple[np.ndarray, bool]]:
    command = [python, XDEM_SCRIPT, *(case.folder for case in cases)]
    shifts = map(json.loads, subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines())
    return [
        (case.filed + np.reshape(shift or (0, 0, 0), (3, 1)), shift is not None)
        for case, shift in zip(cases, shifts, strict=True)
    ]


def report(tool: str, cases: list[Case], results: list[tuple[np.ndarray, bool]]) -> None:
    found, offered = zip(*results, strict=True)
    errors = [case.errors(corners) for case, corners in zip(cases, found, strict=True)]
    corner, centre, height = np.transpose(errors)
    scores = {"tool": tool, "cases": len(cases), "not_aligned": len(cases) - sum(offered)}
    for name, cells in (("corner", corner), ("centre", centre)):
        scores[name] = {
            "within_0.2_cell": int(np.sum(cells <= 0.2)),
            "over_a_cell_yet_aligned": int(np.sum((cells > 1) & offered)),
            "median_cells": round(np.median(cells), 3),
            "worst_cells": round(cells.max(), 3),
        }
    scores["height_m"] = {"median": round(np.median(height), 3), "worst": round(height.max(), 3)}
    print(json.dumps(scores), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("surfaces", type=Path)
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--xdem-python", help="an interpreter that has xdem, to run it on the same cases")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    sites = sorted(args.surfaces.glob("*/dsm.tif"))
    with tempfile.TemporaryDirectory() as scratch:
        cases = [
            plant(sites[i % len(sites)], Path(scratch, str(i)), np.random.default_rng([args.seed, i]))
            for i in range(args.cases)
        ]
        report("cdtools", cases, [by_cdtools(case) for case in cases])
        if args.xdem_python:
            report("xdem", cases, by_xdem(args.xdem_python, cases))


if __name__ == "__main__":
    main()
