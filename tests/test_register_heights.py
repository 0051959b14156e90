"""Two DSMs: a planted movement is recovered, or the result says that it was not."""

import json
import subprocess
import sys
from dataclasses import asdict

import cv2
import numpy as np
import pytest
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from rasterio import warp
from test_register_scenes import CELL_M, CRS, NORTH, WEST, Site, left_over, miss_m, noisy, placed, town

from cdtools.errors import InputError, RegistrationError
from cdtools.messages import collected_warnings
from cdtools.register import Registration, fit
from cdtools.settings import Alignment
from cdtools.survey.correction import Correction, mapped
from cdtools.survey.execution import execution
from cdtools.survey.grid import Grid
from cdtools.survey.pair import open_pair

TOWN = town(1)
ROWS, COLS = np.indices(TOWN.shape)
FLAT = np.zeros(TOWN.shape)
DOME = ((ROWS - 128) ** 2 + (COLS - 128) ** 2) / 128**2


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.mark.parametrize("seed", range(12))
def test_any_shift_turn_offset_and_cell_size_is_recovered_through_change(site, seed):
    rng = np.random.default_rng(seed)
    shift_m, rotation_deg, up_m = rng.uniform(-25, 25, 2), rng.uniform(-2, 2), rng.uniform(-60, 60)
    before, factor = town(seed), rng.choice([1, 2])
    after = np.where(rng.uniform(0, 0.4) * 256 > COLS, town(seed + 100), before).astype(np.float32)
    after = noisy(cv2.resize(after, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)) - up_m
    filed = placed(TOWN.shape, shift_m, rotation_deg)
    found = fit(open_pair(site.write(before), site.write(after, filed @ Affine.scale(factor))))
    assert found.status == "aligned"
    assert miss_m(found.correction, filed) < 0.2 * CELL_M
    assert found.to_json()["shift_m"][2] == approx(up_m, abs=0.05)


def test_the_report_gives_the_correction_and_what_it_gained(site):
    report = site.register(TOWN, noisy(TOWN) + 43, (3.3, -1.2))
    assert report["shift_m"] == approx([3.3, -1.2, -43], abs=0.02)
    assert (report["status"], report["rotation_deg"], report["bend_range_m"]) == ("aligned", 0, None)
    assert report["residual_before"] > 40 and report["residual_after"] < 0.05
    assert report["stable_share"] > 0.99


def test_a_tilt_is_removed(site):
    pair = site.pair(TOWN, noisy(TOWN, 0.02) + 0.01 * COLS - 0.004 * ROWS, (2, 1))
    found = fit(pair)
    assert found.to_json()["tilt_m_per_km"] == approx([-20, -8], abs=0.2)
    assert np.nanpercentile(abs(left_over(pair, found)), 95) < 0.06


def test_the_same_survey_twice_is_not_touched(site):
    pair = site.pair(TOWN, TOWN)
    found = fit(pair)
    assert found.status == "aligned"
    assert not left_over(pair, found).any()


def test_threads_and_the_datum_change_nothing(site):
    after = noisy(TOWN)
    with execution(threads=1):
        alone = site.register(TOWN, after, (4.4, 2.1))
    with execution(threads=3, block_cells=64):
        assert site.register(TOWN, after, (4.4, 2.1)) == alone
    assert site.register(TOWN + 1000, after + 1000, (4.4, 2.1))["shift_m"] == approx(alone["shift_m"], abs=1e-3)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:32631"])
def test_the_shift_is_in_true_metres_whatever_the_crs_of_before(site, crs):
    bounds = (WEST, NORTH - 128, WEST + 128, NORTH)
    transform, width, height = warp.calculate_default_transform(CRS, crs, 256, 256, *bounds)
    before = np.full((height, width), np.nan, np.float32)
    grids = {"src_transform": placed(), "src_crs": CRS, "dst_transform": transform, "dst_crs": crs}
    warp.reproject(TOWN, before, resampling=warp.Resampling.bilinear, dst_nodata=np.nan, **grids)
    pair = open_pair(site.write(before, transform, crs), site.write(TOWN + 2, placed(shift_m=(6, -8))))
    east, north, up = fit(pair).to_json()["shift_m"]
    assert (np.hypot(east, north), up) == approx((10, -2), abs=0.08)
    assert (east, north) == approx((6, -8), abs=0.4)  # grid north differs by up to 2 degrees


@pytest.mark.parametrize(
    ("values", "to_cells"),
    [(TOWN[::-1], Affine(1, 0, 0, 0, -1, 256)), (np.rot90(TOWN), Affine(0, -1, 256, 1, 0, 0))],
    ids=["south-up", "quarter-turn"],
)
def test_the_axes_of_the_grid_do_not_matter(site, values, to_cells):
    filed = placed(shift_m=(5, -9), rotation_deg=1.8)
    found = fit(open_pair(site.write(values, placed() @ to_cells), site.write(TOWN, filed)))
    assert miss_m(found.correction, filed) < 0.1 * CELL_M


