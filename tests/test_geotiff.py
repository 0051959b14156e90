"""`--cog` and `--co`."""

import numpy as np
import pytest
import rasterio
from pytest import approx
from scenes import Town, load, save

import cdtools
from cdtools import Extras, Prediction, UsageError, Writing
from cdtools.survey.job import is_untouched


@pytest.fixture
def wide(tmp_path):
    """Wide enough for overviews. The walls fall inside their cells."""
    site = Town.lawn(280, 40)
    before, after = site.with_building(100.5, 10.5, 20, 15), site.with_building(30.5, 10.5, 20, 15)
    return before.save(tmp_path / "a", image=True), after.save(tmp_path / "b", image=True)


def assert_cog(path):
    """GDAL reports the layout only while nothing has disturbed it. Smaller overviews must come first."""
    with rasterio.open(path) as file:
        assert (file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"], file.overviews(1)) == ("COG", [2, 4])
        directories, data = (
            [int(file.get_tag_item(item, "TIFF", 1, level)) for level in (None, 0, 1)]
            for item in ("IFD_OFFSET", "BLOCK_OFFSET_0_0")
        )
    assert directories + data[::-1] == sorted(directories + data)
    assert is_untouched(path)


def test_a_cog_holds_the_same_result_with_its_lineage_and_suitable_overviews(tmp_path, wide):
    def detect(out, **writing):
        return cdtools.detect(
            *wide, tmp_path / out, model="rules", extras=Extras(height=True), writing=Writing(**writing)
        )

    plain = detect("out")
    codes, changes = load(plain.path), plain.changes
    result = detect("out", cog=True)
    for path in (result.path, result.file("height-change.tif")):
        assert_cog(path)
    assert np.array_equal(load(result.path), codes)
    with rasterio.open(result.path, overview_level=0) as file:
        assert set(np.unique(file.read(1))) == {0, 1, 2} and not np.any(file.read(1)[:, 80:] == 1)
    with rasterio.open(result.file("height-change.tif"), overview_level=0) as file:
        assert file.read(1)[15, 29:32] == approx([0, 3, 6], abs=0.01)
    age = result.path.stat().st_mtime_ns
    assert detect("out", cog=True).path.stat().st_mtime_ns == age
    cdtools.vectorize(result.path, tmp_path / "again")
    assert cdtools.Result(tmp_path / "again" / "change.tif").changes == changes
    with rasterio.open(result.path) as file:
        assert file.colormap(1)[1] != file.colormap(1)[2] and file.nodata == 255


def test_the_pipe_runs_on_cogs_which_take_their_own_options(tmp_path, wide):
    writing = Writing(creation_options=("COMPRESS=LZW", "PREDICTOR=YES"), cog=True)
    aligned = cdtools.align(*wide, tmp_path / "out", writing=writing)
    for path in (aligned, aligned.with_name("ortho.tif")):
        assert_cog(path)
    assert cdtools.info(aligned.parent)["ortho"]["bands"] == ("red", "green", "blue", "nir")
    with rasterio.open(aligned) as file:
        assert (file.compression.name, file.units) == ("lzw", ("metre",))
    assert np.unique(load(cdtools.predict(aligned, prediction=Prediction("rules")))).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "options",
    [("TILED=NO",), ("BLOCKXSIZE=32", "BLOCKYSIZE=32"), ("SPARSE_OK=YES",), ("compress=deflate", "predictor=3")],
)
def test_creation_options_leave_the_values_and_the_seal(tmp_path, wide, options):
    rise = cdtools.dndsm(*wide, tmp_path / "out", writing=Writing(creation_options=options))
    assert np.array_equal(load(rise), load(wide[1] / "dsm.tif") - load(wide[0] / "dsm.tif"))
    assert is_untouched(rise)


@pytest.mark.parametrize("cog", [False, True])
@pytest.mark.parametrize(
    "option",
    ["LZW", "COMPRES=LZW", "COMPRESS=LWZ", "WIDTH=3", "DRIVER=PNG", "COMPRESS=JPEG", "NBITS=1", "TARGET_SRS=EPSG:3857"],
)
def test_an_option_that_would_be_ignored_or_spoil_the_result_is_refused(tmp_path, option, cog):
    mask = save(tmp_path / "mask.tif", np.ones((40, 40), np.uint8))
    with pytest.raises(UsageError, match="--co"):
        cdtools.refine(mask, tmp_path / "out", writing=Writing(creation_options=(option,), cog=cog))
    assert not (tmp_path / "out").exists()
