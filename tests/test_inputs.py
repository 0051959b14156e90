"""The same street in the forms that surveys come in must give the same changes."""

import zipfile

import cv2
import numpy as np
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from pytest import approx
from rasterio.enums import ColorInterp
from scenes import (
    CELL,
    CRS,
    EXPECTED,
    NORTH,
    TRANSFORM,
    WEST,
    Town,
    cells,
    cloud,
    load,
    reprojected,
    save,
    street,
    tiny_street,
)

import cdtools
from cdtools import InputError, OutputError, Prediction, Reading
from cdtools.survey import lineage
from cdtools.survey.discovery import open_survey

BEFORE, AFTER = street()
FOOT = 1200 / 3937


def assert_street(tmp_path, before, after, reading=None, model="rules", rel=0.12):
    result = cdtools.detect(before, after, tmp_path / "out", model=model, register=False, reading=reading or Reading())
    measured = {c.kind: (c.area_m2, c.height_change_m) for c in result.changes}
    assert len(result.changes) == len(EXPECTED)
    assert measured == {
        kind: (approx(area, rel=rel), approx(new - old, abs=0.3)) for kind, (area, old, new) in EXPECTED.items()
    }
    return result


@pytest.mark.parametrize("fill", [-9999, -32767, np.nan, 3.4e38])
@pytest.mark.parametrize("tagged", [True, False])
def test_nodata_is_unknown_and_never_a_pit(tmp_path, surveys, fill, tagged):
    holed = AFTER.dsm.copy()
    holed[cells(30, 80, 12, 12)] = fill
    result = assert_street(tmp_path, surveys[0], save(tmp_path / "holed.tif", holed, nodata=fill if tagged else None))
    assert np.count_nonzero(load(result.path) == 255) == 24 * 24


def test_resampling_keeps_walls_sharp_and_holes_their_size(tmp_path, lawn):
    dsm = lawn.with_building().dsm
    dsm[cells(60, 60, 10, 10)] = np.nan
    layer = open_survey(save(tmp_path / "dsm.tif", dsm, Affine.translation(0.2, 0.15) @ TRANSFORM)).dsm
    moved = layer.read(open_survey(lawn.save(tmp_path / "lawn")).dsm.grid)
    assert np.isnan(moved).sum() == 400
    assert not np.any((moved - lawn.dsm > 0.5) & (moved - lawn.dsm < 5.5))


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:3035"])
@pytest.mark.parametrize("date", [0, 1])
def test_either_date_may_be_in_another_crs_and_metres_stay_true(tmp_path, surveys, crs, date):
    pair = list(surveys)
    pair[date] = reprojected(tmp_path / "other.tif", (BEFORE, AFTER)[date].dsm, crs)
    assert_street(tmp_path, *pair, model="height", rel=0.15)


def test_a_south_up_grid_and_a_turned_one_read_alike(tmp_path):
    height = BEFORE.dsm.shape[0]
    south_up = save(tmp_path / "a.tif", BEFORE.dsm[::-1], TRANSFORM @ Affine(1, 0, 0, 0, -1, height))
    turned = save(tmp_path / "b.tif", AFTER.dsm.T, TRANSFORM @ Affine(0, 1, 0, 1, 0, 0))
    assert_street(tmp_path, south_up, turned)


def test_fine_cells_are_judged_at_the_models_size_and_delivered_on_befores_grid(tmp_path, surveys):
    fine = save(tmp_path / "fine.tif", BEFORE.dsm.repeat(5, 0).repeat(5, 1), TRANSFORM @ Affine.scale(0.2))
    result = assert_street(tmp_path, fine, surveys[1], model="height")
    assert load(result.path).shape == load(fine).shape
    cdtools.vectorize(result.path, tmp_path / "again")
    assert cdtools.Result(tmp_path / "again" / "change.tif").changes == result.changes