def test_a_survey_ten_times_as_coarse_aligns(site):
    before = town(2, (600, 600))
    after = cv2.resize(before, (60, 60), interpolation=cv2.INTER_AREA)
    found = fit(open_pair(site.write(before), site.write(after, placed(shift_m=(7, -4), cell_m=5))))
    assert found.to_json()["shift_m"] == approx([7, -4, 0], abs=0.5)


def test_a_drone_survey_of_very_fine_cells_aligns(site):
    before = cv2.resize(TOWN[:128, :128], None, fx=8, fy=8)
    files = (site.write(before, placed(shift_m=shift, cell_m=CELL_M / 8)) for shift in ((0, 0), (2.03, 1.11)))
    assert fit(open_pair(*files)).to_json()["shift_m"] == approx([2.03, 1.11, 0], abs=0.02)


@pytest.mark.parametrize("shape", [(70, 90), (24, 900), (900, 24)])
def test_small_scenes_and_strips_align(site, shape):
    before = town(3, shape, 250)
    assert site.register(before, noisy(before), (1.3, -2.1))["shift_m"] == approx([1.3, -2.1, 0], abs=0.05)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (3, 3), (9, 7)])
def test_a_few_cells_are_corrected_in_height_only(site, shape):
    report = site.register(np.zeros(shape), np.full(shape, 2.5))
    assert (report["status"], report["shift_m"]) == ("unverified", approx([0, 0, -2.5], abs=0.01))


@pytest.mark.parametrize("elsewhere", [np.nan, 0.0], ids=["nodata", "fields"])
def test_one_village_in_the_corner_of_a_large_scene_is_found(site, elsewhere):
    before = np.full((2400, 2400), elsewhere, np.float32)
    before[2100:2356, 40:296] = TOWN
    assert site.register(before, before + 1, (11, -7.3))["shift_m"] == approx([11, -7.3, -1], abs=0.05)


def test_a_turn_is_followed_out_to_the_corners_of_a_large_scene(site):
    before = town(4, (2400, 2400), 900)
    found = fit(site.pair(before, before, (9, -20), 1.9))
    assert miss_m(found.correction, placed(before.shape, (9, -20), 1.9), before.shape) < 0.1 * CELL_M


@pytest.mark.parametrize("rotation_deg", [15, 130])
def test_surveys_far_apart_need_only_a_wider_search(site, rotation_deg):
    pair = site.pair(TOWN, noisy(TOWN) + 30, (190, 120), rotation_deg)
    with pytest.raises(RegistrationError, match=r"do not overlap.*--max-shift"):
        fit(pair)
    found = fit(pair, Alignment(max_shift_m=250))
    assert miss_m(found.correction, placed(TOWN.shape, (190, 120), rotation_deg)) < 0.2 * CELL_M
    # The shift is that of the point which ends up at the town's centre.
    travelled = Affine.rotation(-rotation_deg) @ (190, 120)
    assert found.to_json()["shift_m"] == approx([*travelled, -30], abs=1)
    assert found.to_json()["residual_before"] is None


def test_a_shift_beyond_the_limit_is_refused(site):
    with pytest.raises(RegistrationError, match="--max-shift"):
        site.register(TOWN, TOWN, (6, 0), max_shift_m=2)


@pytest.mark.parametrize("seed", range(3))
def test_two_different_towns_are_refused(site, seed):
    with pytest.raises(RegistrationError, match="do not show the same place"):
        site.register(town(seed + 10), town(seed + 20))


@pytest.mark.parametrize(
    "surface", [FLAT, 0.2 * COLS, 4.0 * (abs(COLS + 0.3 * ROWS - 150) < 10)], ids=["flat", "slope", "dyke"]
)
def test_ground_that_cannot_fix_a_position_is_corrected_in_height_only(site, surface):
    with collected_warnings() as warnings:
        report = site.register(noisy(surface, seed=1), noisy(surface, seed=2) + 3)
    assert (report["status"], report["shift_m"]) == ("unverified", approx([0, 0, -3], abs=0.01))
    assert "unverified" in warnings[0]


def test_bare_hills_align(site):
    hills = 5 * np.sin(COLS / 37) + 4 * np.cos(ROWS / 29) + 0.2 * COLS
    assert site.register(noisy(hills), hills, (3.2, -2.1))["shift_m"] == approx([3.2, -2.1, 0], abs=0.05)


def test_a_house_gone_and_its_twin_built_nearby_is_not_a_shift(site):
    before = FLAT.copy()
    before[100:120, 100:116] = 6
    report = site.register(before, np.roll(before, 40, axis=1))
    assert (report["status"], report["shift_m"]) == ("unverified", [0, 0, 0])


