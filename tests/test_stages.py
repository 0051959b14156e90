import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from rasterio import features
from rasterio.windows import Window
from scenes import NORTH, TRANSFORM, WEST, cells, load, save, street

import cdtools
from cdtools import InputError
from cdtools.stages import regions
from cdtools.stages.outlines import outlines
from cdtools.survey.grid import Grid

seeds = st.integers(0, 2**32 - 1)


def regions_of(values, side, connectivity=4, min_cells=0):
    patches = []
    for row in range(0, values.shape[0], side):
        for col in range(0, values.shape[1], side):
            part = np.ascontiguousarray(values[row : row + side, col : col + side])
            patches += regions.find_patches(
                part, Window(col, row, *part.shape[::-1]), lambda *_: {}, min_cells, connectivity
            )
    return regions.join(patches, min_cells, connectivity)


def blobs(seed, shape=(48, 56)):
    return (cv2.blur(np.random.default_rng(seed).random(shape), (3, 3)) > 0.52).view(np.uint8)


def test_the_difference_is_in_metres_and_its_scaled_forms_are_the_papers(tmp_path, surveys):
    before, after = (town.dsm.astype(float) for town in street())
    rise = after - before
    wanted = {"none": rise, "mean": rise / before.mean(), "zscore": (rise - rise.mean()) / rise.std()}
    for normalize, values in wanted.items():
        difference = cdtools.dndsm(*surveys, tmp_path / normalize, normalize=normalize)
        assert np.allclose(load(difference), values, atol=1e-4)
        assert np.array_equal(load(cdtools.ndvi_mask(difference)), np.abs(rise) >= 2)


def test_a_mean_elevation_near_zero_is_not_divided_by(tmp_path, lawn):
    polder = lawn.lifted(-20.5).save(tmp_path / "polder")
    with pytest.raises(InputError, match="mean elevation"):
        cdtools.dndsm(polder, polder, tmp_path / "out", normalize="mean")


def test_an_unregistered_offset_is_warned_of(tmp_path, lawn, caplog):
    cdtools.dndsm(lawn.save(tmp_path / "a"), lawn.lifted(43).save(tmp_path / "b"), tmp_path / "out")
    assert "+43.0 m" in caplog.text and "register" in caplog.text


@pytest.mark.parametrize("bands", [4, 3])
def test_candidates_have_two_levels_and_lose_the_plants_of_the_higher_date(tmp_path, lawn, bands):
    dates = lawn.with_tree(70, 20), lawn.with_building().with_building(10, 10, height=15).with_tree(70, 70)
    for name, town in zip("ab", dates, strict=True):
        save(town.save(tmp_path / name) / "ortho.tif", town.image[:bands])
    wanted = np.zeros(lawn.dsm.shape, np.uint8)
    wanted[cells(30, 40, 10, 8)], wanted[cells(10, 10, 10, 8)] = 1, 2
    assert np.array_equal(
        load(cdtools.ndvi_mask(cdtools.dndsm(tmp_path / "a", tmp_path / "b", tmp_path / "out"))), wanted
    )