def test_cells_too_coarse_for_buildings_are_warned_of(tmp_path, surveys):
    coarse = cv2.resize(BEFORE.dsm, None, fx=0.1, fy=0.1, interpolation=cv2.INTER_AREA)
    result = cdtools.detect(
        surveys[0], save(tmp_path / "coarse.tif", coarse, TRANSFORM @ Affine.scale(10)), tmp_path / "out"
    )
    assert any("too coarse" in warning for warning in result.summary["warnings"])
    assert result.changes == []
    hall = cv2.resize(BEFORE.with_building(5, 30, 35, 25, 12).dsm, None, fx=0.1, fy=0.1, interpolation=cv2.INTER_AREA)
    save(tmp_path / "coarse.tif", hall, TRANSFORM @ Affine.scale(10))
    [change] = cdtools.detect(surveys[0], tmp_path / "coarse.tif", tmp_path / "out").changes
    assert (change.kind, change.area_m2) == ("new", approx(875, rel=0.15))


def test_feet_are_converted_where_the_file_says_and_asked_for_where_it_does_not(tmp_path):
    place = Affine(CELL / FOOT, 0, 1e6, 0, -CELL / FOOT, 2e5)
    declared = save(tmp_path / "a.tif", BEFORE.dsm / FOOT, place, "EPSG:2263+6360")
    silent = save(tmp_path / "b.tif", AFTER.dsm, place, "EPSG:2263")
    with pytest.raises(InputError, match="--after-z-unit"):
        cdtools.detect(declared, silent, tmp_path / "out")
    result = assert_street(tmp_path, declared, silent, Reading(after_z_unit="m"))
    with rasterio.open(result.path) as file:
        assert "NAVD88" in file.crs.wkt


def test_scaled_integers_are_heights(tmp_path, surveys):
    packed = save(tmp_path / "packed.tif", np.round((AFTER.dsm - 120) * 100).astype(np.int16))
    with rasterio.open(packed, "r+") as file:
        file.scales, file.offsets = (0.01,), (120,)
    assert_street(tmp_path, surveys[0], packed)


def test_ascii_grids_zips_and_npz_are_read(tmp_path):
    grid = save(tmp_path / "a.asc", BEFORE.dsm, driver="AAIGrid")
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        archive.write(save(tmp_path / "b.tif", AFTER.dsm), "dsm.tif")
    assert_street(tmp_path, grid, f"/vsizip/{tmp_path}/b.zip/dsm.tif")
    np.savez(tmp_path / "b.npz", data=AFTER.dsm, transform=TRANSFORM[:6], crs=CRS)
    assert_street(tmp_path, grid, tmp_path / "b.npz")


def test_adjacent_tiles_are_one_mosaic(tmp_path, surveys):
    for name, start, stop in (("west", 0, 40), ("east", 40, None)):  # through the new house
        save(tmp_path / "tiles" / f"{name}.tif", AFTER.dsm[:, start:stop], TRANSFORM @ Affine.translation(start, 0))
    assert_street(tmp_path, surveys[0], tmp_path / "tiles")


@pytest.mark.parametrize(("name", "version"), [("a.las", "1.2"), ("a.laz", "1.4")])
def test_a_cloud_of_overlap_points_with_noise_grids_to_its_surface(tmp_path, surveys, name, version):
    birds = [(WEST + 20 + 9 * i, NORTH - 80, 220) for i in range(8)]
    points = cloud(tmp_path / name, AFTER.dsm, version, classification=12, extra=birds)
    dsm = open_survey(points).dsm
    assert dsm.grid.transform == TRANSFORM
    assert dsm.read(dsm.grid) == approx(AFTER.dsm, abs=0.15)
    result = assert_street(tmp_path, surveys[0], points)
    points.unlink()  # later stages use the gridded copy
    assert cdtools.vectorize(result.path, tmp_path / "out" / "list.csv").read_text().count("raised") == 1


def test_layers_are_found_by_content_and_a_dtm_is_never_the_dsm(tmp_path, lawn):
    folder = tmp_path / "survey"
    save(folder / "DOM.tif", BEFORE.image[:3])
    save(folder / "b.tif", BEFORE.dsm)
    save(folder / "a.tif", np.full_like(BEFORE.dsm, 20))
    (folder / ".DS_Store").write_text("x")
    survey = open_survey(folder)
    assert (survey.dsm.paths, survey.ortho.paths) == ((str(folder / "b.tif"),), (str(folder / "DOM.tif"),))
    with pytest.raises(InputError, match="terrain model"):
        open_survey(save(tmp_path / "site_dtm.tif", lawn.dsm))


