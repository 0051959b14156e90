import json
import pickle
import re
import shutil
import sqlite3
from base64 import b64decode
from contextlib import closing
from html import unescape
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from affine import Affine
from pytest import approx
from scenes import CRS, EXPECTED, NORTH, TRANSFORM, WEST, cells, run, save, street

import cdtools
from cdtools import InputError, Reading, UsageError
from cdtools.core.config import IMAGES
from cdtools.kinds import COLOURS, Kind
from cdtools.report import gallery
from cdtools.report.pictures import UNKNOWN_RGB
from cdtools.stages.sample import read
from cdtools.survey.blocks import split
from cdtools.survey.discovery import Survey
from cdtools.survey.grid import Grid
from cdtools.survey.layer import Dsm
from cdtools.survey.pair import Pair, open_pair

HOUSE, GONE, LAWN = cells(16, 41, 8, 6), cells(46, 61, 10, 7), cells(30, 75, 8, 8)


class Page:
    def __init__(self, path):
        self.html = path.read_text()
        self.data = json.loads(self._part("data"))
        self.columns = dict(self.data["columns"])
        images = [cv2.imdecode(np.frombuffer(b64decode(line), np.uint8), 1) for line in self._part("jpegs").split()]
        self.planes = {name: images.pop(0)[..., ::-1] for name in self.data["planes"]}
        self.close_ups = [image[..., ::-1] for image in images]

    def _part(self, name):
        return re.search(f'<script id="{name}"[^>]*>(.*?)</script>', self.html, re.S)[1]

    def text(self, name):
        found = re.search(f'<section id="{name}".*?</section>', self.html, re.S)
        return " ".join(unescape(re.sub("<[^>]*>", " ", found[0])).split()) if found else ""


def colour(picture):
    return picture.mean(axis=(0, 1))


def detect(*surveys, out, **options):
    return cdtools.detect(*surveys, out, model="rules", register=False, **options)


def test_the_pictures_show_what_stood_where_and_what_was_not_surveyed(tmp_path):
    before, after = street()
    after.dsm[cells(0, 70, 14, 20)] = np.nan
    result = detect(before.save(tmp_path / "2023"), after.save(tmp_path / "2025"), out=tmp_path / "out")
    page = Page(result.file("report.html"))
    old, new, rise = page.planes.values()

    assert new[HOUSE].mean() > old[HOUSE].mean() + 30 and new[LAWN].mean() == approx(old[LAWN].mean(), abs=2)
    red, _, blue = colour(rise[HOUSE]) - colour(rise[GONE])
    assert red < -100 and blue > 100 and rise[LAWN].min() > 235
    assert colour(new[cells(2, 74, 8, 12)]) == approx(UNKNOWN_RGB, abs=4)
    assert "Unsurveyed 1.7%" in page.text("coverage")  # 14 x 20 m of 140 x 120 m
    assert sorted(page.columns["kind"]) == sorted(EXPECTED)
    assert "vegetation is not masked" in page.text("warnings")
    assert "2023/dsm.tif → 2025/dsm.tif" in page.html and str(tmp_path) not in page.html


def test_a_large_scene_has_a_bounded_overview_and_a_sharp_close_up_of_each_change(tmp_path, surveys, monkeypatch):
    sharp = Page(detect(*surveys, out=tmp_path / "sharp").file("report.html"))
    monkeypatch.setattr(gallery, "_OVERVIEW_PIXELS", 100 * 100)
    with cdtools.execution(block_cells=100):
        page = Page(detect(*surveys, out=tmp_path / "out").file("report.html"))
    assert not sharp.close_ups and len(page.close_ups) >= 4
    assert page.planes["rise"].shape == (80, 94, 3)
    assert np.abs(page.planes["rise"][:, :93] - sharp.planes["rise"][1::3, 1::3].astype(int)).mean() < 3
    for (col, row, width, height), image in zip(page.data["closeUps"], page.close_ups, strict=True):
        whole = np.vstack([plane[row : row + height, col : col + width] for plane in sharp.planes.values()])
        assert np.abs(image - whole.astype(int)).mean() < 4


def test_the_painter_and_its_pictures_can_go_to_another_process(surveys):
    pair = Pair(*(Survey(Dsm((str(survey / "dsm.tif"),))) for survey in surveys))
    grid = Grid.of(None, TRANSFORM, 280, 240)
    [block] = split(grid, 8)
    watch = pickle.loads(pickle.dumps(gallery.Painter(pair, grid).watch))
    pictures = pickle.loads(pickle.dumps(watch(block, {}, block.grid, [])))
    assert pictures.overview["rise"][HOUSE].mean() == approx(128 + 6 * 12.7, abs=1)


