"""Files as release 0.1.0 wrote them, in format 1, kept in `format1/`. They are never written again.

The scene is 64 m by 48 m of flat ground. A house of 10 by 8 by 6 m is built, one of 12 by 9 by 7 m is
demolished, and AFTER lies 1.5 m too high. `detect/` is what `detect` wrote, and `stages/` what the pipe did.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scenes import cells, load

import cdtools
from cdtools import InputError, Prediction
from cdtools.survey.job import is_untouched

STORED = Path(__file__).with_name("format1")
CHANGES = {
    "demolished": (approx(108, rel=0.05), approx(-7, abs=0.1)),
    "new": (approx(80, rel=0.05), approx(6, abs=0.1)),
}
STAGES = {
    "detect": ["detect/change.tif", "detect/changes.gpkg", "detect/registration.json", "detect/summary.json"],
    "register": ["stages/dsm.tif", "stages/ortho.tif", "stages/registration.json"],
    "dndsm": ["stages/dndsm.npz"],
    "ndvi-mask": ["stages/candidates.tif"],
    "refine": ["stages/refined.tif"],
    "predict": ["stages/change.tif"],
    "vectorize": ["stages/changes.geojson", "stages/changes.csv"],
}


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored")


def measured(raster):
    return {change.kind: (change.area_m2, change.height_change_m) for change in cdtools.Result(raster).changes}


def test_every_file_is_known_as_ours_and_unedited(stored):
    for stage, names in STAGES.items():
        for name in names:
            lineage = cdtools.info(stored / name)["lineage"]
            assert (lineage["stage"], lineage["format"], lineage["version"]) == (stage, 1, "0.1.0")
            assert is_untouched(stored / name)


def test_a_result_reads_back_whole(stored):
    result = cdtools.Result(stored / "detect" / "change.tif")
    assert measured(result.path) == CHANGES
    assert (result.summary["count"], result.registration["shift_m"]) == (2, [0, 0, -1.5])
    assert np.bincount(load(result.path).ravel())[1:].tolist() == [318, 429]


@pytest.mark.parametrize("name", ["stages/dsm.tif", "stages/dndsm.npz", "stages/refined.tif", "detect/change.tif"])
def test_later_stages_follow_its_lineage_to_the_aligned_surveys(stored, name):
    expected = np.zeros((96, 128))
    expected[cells(24, 18, 10, 8)], expected[cells(42, 6, 12, 9)] = 6, -7
    assert np.abs(load(cdtools.dndsm(stored / name, output=stored / "again")) - expected).max() < 1e-4


def test_the_checkpoint_still_runs_and_old_results_are_replaced_without_overwrite(stored):
    model = stored / "model.safetensors"
    assert cdtools.info(model)["config"]["arch"] == "dddmnet"
    codes = cdtools.predict(
        cdtools.refine(cdtools.ndvi_mask(stored / "stages/dndsm.npz")), prediction=Prediction(model)
    )
    cdtools.vectorize(codes)
    assert measured(codes) == CHANGES
    again = cdtools.detect(
        stored / "before", stored / "after", stored / "detect", prediction=Prediction(model, flips=True)
    )
    assert measured(again.path) == CHANGES


def test_a_checkpoint_from_a_newer_release_says_so(stored):
    model = stored / "model.safetensors"
    old, new = (json.dumps(f'"format": {number}')[1:-1].encode() for number in (1, 9))
    model.write_bytes(model.read_bytes().replace(old, new))
    with pytest.raises(InputError, match=r"format 9.*Upgrade"):
        cdtools.detect(stored / "before", stored / "after", stored / "out", model=model)
