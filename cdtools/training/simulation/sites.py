"""The user's single-date surveys, as places to plant changes in."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from cdtools.errors import InputError
from cdtools.kinds import is_change
from cdtools.settings import PathArg, Reading
from cdtools.stages.sample import read_image
from cdtools.survey import folders
from cdtools.survey.clouds import Cloud
from cdtools.survey.discovery import Survey, open_survey
from cdtools.survey.grid import Grid
from cdtools.survey.labels import Labels, open_labels
from cdtools.survey.layer import Dsm, Ortho
from cdtools.training.simulation import segmentation
from cdtools.training.simulation.noise import Rng, closed
from cdtools.training.simulation.photos import Photo
from cdtools.training.simulation.world import CELL_M, World

_CLASSES = {"terrain": (2,), "roofs": (6,), "crowns": (4, 5)}


@dataclass(frozen=True)
class Site:
    survey: Survey
    terrain: Dsm | None = None
    footprints: Labels | None = None
    roofs: Cloud | None = None  # a classified cloud's building points, in place of footprints
    crowns: Cloud | None = None

    @property
    def name(self) -> str:
        return os.path.join(*Path(self.survey.main.paths[0]).parts[-3:])

    @property
    def grid(self) -> Grid:
        return self.survey.main.grid.with_cell(CELL_M)

    @property
    def files(self) -> list[str]:
        layers = [*self.survey.layers.values(), self.terrain, self.footprints and self.footprints.source]
        return [file for layer in layers if layer for file in layer.files]

    def window(self, rng: Rng, cells: int) -> Grid:
        """A random square of the site, preferring one that was mostly surveyed."""
        grid = self.grid
        width, height = min(cells, grid.width), min(cells, grid.height)
        for _ in range(8):
            col, row = int(rng.integers(grid.width - width + 1)), int(rng.integers(grid.height - height + 1))
            window = grid.window(Window(col, row, width, height))
            if np.isnan(self.survey.main.read(window)).mean() < 0.5:
                break
        return window

    def buildings(self, grid: Grid) -> np.ndarray | None:
        if self.footprints:
            return is_change(self.footprints.codes(grid))
        return self._on_top(self.roofs, grid)

    def world(self, grid: Grid) -> World:
        dsm = self.survey.dsm
        assert dsm
        terrain = self.terrain.read(grid) if self.terrain else None
        roofs, crowns = self.buildings(grid), self._on_top(self.crowns, grid)
        return segmentation.take_apart(dsm.read(grid), terrain, roofs, crowns, dsm.grid.cell_m)

    def photo(self, grid: Grid) -> Photo:
        roofs = self.buildings(grid)
        assert self.survey.ortho and roofs is not None
        rgb = np.moveaxis(read_image(self.survey.ortho, grid)[:3], 0, 2)
        return Photo(np.nan_to_num(rgb * 255).clip(0, 255).astype(np.uint8, order="C"), roofs, ~np.isnan(rgb[..., 0]))

    def _on_top(self, points: Cloud | None, grid: Grid) -> np.ndarray | None:
        """Where the surface is made of some class of points, if the cloud has that class."""
        if not (points and self.survey.dsm):
            return None
        on_top = np.abs(points.read(grid) - self.survey.dsm.read(grid)) < 0.5
        return closed(on_top, 1) if on_top.any() else None


def open_sites(path: PathArg, footprints: PathArg | None, reading: Reading) -> list[Site]:
    """One survey, or a folder of `image` and `mask` files paired by stem."""
    folder = Path(path)
    images = folder.is_dir() and folders.member(folder, "image", "images")
    masks = images and folders.member(folder, "mask", "masks", "label", "labels")
    if images and masks and images.is_dir():
        sites = []
        for files in folders.paired({"image": images, "mask": masks}).values():
            ortho = Ortho((str(files["image"]),), cell_size_m=reading.cell_size_m, bands=reading.bands)
            sites.append(Site(Survey(ortho=ortho), footprints=open_labels(str(files["mask"]), ortho.grid)))
        return sites

    survey = open_survey(path, "before", reading)
    outlines = footprints or (folder.is_dir() and folders.member(folder, "buildings", "footprints"))
    site = Site(survey, footprints=open_labels(os.fspath(outlines), survey.main.grid) if outlines else None)
    if isinstance(cloud := survey.dsm, Cloud):
        parts: dict = {part: replace(cloud, classes=classes) for part, classes in _CLASSES.items()}
        return [replace(site, **parts)]
    if survey.dsm and folder.is_dir() and (dtm := folders.member(folder, "dtm")):
        return [replace(site, terrain=replace(survey.dsm, paths=(str(dtm),)))]
    if not survey.dsm and not outlines:
        raise InputError(f"{path} has only an image, so changes can be planted in it only with --footprints.")
    return [site]
