"""Nothing connects unless the user gave a URL, and someone else's file cannot make it."""

import json
import os
import signal
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import faults
import numpy as np
import pytest
import rasterio
from scenes import TRANSFORM, cloud, load, survey_set, tiny_street, tiny_surveys

import cdtools
from cdtools import InputError

EVERYTHING = """
import sys
from cdtools.cli import application

app = application()
for command in sys.argv[1:]:
    assert not app(command.split(), standalone_mode=False), command
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the network is cut off with seccomp")


def offline(folder, *arguments):
    command = [sys.executable, "-c", *arguments]
    as_a_user = {key: value for key, value in os.environ.items() if not key.startswith(("HF_", "ORT_"))}
    return subprocess.run(
        command, cwd=folder, env=as_a_user, preexec_fn=faults.cut_off_the_network, capture_output=True, text=True
    )


@linux_only
@pytest.mark.parametrize("sort", ["SOCK_STREAM", "SOCK_DGRAM"])
def test_the_cut_ends_a_process_that_asks_for_a_socket(tmp_path, sort):
    assert offline(tmp_path, f"import socket; socket.socket(type=socket.{sort})").returncode == -signal.SIGSYS


@linux_only
def test_every_command_works_with_the_network_cut_off(tmp_path, sample):
    before, after = tiny_street()
    before.save(tmp_path / "archive/site/2023", image=True)
    after.save(tmp_path / "archive/site/2025", image=True)
    cloud(tmp_path / "2025.laz", after.dsm, image=after.image)
    survey_set(tmp_path / "data", 4)
    commands = [
        "register archive/site/2023 2025.laz -o out",
        *("dndsm out/dsm.tif", "ndvi-mask out/dndsm.tif", "refine out/candidates.tif", "predict out/refined.tif"),
        *("vectorize out/change.tif -o out/changes.geojson", "report out/change.tif", "roofs out/ortho.tif"),
        *("update archive -o results --settle 0", "detect archive/site/2023 archive/site/2025 -o whole"),
        *("eval out/change.tif --truth whole/change.tif", "info whole height", "simulate --size 32 -o simulated"),
    ]
    with_torch = [
        "train data --epochs 1 --no-pretrained --backbone resnet18 -o model.safetensors",
        *("export model.safetensors -o model.onnx", "demo -o demo", "register 2025.laz 2025.laz -o clouds"),
    ]
    done = offline(tmp_path, EVERYTHING, *commands, *sample([], of=with_torch))
    assert done.returncode == 0, done.stderr
    assert cdtools.Result(tmp_path / "whole" / "change.tif").changes


@linux_only
def test_onnx_runtimes_telemetry_is_off_before_any_part_of_core_can_import_it(tmp_path):
    """It calls home some seconds after it is imported, which is later than most tests end."""
    script = "import os, cdtools.core; assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'"
    assert offline(tmp_path, script).returncode == 0


@pytest.fixture
def server(tmp_path, monkeypatch):
    """The URL at which the test's folder is served, and the requests that it has had."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    for name in ("http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as served:
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{served.server_port}", requests
        served.shutdown()


def vrt(source, kind=""):
    band = f"<SimpleSource><SourceFilename>{source}</SourceFilename></SimpleSource>"
    return (
        f'<VRTDataset rasterXSize="128" rasterYSize="96"><GeoTransform>{str(TRANSFORM.to_gdal())[1:-1]}</GeoTransform>'
        f'<VRTRasterBand dataType="Float32" band="1">{band}</VRTRasterBand>{kind}</VRTDataset>'
    )


def rewrite(path, change):
    with rasterio.open(path, "r+") as file:
        record = json.loads(file.tags()["CDTOOLS"])
        change(record)
        file.update_tags(CDTOOLS=json.dumps(record))


@pytest.mark.parametrize(
    "trick", ["path", "vsi path", "crs", "vrt", "vrt in a vrt", "plain URL in a vrt", "mask", "aoi"]
)
def test_lineage_cannot_open_a_connection(tmp_path, server, trick):
    url, requests = server
    theirs = cdtools.dndsm(*tiny_surveys(tmp_path), tmp_path / "theirs")
    remote = f"{url}/2025/dsm.tif"
    (tmp_path / "remote.tif").write_text(vrt(f"/vsicurl/{remote}"))
    (tmp_path / "outer.vrt").write_text(vrt(tmp_path / "remote.tif"))
    (tmp_path / "plain.vrt").write_text(vrt(tmp_path / "inner.vrt"))
    (tmp_path / "inner.vrt").write_text(vrt(remote))
    if trick == "mask":
        flags = '<Metadata><MDI key="INTERNAL_MASK_FLAGS_1">2</MDI></Metadata>'
        (tmp_path / "2025" / "dsm.tif.msk").write_text(vrt(f"/vsicurl/{remote}", flags))
    paths = {"path": remote, "vsi path": f"/vsicurl/{remote}", "vrt": "../remote.tif", "vrt in a vrt": "../outer.vrt"}
    paths["plain URL in a vrt"] = "../plain.vrt"
    fields = {"paths": [paths[trick]]} if trick in paths else {"crs": f"{url}/crs"} if trick == "crs" else {}
    rewrite(theirs, lambda record: record["layers"]["after-dsm"].update(fields))
    if trick == "aoi":
        rewrite(theirs, lambda record: record.update(aoi=f"{url}/aoi.geojson"))
    with pytest.raises(InputError):
        cdtools.dndsm(theirs, output=tmp_path / "out")
    assert requests == []


def test_an_npz_cannot_fetch_its_crs(tmp_path, server):
    url, requests = server
    np.savez(tmp_path / "a.npz", data=np.ones((9, 9)), transform=TRANSFORM[:6], crs=f"{url}/crs")
    with pytest.raises(InputError):
        cdtools.info(tmp_path / "a.npz")
    assert requests == []


def test_a_url_that_the_user_gives_is_read_once_and_later_stages_use_the_copy(tmp_path, server):
    url, requests = server
    surveys = tiny_surveys(tmp_path)
    command = [sys.executable, "-m", "cdtools", "dndsm", surveys[0], f"{url}/2025/dsm.tif", "-o", tmp_path / "out"]
    subprocess.run(command, check=True)
    assert requests
    requests.clear()
    again = cdtools.dndsm(tmp_path / "out" / "dndsm.tif", output=tmp_path / "again")
    assert np.array_equal(load(again), load(surveys[1] / "dsm.tif") - load(surveys[0] / "dsm.tif"))
    assert requests == []


def test_lineage_cannot_make_a_stage_write_or_remove_anything_outside_its_folder(tmp_path):
    theirs = cdtools.dndsm(*tiny_surveys(tmp_path), tmp_path / "theirs")

    def plant(record):
        record["layers"]["../../escaped-dsm"] = record["layers"]["after-dsm"]
        record.update(stage="../escaped", copies=["../2023/dsm.tif"])

    def outside():
        return {path: path.read_bytes() for path in tmp_path.rglob("*.*") if "out" not in path.parts[-3:-1]}

    rewrite(theirs, plant)
    files = outside()
    cdtools.vectorize(cdtools.predict(cdtools.ndvi_mask(theirs, tmp_path / "out")))
    assert outside() == files
