"""Orthophotos, alone and beside DSMs."""

import cv2
import numpy as np
import pytest
from pytest import approx
from test_register_scenes import CELL_M, Site, miss_m, noisy, photo, placed, town

from cdtools.register import fit
from cdtools.survey.pair import open_pair

TOWN = town(1)
OLD, NEW = photo(TOWN, 1), photo(TOWN, 2)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def survey(site, name, heights, image, dsm_shift_m=(0, 0), ortho_shift_m=(0, 0)):
    site.write(heights, placed(shift_m=dsm_shift_m), path=site.folder / name / "dsm.tif")
    return site.write(image, placed(shift_m=ortho_shift_m), path=site.folder / name / "ortho.tif").parent


@pytest.mark.parametrize("seed", range(5))
def test_images_whose_every_shade_differs_align_by_their_edges(site, seed):
    rng = np.random.default_rng(seed)
    shift_m, rotation_deg, heights = rng.uniform(-15, 15, 2), rng.choice([0, -1.5, 2]), town(seed)
    found = fit(site.pair(photo(heights, 1), photo(heights, 2), shift_m, rotation_deg))
    assert found.status == "aligned"
    assert miss_m(found.correction, placed(TOWN.shape, shift_m, rotation_deg)) < 0.5 * CELL_M


def test_plain_pictures_get_a_shift_in_pixels(tmp_path):
    for name, image in (("a.png", OLD[:, 20:230, 20:230]), ("b.png", NEW[:, 8:218, 37:247])):
        cv2.imwrite(str(tmp_path / name), image.transpose(1, 2, 0))
    report = fit(open_pair(tmp_path / "a.png", tmp_path / "b.png")).to_json()
    assert report["shift_px"] == approx([17, -12], abs=0.2)
    assert "shift_m" not in report


@pytest.mark.parametrize("after", [photo(town(7), 2), np.full_like(OLD, 90)], ids=["rebuilt", "blank"])
def test_images_with_nothing_in_common_stay_where_they_are(site, after):
    report = site.register(OLD, after, (2, 2))
    assert (report["status"], report["shift_m"]) == ("unverified", [0, 0, 0])


@pytest.mark.parametrize(("before", "after"), [(TOWN, NEW), (OLD, TOWN)], ids=["new-image", "old-image"])
def test_a_dsm_and_an_image_align_by_their_edges(site, before, after):
    assert site.register(before, after, (6.2, -3.9))["shift_m"] == approx([6.2, -3.9, 0], abs=0.2)


def test_a_plain_fade_is_not_matched_by_its_outline(site):
    fade = np.tile(np.arange(40, 240, 4, dtype=np.uint8), (3, 50, 1))
    assert site.register(fade, fade, (3, 2))["status"] == "unverified"


def test_the_layers_of_a_survey_move_together(site):
    pair = open_pair(survey(site, "a", TOWN, OLD), survey(site, "b", TOWN, NEW, (4, 3), (4.1, 3)))
    after = fit(pair).apply(pair).after
    assert after.ortho.correction == after.dsm.correction
    assert after.dsm.correction.shift_m == approx((4, 3, 0), abs=0.02)


@pytest.mark.parametrize("own_m", [(6, 1.5), (-12, 14)])
def test_an_orthophoto_with_an_offset_of_its_own_moves_alone(site, own_m):
    pair = open_pair(survey(site, "a", TOWN, OLD), survey(site, "b", TOWN, NEW, (4, 3), own_m))
    found = fit(pair)
    assert found.to_json()["shift_m"] == approx([4, 3, 0], abs=0.02)
    assert found.to_json()["ortho"]["shift_m"] == approx([*own_m, 0], abs=0.1)
    assert found.apply(pair).after.ortho.correction.shift_m[:2] == approx(own_m, abs=0.1)


def test_images_place_a_survey_whose_dsm_is_featureless(site):
    before = survey(site, "a", noisy(0 * TOWN, seed=1), OLD)
    after = survey(site, "b", noisy(0 * TOWN, seed=2) + 2, NEW, (4, 3), (4, 3))
    report = fit(open_pair(before, after)).to_json()
    assert (report["status"], report["shift_m"]) == ("aligned", approx([4, 3, -2], abs=0.1))