def test_two_candidates_for_a_layer_are_named_with_the_flag_that_settles_it(tmp_path, surveys):
    save(surveys[1] / "dsm_v2.tif", AFTER.dsm)
    with pytest.raises(InputError, match=r"dsm\.tif and .*dsm_v2\.tif.*--after-dsm"):
        cdtools.detect(*surveys, tmp_path / "out")
    assert_street(tmp_path, *surveys, Reading(after_dsm="dsm_v2.tif"))


@pytest.mark.parametrize(
    "names",
    [
        ("odm_dem/dsm.tif", "odm_dem/dtm.tif", "odm_orthophoto/odm_orthophoto.tif"),
        (
            "3_dsm_ortho/1_dsm/p_dsm.tif",
            "3_dsm_ortho/extras/dtm/p_dtm.tif",
            "3_dsm_ortho/2_mosaic/p_transparent_mosaic_group1.tif",
        ),
    ],
)
def test_opendronemap_and_pix4d_folders_are_surveys(tmp_path, names):
    dsm, _, ortho = (
        save(tmp_path / name, array) for name, array in zip(names, (AFTER.dsm, AFTER.dsm, AFTER.image), strict=True)
    )
    assert [layer.paths for layer in open_survey(tmp_path).layers.values()] == [(str(dsm),), (str(ortho),)]


