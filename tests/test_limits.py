"""Input past a stated limit is refused from its header, under the caps on memory and CPU time in `faults`."""

import struct
import zipfile

import numpy as np
import pytest
from affine import Affine
from faults import Run
from scenes import cloud, save, tiny_street, tiny_surveys

DSM = tiny_street()[1].dsm


def vrt(side, bands):
    def make(folder):
        members = "".join(f'<VRTRasterBand dataType="Float32" band="{band + 1}"/>' for band in range(bands))
        (folder / "big.vrt").write_text(f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}">{members}</VRTDataset>')

    return make


def las(offset, layout, *values):
    def make(folder):
        with cloud(folder / "big.laz", DSM, "1.4").open("r+b") as file:
            file.seek(offset)
            file.write(struct.pack(layout, *values))

    return make


def npz(folder):
    with zipfile.ZipFile(folder / "big.npz", "w") as archive, archive.open("data.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)})


def checkpoint(folder):
    with (folder / "big.safetensors").open("wb") as file:
        file.truncate(3 << 30)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (vrt(10**6, 1), "1e+12 cells; the limit is 1e+11"),
        (vrt(100, 65), "65 bands; cdtools reads from 1 to 64"),
        (lambda folder: save(folder / "big.tif", DSM, Affine(5e-6, 0, 3, 0, -5e-6, 52), None), "0.001 to 1000 m"),
        (las(247, "<Q", 10**12), "cdtools reads from 1 to 1e+11"),
        (las(203, "<d", 0), "apart; the limit is 20 m"),
        (las(100, "<I", 2**32 - 1), "lists more than the file holds"),
        (npz, "1e+12 cells; the limit is 1e+11"),
        (checkpoint, "limit of 2 GiB"),
    ],
)
def test_the_refusal_states_the_limit(tmp_path, forks, make, message):
    tiny_surveys(tmp_path)
    make(tmp_path)
    [big] = (path.name for path in tmp_path.glob("big.*"))
    inputs = f"2025 --model {big}" if make is checkpoint else big
    [outcome] = forks(Run(tmp_path, (f"detect 2023 {inputs} -o out",)))
    assert outcome.status == 1 and outcome.is_orderly and message in outcome.stderr
    assert not (tmp_path / "out").exists()
