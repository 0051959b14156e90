"""Point clouds: aligned with or without Open3D, and written back."""

import sys

import laspy
import numpy as np
import pyproj
import pytest
from pytest import approx
from rasterio.crs import CRS
from test_register_scenes import NORTH, WEST, Site, placed, town

from cdtools.errors import InputError, OutputError
from cdtools.register import aligned_cloud, fit
from cdtools.survey.clouds import Cloud
from cdtools.survey.correction import Correction
from cdtools.survey.pair import open_pair

TOWN = town(1, (160, 160), 300)
SHIFT_M = np.array([[3.3], [-1.8], [-12.0]])


def flight(seed, count=60_000):
    cols, rows = np.random.default_rng(seed).uniform(0, 160, (2, count))
    return np.array([*(placed() @ (cols, rows)), TOWN[rows.astype(int), cols.astype(int)]])


def write_las(path, xyz, crs="EPSG:28992", version="1.4", point_format=7, offset=0):
    header = laspy.LasHeader(version=version, point_format=point_format)
    header.scales, header.offsets = [0.001] * 3, xyz.min(axis=1).round() + offset
    header.add_crs(pyproj.CRS(crs))
    header.add_extra_dim(laspy.ExtraBytesParams("echo_width", "f4"))
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = xyz
    number = np.arange(xyz.shape[1])
    cloud.intensity, cloud.red, cloud.gps_time, cloud.echo_width = number % 999, number % 777, number, number / 3
    cloud.classification = np.where(number % 50, 2, 7)
    cloud.write(path)
    return path


def points(path):
    cloud = laspy.read(path)
    return np.array([cloud.x, cloud.y, cloud.z])


@pytest.fixture
def open3d():
    return pytest.importorskip("open3d")


@pytest.fixture
def no_open3d(monkeypatch):
    monkeypatch.setitem(sys.modules, "open3d", None)


def test_clouds_align_through_their_dsms_without_open3d(tmp_path, no_open3d):
    pair = open_pair(write_las(tmp_path / "a.laz", flight(1)), write_las(tmp_path / "b.laz", flight(2) - SHIFT_M))
    found = fit(pair)
    assert (found.status, "cloud" in found.method) == ("aligned", False)
    aligned_cloud.write(pair.after.dsm, found.correction, tmp_path / "out.laz")
    assert abs(points(tmp_path / "out.laz") - flight(2)).max() < 0.08


def test_cloud_icp_removes_what_gridding_left(tmp_path, open3d):
    pair = open_pair(write_las(tmp_path / "a.laz", flight(1)), write_las(tmp_path / "b.laz", flight(1) - SHIFT_M))
    report = fit(pair).to_json()
    assert "cloud ICP" in report["method"]
    assert report["shift_m"] == approx(SHIFT_M.ravel(), abs=0.002)


@pytest.mark.parametrize(("version", "point_format"), [("1.2", 3), ("1.4", 7)])
def test_the_aligned_cloud_keeps_every_point_and_attribute(tmp_path, version, point_format):
    xyz = flight(1, 2000)
    tiles = [
        write_las(tmp_path / f"{i}.laz", part, version=version, point_format=point_format, offset=100 * i)
        for i, part in enumerate(np.split(xyz, 2, axis=1))
    ]
    correction = Correction((WEST, NORTH), shift_m=(5, 6, 7), rotation_deg=90, tilt=(0.01, 0))
    aligned_cloud.write(Cloud(tuple(map(str, tiles))), correction, tmp_path / "out.laz")
    east, north = 5 - (xyz[1] - NORTH), 6 + (xyz[0] - WEST)
    expected = np.array([WEST + east, NORTH + north, xyz[2] + 7 + 0.01 * east])
    assert abs(points(tmp_path / "out.laz") - expected).max() < 0.002
    written = laspy.read(tmp_path / "out.laz")
    assert written.header.parse_crs().to_epsg() == 28992
    assert written.header.maxs == approx(expected.max(axis=1), abs=0.002)
    for name in ("intensity", "red", "gps_time", "echo_width", "classification"):
        assert np.array_equal(written[name], np.concatenate([laspy.read(tile)[name] for tile in tiles]))


