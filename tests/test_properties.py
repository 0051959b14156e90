"""What must not change a result, on seeded random towns. `make soak` tries more of them."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio import warp
from scenes import CELL, TRANSFORM, Town, cloud, load, reprojected, save

import cdtools
from cdtools import Prediction

FOOT = 0.3048
SWAPPED = np.array([0, 2, 1, 4, 3, *range(5, 256)])


def random_towns(seed):
    """Twelve plots, of which two see each kind of change and four none."""
    rng = np.random.default_rng(seed)
    before = after = Town.lawn(128, 96, seed)
    fates = rng.permutation([(0, 7), (8, 0), (6, 11), (13, 7)] * 2 + [(7, 7)] * 4)
    for plot, (old, new) in enumerate(fates):
        place = (32 * (plot % 4) + rng.uniform(4, 9), 32 * (plot // 4) + rng.uniform(4, 9), *rng.uniform(11, 18, 2))
        before, after = before.with_building(*place, old), after.with_building(*place, new)
    return before, after


def codes(folder, before, after, model):
    """A prediction, put back on the towns' own grid by GDAL."""
    with rasterio.open(cdtools.predict(before, after, folder, prediction=Prediction(model))) as file:
        back = np.zeros((192, 256), np.uint8)
        return warp.reproject(
            rasterio.band(file, 1), back, dst_transform=TRANSFORM, dst_crs="EPSG:32631", dst_nodata=0
        )[0]


def f1(first, second):
    """Of changed cells, where only the same kind counts as agreement."""
    changed = [(each > 0) & (each < 255) for each in (first, second)]
    return 2 * np.sum(changed[0] & (first == second)) / sum(map(np.sum, changed))


def in_feet(path, dsm):
    place = Affine.scale(1 / FOOT) @ TRANSFORM
    with rasterio.open(save(path, dsm / FOOT, place, "+proj=utm +zone=31 +datum=WGS84 +units=ft"), "r+") as file:
        file.units = ("ft",)
    return path


def in_centimetres(path, dsm):
    with rasterio.open(save(path, np.int16(np.round(dsm * 100)), compress="lzw", predictor=2), "r+") as file:
        file.scales = (0.01,)
    return path


def as_npz(path, dsm):
    np.savez(path.with_suffix(".npz"), data=np.float64(dsm), transform=TRANSFORM[:6], crs="EPSG:32631")
    return path.with_suffix(".npz")


RESTATED = {
    "degrees": lambda path, dsm: reprojected(path, dsm, "EPSG:4326"),
    "Web Mercator": lambda path, dsm: reprojected(path, dsm, "EPSG:3857"),
    "the next zone": lambda path, dsm: reprojected(path, dsm, "EPSG:32632"),
    "feet": in_feet,
    "south up": lambda path, dsm: save(path, dsm[::-1], TRANSFORM @ Affine(1, 0, 0, 0, -1, len(dsm))),
    "turned": lambda path, dsm: save(path, dsm.T, TRANSFORM @ Affine(0, 1, 0, 1, 0, 0)),
    "finer": lambda path, dsm: save(path, dsm.repeat(2, 0).repeat(2, 1), TRANSFORM @ Affine.scale(0.25 / CELL)),
    "centimetres": in_centimetres,
    "NPZ": as_npz,
    "LAZ": lambda path, dsm: cloud(path.with_suffix(".laz"), dsm),
}


@pytest.fixture(params=["rules", "height"])
def cases(request, tmp_path, sample):
    """For each seed: a folder, the two towns, their surveys, the model and its result."""

    def case(seed):
        folder, towns = tmp_path / str(seed), random_towns(seed)
        surveys = [town.save(folder / name) for name, town in zip("ab", towns, strict=True)]
        plain = codes(folder / "plain", *surveys, request.param)
        assert np.unique(plain).size >= 3
        return folder, towns, surveys, request.param, plain

    return map(case, range(sample(1, of=4)))


def test_restating_either_date_or_both_gives_the_same_changes(cases):
    scores = {}
    for folder, towns, surveys, model, plain in cases:
        for index, (form, restate) in enumerate(RESTATED.items()):
            pair = list(surveys)
            for date in ((0, 1), (0,), (1,))[(index + int(folder.name)) % 3]:
                pair[date] = restate(folder / f"{form} {date}.tif", towns[date].dsm)
            scores[form, folder.name] = f1(codes(folder / form, *pair, model), plain)
    assert {case: score for case, score in scores.items() if score < 0.95} == {}


def test_blocks_and_threads_change_nothing(cases):
    for folder, _, surveys, model, plain in cases:
        rng = np.random.default_rng(int(folder.name))
        with cdtools.execution(threads=int(rng.integers(2, 5)), block_cells=int(rng.integers(70, 150))):
            assert np.mean(codes(folder / "blocks", *surveys, model) == plain) >= 0.9999


def test_a_constant_added_to_both_heights_changes_nothing(cases):
    for folder, towns, _, model, plain in cases:
        datum_m = np.random.default_rng(int(folder.name)).uniform(-400, 4000)
        lifted = [town.lifted(datum_m).save(folder / name) for name, town in zip("cd", towns, strict=True)]
        assert np.mean(codes(folder / "lifted", *lifted, model) == plain) >= 0.999


def test_swapping_the_dates_swaps_new_with_demolished_and_raised_with_lowered(cases):
    for folder, _, surveys, model, plain in cases:
        assert f1(SWAPPED[codes(folder / "swapped", *surveys[::-1], model)], plain) >= (1 if model == "rules" else 0.95)


def test_register_then_predict_gives_what_detect_gives(cases):
    for folder, towns, surveys, model, plain in cases:
        *off, up = np.random.default_rng(int(folder.name)).uniform(-3, 3, 3)
        moved = towns[1].lifted(up).save(folder / "moved", off=off)
        whole = load(cdtools.detect(surveys[0], moved, folder / "whole", model=model).path)
        staged = load(
            cdtools.predict(cdtools.align(surveys[0], moved, folder / "staged"), prediction=Prediction(model))
        )
        assert np.array_equal(whole, staged) and f1(whole, plain) >= 0.95
