import shutil

import cv2
import numpy as np
import pytest
from scenes import levir_like, picture_pair, save, survey_set

import cdtools
from cdtools import InputError, Network, Simulation, Training
from cdtools.survey.datasets import open_dataset
from cdtools.training import splits
from cdtools.training.simulation import paving, photos
from cdtools.training.windows import Windows

IMAGES, LABEL, DSMS = picture_pair(np.random.default_rng(0))


def picture(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), array)


def codes(scene):
    return scene.codes(scene.grid)


def test_levir_cd_in_split_folders_or_with_lists(tmp_path):
    for seed, split in enumerate(("train", "val", "test")):
        levir_like(tmp_path / "split" / split, 2, seed)
        levir_like(tmp_path / "flat", 2, seed)
        (tmp_path / "flat" / "list").mkdir(exist_ok=True)
        (tmp_path / "flat" / "list" / f"{split}.txt").write_text(f"\ufeffs{seed}_0.png\r\ns{seed}_1.png\r\n\r\n")
    for layout in ("split", "flat"):
        training, validation = splits.split(open_dataset(tmp_path / layout), 0)
        assert [[part.scene.name[-8:-6] for part in side] for side in (training, validation)] == [
            ["s0"] * 2,
            ["s1"] * 2,
        ]


def test_dsifn_pairs_by_stem_whatever_the_suffix_and_names_a_missing_partner(tmp_path):
    folder = levir_like(tmp_path / "train", 3, names=("t1", "t2", "mask"), suffixes=(".jpg", ".JPG", ".tif"))
    (folder / "t1" / "Thumbs.db").write_text("x")
    assert np.array_equal(codes(open_dataset(tmp_path)[0]), LABEL // 255 * 5)
    (folder / "mask" / "s0_1.tif").unlink()
    with pytest.raises(InputError, match=r"s0_1\.JPG has no partner in .*mask"):
        open_dataset(tmp_path)


def test_whu_cd_as_one_large_pair_is_split_by_strip(tmp_path):
    for name, array in zip(
        ("before/before", "after/after", "change label/change_label"), [*IMAGES, LABEL], strict=True
    ):
        picture(tmp_path / "1. The two-period image data" / f"{name}.tif", np.concatenate([array] * 4, axis=1))
    [training], [validation] = splits.split(open_dataset(tmp_path), 0)
    assert training.grid.width + validation.grid.width == 256 and not training.grid.overlap(validation.grid)


def test_3dcd_has_heights_at_half_the_resolution(tmp_path):
    rise = (LABEL[::2, ::2] > 0) * np.float32(-7)
    for name, array in zip(("2010", "2017", "2D", "3D"), [*IMAGES, LABEL // 255, rise], strict=True):
        picture(tmp_path / "train" / name / "a.tif", array)
    [scene] = open_dataset(tmp_path)
    assert np.array_equal(scene.values(scene.height_change, scene.grid), rise.repeat(2, 0).repeat(2, 1))


def test_hi_bcd_has_its_own_codes_and_nodata(tmp_path):
    mask, dsm = np.tile(np.uint8([0, 1, 2, 3]), (64, 16)), DSMS[0].copy()
    dsm[0, 0] = 3.4e38
    for name, array in zip(
        ("img_1k", "dsm_1k", "mask2d_1k", "mask3d_1k"), [IMAGES[1], dsm, mask, dsm * 0], strict=True
    ):
        picture(tmp_path / "utrecht" / "train" / name / "a.tif", array)
    [scene] = open_dataset(tmp_path)
    assert codes(scene)[0, :4].tolist() == [0, 2, 1, 1]
    assert np.isnan(scene.pair.before.dsm.read(scene.grid)).sum() == 1


def test_255_means_in_every_tile_what_it_means_in_the_set(tmp_path):
    levir_like(tmp_path, 2)
    picture(tmp_path / "label" / "s0_0.png", LABEL // 255)
    assert [set(np.unique(codes(scene))) for scene in open_dataset(tmp_path)] == [{0, 5}, {0, 255}]


def test_polygons_label_a_pair_of_surveys_with_their_kinds(tmp_path):
    pair = survey_set(tmp_path / "set", 2) / "pair0"
    wanted = (codes(open_dataset(tmp_path / "set")[0]) > 0) * np.uint8(3)
    cdtools.vectorize(save(tmp_path / "classes.tif", wanted), pair / "truth.gpkg")
    (pair / "truth.tif").unlink()
    drawn = codes(open_dataset(tmp_path / "set")[0])
    assert np.array_equal(drawn, wanted)


@pytest.mark.parametrize("make", [survey_set, levir_like])
def test_one_place_in_two_splits_is_refused(tmp_path, make):
    shutil.copytree(make(tmp_path / "train", 2), tmp_path / "val")
    with pytest.raises(InputError, match="same ground"):
        splits.split(open_dataset(tmp_path), 0)


def test_labels_with_no_change_stop_training(tmp_path):
    for label in (levir_like(tmp_path / "set") / "label").iterdir():
        picture(label, LABEL * 0)
    with pytest.raises(InputError, match="nothing to learn"):
        cdtools.train(
            tmp_path / "set", tmp_path / "m.safetensors", network=Network(backbone="plain"), training=Training(epochs=1)
        )


def test_windows_favour_change_and_are_the_same_from_disk_as_from_memory(tmp_path, monkeypatch):
    truth = np.zeros((700, 600), np.uint8)
    truth[500:510, 300:310] = 1
    for name in ("before/dsm.tif", "after/dsm.tif"):
        save(tmp_path / name, np.random.default_rng(0).random(truth.shape, np.float32))
    save(tmp_path / "truth.tif", truth)

    def draw():
        [scene] = open_dataset(tmp_path)
        windows, rng = Windows([splits.Part(scene, scene.grid)], ("before_dsm",), 0.5), np.random.default_rng(0)
        return [windows.random(rng, 64, 8) for _ in range(40)]

    held = draw()
    assert np.mean([(window["labels"] == 5).any() for window in held]) > 0.4
    monkeypatch.setattr("cdtools.training.windows._HELD_BYTES", 0)
    assert all(
        np.array_equal(a["before_dsm"], b["before_dsm"], equal_nan=True) for a, b in zip(held, draw(), strict=True)
    )


def test_simulated_labels_agree_with_the_simulated_surfaces(tmp_path):
    simulation = Simulation(count=3, size_m=96, seed=5, changes_per_ha=10, sensors=("lidar",))
    first, again = (cdtools.simulate(tmp_path / name, simulation=simulation) for name in "ab")
    for scene, twin in zip(open_dataset(first), open_dataset(again), strict=True):
        labels, rise = codes(scene), scene.pair.after.dsm.read(scene.grid) - scene.pair.before.dsm.read(scene.grid)
        assert np.array_equal(labels, codes(twin))
        assert abs(np.nanmedian(rise[labels == 0])) < 0.5
        assert np.nanmedian((rise * np.where(labels % 2, 1, -1))[(labels > 0) & (labels < 5)]) > 2
        assert scene.pair.after.ortho.colours == ("red", "green", "blue", "nir")


def test_changes_are_planted_in_the_users_own_surface_and_buildings(tmp_path, surveys):
    site = cdtools.simulate(
        tmp_path / "set", [surveys[0]], simulation=Simulation(count=4, size_m=200, changes_per_ha=8, images=False)
    )
    real = cdtools.info(surveys[0])["dsm"]["bounds"]
    scenes = open_dataset(site)
    assert all(cdtools.info(scene.pair.before.dsm.name)["dsm"]["bounds"] == real for scene in scenes)
    assert {1, 2, 3, 4} <= {int(code) for scene in scenes for code in np.unique(codes(scene))}


def test_pairs_are_made_from_single_images_and_their_footprints(tmp_path, monkeypatch):
    for disguise in ("paving.pave", "collage._shingle"):  # these are there so that brightness tells nothing
        monkeypatch.setattr(f"cdtools.training.simulation.{disguise}", lambda *_: None)
    mask = np.zeros((128, 128), np.uint8)
    for row, col in np.ndindex(3, 3):
        mask[10 + 40 * row : 26 + 40 * row, 10 + 40 * col : 26 + 40 * col] = 255
    picture(tmp_path / "site" / "mask" / "a.png", mask)
    picture(tmp_path / "site" / "image" / "a.png", np.dstack([mask // 2 + 80] * 3))
    scenes = open_dataset(cdtools.simulate(tmp_path / "set", [tmp_path / "site"], simulation=Simulation(count=4)))
    labels, brighter = np.array([codes(scene) for scene in scenes]), []
    for scene in scenes:
        before, after = (ortho.read(scene.grid) for ortho in (scene.pair.before.ortho, scene.pair.after.ortho))
        brighter.append(np.log(after / np.median(after) * np.median(before) / before))
    brighter = np.array(brighter)  # roofs are far brighter than the ground, whatever colour a date gives them
    assert np.mean((labels == 1) | (labels == 2)) > 0.02
    assert np.mean(brighter[labels == 1] > 0.1) > 0.9 and np.mean(brighter[labels == 2] < -0.1) > 0.9
    assert np.median(np.abs(brighter[labels == 0])) < 0.05


@pytest.mark.parametrize("seed", range(8))
def test_paving_changes_the_ground_and_never_a_roof(seed):
    photo = photos.Photo.blank((200, 200))
    photo.roofs[60:100, 80:130] = True
    paving.pave(np.random.default_rng(seed), photo)
    assert photo.rgb[~photo.roofs].any() and not photo.rgb[photo.roofs].any()