def test_an_endless_regular_estate_is_only_moved_a_little(site):
    estate = 6.0 * ((COLS % 32 < 16) & (ROWS % 32 < 20))
    near, far = (site.register(estate, np.roll(estate, cells, axis=1)) for cells in (3, 14))
    assert near["shift_m"] == approx([-1.5, 0, 0], abs=0.05)
    assert far["status"] == "unverified"


def test_a_mosaic_whose_halves_disagree_is_not_called_aligned(site):
    assert site.register(TOWN, np.where(COLS < 128, TOWN, np.roll(TOWN, 8, axis=0)))["status"] == "unverified"


@pytest.mark.parametrize("up_m", [0, 40])
def test_a_hall_over_most_of_the_scene_is_not_taken_for_the_ground(site, up_m):
    after = np.where(DOME < 0.85, 12, TOWN) + up_m
    assert site.register(TOWN, noisy(after), (2, 1))["shift_m"] == approx([2, 1, -up_m], abs=0.05)


def test_the_stable_mask_decides_which_ground_is_trusted(site):
    stable = COLS < 80
    after = np.where(stable, TOWN, np.roll(TOWN, 9, axis=0) + 1)
    report = site.register(TOWN, after, (2, 1), stable=site.write(stable.astype(np.uint8)))
    assert report["shift_m"] == approx([2, 1, 0], abs=0.05)
    with pytest.raises(InputError, match="--stable"):
        site.register(TOWN, after, stable=site.write(FLAT.astype(np.uint8)))


def test_nodata_is_named(site):
    with pytest.raises(InputError, match="only nodata"):
        site.register(TOWN, FLAT + np.nan)
    with pytest.raises(RegistrationError, match="no ground is surveyed in both"):
        site.register(np.where(COLS < 60, TOWN, np.nan), np.where(COLS > 200, TOWN, np.nan))


@pytest.mark.parametrize("error", [0.8 * DOME, 0.3 * np.sin(COLS / 25)], ids=["doming", "drift"])
@pytest.mark.parametrize("hall_m", [0, 3])
def test_a_smooth_height_error_is_removed_and_a_large_low_hall_is_kept(site, error, hall_m):
    hall = (abs(COLS - 150) < 60) & (abs(ROWS - 120) < 60)
    pair = site.pair(TOWN, noisy(TOWN, 0.02) + error + hall_m * hall + 5, (2, 1))
    found = fit(pair)
    assert found.to_json()["bend_range_m"]
    assert np.nanpercentile(abs(left_over(pair, found) - hall_m * hall), 99) < 0.15


@pytest.mark.parametrize("seed", range(3))
def test_blotchy_noise_earns_no_bend(site, seed):
    blotches = cv2.GaussianBlur(noisy(FLAT, 3, seed), (0, 0), 3)
    assert site.register(TOWN, TOWN + blotches, (1, 1))["bend_range_m"] is None


def test_skipping_moves_nothing(site):
    pair = site.pair(TOWN, TOWN + 1)
    skipped = Registration.skipped(pair)
    assert {"status": "unverified", "method": "none", "shift_m": [0, 0, 0]}.items() <= skipped.to_json().items()
    assert left_over(pair, skipped) == approx(FLAT + 1, abs=1e-5)


def test_a_fit_imports_no_heavy_library(site):
    files = [str(site.write(TOWN)) for _ in range(2)]
    code = (
        "import sys; from cdtools.register import fit; from cdtools.survey.pair import open_pair;"
        f"fit(open_pair(*{files})); assert not {{'scipy', 'skimage', 'open3d', 'torch'}} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


_metres = st.floats(-200, 200)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.tuples(_metres, _metres, _metres), st.floats(-180, 180), _metres, _metres)
def test_a_correction_is_the_same_about_any_centre_and_on_any_grid(shift_m, rotation_deg, east, north):
    bend = {"bend_m": ((0.1, 0, 0.3), (0, 0.2, 0)), "bend_box_m": (-90, -70, 60, 80), "bend_range_m": (-1, 1)}
    first = Correction((WEST, NORTH), (1.0, 0.6), shift_m, rotation_deg, (0.002, -0.001), **bend)
    second = first.about((WEST + east, NORTH + north))
    assert second.forward.almost_equals(first.forward, 1e-6)
    grid = Grid(None, placed(rotation_deg=rotation_deg, cell_m=4), 30, 20)
    places = mapped(first.to_local @ grid.transform, COLS[:20, :30] + 0.5 + 1j * (ROWS[:20, :30] + 0.5))
    assert second.lift_m(grid) == approx(first.lift_at(places), abs=2e-3)
    json.dumps(asdict(second), allow_nan=False)