@pytest.mark.parametrize("factor", [1, 5])
def test_refine_drops_specks_and_slivers_closes_gaps_and_keeps_an_extension_at_any_cell_size(tmp_path, factor):
    mask = np.zeros((120, 120), np.uint8)
    mask[cells(5, 5, 20, 3)] = mask[cells(30, 30, 10, 10)] = mask[cells(5, 20, 40, 1)] = mask[100, 100] = 1
    mask[cells(34, 34, 1, 1)] = 0
    fine = save(
        tmp_path / "mask.tif", mask.repeat(factor, 0).repeat(factor, 1), TRANSFORM @ TRANSFORM.scale(1 / factor)
    )
    refined = load(cdtools.refine(fine, tmp_path / "out"))[factor // 2 :: factor, factor // 2 :: factor]
    assert refined[cells(5, 5, 20, 3)].mean() > 0.95 and refined[cells(31, 31, 8, 8)].all()
    assert not refined[cells(5, 20, 40, 1)].any() and not refined[100, 100]


def test_refine_is_the_same_in_blocks(tmp_path):
    mask = save(tmp_path / "mask.tif", blobs(0, (90, 70)).repeat(3, 0).repeat(3, 1) * np.uint8(3))
    whole = load(cdtools.refine(mask, tmp_path / "whole"))
    with cdtools.execution(block_cells=37):
        assert np.array_equal(load(cdtools.refine(mask, tmp_path / "blocks")), whole)
    assert set(np.unique(whole)) == {0, 3}


@pytest.mark.parametrize(("value", "confidence"), [(np.uint8(1), None), (np.uint8(255), None), (np.float32(0.8), 0.8)])
def test_a_plain_mask_becomes_polygons_of_unknown_kind(tmp_path, value, confidence):
    mask = np.zeros((100, 100), value.dtype)
    mask[cells(10, 20, 12, 5)] = value
    cdtools.vectorize(save(tmp_path / "mask.tif", mask), tmp_path)
    [change] = cdtools.Result(tmp_path / "change.tif").changes
    assert (change.kind, change.height_after_m, change.confidence) == ("changed", None, confidence)
    assert change.geometry.hausdorff_distance(shapely.box(WEST + 10, NORTH - 25, WEST + 22, NORTH - 20)) < 0.01


def test_without_georeferencing_polygons_are_in_pixels(tmp_path, caplog):
    mask = np.zeros((100, 100), np.uint8)
    mask[20:40, 10:50] = 255
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    cdtools.vectorize(tmp_path / "mask.png", tmp_path)
    [change] = cdtools.Result(tmp_path / "change.tif").changes
    assert (change.geometry.bounds, change.area_m2) == (approx((10, 20, 50, 40)), 200)
    assert "pixels" in caplog.text


@given(seeds, st.integers(3, 60), st.sampled_from([4, 8]))
def test_regions_found_in_blocks_are_those_of_the_whole(seed, side, connectivity):
    mask = blobs(seed)
    areas = cv2.connectedComponentsWithStats(mask, connectivity=connectivity)[2][1:, cv2.CC_STAT_AREA]
    found = regions_of(mask, side, connectivity, min_cells=5)
    assert sorted(region.total("cells") for region in found) == sorted(areas[areas >= 5])


@given(seeds, st.integers(8, 60))
def test_any_region_has_a_valid_outline_of_about_its_area(seed, side):
    grid = Grid(None, TRANSFORM, 56, 48)
    found = regions_of(blobs(seed), side)
    for region, polygon in zip(found, outlines(found, grid, 0), strict=True):
        assert polygon.is_valid and polygon.geom_type == "Polygon"
        assert polygon.area == approx(region.total("cells") / 4, rel=0.25, abs=0.5)


@given(seeds, st.integers(8, 40))
def test_outlines_do_not_depend_on_where_blocks_are_cut(seed, side):
    grid = Grid(None, TRANSFORM, 56, 48)
    cut, whole = (outlines(regions_of(blobs(seed), each), grid, 0) for each in (side, 56))
    assert cut == whole


def test_a_region_too_wide_to_trace_at_once_is_still_one_polygon():
    mask = np.zeros((2200, 2200), np.uint8)
    mask[10:30, 10:2190] = mask[10:2190, 10:30] = 1
    [polygon] = outlines(regions_of(mask, 1024), Grid(None, TRANSFORM, 2200, 2200), 10)
    assert polygon.area == approx(mask.sum() / 4, rel=0.01) and len(polygon.exterior.coords) == 7


@given(st.floats(0, 90), st.floats(9, 30), st.floats(7, 16), st.booleans())
def test_a_turned_building_gets_its_own_corners_back(degrees, length, width, winged):
    plan = shapely.box(0, 0, length, width)
    plan = plan.union(shapely.box(0, 0, length / 2, width + 6)).simplify(0) if winged else plan
    plan = shapely.affinity.translate(shapely.affinity.rotate(plan, degrees), WEST + 20, NORTH - 45)
    [region] = regions_of(features.rasterize([plan], (160, 160), transform=TRANSFORM, dtype="uint8"), 64)
    [polygon] = outlines([region], Grid(None, TRANSFORM, 160, 160), 10)
    assert polygon.hausdorff_distance(plan) < 0.75
    assert len(polygon.exterior.coords) <= len(plan.exterior.coords) + 2


def test_roofs_are_smooth_enclosed_and_not_green(tmp_path, lawn):
    image = lawn.with_building(20, 20, 16, 12).image.copy()
    image[:, *cells(60, 60, 16, 16)] = np.random.default_rng(0).integers(40, 220, (32, 32))  # rubble
    image[:, *cells(0, 90, 100, 6)] = 120  # a road
    roofs = load(cdtools.roofs(save(tmp_path / "ortho.tif", image), tmp_path / "out"))
    assert roofs[cells(20, 20, 16, 12)].mean() > 0.9
    assert np.count_nonzero(roofs) == approx(32 * 24, rel=0.15)


def test_images_named_for_a_difference_that_gdal_made_are_each_used_for_their_own_date(tmp_path, lawn):
    after = lawn.with_building().with_tree(70, 70)
    images = cdtools.Reading(
        before_ortho=save(tmp_path / "a.tif", lawn.image), after_ortho=save(tmp_path / "b.tif", after.image)
    )
    assert (
        load(cdtools.ndvi_mask(save(tmp_path / "dz.tif", after.dsm - lawn.dsm), tmp_path / "out", reading=images)).sum()
        == 320
    )


def test_classes_beyond_ours_are_still_changes(tmp_path):
    mask = np.zeros((100, 100), np.uint8)
    mask[10:30, 10:30], mask[50:70, 50:70] = 2, 9
    cdtools.vectorize(save(tmp_path / "mask.tif", mask), tmp_path)
    assert [change.kind for change in cdtools.Result(tmp_path / "change.tif").changes] == ["changed"] * 2
