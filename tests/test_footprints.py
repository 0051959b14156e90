import csv
import json

import numpy as np
import pytest
import shapely
from pyogrio import raw
from pyproj import Transformer
from pytest import approx
from scenes import CRS, NORTH, WEST, cells, run, save

import cdtools
from cdtools import InputError

# East, south, width and depth in metres, with each change's code.
CHANGES = {
    "missing": ((10, 10, 10, 8), 1),
    "extension": ((40, 20, 10, 4), 1),
    "listed": ((70, 10, 10, 10), 3),
    "obsolete": ((10, 60, 12, 10), 2),
    "unlisted": ((70, 60, 8, 8), 2),
}
# The third and fourth are a pair of houses under the raised roof, and the last lies outside the survey.
REGISTER = [(40, 10, 10, 10), (10, 60, 12, 10), (70, 10, 2, 10), (72, 10, 6, 10), (5000, 0, 10, 10)]
NAMES = ["=cmd|' /C calc'!A0", "Café <b>", "narrow", "wide", "far"]


def box(east, south, width, depth):
    return shapely.box(WEST + east, NORTH - south - depth, WEST + east + width, NORTH - south)


def register(path, crs=CRS, shapes=None, **options):
    shapes = np.array([box(*plan) for plan in REGISTER]) if shapes is None else shapes
    to_crs = Transformer.from_crs(CRS, crs or CRS, always_xy=True)
    shapes = shapely.transform(shapes, to_crs.transform, interleaved=False)
    columns = [np.array(NAMES, object), np.array([503100000012345, 2, np.nan, 4, 5])]
    sort = shapes[0].geom_type
    raw.write(str(path), shapely.to_wkb(shapes), columns, ["Name", "ref"], crs=crs, geometry_type=sort, **options)
    return path


@pytest.fixture
def codes(tmp_path):
    values = np.zeros((200, 200), np.uint8)
    for plan, code in CHANGES.values():
        values[cells(*plan)] = code
    return save(tmp_path / "codes.tif", values)


def joined(codes, footprints):
    work_list = cdtools.vectorize(codes, codes.parent / "out", footprints=footprints)
    return [change.attributes for change in cdtools.Result(work_list.with_name("change.tif")).changes]


def statuses(rows):
    return [row["register"] for row in rows]


READING_ORDER = ["missing", "listed", "extension", "obsolete", "unlisted"]


@pytest.mark.parametrize(("name", "crs"), [("a.gpkg", CRS), ("a.geojson", "EPSG:4326"), ("a.shp", "EPSG:3857")])
def test_each_change_gets_its_status_and_the_fields_of_the_building_that_covers_most(tmp_path, codes, name, crs):
    rows = joined(codes, register(tmp_path / name, crs))
    assert statuses(rows) == READING_ORDER
    assert [row["register_share"] for row in rows] == approx([0, 0.8, 0, 1, 0], abs=0.01)
    assert [row["building_name"] for row in rows] == [None, "wide", NAMES[0], "Café <b>", None]
    assert [row["building_ref"] for row in rows] == [None, "4", "503100000012345", "2", None]


def test_the_buildings_that_it_lacks_are_listed_and_no_cell_is_a_formula(tmp_path, codes):
    footprints = register(tmp_path / "a.gpkg")
    assert run("vectorize", codes, "-o", tmp_path / "out", "--footprints", footprints).returncode == 0
    lacking = tmp_path / "out" / "unregistered.csv"
    rows = list(csv.DictReader(lacking.read_text().splitlines()))
    assert [(row["register"], float(row["area_m2"])) for row in rows] == [("missing", 80), ("extension", 40)]
    assert rows[1]["building_name"] == "'" + NAMES[0]
    assert (float(rows[0]["x"]), float(rows[0]["y"])) == approx((WEST + 15, NORTH - 14))
    cdtools.vectorize(codes, tmp_path / "out" / "changes.csv")
    assert lacking.exists()
    cdtools.vectorize(codes, tmp_path / "out")
    assert not lacking.exists()


def test_closed_lines_points_and_masks_are_registers_too(tmp_path, codes):
    plans = np.array([box(*plan) for plan in REGISTER])
    lines = shapely.boundary(plans)
    assert statuses(joined(codes, register(tmp_path / "lines.gpkg", shapes=lines))) == READING_ORDER
    points = register(tmp_path / "points.gpkg", shapes=shapely.centroid(plans))
    assert statuses(joined(codes, points)) == ["missing", "listed", "missing", "obsolete", "unlisted"]
    mask = np.zeros((200, 200), np.uint8)
    for plan in REGISTER[:-1]:
        mask[cells(*plan)] = 255
    rows = joined(codes, save(tmp_path / "mask.tif", mask))
    assert (statuses(rows), rows[1]["register_share"]) == (READING_ORDER, 0.8)


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_a_register_with_no_crs_or_of_another_place_is_warned_of(tmp_path, codes, caplog):
    assert statuses(joined(codes, register(tmp_path / "bare.shp", None))) == READING_ORDER
    assert "declares no CRS" in caplog.text
    elsewhere = register(tmp_path / "far.gpkg", shapes=np.array([box(9000, 0, 5, 5)] * 5))
    assert set(statuses(joined(codes, elsewhere))) == {"missing", "unlisted"}
    assert "no building in the surveyed area" in caplog.text


def test_detect_counts_the_statuses_and_is_redone_when_the_register_changes(tmp_path, surveys):
    def counts(*plans):
        shapes = [{"type": "Feature", "properties": {}, "geometry": box(*plan).__geo_interface__} for plan in plans]
        crs = {"type": "name", "properties": {"name": CRS}}
        (tmp_path / "a.json").write_text(json.dumps({"type": "FeatureCollection", "crs": crs, "features": shapes}))
        options = {"model": "rules", "register": False, "footprints": tmp_path / "a.json"}
        return cdtools.detect(*surveys, tmp_path / "out", **options).summary["register"]

    raised, demolished, new = (75, 45, 14, 10), (45, 60, 12, 9), (15, 40, 10, 8)
    assert counts(raised, demolished) == {"missing": 2, "extension": 0, "obsolete": 1, "listed": 1, "unlisted": 0}
    assert counts(raised, new) == {"missing": 1, "extension": 0, "obsolete": 0, "listed": 2, "unlisted": 1}


def test_an_unreadable_register_leaves_nothing(tmp_path, codes):
    (tmp_path / "a.gpkg").write_text("not a database")
    with pytest.raises(InputError, match=r"a\.gpkg is not a readable vector file"):
        joined(codes, tmp_path / "a.gpkg")
    assert not (tmp_path / "out").exists()
