"""Point clouds as surveys: their heights, and their colours."""

import laspy
import lazrs
import numpy as np
import pytest
from pytest import approx
from scenes import CELL, EXPECTED, NORTH, WEST, Town, cells, cloud, load, save, street

import cdtools
from cdtools.survey import points
from cdtools.survey.discovery import open_survey
from cdtools.survey.pair import open_pair

BEFORE, AFTER = street()
HOUSE = Town.lawn(40, 30).with_building(10, 10)


def image_of(path):
    ortho = open_survey(path).ortho
    return ortho.colours, ortho.read_bands(ortho.grid) * 255


@pytest.mark.parametrize(("scale", "bands"), [(1, 3), (16, 3), (256, 4), (257, 4)])
def test_a_coloured_cloud_gives_its_survey_an_orthophoto(tmp_path, scale, bands):
    stored = HOUSE.image.astype(np.uint16) * scale
    stored[bands:] = 0
    colours, image = image_of(cloud(tmp_path / "a.laz", HOUSE.dsm, image=stored))
    assert colours == ("red", "green", "blue", "nir")[:bands]
    assert np.array_equal(image.round(), HOUSE.image[:bands])


@pytest.mark.parametrize("value", [0, 65535, 900])
def test_black_white_or_grey_is_no_colour(tmp_path, value):
    assert open_survey(cloud(tmp_path / "a.laz", HOUSE.dsm, image=np.full(HOUSE.image.shape, value))).ortho is None


def test_a_cell_takes_the_colour_of_its_highest_return_and_small_gaps_are_filled(tmp_path):
    dsm = HOUSE.dsm.copy()
    dsm[cells(13, 13, 1, 1)] = dsm[cells(28, 10, 6, 6)] = np.nan
    under_the_eaves, bird = (WEST + 10.25, NORTH - 10.25, 20), (WEST + 5.25, NORTH - 5.25, 220)
    _, image = image_of(cloud(tmp_path / "a.las", dsm, image=HOUSE.image, extra=[under_the_eaves, bird]))
    expected = HOUSE.image.astype(float)
    expected[:, *cells(28, 10, 6, 6)] = np.nan
    assert np.array_equal(image.round(), expected, equal_nan=True)


def test_colour_is_found_though_the_first_points_have_none(tmp_path):
    image = AFTER.image.copy()
    image[:, :20] = 0
    _, read = image_of(cloud(tmp_path / "a.laz", AFTER.dsm, image=image))
    assert np.isnan(read[:, :20]).all() and np.array_equal(read[:, 20:].round(), image[:, 20:])


def test_a_raster_orthophoto_comes_before_a_clouds_colours_and_a_raster_dsm_before_its_heights(tmp_path):
    path = cloud(HOUSE.save(tmp_path / "a") / "points.laz", HOUSE.dsm, image=HOUSE.image)
    assert [layer.paths[0][-3:] for layer in open_survey(path.parent).layers.values()] == ["tif", "laz"]
    (path.parent / "dsm.tif").unlink()
    save(path.parent / "ortho.tif", HOUSE.image)
    assert [layer.paths[0][-3:] for layer in open_survey(path.parent).layers.values()] == ["laz", "tif"]


def test_two_coloured_clouds_are_decoded_once_aligned_by_height_and_rid_of_their_trees(tmp_path, monkeypatch):
    grown = AFTER.with_tree(95, 80)
    before = cloud(tmp_path / "a.laz", BEFORE.dsm, image=BEFORE.image)
    after = cloud(tmp_path / "b.laz", grown.dsm, image=np.roll(grown.image, 2, axis=2), crs=None, off=(2, -1.5))
    decoded, read_records = [], points.read_records
    monkeypatch.setattr(points, "read_records", lambda path: decoded.append(path) or read_records(path))
    monkeypatch.setattr("cdtools.register.cloud_icp.find_spec", lambda _: None)
    assert set(open_pair(before, after).layers) == {"before-dsm", "before-ortho", "after-dsm", "after-ortho"}
    result = cdtools.detect(before, after, tmp_path / "out", model="rules")
    cdtools.detect(before, after, tmp_path / "out", model="rules")
    assert sorted(decoded) == [str(before), str(after)]
    assert (result.registration["shift_m"], result.registration["ortho"]) == (approx([-2, 1.5, 0], abs=0.05), None)
    assert sorted(change.kind for change in result.changes) == sorted(EXPECTED)
    assert str(tmp_path) not in str(cdtools.info(result.path)["lineage"]["settings"])


@pytest.mark.parametrize("minor", [0, 1, 2, 3, 4])
def test_every_las_version_grids_at_full_precision_without_noise_or_withheld_points(tmp_path, minor):
    # Sheets of them, which the filter for lone spikes would keep.
    sheet = [(WEST + 25 + col * CELL, NORTH - 20 - row * CELL, 220) for row in range(6) for col in range(18)]
    path = cloud(tmp_path / "a.las", HOUSE.dsm, f"1.{minor or 1}", extra=sheet, crs=None)
    data = laspy.read(path)
    data.classification[-108:-72], data.classification[-72:-36], data.withheld[-36:] = 7, 18, 1
    data.write(path)
    with path.open("r+b") as file:  # laspy does not write 1.0, whose header is that of 1.1
        file.seek(25)
        file.write(bytes([minor]))
    dsm = open_survey(path).dsm
    assert np.abs(dsm.read(dsm.grid) - HOUSE.dsm).max() < 1e-3


def as_copc(path, target):
    """What a reader meets in a COPC: its two records, and blocks of uneven size."""
    data = laspy.read(path)
    laszip = lazrs.LazVlr.new_for_compression(data.point_format.id, 0, use_variable_size_chunks=True)
    data.vlrs[:0] = [laspy.VLR("copc", 1, record_data=bytes(160)), laspy.vlrs.known.LasZipVlr(laszip.record_data())]
    data.header.are_points_compressed = True
    with target.open("w+b") as file:
        data.header.write_to(file)
        compressor = lazrs.LasZipCompressor(file, laszip)
        blocks = np.split(data.points.array, [700, 30_000, 41_000])
        compressor.compress_chunks([block.tobytes() for block in blocks])
        compressor.done()
        data.header.start_of_first_evlr, data.header.number_of_evlrs = file.seek(0, 2), 1
        laspy.vlrs.vlrlist.VLRList([laspy.VLR("copc", 1000, record_data=bytes(32))]).write_to(file, as_extended=True)
        file.seek(0)
        data.header.write_to(file)
    return target


def test_a_copc_is_read_and_its_aligned_copy_drops_the_index(tmp_path):
    path = as_copc(cloud(tmp_path / "a.las", AFTER.dsm, image=AFTER.image), tmp_path / "a.copc.laz")
    survey = open_survey(path)
    assert np.abs(survey.dsm.read(survey.dsm.grid) - AFTER.dsm).max() < 1e-3
    assert np.array_equal(image_of(path)[1].round(), AFTER.image)
    aligned = laspy.read(cdtools.align(BEFORE.save(tmp_path / "a"), path, tmp_path / "out").with_name("cloud.laz"))
    assert len(aligned) == AFTER.dsm.size and not aligned.vlrs.get_by_id("copc")


def test_ndvi_mask_takes_a_coloured_cloud_even_in_feet(tmp_path):
    path = cloud(tmp_path / "a.laz", AFTER.dsm, image=AFTER.image, crs="EPSG:2263")
    plants = load(cdtools.ndvi_mask(path, tmp_path / "out"))
    assert np.mean(plants == 1) == approx(np.mean(AFTER.image[3] == 190), abs=0.03)
