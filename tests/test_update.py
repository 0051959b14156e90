"""`update` over an archive of dated surveys."""

import fcntl
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest
import rasterio.shutil
import shapely
from affine import Affine
from pyogrio import raw
from pytest import approx
from scenes import COMMAND, CRS, NORTH, TRANSFORM, WEST, Town, run, save

import cdtools
from cdtools.archive import dates, readiness
from cdtools.settings import Updating

OLD = Town.lawn(60, 60).with_building(5, 45, 12, 9, 7)
ONE_HOUSE = OLD.with_building(10, 10, 10, 8, 6)
TWO_HOUSES = ONE_HOUSE.with_building(35, 25, 15, 10, 9)
RULES = cdtools.Prediction(model="rules")
QUICK = ("--settle", "0", "--model", "rules", "--no-register", "-q")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def north(tmp_path):
    return site(tmp_path / "archive" / "north")


def site(folder, names=("2023", "2024", "2025")):
    for name, town in zip(names, (OLD, ONE_HOUSE, TWO_HOUSES), strict=False):
        town.save(folder / name)
    return folder


def age(folder):
    for path in (folder, *folder.rglob("*")):
        os.utime(path, (time.time() - 86_400,) * 2)


def update(archive="archive", *, baseline=None, settle_s=0, dry_run=False, **settings):
    settings = {"prediction": RULES, "register": False} | settings
    made = cdtools.update(archive, "results", updating=Updating(baseline, settle_s, dry_run), **settings)
    return [os.path.relpath(each.folder, "results") for each in made]


def history(*fields, path="results/north/history.gpkg"):
    meta, _, _, columns = raw.read(path, layer="changes")
    table = dict(zip(meta["fields"], columns, strict=True))
    return list(zip(*(table[field].tolist() for field in fields), strict=True))


def test_three_sites_then_nothing_then_one_pair_with_no_environment(tmp_path):
    for name in ("east", "north", "west"):
        site(tmp_path / "archive" / name)
    age(tmp_path / "archive")

    def cron(*options):
        command = [sys.executable, *options, *COMMAND[1:], "update", "archive", "-o", "results"]
        bare = ["env", "-i", f"PYTHONPATH={os.path.dirname(cdtools.__path__[0])}", *command]
        return subprocess.run(bare, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True)

    pairs = [f"{name}/{pair}" for name in ("east", "north", "west") for pair in ("2023_2024", "2024_2025")]
    assert cron().stdout.splitlines() == [f"results/{pair}/change.tif" for pair in pairs]
    assert history("kind", "first_seen", "absent_on", "area_m2") == [
        ("new", "2024", "2023", approx(80, rel=0.15)),
        ("new", "2025", "2024", approx(150, rel=0.15)),
    ]
    written = {path: path.stat().st_mtime_ns for path in (tmp_path / "results").rglob("*")}
    idle = cron("-X", "importtime")
    assert idle.stdout == "" and all(line.startswith("import time:") for line in idle.stderr.splitlines())
    assert not {line.split("|")[-1].strip() for line in idle.stderr.splitlines()} & {"numpy", "rasterio", "rich"}
    assert written == {path: path.stat().st_mtime_ns for path in (tmp_path / "results").rglob("*")}

    age(TWO_HOUSES.with_building(5, 45, 12, 9, -7).save(tmp_path / "archive/north/2026-02-01"))
    assert cron().stdout == "results/north/2025_2026-02-01/change.tif\n"
    assert history("id", "kind", "first_seen")[-1] == (3, "demolished", "2026-02-01")


@pytest.mark.parametrize(
    ("name", "label"),
    {
        "2025-03-01": "2025-03-01",
        "20250301": "2025-03-01",
        "2025_3_1": "2025-03-01",
        "2025": "2025",
        "site_2025-03": "2025-03",
        "202503": "2025-03",
        "lot2041_2025.03.01_lidar": "2025-03-01",
        "2025_10cm": "2025",
        "2025-03-01T0930": "2025-03-01T0930",
        "DJI_20250301_093015": "2025-03-01T093015",
        "notes": None,
        "block 12": None,
    }.items(),
)
def test_the_date_in_a_name(name, label):
    date = dates.date_of(f"archive/1999/{name}")
    assert (date and dates.label(date)) == label


