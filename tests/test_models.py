"""What the shipped models must do, on scenes whose answers are known by construction."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scenes import EXPECTED, Town, street

import cdtools
from cdtools.core import checkpoint, features


def detected(folder, before, after, image=False, **options):
    return cdtools.detect(before.save(folder / "a", image), after.save(folder / "b", image), folder / "out", **options)


@pytest.mark.parametrize("image", [False, True], ids=["height", "fused"])
@pytest.mark.parametrize("reverse", [False, True], ids=["new", "demolished"])
def test_a_hall_is_one_whole_polygon(tmp_path, image, reverse):
    field = Town.lawn(240, 200)
    dates = [field, field.with_building(45, 50, 150, 100, 9)][:: -1 if reverse else 1]
    [hall] = detected(tmp_path, *dates, image).changes
    assert (hall.kind, hall.area_m2) == ("demolished" if reverse else "new", approx(15_000, rel=0.02))
    assert not hall.geometry.interiors


def test_fused_finds_a_narrow_extension(tmp_path, lawn):
    house = lawn.with_building(30, 40, 20, 10, 7)
    [extension] = detected(tmp_path, house, house.with_building(30, 50, 20, 3, 3), image=True).changes
    assert (extension.kind, extension.area_m2) == ("new", approx(60, rel=0.15))


def test_the_layers_choose_the_model(tmp_path):
    result = detected(tmp_path, *street(), image=True)
    assert result.summary["model"] == "fused"
    assert sorted(change.kind for change in result.changes) == sorted(EXPECTED)
    assert min(change.confidence for change in result.changes) > 0.85
    images = cdtools.detect(tmp_path / "a/ortho.tif", tmp_path / "b/ortho.tif", tmp_path / "images")
    assert images.summary["model"] == "optical"
    assert any("--from optical" in warning for warning in images.summary["warnings"])
    assert "--from optical" in images.file("report.html").read_text()


def test_fused_goes_by_the_heights_where_the_images_show_nothing(tmp_path):
    dark = [Town(town.dsm, np.full_like(town.image, 12)) for town in street()]
    assert sorted(change.kind for change in detected(tmp_path, *dark, image=True).changes) == sorted(EXPECTED)


@pytest.mark.parametrize("name", checkpoint.shipped())
def test_a_card_gives_data_terms_scores_and_failures(name):
    assert {"data", "credits", "terms", "scores", "known_failures"} <= cdtools.info(name)["card"].keys()


@given(st.integers(0, 2**32 - 1), st.floats(0.35, 1), st.floats(0, 1))
def test_dusk_and_haze_hardly_change_what_fused_is_shown(seed, contrast, veil):
    config = checkpoint.read("fused").config
    rng, flat = np.random.default_rng(seed), np.zeros((80, 80), np.float32)
    image = rng.random((4, 80, 80), np.float32)
    sample = {"before_dsm": flat, "after_dsm": flat, "before_image": image}
    shown = features.prepare(config, sample | {"after_image": contrast * image + veil * (1 - contrast)})
    assert np.abs(shown["after_image"] - shown["before_image"]).max() < 0.03
