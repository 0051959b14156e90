import json

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scenes import NORTH, WEST, cells, load, save
from sklearn import metrics as sk

import cdtools
from cdtools import InputError, Scoring
from cdtools.evaluation import metrics


def codes(*boxes):
    array = np.zeros((200, 200), np.uint8)
    for code, *box in boxes:
        array[cells(*box)] = code
    return array


def score(tmp_path, predicted, true, **scoring):
    files = save(tmp_path / "change.tif", predicted, nodata=255), save(tmp_path / "truth.tif", true, nodata=255)
    return cdtools.evaluate(*files, scoring=Scoring(**scoring))[-1]


@given(st.integers(0, 2**32 - 1))
def test_cell_and_class_scores_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    true = rng.choice(np.uint8([0, 0, 0, 1, 2, 3, 4, 255]), 500)
    predicted = np.where(rng.random(500) < 0.6, true, rng.permutation(true))
    ours = metrics.scores(metrics.count_cells(predicted, true))
    y, p = true[true != 255], np.where(predicted == 255, 0, predicted)[true != 255]
    theirs = {
        "f1": sk.f1_score, "precision": sk.precision_score, "recall": sk.recall_score,
        "iou": sk.jaccard_score, "oa": sk.accuracy_score, "kappa": sk.cohen_kappa_score,
    }  # fmt: skip
    assert {name: ours[name] for name in theirs} == approx({name: of(y > 0, p > 0) for name, of in theirs.items()})
    classes = {"labels": [1, 2, 3, 4], "average": "macro"}
    assert (ours["miou"], ours["mf1"]) == approx((sk.jaccard_score(y, p, **classes), sk.f1_score(y, p, **classes)))
    assert ours["iou_raised"] == approx(sk.jaccard_score(y == 3, p == 3))


def test_height_scores_worked_by_hand():
    true, predicted = np.array([0, 0, 4, -2, np.nan]), np.array([1, 0, 1, np.nan, 50])
    scores = metrics.scores(metrics.count_heights(predicted, true, true != 0))
    wanted = {"mae_m": 6 / 4, "rmse_m": (14 / 4) ** 0.5, "crmse_m": (13 / 2) ** 0.5, "crel": (3 / 4 + 1) / 2}
    assert {name: scores[name] for name in wanted} == approx(wanted)


@pytest.mark.parametrize("block_cells", [1024, 32])
def test_objects_count_when_half_is_shared(tmp_path, block_cells):
    true = codes(
        (1, 10, 10, 10, 10), (2, 40, 10, 10, 10), (3, 70, 10, 10, 10), (1, 10, 80, 3, 3), (255, 60, 60, 30, 30)
    )
    half, a_third, false, unscored = (1, 10, 10, 5, 10), (2, 40, 10, 3, 10), (1, 40, 40, 5, 5), (1, 65, 65, 9, 9)
    with cdtools.execution(block_cells=block_cells):
        scores = score(
            tmp_path, codes(half, a_third, false, unscored, (4, 70, 10, 10, 10)), true, errors=tmp_path / "e.tif"
        )
    assert (scores["object_recall"], scores["object_precision"]) == approx((2 / 3, 3 / 4))
    assert (scores["object_f1"], scores["kind_accuracy"]) == approx((12 / 17, 1 / 2))
    assert np.bincount(load(tmp_path / "e.tif").ravel())[[1, 2, 3, 255]].tolist() == [720, 100, 516, 3600]


def test_a_change_predicted_as_unknown_or_left_out_is_missed(tmp_path):
    true = codes((1, 10, 10, 10, 10), (2, 10, 40, 10, 10), (2, 10, 80, 10, 10))
    assert score(tmp_path, codes((1, 10, 10, 10, 10), (255, 0, 35, 50, 20))[:150], true)["recall"] == approx(1 / 3)