def test_photos_that_a_model_read_on_cells_of_its_own_are_drawn_in_place(tmp_path, lawn):
    dates = {"a": lawn, "b": lawn.with_building()}
    pair = open_pair(*(save(tmp_path / name / "ortho.tif", town.image[:3]) for name, town in dates.items()))
    [block], fine = split(pair.grid), pair.grid.with_cell(0.2).padded(37)
    planes = gallery.Painter(pair, pair.grid).watch(block, read(pair, IMAGES, fine), fine, []).overview
    house = np.zeros((200, 200), bool)
    house[cells(30, 40, 10, 8)] = True
    assert np.array_equal(planes["contrast"] > 22, house)
    assert planes["contrast"][house].max() == approx((80 + 20 + 30) / 3, abs=1)  # from GRASS to ROOF


def test_photos_are_shown_beside_heights_though_the_model_reads_none(tmp_path, lawn):
    surveys = lawn.save(tmp_path / "a", image=True), lawn.with_building().save(tmp_path / "b", image=True)
    page = Page(cdtools.detect(*surveys, tmp_path / "out", model="height", register=False).file("report.html"))
    assert list(page.planes) == ["before_dsm", "after_dsm", "before_image", "after_image", "rise"]
    redness = [colour(page.planes[f"{date}_image"][cells(32, 42, 6, 4)]) for date in ("before", "after")]
    assert np.array(redness) == approx(np.array([(70, 110, 50), (150, 90, 80)]), abs=6)


def test_the_pipe_passes_on_its_warnings_and_its_registration(tmp_path):
    before, after = street()
    surveys = before.save(tmp_path / "2023"), after.save(tmp_path / "2025", off=(2, -1.5))
    candidates = cdtools.ndvi_mask(cdtools.dndsm(cdtools.align(*surveys, tmp_path / "out")))
    work_list = cdtools.vectorize(cdtools.predict(candidates))
    done = run("report", stdin=f"{work_list}\n")
    assert (done.stdout, done.stderr) == (f"{tmp_path / 'out' / 'report.html'}\n", "")
    page = Page(tmp_path / "out" / "report.html")
    assert page.text("warnings") == "Warning There is no orthophoto, so vegetation is not masked."
    assert "Status aligned Shift east, north, up -2.00, +1.50," in page.text("registration")
    assert "2023/dsm.tif → 2025/dsm.tif" in page.html and "Model height" in page.text("coverage")


@pytest.mark.parametrize("given", ["", "change.tif", "changes.csv", "changes.geojson", "refined.tif"])
def test_any_result_gives_the_same_report_as_detect(tmp_path, surveys, given):
    result = detect(*surveys, out=tmp_path / "out")
    path = tmp_path / "out" / given
    if given.startswith("changes"):
        cdtools.vectorize(result, path)
    elif given == "refined.tif":
        cdtools.refine(result, radius_m=0)
    own, page = Page(result.file("report.html")), Page(cdtools.write_report(path, tmp_path / "again"))
    assert [page.text(name) for name in ("totals", "coverage")] == [own.text(name) for name in ("totals", "coverage")]
    assert "vegetation is not masked" in page.text("warnings")
    assert page.data["points"] == approx(own.data["points"], abs=1)
    assert all(np.abs(page.planes[name] - plane.astype(int)).mean() < 1 for name, plane in own.planes.items())


def test_a_report_made_again_shows_notes_and_does_not_make_detect_run_again(tmp_path, surveys):
    result = detect(*surveys, out=tmp_path / "out")
    age = result.path.stat().st_mtime_ns
    with closing(sqlite3.connect(result.file("changes.gpkg"))) as database:
        database.execute("ALTER TABLE changes ADD COLUMN note TEXT DEFAULT 'seen'")
    page = cdtools.write_report(tmp_path / "out")
    detect(*surveys, out=tmp_path / "out")
    assert Page(page).columns["note"] == ["seen"] * 4
    page.unlink()
    detect(*surveys, out=tmp_path / "out")
    assert Page(page).columns["note"] == ["seen"] * 4 and result.path.stat().st_mtime_ns == age


def test_a_result_parted_from_its_surveys_or_its_raster_still_has_its_list(tmp_path, surveys):
    result = detect(*surveys, out=tmp_path / "out")
    shutil.rmtree(surveys[0])
    page = Page(cdtools.write_report(result))
    assert (page.planes, len(page.columns["id"])) == ({}, 4) and "no pictures" in page.text("warnings")
    result.path.unlink()
    page = Page(cdtools.write_report(result.file("changes.gpkg")))
    assert len(page.columns["id"]) == 4 and "Unsurveyed \N{EN DASH}" in page.text("coverage")