@pytest.mark.parametrize("name", ["03-04-2025", "3.4.25", "03042025", "250301", "2025-02-30", "2025-13", "2023_2025"])
def test_a_doubtful_date_is_refused_by_name(name):
    with pytest.raises(cdtools.InputError, match=f"north/{name} is ambiguous"):
        dates.date_of(f"north/{name}")


def test_surveys_are_ordered_by_date_and_doubtful_ones_stop_no_others(tmp_path):
    for name in ("site_2023-03", "2024", "20250301", "2025-11-02", "03-04-2025", "notes", ".2026"):
        OLD.save(tmp_path / "archive/north" / name)
    site(tmp_path / "archive/south", ("2023", "2025", "2025-06"))
    done = run("update", "archive", "-o", "results", "--dry-run", *QUICK)
    assert done.stdout.replace("archive/north/", "").splitlines() == [
        "site_2023-03\t2024",
        "2024\t20250301",
        "20250301\t2025-11-02",
    ]
    ambiguous, rivals = done.stderr.splitlines()
    assert "north/03-04-2025 is ambiguous" in ambiguous and "south/2025 and archive/south/2025-06" in rivals
    assert done.returncode == 1 and not os.path.exists("results")


def test_one_site_may_be_the_archive_and_hold_its_results(tmp_path, north):
    for _ in range(2):
        made = cdtools.update(north, north / "results", updating=Updating(settle_s=0), prediction=RULES, register=False)
    assert made == [] and history("first_seen", path=north / "results/history.gpkg") == [("2024",), ("2025",)]
    with pytest.raises(cdtools.UsageError, match="among the surveys"):
        cdtools.update(north, north / "2023" / "results")


def test_what_changed_is_redone_and_no_more(tmp_path, north, caplog):
    assert update() == ["north/2023_2024", "north/2024_2025"]
    assert "results/north/2023_2024: There is no orthophoto" in caplog.text
    caplog.clear()
    age(north)
    assert update() == [] and update(dry_run=True) == [] and not caplog.records

    ONE_HOUSE.with_building(35, 25, 12, 10, 9).save(north / "2025")
    assert update() == ["north/2024_2025"]
    assert history("area_m2")[1] == (approx(120, rel=0.05),)

    os.remove("results/north/2023_2024/summary.json")
    assert update() == ["north/2023_2024"]
    shutil.rmtree("results/north/2024_2025")
    os.remove("results/north/history.gpkg")
    assert update() == ["north/2024_2025"] and len(history("id")) == 2

    larger = cdtools.Prediction(model="rules", min_area_m2=100)
    assert len(update(prediction=larger)) == 2 and history("first_seen") == [("2025",)]
    assert len(update(prediction=larger, writing=cdtools.Writing(overwrite=True))) == 2
    assert update(prediction=larger, dry_run=True) == []


def test_a_file_outside_the_archive_counts_as_an_input(tmp_path):
    site(tmp_path / "archive/north", ["2023"])
    tile = ONE_HOUSE.save(tmp_path / "store") / "dsm.tif"
    (tmp_path / "archive/north/2024").mkdir()
    rasterio.shutil.copy(tile, "archive/north/2024/dsm.vrt", driver="VRT")
    assert update() == ["north/2023_2024"]
    TWO_HOUSES.save(tmp_path / "store")
    assert update() == ["north/2023_2024"] and len(history("id")) == 2


