"""The scripts and schedules of `examples/`, run as written."""

import configparser
import csv
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import shapely
from affine import Affine
from pyogrio import raw
from pytest import approx
from rasterio import warp
from scenes import COMMAND, CRS, EXPECTED, NORTH, ROOF, TRANSFORM, WEST, Town, save, street

import cdtools

EXAMPLES = Path(__file__).parents[1] / "examples"
LAWN = Town.lawn(60, 60).with_building(5, 45, 12, 9, 7)


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {' and '.join(programs)}")


@pytest.fixture
def shell(tmp_path):
    """Runs a command in a home folder that has cdtools installed, and gives its standard output."""
    program = tmp_path / ".local/bin/cdtools"
    program.parent.mkdir(parents=True)
    source = shlex.quote(os.path.dirname(cdtools.__path__[0]))
    program.write_text(f'#!/bin/sh\nPYTHONPATH={source} exec {shlex.join(COMMAND)} "$@"\n')
    program.chmod(0o755)

    def shell(*command, path=f"{program.parent}:{os.environ['PATH']}"):
        environment = {"HOME": str(tmp_path), "PATH": path}
        done = subprocess.run(command, cwd=tmp_path, env=environment, input="", capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return shell


@needs("jq")
def test_a_loop_over_survey_folders(tmp_path, shell):
    towns = [LAWN, LAWN.with_building(10, 10), LAWN.with_building(10, 10).with_building(35, 25)]
    for site, count in (("high street", 3), ("new site", 1), ("quay", 2)):
        for year, town in enumerate(towns[:count], 2023):
            town.save(tmp_path / "surveys" / site / str(year))
    printed = shell(EXAMPLES / "survey-folders.sh", "surveys", "results", "--no-register")
    assert printed == "results/high street_2023_2025\t2\nresults/quay_2023_2024\t1\n"


def test_the_crontab_and_the_systemd_timer(tmp_path, shell):
    for date, town in (("2023", LAWN), ("2025", LAWN.with_building(10, 10))):
        survey = town.save(tmp_path / "archive/quay" / date)
        for path in (survey, survey / "dsm.tif"):
            os.utime(path, (0, 0))
    [line] = [line for line in (EXAMPLES / "crontab").read_text().splitlines() if not line.startswith("#")]
    units = configparser.ConfigParser(interpolation=None)
    units.read([EXAMPLES / "cdtools-update.service", EXAMPLES / "cdtools-update.timer"])
    service = shlex.split(units["Service"]["ExecStart"].replace("%h", shlex.quote(str(tmp_path))))
    assert shell(*service, path=os.defpath) == f"{tmp_path}/results/quay/2023_2025/change.tif\n"
    assert [change.kind for change in cdtools.Result(tmp_path / "results/quay/2023_2025/change.tif").changes] == ["new"]
    assert shell("/bin/sh", "-c", line.split(maxsplit=5)[5], path=os.defpath) == ""
    assert units["Timer"]["OnCalendar"] == "hourly"


@needs("gdalbuildvrt", "gdal_calc.py", "ogr2ogr")
def test_stages_between_gdals_tools(tmp_path, shell):
    for date, town in zip(("2023", "2025"), street(), strict=True):
        for col in (0, 160):
            save(tmp_path / date / f"{col}.tif", town.dsm[:, col : col + 160], TRANSFORM @ Affine.translation(col, 0))
    extremes, kml = shell(EXAMPLES / "with-gdal.sh", "2023", "2025", "out").split()[-2:]
    assert [float(value) for value in extremes.partition("=")[2].split(",")] == approx([-7, 6], abs=0.1)
    centres = shapely.get_coordinates(shapely.centroid(shapely.from_wkb(raw.read(tmp_path / kml)[2])))
    east, north = warp.transform("EPSG:4326", CRS, *centres.T)
    assert east == approx([WEST + 20, WEST + 82], abs=0.3) and north == approx([NORTH - 44, NORTH - 50], abs=0.3)


@needs("jq", "ogr2ogr")
def test_two_opendronemap_projects(tmp_path, shell):
    before, after = street()
    for name, town, off in (("spring", before, (0, 0)), ("autumn", after.lifted(12), (2, -1.5))):
        place = Affine.translation(*off) @ TRANSFORM
        save(tmp_path / name / "odm_dem/dsm.tif", town.dsm, place, nodata=-9999)
        save(tmp_path / name / "odm_dem/dtm.tif", Town.lawn(140, 120).dsm, place, nodata=-9999)
        save(tmp_path / name / "odm_orthophoto/odm_orthophoto.tif", town.image[:3], place)
    rows = list(csv.DictReader(shell(EXAMPLES / "opendronemap.sh", "spring", "autumn", "out").splitlines()))
    assert {row["kind"]: float(row["height_change_m"]) for row in rows} == {
        kind: approx(new - old, abs=0.3) for kind, (_, old, new) in EXPECTED.items()
    }
    assert len(rows) == 4 and rows[-1]["kind"] == "new"


def test_fine_tuning_on_a_survey_and_its_footprints(tmp_path, shell):
    before, after = (town.save(tmp_path / name) for town, name in zip(street(), ("2023", "2025"), strict=True))
    roofs = save(tmp_path / "roofs.tif", (street()[1].image[0] == ROOF[0]).astype("uint8"))
    printed = shell("env", "PAIRS=4", "MINUTES=0.02", EXAMPLES / "fine-tune.sh", before, after, roofs, "work")
    result = cdtools.Result(tmp_path / printed.strip())
    assert result.summary["model"] == "mine"
    assert sorted(change.kind for change in result.changes) == sorted(EXPECTED)