def test_ground_outside_the_area_of_interest_is_not_called_unsurveyed(tmp_path):
    before, after = street()
    after.dsm[cells(30, 30, 10, 10)] = np.nan
    corners = [(WEST + east, NORTH - south) for east, south in [(10, 30), (70, 30), (70, 80), (10, 80), (10, 30)]]
    area = {"type": "Polygon", "coordinates": [corners], "crs": {"type": "name", "properties": {"name": CRS}}}
    (tmp_path / "area.geojson").write_text(json.dumps(area))
    surveys = before.save(tmp_path / "2023"), after.save(tmp_path / "2025")
    result = detect(*surveys, out=tmp_path / "out", reading=Reading(aoi=tmp_path / "area.geojson"))
    assert result.summary["unknown_share"] == approx(100 / 3000, abs=1e-4)
    page = Page(cdtools.write_report(result, tmp_path / "again"))
    assert "Unsurveyed 3.3%" in page.text("coverage") and page.planes["rise"].shape == (100, 120, 3)


def test_no_change_is_said(tmp_path, surveys):
    result = detect(surveys[0], surveys[0], out=tmp_path / "out")
    assert "<h1>No building changes found</h1>" in result.file("report.html").read_text()
    assert "<h1>No building changes found</h1>" in cdtools.write_report(result, tmp_path / "again").read_text()


def test_results_in_pixels_say_so_and_stay_in_pixels_whatever_their_size(tmp_path):
    mask = np.zeros((300, 400), np.uint8)
    mask[100:200, 50:130] = 255
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    work_list = cdtools.vectorize(tmp_path / "mask.png", tmp_path / "out", reading=Reading(cell_size_m=0.1))
    page = Page(cdtools.write_report(work_list))
    assert [page.columns[name] for name in ("x", "y", "area_m2")] == [[90], [150], [80]]
    assert "pixels, taken as 0.1 m" in page.text("coverage")


def test_the_cell_size_of_surveys_in_pixels_reaches_the_end_of_the_pipe(tmp_path, lawn):
    dates = (lawn, lawn.with_building())  # 20 x 16 cells
    surveys = [save(tmp_path / f"dsm{index}.tif", town.dsm, None, None) for index, town in enumerate(dates)]
    options = {"prediction": cdtools.Prediction("rules"), "reading": Reading(cell_size_m=0.25)}
    page = Page(cdtools.write_report(cdtools.vectorize(cdtools.predict(*surveys, tmp_path / "out", **options))))
    assert page.columns["area_m2"] == [approx(20, rel=0.1)]
    assert page.planes["rise"][cells(32, 42, 6, 4)][..., 0].max() < 50


@pytest.mark.parametrize("south_up", [False, True])
def test_the_overview_has_north_at_the_top(tmp_path, south_up):
    codes = np.zeros((200, 200), np.uint8)
    codes[cells(10, 10, 20, 20)] = Kind.DEMOLISHED
    flipped = codes[::-1], Affine(0.5, 0, WEST, 0, 0.5, NORTH - 100)
    cdtools.write_report(save(tmp_path / "a.tif", *(flipped if south_up else (codes, TRANSFORM))), tmp_path / "out")
    picture = cv2.imread(str(tmp_path / "out" / "overview.png"))[:720, 140:860, ::-1]  # less the key and the sides
    rows, cols = np.nonzero((picture == COLOURS[Kind.DEMOLISHED][:3]).all(axis=2))
    assert (rows.min(), rows.max(), cols.min(), cols.max()) == approx((72, 216, 72, 216), abs=2)


def test_the_geopackage_has_a_default_style_with_the_rasters_colours(tmp_path, surveys):
    with closing(sqlite3.connect(detect(*surveys, out=tmp_path / "out").file("changes.gpkg"))) as database:
        [(text,)] = database.execute(
            "SELECT styleQML FROM layer_styles JOIN gpkg_geometry_columns"
            " ON f_table_name = table_name AND f_geometry_column = column_name WHERE useAsDefault"
        )
    style = ElementTree.fromstring(text).find("renderer-v2[@attr='kind']")
    symbol = style.find("categories/category[@value='new']").get("symbol")
    assert style.find(f"symbols/symbol[@name='{symbol}']//*[@name='outline_color']").get("value") == "0,158,115,255"


def test_what_is_no_result_is_refused(tmp_path, surveys):
    with pytest.raises(InputError, match=r"holds no changes\.gpkg"):
        cdtools.write_report(surveys[0], tmp_path / "out")
    with pytest.raises(InputError, match="not a mask or classes"):
        cdtools.write_report(cdtools.dndsm(*surveys, tmp_path / "dz.tif"), tmp_path / "out")
    with pytest.raises(UsageError, match=r"\.html"):
        cdtools.write_report(tmp_path / "dz.tif", tmp_path / "out.png")
    assert not (tmp_path / "out").exists()


def test_an_empty_geojson_has_a_report(tmp_path, surveys):
    nothing = cdtools.vectorize(cdtools.predict(surveys[0], surveys[0], tmp_path / "out"), tmp_path / "none.geojson")
    assert "No building changes found" in cdtools.write_report(nothing, tmp_path / "none.html").read_text()