def test_the_building_register_is_passed_on_and_watched(tmp_path):
    def register(east):
        house = shapely.to_wkb([shapely.box(WEST + east, NORTH - 18, WEST + east + 10, NORTH - 10)])
        raw.write("register.shp", house, [], [], geometry_type="Polygon", crs=CRS)
        assert update(footprints="register.shp") == ["north/2023_2024"]
        return history("register_share", path="results/north/2023_2024/changes.gpkg")

    site(tmp_path / "archive/north", ("2023", "2024"))
    assert register(east=10) == [(approx(1, abs=0.05),)] and register(east=40) == [(0,)]
    os.remove("results/north/2023_2024/report.html")
    assert update(footprints="register.shp") == [] and os.path.exists("results/north/2023_2024/report.html")


def test_against_a_baseline_a_change_keeps_the_date_when_it_first_appeared(north):
    OLD.with_building(35, 25, 15, 10, 9).save(north / "2026")
    assert update(baseline="first") == ["north/2023_2024", "north/2023_2025", "north/2023_2026"]
    assert history("absent_on", "first_seen", "last_seen", "comparison") == [
        ("2023", "2024", "2025", "2023_2025"),
        ("2024", "2025", "2026", "2023_2026"),
    ]
    assert update(baseline="2024-12", dry_run=True) == ["north/2024_2025", "north/2024_2026"]
    with pytest.raises(cdtools.UsageError, match="--baseline last"):
        update(baseline="last")


def test_the_history_follows_a_survey_that_comes_late_and_outlasts_one_cleared_away(tmp_path, north):
    (north / "2024").rename(tmp_path / "late")
    assert update() == ["north/2023_2025"] and history("first_seen") == [("2025",), ("2025",)]
    (tmp_path / "late").rename(north / "2024")
    assert len(update()) == 2 and history("first_seen") == [("2024",), ("2025",)]
    shutil.rmtree(north / "2023")
    OLD.with_building(10, 10, 10, 8, 6).save(north / "2026")
    assert update() == ["north/2025_2026"]
    assert history("kind", "first_seen") == [("new", "2024"), ("new", "2025"), ("demolished", "2026")]


def test_the_history_is_in_one_crs(north):
    for name, town in (("2024", ONE_HOUSE), ("2025", TWO_HOUSES)):  # the same zone, with its southern false northing
        save(north / name / "dsm.tif", town.dsm, Affine.translation(0, 1e7) @ TRANSFORM, "EPSG:32731")
    update()
    centres = shapely.centroid(shapely.from_wkb(raw.read("results/north/history.gpkg", layer="changes")[2]))
    assert (shapely.get_coordinates(centres) - (WEST, NORTH)).ravel() == approx([15, -14, 42.5, -30], abs=0.3)


def test_an_inspectors_corrections_are_kept_and_reach_the_history(north):
    update()
    with closing(sqlite3.connect("results/north/2023_2024/changes.gpkg")) as database, database:
        database.execute("DELETE FROM changes")
    assert update() == [] and history("first_seen") == [("2025",)]
    OLD.with_building(10, 10, 12, 8, 6).save(north / "2024")
    with pytest.raises(cdtools.CdtoolsError, match=r"2023_2024/changes\.gpkg has been edited"):
        update()