def test_boundaries_match_within_the_tolerance(tmp_path):
    true = codes((1, 20, 20, 20, 20))
    assert score(tmp_path, codes((1, 21, 20, 20, 20)), true)["boundary_f1"] == 1
    assert score(tmp_path, codes((1, 22, 22, 16, 16)), true)["boundary_f1"] == 0
    # Moved 3 cells along: each long side shares 37 of 40 cells, and one more at each of two corners.
    assert score(tmp_path, codes((1, 21.5, 20, 20, 20)), true, tolerance_m=0)["boundary_f1"] == approx(74 / 156)


def test_every_coding_of_a_label_scores_the_same(tmp_path):
    true = codes((1, 10, 10, 20, 12))
    prediction = save(tmp_path / "change.tif", codes((1, 15, 10, 20, 12)))
    stray = true * 255
    stray[30, 30] = 254
    pictures = {
        "a.png": true,
        "b.png": stray,
        "c.jpg": true * 255,
        "d.png": np.dstack([true * 0, true * 0, true * 255]),
    }
    for name, picture in pictures.items():
        cv2.imwrite(str(tmp_path / name), picture)
    save(tmp_path / "e.tif", true, nodata=0)
    feature = {
        "type": "Feature",
        "properties": {},
        "geometry": shapely.box(WEST + 10, NORTH - 22, WEST + 30, NORTH - 10).__geo_interface__,
    }
    crs = {"type": "name", "properties": {"name": "EPSG:32631"}}
    (tmp_path / "f.geojson").write_text(json.dumps({"type": "FeatureCollection", "crs": crs, "features": [feature]}))
    for name in (*pictures, "e.tif", "f.geojson"):
        assert cdtools.evaluate(prediction, tmp_path / name)[-1]["f1"] == approx(0.75), name


def test_folders_pair_by_stem_pool_their_counts_and_bootstrap(tmp_path):
    for index in range(9):
        save(tmp_path / "truth" / f"T{index}.TIF", codes((1, 10, 10, 10, 10)))
        save(tmp_path / "said" / f"t{index}.tif", codes((1, 10, 10, index + 1, 10)))
    (tmp_path / "said" / "Thumbs.db").write_text("x")
    *each, pooled = cdtools.evaluate(tmp_path / "said", tmp_path / "truth", scoring=Scoring(bootstrap=True))
    assert [row["recall"] for row in each] == approx([index / 10 for index in range(1, 10)])
    assert pooled["recall"] == approx(0.5)
    half_width = 1.96 * np.std(np.arange(1, 10) / 10) / 3
    assert pooled["recall_interval"] == approx([0.5 - half_width, 0.5 + half_width], abs=0.02)
    (tmp_path / "truth" / "T4.TIF").unlink()
    with pytest.raises(InputError, match=r"t4\.tif has no partner"):
        cdtools.evaluate(tmp_path / "said", tmp_path / "truth")


def test_heights_are_scored_beside_the_classes_or_alone(tmp_path):
    true = codes((1, 10, 10, 10, 10))
    said, real = (
        save(tmp_path / "height-change.tif", true * np.float32(4.5)),
        save(tmp_path / "dz.tif", true * np.float32(6.5)),
    )
    assert score(tmp_path, true, true, height_truth=real)["crmse_m"] == approx(2)
    assert cdtools.evaluate(said, real)[-1]["rmse_m"] == approx(0.2)


def test_a_folder_of_truths_has_one_coding_and_an_unscored_one_is_named(tmp_path, caplog):
    house = codes((1, 10, 10, 10, 10))
    for name, true in (("a", house), ("b", house * 255), ("c", house)):
        save(tmp_path / "truth" / f"{name}.tif", true)
    save(tmp_path / "said" / "a.tif", house)
    save(tmp_path / "said" / "b.tif", house * 0)
    assert cdtools.evaluate(tmp_path / "said", tmp_path / "truth")[-1]["f1"] == 1
    assert "c.tif" in caplog.text