def test_a_fourth_band_is_told_apart_by_its_content(tmp_path):
    nir = open_survey(save(tmp_path / "nir.tif", AFTER.image)).ortho  # GDAL tags this band as alpha
    assert nir.colours == ("red", "green", "blue", "nir")
    opaque = AFTER.image.copy()
    opaque[3], opaque[3, :10] = 255, 0
    alpha = open_survey(save(tmp_path / "alpha.tif", opaque)).ortho
    assert alpha.colours == ("red", "green", "blue")
    assert np.isnan(alpha.read(alpha.grid)).sum() == opaque[3, :10].size
    five = save(tmp_path / "five.tif", np.concatenate([AFTER.image, AFTER.image[:1]]).astype(np.float32) / 255)
    with pytest.raises(InputError, match="--bands"):
        cdtools.ndvi_mask(five, tmp_path / "out")
    plants = load(cdtools.ndvi_mask(five, tmp_path / "out", reading=Reading(bands="r,g,b,nir,rededge")))
    assert np.array_equal(plants, AFTER.image[3] == 190)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_text("not a raster"), "not a readable raster"),
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "damaged or incomplete"),
        (lambda path: save(path, np.full_like(AFTER.dsm, np.nan)), "data"),
        (lambda path: save(path, AFTER.image), "orthophoto"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(tmp_path, surveys, spoil, message):
    spoil(surveys[1] / "dsm.tif")
    with pytest.raises(cdtools.CdtoolsError, match=message):
        cdtools.detect(*surveys, tmp_path / "new" / "out")
    assert not (tmp_path / "new").exists()


def test_pickles_and_impossible_sizes_are_refused(tmp_path, surveys):
    np.savez(tmp_path / "pickled.npz", data=np.array([{"a": 1}], object))
    with pytest.raises(InputError, match="pickles are never loaded"):
        cdtools.dndsm(surveys[0], tmp_path / "pickled.npz", tmp_path / "out")
    with pytest.raises(InputError, match="pickles are never loaded"):
        cdtools.detect(*surveys, tmp_path / "out", model=tmp_path / "pickled.npz")
    huge = tmp_path / "huge.vrt"
    huge.write_text(
        '<VRTDataset rasterXSize="1000000" rasterYSize="1000000">'
        '<VRTRasterBand dataType="Float32" band="1"/></VRTDataset>'
    )
    with pytest.raises(InputError, match="limit"):
        cdtools.dndsm(surveys[0], huge, tmp_path / "out")


def test_a_terrain_model_is_known_by_its_folder_or_by_having_no_walls(tmp_path, surveys):
    ground = Town.lawn(140, 120).dsm
    save(tmp_path / "lidar" / "dem.tif", ground)
    with pytest.raises(InputError, match=r"terrain model.*--before-dsm"):
        cdtools.detect(tmp_path / "lidar", surveys[1], tmp_path / "out")
    cloud(tmp_path / "lidar" / "points.laz", BEFORE.dsm)
    assert_street(tmp_path, tmp_path / "lidar", surveys[1])
    with pytest.raises(InputError, match="terrain model"):
        open_survey(save(tmp_path / "tiled" / "dtm_tiles" / "t1.tif", ground).parents[1])


def test_feet_taken_for_metres_are_noticed(tmp_path):
    town = np.tile(BEFORE.dsm, (2, 2))
    before, after = save(tmp_path / "a.tif", town), save(tmp_path / "b.tif", town / FOOT)
    with pytest.raises(InputError, match="--after-z-unit"):
        cdtools.detect(before, after, tmp_path / "out")
    assert cdtools.detect(before, after, tmp_path / "out", reading=Reading(after_z_unit="us-ft")).changes == []


def test_each_tile_keeps_its_own_unit_and_is_not_dismissed_by_its_name(tmp_path, surveys):
    save(tmp_path / "tiles" / "town.tif", AFTER.dsm[:, :40])
    slope = save(
        tmp_path / "tiles" / "east_slope.tif", AFTER.dsm[:, 40:] / 0.3048, TRANSFORM @ Affine.translation(40, 0)
    )
    with rasterio.open(slope, "r+") as file:
        file.units = ("ft",)
    assert_street(tmp_path, surveys[0], tmp_path / "tiles")


def test_a_named_layer_is_sought_in_its_survey_first(tmp_path, surveys, monkeypatch):
    monkeypatch.chdir(surveys[0])
    (surveys[1] / "broken.tif").write_text("x")
    assert_street(tmp_path, *surveys, Reading(before_dsm="dsm.tif", after_dsm="dsm.tif"))


def test_a_date_with_no_crs_takes_the_others(tmp_path, surveys):
    result = assert_street(tmp_path, save(tmp_path / "bare.tif", BEFORE.dsm, crs=None), surveys[1])
    with rasterio.open(result.path) as file:
        assert file.crs == CRS


def test_an_unusable_image_does_not_stop_two_dsms(tmp_path, surveys):
    save(surveys[1] / "ortho.tif", np.concatenate([AFTER.image, AFTER.image[:1]]).astype(np.float32))
    assert any("--bands" in warning for warning in assert_street(tmp_path, *surveys).summary["warnings"])


def test_surveys_that_do_not_overlap_until_they_are_aligned(tmp_path, surveys):
    far = AFTER.save(tmp_path / "far", off=(160, 0))
    result = cdtools.detect(surveys[0], far, tmp_path / "out", alignment=cdtools.Alignment(max_shift_m=200))
    assert sorted(change.kind for change in result.changes) == sorted(EXPECTED)


@pytest.mark.parametrize("how", ["mask band", "alpha"])
def test_a_mask_band_or_alpha_makes_heights_unknown(tmp_path, surveys, how):
    dsm, cover = AFTER.dsm.copy(), np.full(AFTER.dsm.shape, 255, np.uint8)
    dsm[cells(30, 80, 12, 12)] = cover[cells(30, 80, 12, 12)] = 0
    with rasterio.open(save(tmp_path / "b.tif", np.stack([dsm, cover]) if how == "alpha" else dsm), "r+") as file:
        if how == "alpha":
            file.colorinterp = ColorInterp.gray, ColorInterp.alpha
        else:
            file.write_mask(cover)
    assert np.array_equal(load(assert_street(tmp_path, surveys[0], tmp_path / "b.tif").path) == 255, cover == 0)


def test_a_compound_crs_and_pixel_is_point_are_kept_with_no_drift(tmp_path):
    place = Affine(CELL / FOOT, 0, 1e6, 0, -CELL / FOOT, 2e5)
    before, after = (
        save(tmp_path / f"{i}.tif", town.dsm / FOOT, place, "EPSG:2263+6360") for i, town in enumerate(street())
    )
    with rasterio.open(before, "r+") as file:
        file.update_tags(AREA_OR_POINT="Point")
        file.transform = place
    aligned = cdtools.align(before, after, tmp_path / "out")
    rise = cdtools.dndsm(aligned)
    for path in (aligned, rise, cdtools.predict(rise, prediction=Prediction("rules"))):
        with rasterio.open(path) as file:
            assert file.transform.almost_equals(place) and file.tags()["AREA_OR_POINT"] == "Point"
            assert "NAVD88" in file.crs.wkt
    assert np.abs(load(rise) - (AFTER.dsm - BEFORE.dsm)).max() < 0.05


def palette_image(path, image):
    colours, codes = np.unique(image[:3].reshape(3, -1), axis=1, return_inverse=True)
    with rasterio.open(save(path, codes.reshape(image.shape[1:]).astype(np.uint8)), "r+") as file:
        file.write_colormap(1, {code: (*colour, 255) for code, colour in enumerate(colours.T.tolist())})


IMAGE_FORMS = {
    "uint16": lambda path, image: save(path, image.astype(np.uint16) * 257),
    "12 bits": lambda path, image: save(path, image.astype(np.uint16) * 16),
    "reflectance": lambda path, image: save(path, image.astype(np.float32) / 600),
    "YCbCr": lambda path, image: save(path, image[:3], compress="jpeg", photometric="ycbcr", tiled=True),
    "palette": palette_image,
    "CIR": lambda path, image: save(path, image[[3, 0, 1]]),
}


@pytest.mark.parametrize("form", IMAGE_FORMS)
def test_an_orthophoto_in_any_form_tells_the_same_trees_from_the_same_houses(tmp_path, form):
    for date, town in (("a", BEFORE.with_tree(30, 80)), ("b", AFTER.with_tree(95, 80))):
        IMAGE_FORMS[form](town.save(tmp_path / date) / "ortho.tif", town.image)
    assert_street(tmp_path, tmp_path / "a", tmp_path / "b")
    assert ("nir" in open_survey(tmp_path / "a").ortho.colours) == (form not in ("YCbCr", "palette"))


def test_a_dark_tile_is_not_stretched_to_match_a_bright_one(tmp_path):
    image = AFTER.image.astype(np.uint16) * 16
    save(tmp_path / "west.tif", image[..., :140] // 2)
    save(tmp_path / "east.tif", image[..., 140:], TRANSFORM @ Affine.translation(140, 0))
    ortho = open_survey(tmp_path).ortho
    west, east = ortho.read(ortho.grid)[0, [0, -1]]
    assert west == approx(east / 2)


@pytest.mark.parametrize("driver", ["PNG", "JPEG", "GTiff"])
def test_a_picture_is_placed_by_its_world_file_and_is_otherwise_in_pixels(tmp_path, lawn, driver, caplog):
    suffix = {"PNG": ".png", "JPEG": ".jpg", "GTiff": ".tif"}[driver]
    path = save(tmp_path / f"ortho{suffix}", lawn.with_building(32, 40, 16, 8).image[:3], None, None, driver=driver)
    with rasterio.open(cdtools.ndvi_mask(path, tmp_path / "out")) as file:
        assert file.transform.is_identity and "positions are in pixels" in caplog.text
    world = path.with_suffix(f".{suffix[1]}{suffix[-1]}w")
    world.write_text("\n".join(map(str, (CELL, 0, 0, -CELL, WEST + CELL / 2, NORTH - CELL / 2))))
    with rasterio.open(cdtools.ndvi_mask(path, tmp_path / "out")) as file:
        assert file.transform == TRANSFORM
        assert np.count_nonzero(file.read(1) == 0) == approx(32 * 16, rel=0.05)


@pytest.mark.parametrize(("driver", "name"), [("VRT", "b.vrt"), ("COG", "b.tif")])
def test_a_vrt_or_a_cog_is_read_and_passed_down_the_pipe(tmp_path, surveys, driver, name):
    rasterio.shutil.copy(surveys[1] / "dsm.tif", tmp_path / name, driver=driver)
    result = assert_street(tmp_path, surveys[0], tmp_path / name)
    assert np.array_equal(load(cdtools.dndsm(result.path)), AFTER.dsm - BEFORE.dsm)


@pytest.mark.parametrize("coarse_date", [0, 1])
def test_two_metre_cells_against_half_metre_ones_give_the_changes_on_befores_grid(tmp_path, coarse_date):
    site = Town.lawn(80, 60).with_building(10, 10, 16, 12, 8)
    towns = [site, site.with_building(40, 30, 20, 16, 9)]
    pair = [town.save(tmp_path / str(date)) / "dsm.tif" for date, town in enumerate(towns)]
    save(pair[coarse_date], towns[coarse_date].dsm[1::4, 1::4], TRANSFORM @ Affine.scale(4))
    result = cdtools.detect(*pair, tmp_path / "out", model="rules")
    [change] = result.changes
    assert (change.kind, change.area_m2) == ("new", approx(320, rel=0.1))
    assert load(result.path).shape == load(pair[0]).shape


@pytest.mark.parametrize(("cell_m", "side"), [(0.05, 402), (0.2, 101), (0.3, 69)])
def test_the_last_cells_of_a_fine_survey_are_judged_too(tmp_path, cell_m, side):
    flat = save(tmp_path / "a.tif", np.full((side, side), 20, np.float32), TRANSFORM @ Affine.scale(cell_m / CELL))
    codes = load(cdtools.predict(flat, flat, tmp_path / "out", prediction=Prediction("rules")))
    assert np.array_equal(codes, np.zeros((side, side)))


def test_a_roof_mask_is_unknown_exactly_where_a_fine_image_is(tmp_path):
    image = AFTER.image[:3].copy()
    image[:, np.tri(*image.shape[1:], dtype=bool)] = 0
    path = save(tmp_path / "ortho.tif", image, TRANSFORM @ Affine.scale(0.2), nodata=0)
    assert np.array_equal(load(cdtools.roofs(path, tmp_path / "out")) == 255, image[0] == 0)


def test_heights_in_bytes_are_taken_for_a_picture_until_they_are_named(tmp_path):
    before, after = (
        save(tmp_path / f"{i}.tif", np.uint8(town.dsm + np.arange(280) // 20)) for i, town in enumerate(street())
    )
    with pytest.raises(InputError, match="--before-dsm"):
        cdtools.dndsm(before, after, tmp_path / "out")
    assert open_survey(before, "before", Reading(before_dsm=before)).ortho is None
    assert load(cdtools.dndsm(before, after, tmp_path / "out", reading=Reading(before, after))).max() == 6


@pytest.mark.parametrize(
    "name",
    [
        "-a b.c",
        "côte [1] {x}",
        "<script>&'\"",
        "=cmd|%s",
        "a?b#c;d",
        "wow! zip:x",
    ],
)
def test_odd_names_work_for_surveys_and_results(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    before, after = (
        save(tmp_path / name / date / f"{name}.tif", town.dsm) for date, town in zip("ab", tiny_street(), strict=True)
    )
    aligned = cdtools.align(f"{name}/a", after.relative_to(tmp_path), f"{name}/{name}")
    codes = cdtools.predict(aligned, prediction=Prediction("rules"))
    assert np.bincount(load(codes).ravel())[1:].tolist() == approx([320, 432], rel=0.05)
    assert before in lineage.sources_of(codes)
    assert cdtools.info(cdtools.vectorize(codes))["count"] == 2


def test_a_survey_that_grows_while_it_is_read_gives_no_result(tmp_path, surveys, monkeypatch):
    def still_copying(_):
        with (surveys[1] / "dsm.tif").open("ab") as file:
            file.write(b"more")

    with monkeypatch.context() as patch, pytest.raises(OutputError, match="changed while it was being read"):
        patch.setattr("cdtools.stages.inputs.Coverage.check", still_copying)
        cdtools.detect(*surveys, tmp_path / "out", model="rules")
    assert not (tmp_path / "out").exists()
    assert_street(tmp_path, *surveys)


@pytest.mark.parametrize("fill", [0, 255, 65535])
def test_an_untagged_collar_is_unknown_and_no_demolition(tmp_path, fill):
    image = street()[0].image if fill < 256 else street()[0].image * np.uint16(12)
    padded = image.copy()
    padded[:, :, :90] = fill
    result = cdtools.detect(save(tmp_path / "a.tif", image), save(tmp_path / "b.tif", padded), tmp_path, register=False)
    codes = load(result.path)
    assert not result.changes and (codes[:, :88] == 255).all() and not codes[:, 92:].any()
    assert any("padded" in warning for warning in result.summary["warnings"])


def test_a_white_roof_in_one_corner_is_no_collar(tmp_path, lawn):
    image = lawn.image.copy()
    image[:, :30, :30] = 255
    path = save(tmp_path / "a.tif", image)
    assert not load(cdtools.predict(path, path, tmp_path / "out")).any()
