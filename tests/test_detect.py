import subprocess
import sys

import numpy as np
import pytest
import rasterio
from affine import Affine
from pytest import approx
from scenes import EXPECTED, NORTH, TRANSFORM, WEST, Town, cells, load, save, street

import cdtools
from cdtools import Extras, Prediction, Simulation

MODELS = ["rules", "height"]


def found(tmp_path, before, after, image=False, **options):
    surveys = before.save(tmp_path / "a", image), after.save(tmp_path / "b", image)
    return cdtools.detect(*surveys, tmp_path / "out", register=False, **options).changes


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    simulation = Simulation(size_m=400, seed=3, sensors=("lidar",), images=False)
    return cdtools.simulate(tmp_path_factory.mktemp("simulated"), simulation=simulation) / "pair-0001"


@pytest.mark.parametrize("model", MODELS)
def test_each_kind_is_found_and_measured_though_after_lies_metres_off(tmp_path, model):
    before, after = street()
    surveys = before.save(tmp_path / "a"), after.lifted(40).save(tmp_path / "b", off=(2.3, -1.6))
    result = cdtools.detect(*surveys, tmp_path / "out", model=model)

    assert result.registration["shift_m"] == approx([-2.3, 1.6, -40], abs=0.05)
    assert sorted(change.kind for change in result.changes) == sorted(EXPECTED)
    for change in result.changes:
        area, old, new = EXPECTED[change.kind]
        assert change.area_m2 == approx(area, rel=0.1)
        assert (change.height_before_m, change.height_after_m) == approx((old, new), abs=0.3)
        assert change.volume_change_m3 == approx(area * (new - old), rel=0.12)
        assert 0.5 <= change.confidence <= 1
    house = next(change.geometry for change in result.changes if change.kind == "new")
    assert house.bounds == approx((WEST + 15, NORTH - 48, WEST + 25, NORTH - 40), abs=0.5)
    assert result.summary["kinds"]["new"]["count"] == 1


def test_a_house_built_on_a_lawn_survives_the_vegetation_mask_and_trees_do_not(tmp_path, lawn):
    before, after = lawn.with_tree(70, 20), lawn.with_building().with_tree(70, 70)
    [change] = found(tmp_path, before, after, image=True, model="rules")
    assert (change.kind, change.area_m2) == ("new", approx(80, rel=0.1))


def test_the_network_tells_trees_from_buildings_with_no_image(tmp_path, lawn):
    [change] = found(tmp_path, lawn.with_tree(70, 20), lawn.with_building().with_tree(70, 70))
    assert (change.kind, change.area_m2) == ("new", approx(80, rel=0.1))


@pytest.mark.parametrize("model", MODELS)
def test_a_narrow_extension_is_found(tmp_path, lawn, model):
    house = lawn.with_building(30, 40, 20, 10, 7)
    [change] = found(tmp_path, house, house.with_building(30, 50, 20, 3, 3), model=model)
    assert (change.kind, change.area_m2) == ("new", approx(60, rel=0.15))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("standing", "kind"), [(0, "new"), (8, "raised")])
def test_a_hall_across_blocks_is_one_polygon_of_the_right_kind(tmp_path, model, standing, kind):
    site = Town.lawn(260, 220).with_building(50, 60, 150, 100, standing)
    with cdtools.execution(block_cells=256):
        [change] = found(tmp_path, site, site.with_building(50, 60, 150, 100, 9), model=model)
    assert (change.kind, change.area_m2) == (kind, approx(15_000, rel=0.02))
    assert (change.height_before_m, change.height_after_m) == approx((standing, standing + 9), abs=0.5)
    assert not change.geometry.interiors


def test_the_same_survey_twice_gives_an_empty_list(tmp_path, surveys):
    result = cdtools.detect(surveys[0], surveys[0], tmp_path / "out")
    assert (result.changes, result.summary["count"], load(result.path).max()) == ([], 0, 0)


def test_unsurveyed_ground_is_unknown(tmp_path, lawn):
    holed = lawn.with_building()
    holed.dsm[cells(60, 60, 20, 10)] = -9999
    assert len(found(tmp_path, lawn, holed)) == 1
    with rasterio.open(tmp_path / "out" / "change.tif") as file:
        assert np.array_equal(file.read(1) == 255, holed.dsm == -9999)
        assert (file.nodata, file.dtypes, file.transform, file.crs.to_epsg()) == (255, ("uint8",), TRANSFORM, 32631)
        assert file.colormap(1)[1] != file.colormap(1)[2]


