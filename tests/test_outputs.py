"""Files appear whole, are made once, and are never replaced if someone else wrote or edited them."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pyogrio
import pytest
import rasterio
from pytest import approx
from scenes import CRS, TRANSFORM, cloud, load, save, street

import cdtools
from cdtools import InputError, OutputError, UsageError, Writing, messages
from cdtools.stages.changes import FIELDS
from cdtools.survey import lineage, seal
from cdtools.survey.discovery import open_survey


def ages(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.iterdir()}


def test_a_rerun_does_no_work_until_an_input_or_a_setting_changes(tmp_path, surveys):
    out = tmp_path / "out"
    cdtools.detect(*surveys, out, model="rules")
    first = ages(out)
    assert first.keys() >= {"change.tif", "changes.gpkg", "registration.json", "summary.json"}
    (surveys[1] / "dsm.tif").touch()
    cdtools.detect(*surveys, out, model="rules")
    assert ages(out) == first
    assert len(cdtools.detect(*surveys, out, prediction=cdtools.Prediction("rules", min_area_m2=120)).changes) == 2
    street()[0].save(surveys[1])
    assert cdtools.detect(*surveys, out, prediction=cdtools.Prediction("rules", min_area_m2=120)).changes == []


def test_an_inspectors_notes_are_kept(tmp_path, surveys):
    work_list = cdtools.detect(*surveys, tmp_path / "out", model="rules").file("changes.gpkg")
    with closing(sqlite3.connect(work_list)) as database:
        database.execute("PRAGMA journal_mode=WAL")  # as QGIS does on opening it, which is no edit
    assert seal.is_intact(work_list)
    with closing(sqlite3.connect(work_list)) as database:
        database.execute("ALTER TABLE changes ADD COLUMN note TEXT")
    before = ages(work_list.parent)
    cdtools.detect(*surveys, tmp_path / "out", model="rules")
    with pytest.raises(OutputError, match=r"changes\.gpkg has been edited.*--overwrite"):
        cdtools.detect(*surveys, tmp_path / "out")
    assert ages(work_list.parent).items() >= {name: age for name, age in before.items() if "gpkg-" not in name}.items()
    cdtools.detect(*surveys, tmp_path / "out", writing=Writing(overwrite=True))
    assert list(pyogrio.read_info(work_list, layer=0)["fields"]) == FIELDS


@pytest.mark.parametrize("name", ["a.tif", "a.npz", "a.gpkg", "a.geojson", "a.csv"])
def test_each_format_knows_its_own_files_from_other_peoples(tmp_path, surveys, name):
    source = cdtools.predict(*surveys, tmp_path / "in", prediction=cdtools.Prediction("rules"))
    raster = name.endswith(("tif", "npz"))
    stage, setting = (cdtools.refine, "radius_m") if raster else (cdtools.vectorize, "min_area_m2")
    target = stage(source, tmp_path / name)
    age = target.stat().st_mtime_ns
    assert stage(source, target).stat().st_mtime_ns == age
    assert stage(source, target, **{setting: 2.0}).stat().st_mtime_ns > age
    target.write_text("mine")
    with pytest.raises(OutputError, match="--overwrite"):
        stage(source, target)
    assert target.read_text() == "mine"


def test_an_edited_raster_is_not_replaced(tmp_path, surveys):
    target = cdtools.dndsm(*surveys, tmp_path / "dz.tif")
    with rasterio.open(target, "r+") as file:
        file.write(np.ones((1, 4, 4), np.float32), window=((0, 4), (0, 4)))
    with pytest.raises(OutputError, match="edited"):
        cdtools.dndsm(*surveys, target)


def test_a_seal_that_straddles_two_reads_is_found(tmp_path, monkeypatch):
    monkeypatch.setattr(seal, "_CHUNK_BYTES", 16)
    for padding in range(40):
        path = tmp_path / "file.json"
        path.write_text("x" * padding + seal.BLANK + "tail")
        seal.apply(path)
        assert seal.is_intact(path) and seal.BLANK not in path.read_text()
        path.write_text(path.read_text() + ".")
        assert not seal.is_intact(path)


def test_an_input_is_never_replaced(surveys):
    original = (surveys[1] / "dsm.tif").read_bytes()
    with pytest.raises(OutputError, match="is an input"):
        cdtools.align(*surveys, surveys[1], writing=Writing(overwrite=True))
    assert (surveys[1] / "dsm.tif").read_bytes() == original


def test_a_copied_tree_still_works_and_a_changed_source_is_refused(tmp_path):
    before, after = street()
    cdtools.align(before.save(tmp_path / "old" / "a"), after.save(tmp_path / "old" / "b"), tmp_path / "old" / "out")
    shutil.copytree(tmp_path / "old", tmp_path / "new", copy_function=shutil.copy)
    shutil.rmtree(tmp_path / "old")
    aligned = tmp_path / "new" / "out" / "dsm.tif"
    assert str(tmp_path).encode() not in aligned.read_bytes()
    assert load(cdtools.dndsm(aligned)) == approx(after.dsm - before.dsm, abs=0.05)
    after.save(tmp_path / "new" / "a")
    with pytest.raises(InputError, match="has changed since"):
        cdtools.dndsm(aligned)


def test_npz_keeps_the_georeferencing_and_the_lineage(tmp_path, surveys):
    difference = cdtools.dndsm(*surveys, tmp_path / "dz.npz")
    with np.load(difference) as archive:
        assert tuple(archive["transform"]) == TRANSFORM[:6]
        assert rasterio.CRS.from_wkt(str(archive["crs"])) == CRS
        assert archive["data"].max() == approx(6, abs=0.01)
    codes = cdtools.predict(cdtools.ndvi_mask(difference), output=tmp_path / "change.npz")
    cdtools.vectorize(codes)
    assert cdtools.Result(codes).changes == cdtools.detect(*surveys, tmp_path / "out", register=False).changes


def test_geojson_is_in_degrees_and_an_empty_layer_keeps_its_fields(tmp_path, surveys):
    codes = cdtools.predict(*surveys, tmp_path / "out")
    features = json.loads(cdtools.vectorize(codes, tmp_path / "c.geojson").read_text())["features"]
    assert [list(feature["properties"]) for feature in features] == [FIELDS] * 4
    assert features[0]["geometry"]["coordinates"][0][0] == approx([3.0, 52.35], abs=0.01)
    empty = pyogrio.read_info(cdtools.vectorize(codes, min_area_m2=1e6), layer=0)
    assert (empty["features"], list(empty["fields"]), empty["crs"]) == (0, FIELDS, CRS)


def test_a_file_from_a_newer_release_says_so(tmp_path, surveys):
    target = cdtools.dndsm(*surveys, tmp_path / "dz.tif")
    with rasterio.open(target, "r+") as file:
        file.update_tags(CDTOOLS=json.dumps(json.loads(file.tags()["CDTOOLS"]) | {"format": 99}))
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        cdtools.ndvi_mask(target)


def test_a_foreign_file_needs_an_output_and_creation_options_reach_gdal(tmp_path):
    mask = save(tmp_path / "mask.tif", np.ones((40, 40), np.uint8))
    with pytest.raises(UsageError, match="-o"):
        cdtools.refine(mask)
    with rasterio.open(
        cdtools.refine(mask, tmp_path / "out", writing=Writing(creation_options=("COMPRESS=LZW",)))
    ) as file:
        assert file.compression.name == "lzw"


def test_a_rerun_repeats_its_warnings_and_new_settings_leave_no_stale_extras(tmp_path, surveys, caplog):
    def detect(**extras):
        return cdtools.detect(*surveys, tmp_path / "out", model="rules", extras=cdtools.Extras(**extras))

    assert detect(height=True).file("height-change.tif").exists()
    caplog.clear()
    detect(height=True)
    assert caplog.text.count("vegetation is not masked") == 1
    save(surveys[0] / "dsm.tif", street()[1].dsm)
    assert not detect().file("height-change.tif").exists()


def test_a_renamed_aligned_dsm_stands_for_itself_and_is_not_replaced_by_its_own_result(tmp_path, surveys):
    renamed = cdtools.align(*surveys, tmp_path / "out").rename(tmp_path / "out" / "aligned.tif")
    difference = cdtools.dndsm(renamed)
    assert load(difference).max() == approx(6, abs=0.1)
    with pytest.raises(OutputError, match="is an input"):
        cdtools.predict(difference, output=difference)
    with pytest.raises(UsageError, match="BEFORE and AFTER"):
        cdtools.dndsm(renamed, reading=cdtools.Reading(after_z_unit="ft"))


def test_results_do_not_replace_a_simulated_truth(tmp_path):
    pair = cdtools.simulate(tmp_path, simulation=cdtools.Simulation(size_m=48, images=False)) / "pair-0001"
    with pytest.raises(OutputError, match="data set"):
        cdtools.predict(pair / "before", pair / "after", pair, extras=cdtools.Extras(height=True))


def test_lineage_does_not_tell_where_cdtools_is_installed(tmp_path, surveys):
    codes = cdtools.predict(*surveys, tmp_path / "out")
    assert cdtools.info(codes)["lineage"]["sources"][-1] == "cdtools:core/weights/height.safetensors"
    assert all(path.is_file() for path in lineage.sources_of(codes))
    moved = shutil.copytree(tmp_path, tmp_path / "a" / "b", ignore=shutil.ignore_patterns("a"))
    first = ages(moved / "out")
    cdtools.predict(moved / "2023", moved / "2025", moved / "out")
    assert ages(moved / "out") == first


def test_a_job_whose_local_copy_was_removed_makes_it_again(tmp_path, surveys):
    points = cloud(tmp_path / "b.las", street()[1].dsm)
    difference = cdtools.dndsm(surveys[0], points, tmp_path / "out")
    shutil.rmtree(tmp_path / "out" / ".cdtools")
    with pytest.raises(InputError, match="run the earlier stage again"):
        cdtools.predict(difference)
    cdtools.dndsm(surveys[0], points, tmp_path / "out")
    assert load(cdtools.predict(difference, prediction=cdtools.Prediction("rules"))).max() == 4


@pytest.mark.parametrize("stage", [cdtools.detect, cdtools.predict, cdtools.dndsm, cdtools.align])
def test_no_stage_replaces_an_input_named_by_o_even_through_a_link(tmp_path, surveys, stage):
    original = (surveys[0] / "dsm.tif").read_bytes()
    (tmp_path / "link").symlink_to(surveys[0])
    with pytest.raises(OutputError, match="is an input"):
        stage(*surveys, tmp_path / "link" / "dsm.tif", writing=Writing(overwrite=True))
    assert [path.read_bytes() for path in surveys[0].iterdir()] == [original]


def test_results_written_into_a_survey_do_not_become_its_layers(tmp_path):
    surveys = [
        save(tmp_path / date / "dsm.tif", town.dsm, None, None).parent
        for date, town in zip("ab", street(), strict=True)
    ]
    cdtools.detect(*surveys, surveys[1], model="rules", extras=cdtools.Extras(height=True))
    assert list(open_survey(surveys[1]).layers) == ["dsm"]


def test_a_key_in_a_url_stays_out_of_warnings():
    with messages.collected_warnings() as kept:
        messages.warn("/vsicurl/https://tiles.example/dsm.tif?key=secret has no CRS.")
    assert kept == ["/vsicurl/https://tiles.example/dsm.tif has no CRS."]


def test_a_cog_carries_the_confidences_to_vectorize(tmp_path, surveys):
    result = cdtools.detect(*surveys, tmp_path / "out", writing=cdtools.Writing(cog=True))
    cdtools.vectorize(result.path, tmp_path / "again")
    again = cdtools.Result(tmp_path / "again" / "change.tif").changes
    assert [each.confidence for each in again] == [each.confidence for each in result.changes] != []