def test_a_bad_survey_stops_no_other_pair_and_leaves_the_history_until_mended(tmp_path, north):
    update()
    whole = (north / "2025/dsm.tif").read_bytes()
    (north / "2025/dsm.tif").write_bytes(whole[: len(whole) // 2])
    site(tmp_path / "archive/south", ("2023", "2024"))
    done = run("update", "archive", "-o", "results", *QUICK)
    [message] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (1, "results/south/2023_2024/change.tif\n")
    assert "archive/north/2025/dsm.tif" in message
    assert history("first_seen") == [("2024",)]
    with pytest.raises(cdtools.CdtoolsError, match="north/2025"):
        update()
    (north / "2025/dsm.tif").write_bytes(whole)
    assert update() == ["north/2024_2025"] and len(history("id")) == 2


def test_a_survey_being_copied_is_left_for_the_next_run(north, caplog):
    age(north)
    (north / "2026").mkdir()
    age(north / "2026")
    (north / "2025" / ".tile2.tif.Xk3bQ9").write_bytes(b"II*")
    assert update(settle_s=3600) == ["north/2023_2024"] and "2025" not in caplog.text
    (north / "2025" / ".tile2.tif.Xk3bQ9").rename(north / "2025" / "tile2.tif.part")
    assert update() == [] and "tile2.tif.part is an unfinished copy" in caplog.text
    (north / "2025" / "tile2.tif.part").unlink()
    age(north)
    assert update(settle_s=3600) == ["north/2024_2025"]


def test_a_short_wait_is_sat_out_unless_the_survey_grows(north, monkeypatch):
    monkeypatch.setattr(readiness, "_LONGEST_WAIT_S", 3600)
    monkeypatch.setattr(readiness.time, "sleep", lambda _: (north / "2025" / "readme.txt").write_text("more"))
    assert update(settle_s=3600) == ["north/2023_2024"]


def test_a_tile_that_arrives_during_the_work_is_not_missed(tmp_path, monkeypatch):
    from cdtools import detection

    north, detect = site(tmp_path / "archive/north", ["2023"]), detection.detect
    save(north / "2025/dsm_west.tif", TWO_HOUSES.dsm[:, :64])

    def interrupted(*arguments, **settings):
        result = detect(*arguments, **settings)
        save(north / "2025/dsm_east.tif", TWO_HOUSES.dsm[:, 64:], TRANSFORM @ Affine.translation(64, 0))
        return result

    with monkeypatch.context() as patch, pytest.raises(cdtools.CdtoolsError, match="2025 is still changing"):
        patch.setattr(detection, "detect", interrupted)
        update()
    assert not os.path.exists("results/north/history.gpkg")
    assert update() == ["north/2023_2025"] and len(history("id")) == 2


def test_a_second_run_leaves_the_work_to_the_first(north, caplog):
    nested = []
    assert len(update(on_result=lambda _: nested.append(update()))) == 2
    assert nested == [[], []] and "Another update of results is running" in caplog.text


def test_the_run_after_a_kill_completes_the_job(tmp_path, north):
    # The lock that a job takes on its folder holds the run at the second pair.
    second = tmp_path / "results/north/2024_2025"
    second.mkdir(parents=True)
    held = os.open(second, os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_EX)
    with subprocess.Popen([*COMMAND, "update", "archive", "-o", "results", *QUICK], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"results/north/2023_2024/change.tif\n"
        process.send_signal(signal.SIGKILL)
    os.close(held)
    first = os.stat("results/north/2023_2024/change.tif")
    assert update()[-1] == "north/2024_2025" and os.stat("results/north/2023_2024/change.tif").st_ino == first.st_ino
    assert history("first_seen") == [("2024",), ("2025",)] and update() == []


def test_a_lost_record_costs_no_work_and_a_newer_one_is_refused(tmp_path, north):
    update()
    ledger, result = tmp_path / "results/north/.cdtools-update.json", tmp_path / "results/north/2023_2024/change.tif"
    written = result.stat().st_mtime_ns
    ledger.write_text(ledger.read_text()[:100])
    update()
    assert result.stat().st_mtime_ns == written and update() == []
    ledger.write_text(json.dumps({"format": 2}))
    with pytest.raises(cdtools.InputError, match="Upgrade cdtools"):
        update()


def test_a_dated_folder_inside_a_survey_does_not_make_it_a_site(north):
    (north / "2024" / "raw_2024-03-01").mkdir()
    assert update(north) == ["2023_2024", "2024_2025"]


def test_the_history_keeps_a_cleared_survey_though_the_record_is_lost(tmp_path, north):
    update()
    whole = history("first_seen", "area_m2")
    shutil.rmtree(north / "2023")
    for record in (tmp_path / "results" / "north").glob(".*"):
        shutil.rmtree(record) if record.is_dir() else record.unlink()
    (tmp_path / "results" / "north" / "history.gpkg").unlink()
    update()
    assert history("first_seen", "area_m2") == whole and len(whole) == 2
