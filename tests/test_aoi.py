"""`--aoi`: only the ground inside some polygons is compared."""

import shutil

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
from affine import Affine
from pytest import approx
from rasterio import warp
from scenes import CRS, NORTH, TRANSFORM, WEST, cells, cloud, load, save, street

import cdtools
from cdtools import Extras, InputError, OutputError, Prediction, Reading, UsageError, Writing

BEFORE, AFTER = street()


def plot(east, south, width, depth):
    return shapely.box(WEST + east, NORTH - south - depth, WEST + east + width, NORTH - south)


# Around the new house and the demolished one, but not the two that changed height.
NEW, DEMOLISHED = plot(5, 30, 30, 25), plot(40, 55, 25, 20)


def vector_file(path, *shapes, crs=CRS):
    if crs not in (CRS, None):
        shapes = shapely.transform(shapes, lambda xy: np.column_stack(warp.transform(CRS, crs, *xy.T)))
    path.unlink(missing_ok=True)
    driver = "KML" if path.suffix == ".kml" else None
    pyogrio.raw.write(path, shapely.to_wkb(shapes), [], [], driver=driver, geometry_type=shapes[0].geom_type, crs=crs)
    return path


def kinds(raster):
    return sorted(change.kind for change in cdtools.Result(raster).changes)


@pytest.mark.parametrize(
    ("name", "crs"), [("a.gpkg", CRS), ("a.geojson", "EPSG:4326"), ("a.shp", "EPSG:3857"), ("a.kml", "EPSG:4326")]
)
def test_results_are_cropped_on_the_same_cells_and_unknown_outside(tmp_path, name, crs):
    surveys = BEFORE.save(tmp_path / "a"), AFTER.lifted(40).save(tmp_path / "b", off=(2.5, -1.5))
    aoi = vector_file(tmp_path / name, NEW, DEMOLISHED, crs=crs)
    result = cdtools.detect(*surveys, tmp_path / "out", model="rules", reading=Reading(aoi=aoi))
    assert result.registration["shift_m"] == approx([-2.5, 1.5, -40], abs=0.05)
    assert kinds(result.path) == ["demolished", "new"]
    inside = np.zeros(BEFORE.dsm.shape, bool)
    inside[cells(5, 30, 30, 25)] = inside[cells(40, 55, 25, 20)] = True
    with rasterio.open(result.path) as file:
        assert file.transform == TRANSFORM @ Affine.translation(10, 60)
        assert np.array_equal(file.read(1) != 255, inside[cells(5, 30, 60, 45)])


def test_a_plot_hardly_larger_than_its_building_keeps_the_kind_and_the_heights(tmp_path, surveys):
    aoi = vector_file(tmp_path / "a.gpkg", plot(73, 43, 18, 14))
    [change] = cdtools.detect(*surveys, tmp_path / "out", reading=Reading(aoi=aoi)).changes
    assert (change.kind, change.area_m2) == ("raised", approx(140, rel=0.1))
    assert (change.height_before_m, change.height_after_m) == approx((6, 10), abs=0.3)


@pytest.mark.parametrize("first", [cdtools.align, cdtools.dndsm])
def test_it_passes_down_the_pipe_without_its_file_and_a_later_stage_narrows_it(tmp_path, first):
    tree, rules = tmp_path / "tree", Prediction("rules")
    surveys = BEFORE.save(tree / "a"), cloud(tree / "b.laz", AFTER.dsm)
    reading = Reading(aoi=vector_file(tmp_path / "a.gpkg", NEW, DEMOLISHED))
    whole = load(cdtools.detect(*surveys, tmp_path / "whole", model="rules", reading=reading).path)
    name = first(*surveys, tree / "out", reading=reading).name
    reading.aoi.unlink()
    start = shutil.move(tree, tmp_path / "moved") / "out" / name
    refined = cdtools.refine(cdtools.ndvi_mask(start if first is cdtools.dndsm else cdtools.dndsm(start)))
    assert np.array_equal(load(cdtools.predict(refined, prediction=rules)), whole)
    narrower = Reading(aoi=vector_file(tmp_path / "b.gpkg", plot(0, 0, 38, 120)))
    codes = load(cdtools.predict(refined, prediction=rules, reading=narrower))
    assert np.array_equal(codes, whole[cells(0, 0, 30, 25)])


def test_another_area_redoes_the_work_and_the_same_one_does_not(tmp_path, surveys):
    def detect(aoi):
        return cdtools.detect(*surveys, tmp_path / "out", model="rules", reading=Reading(aoi=aoi)).path

    aoi = vector_file(tmp_path / "a.shp", NEW)
    first = detect(aoi).stat().st_mtime_ns
    assert detect(aoi).stat().st_mtime_ns == first
    assert kinds(detect(vector_file(aoi, DEMOLISHED))) == ["demolished"]
    assert len(kinds(detect(None))) == 4


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_a_closed_line_bounds_an_area_and_plain_pictures_take_pixels(tmp_path):
    dsms = [save(tmp_path / f"{i}.tif", town.dsm, None, None) for i, town in enumerate((BEFORE, AFTER))]
    aoi = vector_file(tmp_path / "a.gpkg", shapely.box(30, 80, 50, 96).boundary, crs=None)
    rise = load(cdtools.dndsm(*dsms, tmp_path / "out", reading=Reading(aoi=aoi)))
    assert rise == approx(np.full((16, 20), 6), abs=1e-4)


def test_an_area_that_cannot_be_used_is_refused_and_its_file_is_left_alone(tmp_path, surveys):
    for shape, message in ((plot(500, 0, 10, 10), "lies outside the ground"), (NEW.centroid, "no polygons")):
        with pytest.raises(InputError, match=message):
            cdtools.detect(*surveys, tmp_path / "out", reading=Reading(aoi=vector_file(tmp_path / "a.gpkg", shape)))
    assert not (tmp_path / "out").exists()
    result = cdtools.detect(*surveys, tmp_path / "out", model="rules")
    reading, files = Reading(aoi=result.file("changes.gpkg")), set(result.path.parent.iterdir())
    with pytest.raises(OutputError, match="is an input"):
        cdtools.detect(*surveys, tmp_path / "out", reading=reading, writing=Writing(overwrite=True))
    assert set(result.path.parent.iterdir()) == files
    with pytest.raises(UsageError, match="BEFORE and AFTER"):
        cdtools.refine(result.path, reading=reading)


def test_an_edge_through_buildings_does_not_change_what_is_found_inside(tmp_path, surveys):
    strips = vector_file(tmp_path / "a.gpkg", *(plot(0, south, 140, 7.5) for south in np.arange(0, 120, 12.5)))
    whole, cut = (
        load(
            cdtools.predict(
                *surveys, tmp_path / name, extras=Extras(probability=True), reading=Reading(aoi=aoi)
            ).with_name("probability.tif")
        )
        for name, aoi in (("whole", None), ("cut", strips))
    )
    assert np.mean(np.isnan(cut)) == 0.375
    assert np.nanmax(np.abs(cut - whole)) < 0.01