@pytest.mark.parametrize("shape", [(20, 17.5), (300, 15)])
def test_every_cell_of_a_tiny_scene_or_a_strip_is_judged(tmp_path, shape):
    site = Town.lawn(*shape)
    [change] = found(tmp_path, site, site.with_building(4, 3, 10, 8))
    assert change.area_m2 == approx(80, rel=0.1)
    assert set(np.unique(load(tmp_path / "out" / "change.tif"))) == {0, 1}


def test_the_result_does_not_depend_on_blocks_threads_or_the_datum(tmp_path, simulated):
    def codes(name, before, after):
        return load(cdtools.predict(before, after, tmp_path / name))

    aligned = cdtools.align(simulated / "before", simulated / "after", tmp_path / "aligned")
    before = simulated / "before" / "dsm.tif"
    whole = codes("whole", before, aligned)
    assert np.count_nonzero((whole > 0) & (whole < 255)) > 500
    with cdtools.execution(threads=3, block_cells=128):
        assert np.mean(codes("blocks", before, aligned) == whole) > 0.999
    with rasterio.open(before) as file:
        place = file.transform
    heights = [np.round(load(path) * 1024) / 1024 for path in (before, aligned)]  # so that 1000 m more is held exactly
    low, lifted = (
        codes(str(lift), *(save(tmp_path / f"{lift}-{i}.tif", dsm + lift, place) for i, dsm in enumerate(heights)))
        for lift in (0, 1000)
    )
    assert np.array_equal(low, lifted)
    corner = place @ Affine.translation(100, 100)
    cropped = [save(tmp_path / f"c{i}.tif", load(path)[100:, 100:], corner) for i, path in enumerate((before, aligned))]
    same = codes("cropped", *cropped) == whole[100:, 100:]
    assert same.mean() > 0.999 and same[48:, 48:].mean() > 0.9995  # only beside the cut is there less to see


def test_the_stages_give_what_detect_gives(tmp_path, simulated):
    surveys = simulated / "before", simulated / "after"
    fused = cdtools.detect(*surveys, tmp_path / "fused")
    staged = cdtools.predict(cdtools.align(*surveys, tmp_path / "staged"))
    cdtools.vectorize(staged)
    assert np.array_equal(load(staged), load(fused.path))
    assert fused.changes and cdtools.Result(staged).changes == fused.changes
    assert cdtools.evaluate(fused, simulated / "truth.tif")[-1]["f1"] > 0.8


@pytest.mark.parametrize("model", MODELS)
def test_swapping_the_dates_swaps_the_kinds(tmp_path, surveys, model):
    forwards = load(cdtools.detect(*surveys, tmp_path / "forwards", model=model).path)
    backwards = load(cdtools.detect(*surveys[::-1], tmp_path / "backwards", model=model).path)
    assert np.mean(np.array([0, 2, 1, 4, 3])[backwards] == forwards) > 0.999


def test_tiles_without_candidates_are_skipped(tmp_path, surveys):
    mask = np.zeros(load(surveys[0] / "dsm.tif").shape, np.uint8)
    mask[cells(17, 42, 6, 4)] = 1
    result = cdtools.predict(*surveys, tmp_path / "out", candidates=save(tmp_path / "mask.tif", mask))
    assert np.bincount(load(result).ravel())[1:].tolist() == [approx(320, rel=0.1)]


def test_extra_rasters_hold_the_probability_its_variance_and_the_height(tmp_path, surveys):
    extras, prediction = Extras(True, True, True), Prediction(flips=True, passes=4)
    result = cdtools.predict(*surveys, tmp_path / "out", prediction=prediction, extras=extras)
    chance, variance, rise = (
        load(result.with_name(f"{name}.tif")) for name in ("probability", "uncertainty", "height-change")
    )
    house = cells(16, 41, 8, 6)
    assert chance[house].min() > 0.8 and np.median(chance) < 0.01
    assert 0 < variance.max() <= 0.25
    assert rise[house] == approx(6, abs=1e-3)


def test_the_vegetation_filter_drops_a_box_that_the_image_shows_to_be_a_plant(tmp_path, lawn):
    after = lawn.with_building()
    after.dsm[cells(60, 60, 10, 8)] += 6
    assert len(found(tmp_path, lawn, after, image=True)) == 2
    [change] = found(tmp_path, lawn, after, image=True, prediction=Prediction(vegetation_filter=True))
    assert change.geometry.bounds[0] == approx(WEST + 30, abs=0.5)


def test_a_cpu_run_never_imports_torch(tmp_path, surveys):
    script = "import sys, cdtools; assert cdtools.detect(*sys.argv[1:]).changes; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, *surveys, tmp_path / "out"], check=True)
