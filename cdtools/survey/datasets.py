"""Labelled data sets as users download them: the public layouts, and folders of surveys."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cdtools.errors import InputError
from cdtools.kinds import Kind
from cdtools.messages import quiet
from cdtools.settings import PathArg, Reading
from cdtools.survey import folders
from cdtools.survey.classes import Classes, laid_over, shared_coding
from cdtools.survey.correction import Correction
from cdtools.survey.discovery import Survey
from cdtools.survey.grid import Grid
from cdtools.survey.labels import Labels, open_labels
from cdtools.survey.layer import Dsm, Layer, Ortho
from cdtools.survey.pair import Pair, open_pair
from cdtools.survey.source import require_file

_SPLITS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
# For each layout, the folders that it must have. LEVIR-CD and repacked WHU-CD; DSIFN; 3DCD; Hi-BCD.
_LAYOUTS = (
    {"before_image": ("a", "t1"), "after_image": ("b", "t2"), "labels": ("label", "labels", "mask", "out")},
    {"before_image": ("2010",), "after_image": ("2017",), "labels": ("2d",), "height_change": ("3d",)},
    {"before_dsm": ("dsm_1k",), "after_image": ("img_1k",), "labels": ("mask2d_1k",), "height_change": ("mask3d_1k",)},
)
_OPTIONAL = {"before_dsm": ("dsm_2010",), "depth": ("depth",)}
_HI_BCD_CODES = (Kind.UNCHANGED, Kind.DEMOLISHED, Kind.NEW, Kind.NEW)
_TRUTH_NAMES = ("truth", "label", "labels", "change_label", "change label")
_MAX_DEPTH = 4


@dataclass(frozen=True)
class Scene:
    """One labelled pair. `split` is None where the data set does not say."""

    name: str
    split: str | None
    pair: Pair
    labels: Labels
    height_change: Layer | None = None
    depth: Layer | None = None
    aligned: bool = True
    recoding: tuple[int, ...] = ()

    @property
    def grid(self) -> Grid:
        return self.pair.before.main.grid

    @property
    def files(self) -> list[str]:
        layers = [*self.pair.layers.values(), self.labels.source, self.height_change, self.depth]
        return [file for layer in layers if layer for file in layer.files]

    def codes(self, grid: Grid) -> np.ndarray:
        codes = self.labels.codes(grid)
        return np.array([*self.recoding, *range(len(self.recoding), 256)], np.uint8)[codes] if self.recoding else codes

    def values(self, layer: Layer, grid: Grid) -> np.ndarray:
        """The height change or the depth, which may be stored at another resolution without georeferencing."""
        return layer.read(laid_over(grid, self.grid, layer.grid))


def open_dataset(path: PathArg, reading: Reading = Reading()) -> list[Scene]:
    """Every labelled pair under a folder."""
    require_file(str(path))
    with quiet():  # every tile of a public set lacks georeferencing
        scenes = list(_scenes(Path(path), None, reading, _MAX_DEPTH)) if Path(path).is_dir() else []
    if not scenes:
        raise InputError(
            f"{path} is not a data set. It should hold folders with before, after and truth in each, "
            "or be laid out as LEVIR-CD, WHU-CD, DSIFN, 3DCD or Hi-BCD."
        )
    return _coded_alike(scenes, str(path))


def _scenes(folder: Path, split: str | None, reading: Reading, depth: int) -> Iterator[Scene]:
    inside = folders.members(folder)
    for layout in _LAYOUTS:
        found = {
            role: next((inside[name] for name in names if name in inside), None)
            for role, names in (_OPTIONAL | layout).items()
        }
        parts = {role: path for role, path in found.items() if path and path.is_dir()}
        if layout.keys() <= parts.keys():
            listed = _listed_splits(folder)
            for stem, files in folders.paired(parts).items():
                yield _from_files(files, listed.get(stem, split), reading, hi_bcd=layout is _LAYOUTS[-1])
            return
    truth = next((inside[name] for name in _TRUTH_NAMES if name in inside), None)
    if truth and {"before", "after"} <= inside.keys():
        yield _from_surveys(folder, inside, truth, split, reading)
    elif truth and {"2012", "2016"} <= inside.keys():  # WHU-CD with its official split
        for part in ("train", "test"):
            places = {
                "before_image": inside["2012"] / "whole_image" / part / "image",
                "after_image": inside["2016"] / "whole_image" / part / "image",
                "labels": truth / part,
            }
            yield _from_files({role: _only_file(place) for role, place in places.items()}, part, reading)
    elif depth:
        for name, child in inside.items():
            if child.is_dir() and not name.startswith("."):
                yield from _scenes(child, _SPLITS.get(name, split), reading, depth - 1)


def _listed_splits(folder: Path) -> dict[str, str]:
    listed: dict[str, str] = {}
    for file in sorted(folder.glob("list/*.txt")):
        if split := _SPLITS.get(file.stem.lower()):
            for line in filter(None, map(str.strip, file.read_text("utf-8-sig", "replace").splitlines())):
                if listed.setdefault(Path(line).stem.lower(), split) != split:
                    raise InputError(f"{line} is listed in two splits of {folder}. A place belongs to one.")
    return listed


def _only_file(path: Path) -> Path:
    require_file(str(path))
    files = list(folders.by_stem(path).values()) if path.is_dir() else [path]
    rasters = [file for file in files if file.suffix.lower() != ".shp"] or files
    if len(rasters) != 1:
        raise InputError(f"{path} should hold one file, and holds {len(rasters)}.")
    return rasters[0]


def _from_files(files: dict[str, Path], split: str | None, reading: Reading, hi_bcd: bool = False) -> Scene:
    def image(role: str) -> Ortho | None:
        return (
            Ortho((str(files[role]),), cell_size_m=reading.cell_size_m, bands=reading.bands) if role in files else None
        )

    after = image("after_image")
    assert after
    dsm = None
    if "before_dsm" in files:
        dsm = Dsm((str(files["before_dsm"]),), z_unit=reading.before_z_unit or "m")
        if not dsm.grid.georeferenced:  # it covers the image, at whatever resolution
            dsm = replace(dsm, cell_size_m=after.grid.cell_m * after.grid.width / dsm.grid.width)
    pair = Pair(Survey(dsm, image("before_image")), Survey(ortho=after))
    pair.require_comparable()
    labels = open_labels(str(files["labels"]), pair.before.main.grid, reading.nodata)
    height_change, depth = (
        Layer((str(files[role]),)) if role in files else None for role in ("height_change", "depth")
    )
    return Scene(str(files["labels"]), split, pair, labels, height_change, depth, recoding=_HI_BCD_CODES * hi_bcd)


def _from_surveys(folder: Path, inside: dict[str, Path], truth: Path, split: str | None, reading: Reading) -> Scene:
    pair = open_pair(inside["before"], inside["after"], replace(reading, nodata=None))
    grid = pair.before.main.grid
    known = folder / "truth.json"
    if known.exists():
        try:
            east, north, up = map(float, json.loads(known.read_bytes())["shift_m"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f'{known} should read {{"shift_m": [east, north, up]}}.') from error
        pair = Pair(pair.before, pair.after.corrected(Correction(grid.centre, grid.unit_m, (east, north, up))))
    labels = open_labels(str(_only_file(truth)), grid, reading.nodata)
    height_change, depth = (
        Layer((str(inside[name]),)) if name in inside else None for name in ("height-change", "depth")
    )
    return Scene(str(folder), split, pair, labels, height_change, depth, aligned=known.exists() or not pair.before.dsm)


def _coded_alike(scenes: list[Scene], name: str) -> list[Scene]:
    """The scenes, with one coding for all the labels that cdtools did not write."""
    foreign = {
        id(source): source
        for scene in scenes
        if isinstance(source := scene.labels.source, Classes) and not source.content
    }
    if not foreign:
        return scenes
    coding = "kinds" if any(scene.recoding for scene in scenes) else shared_coding(foreign.values(), name)
    return [
        replace(scene, labels=Labels(foreign[id(scene.labels.source)].coded(coding), scene.labels.scene))
        if id(scene.labels.source) in foreign
        else scene
        for scene in scenes
    ]