def test_a_cloud_in_feet_and_another_crs_stays_in_them(tmp_path):
    utm, feet = "EPSG:26910", "EPSG:2992"
    to_feet = pyproj.Transformer.from_crs(utm, feet, always_xy=True).transform
    x, y, z = flight(1, 500) + np.array([[380_000], [4_400_000], [0]])
    path = write_las(tmp_path / "b.laz", np.array([*to_feet(x, y), z / 0.3048]), feet)
    correction = Correction((x[0], y[0]), shift_m=(5, 6, 7))
    aligned_cloud.write(Cloud((str(path),), z_unit="ft"), correction, tmp_path / "out.las", CRS.from_string(utm))
    assert abs(points(tmp_path / "out.las") - [*to_feet(x + 5, y + 6), (z + 7) / 0.3048]).max() < 0.01


@pytest.mark.parametrize("suffix", [".ply", ".pcd"])
def test_ply_and_pcd_are_read_and_written_at_full_precision(tmp_path, open3d, suffix, capfd):
    xyz = flight(2)
    cloud = open3d.t.geometry.PointCloud(open3d.core.Tensor(np.ascontiguousarray((xyz - SHIFT_M).T)))
    cloud.point.colors = open3d.core.Tensor(np.tile(np.uint8([255, 0, 51]), (xyz.shape[1], 1)))
    open3d.t.io.write_point_cloud(str(tmp_path / f"b{suffix}"), cloud)
    pair = open_pair(Site(tmp_path).write(TOWN), tmp_path / f"b{suffix}")
    found = fit(pair)
    assert found.to_json()["shift_m"] == approx(SHIFT_M.ravel(), abs=0.06)

    exact = Correction((WEST, NORTH), shift_m=tuple(SHIFT_M.ravel()))
    for name in ("out.laz", f"out{suffix}"):
        aligned_cloud.write(pair.after.dsm, exact, tmp_path / name)
    assert abs(points(tmp_path / "out.laz") - xyz).max() < 0.001
    assert set(laspy.read(tmp_path / "out.laz").blue) == {51 * 257}
    again = open3d.t.io.read_point_cloud(str(tmp_path / f"out{suffix}"))
    assert abs(again.point.positions.numpy().T - xyz).max() < 1e-6
    assert np.array_equal(again.point.colors.numpy(), cloud.point.colors.numpy())
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("suffix", [".ply", ".pcd"])
@pytest.mark.parametrize("kept_bytes", [0, 30, 5000])
@pytest.mark.parametrize("text", [False, True])
def test_a_truncated_ply_or_pcd_is_refused(tmp_path, open3d, suffix, kept_bytes, text):
    path = tmp_path / f"a{suffix}"
    open3d.t.io.write_point_cloud(str(path), open3d.t.geometry.PointCloud(flight(1, 2000).T.copy()), write_ascii=text)
    open_pair(path, path)
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(InputError, match="not a readable point cloud"):
        open_pair(path, path)


def test_without_open3d_a_ply_says_what_to_install(tmp_path, no_open3d):
    (tmp_path / "a.ply").write_text("ply\n")
    with pytest.raises(InputError, match=r"pip install '\.\[open3d\]'"):
        open_pair(tmp_path / "a.ply", tmp_path / "a.ply")


def test_las_is_not_written_to_a_format_that_would_lose_its_attributes(tmp_path):
    cloud = Cloud((str(write_las(tmp_path / "a.laz", flight(1, 100))),))
    with pytest.raises(OutputError, match=r"\.laz"):
        aligned_cloud.write(cloud, Correction((WEST, NORTH)), tmp_path / "out.ply")
