"""Damaged copies of valid inputs end in a result or a message: no traceback, crash, hang or connection."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from faults import Run
from scenes import CRS, TRANSFORM, cloud, save, tiny_street, tiny_surveys

import cdtools

AFTER = tiny_street()[1]
ODD_VALUES = [
    *(None, True, -1, 0, 3, 1e-300, 1e300, 10**400, float("nan"), "", "x", "\0", "\ud800", ".", "/", "../../up"),
    *(
        [],
        [[]],
        [1, 2],
        ["x"],
        [None] * 3,
        {},
        {"x": 1},
        "/dev/zero",
        "http://127.0.0.1:9/x",
        "/vsicurl/http://127.0.0.1:9/x",
    ),
]


def spoiled(content, rng, hot=600):
    """Cut short, or with bytes changed, added or lost. Half of the damage falls in the first `hot` bytes."""
    data = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        at = int(rng.integers(max(1, min(len(data), rng.choice([hot, len(data)])))))
        length = int(rng.choice([1, 1, 2, 4, 8, 64]))
        how = rng.choice(
            ["cut", "flip", "noise", "zeros", "ones", "add", "lose"], p=[0.08, 0.3, 0.3, 0.1, 0.14, 0.04, 0.04]
        )
        if how == "cut":
            del data[at:]
        elif how == "flip":
            data[at : at + 1] = bytes(byte ^ 1 << rng.integers(8) for byte in data[at : at + 1])
        else:
            new = {"zeros": bytes(length), "ones": b"\xff" * length, "lose": b""}.get(how, rng.bytes(length))
            data[at : at + length * (how != "add")] = new
    return bytes(data)


def muddled(value, rng):
    """JSON with one member, at any depth, lost or replaced."""
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.12:
        return ODD_VALUES[rng.integers(len(ODD_VALUES))]
    value = value.copy()
    keys = list(value) if isinstance(value, dict) else range(len(value))
    key = "layers" if "layers" in keys and rng.random() < 0.6 else keys[rng.integers(len(keys))]
    if rng.random() < 0.08:
        del value[key]
    else:
        value[key] = muddled(value[key], rng)
    return value


def spoiled_tag(text, rng):
    if text.startswith("{") and rng.random() < 0.8:
        return json.dumps(muddled(json.loads(text), rng))
    return spoiled(text.encode(), rng).decode(errors="replace")


def damaged_bytes(folder, rng, originals, commands):
    while True:
        path = originals[rng.integers(len(originals))]
        (folder / f"bad{path.suffix}").write_bytes(spoiled(path.read_bytes(), rng))
        yield Run(folder, (rng.choice(commands).format(f"bad{path.suffix}"),))


def geotiffs(folder, rng):
    originals = [
        save(folder / "plain.tif", AFTER.dsm, nodata=-9999),
        save(folder / "tiled.tif", AFTER.dsm, compress="deflate", tiled=True, blockxsize=32, blockysize=32),
        save(folder / "image.tif", AFTER.image, compress="lzw"),
        save(folder / "mask.tif", (AFTER.dsm > 23).view(np.uint8), compress="packbits"),
    ]
    commands = [
        "dndsm 2023 {} -o out",
        "detect {} 2023 -o out --model rules",
        "ndvi-mask {} -o out",
        "vectorize {} -o out",
        "info {}",
    ]
    return damaged_bytes(folder, rng, originals, commands)


def npzs(folder, rng):
    np.savez(folder / "plain.npz", transform=TRANSFORM[:6], crs=CRS, nodata=-9999, data=AFTER.dsm)
    ours = cdtools.dndsm(folder / "2023", folder / "2025", folder / "ours.npz")
    return damaged_bytes(
        folder, rng, [folder / "plain.npz", ours], ["dndsm 2023 {} -o out", "ndvi-mask {} -o out", "info {}"]
    )


def clouds(folder, rng):
    dsm, image = AFTER.dsm[:48, :64], AFTER.image[:, :48, :64]
    originals = [cloud(folder / "a.laz", dsm), cloud(folder / "b.laz", dsm, image=image), cloud(folder / "c.las", dsm)]
    return damaged_bytes(
        folder, rng, originals, ["dndsm 2023 {} -o out", "dndsm {} 2023 -o out", "register 2023 {} -o out"]
    )


def checkpoints(folder, rng):
    content = (Path(__file__).with_name("format1") / "model.safetensors").read_bytes()
    length = int.from_bytes(content[:8], "little")
    header, tensors = json.loads(content[8 : 8 + length]), content[8 + length :]
    start, end = header["blobs/graph"]["data_offsets"]
    while True:
        model = json.loads(header["__metadata__"]["model"])
        model = json.dumps(model | {"config": muddled(model["config"], rng)})
        head = json.dumps(header | {"__metadata__": {"model": model}}).encode()
        graph = spoiled(tensors[start:end], rng).ljust(end - start)[: end - start]
        choices = [
            spoiled(content, rng, hot=length),
            len(head).to_bytes(8, "little") + head + tensors,
            content[: 8 + length + start] + graph + tensors[end:],
        ]
        (folder / "bad.safetensors").write_bytes(choices[rng.integers(3)])
        yield Run(folder, ("predict 2023 2025 -o out --model bad.safetensors",))


def lineage_tags(folder, rng):
    surveys = folder / "2023", folder / "2025"
    follows = {
        cdtools.detect(*surveys, folder / "a", model="rules").path: ["vectorize", "refine", "dndsm"],
        cdtools.dndsm(cdtools.align(*surveys, folder / "b")): ["ndvi-mask", "predict --model rules"],
    }
    while True:
        original = list(follows)[rng.integers(2)]
        bad = shutil.copy(original, original.with_name("bad.tif"))
        with rasterio.open(bad, "r+") as file:
            key = "CDTOOLS" if rng.random() < 0.9 else rng.choice([key for key in file.tags() if "CDTOOLS" in key])
            file.update_tags(**{key: spoiled_tag(file.tags()[key], rng)})
        name = bad.relative_to(folder)
        yield Run(folder, (f"info {name}" if rng.random() < 0.1 else f"{rng.choice(follows[original])} {name} -o out",))


def confidence_tags(folder, rng):
    original = cdtools.predict(folder / "2023", folder / "2025", folder / "a", prediction=cdtools.Prediction("rules"))
    while True:
        with rasterio.open(shutil.copy(original, original.with_name("bad.tif")), "r+") as file:
            [(key, text)] = file.tags(ns="CDTOOLS").items()
            file.update_tags(ns="CDTOOLS", **{key: spoiled_tag(text, rng)})
        yield Run(folder, ("vectorize a/bad.tif -o out",))


def stdin_lines(folder, rng):
    while True:
        yield Run(
            folder, (rng.choice(["dndsm -o out", "info"]),), spoiled(b"2023\t2025\r\n2025/dsm.tif\t2023/dsm.tif\n", rng)
        )


@pytest.mark.parametrize(
    ("damage", "count"),
    [
        (geotiffs, 500),
        (npzs, 300),
        (clouds, 400),
        (checkpoints, 150),
        (lineage_tags, 420),
        (confidence_tags, 30),
        (stdin_lines, 200),
    ],
)
def test_damage_ends_in_a_result_or_a_message(tmp_path, forks, sample, damage, count):
    tiny_surveys(tmp_path)
    runs, disorderly = damage(tmp_path, np.random.default_rng(0)), []
    for index in range(sample(10, of=count)):
        run = next(runs)
        before = set(tmp_path.iterdir())
        [outcome] = forks(run)
        # Only a job that succeeded leaves anything, and only in its output folder.
        left = {path.name for path in set(tmp_path.iterdir()) - before if not path.name.startswith("cdtools-")}
        if not outcome.is_orderly or left - ({"out"} if outcome.stdout else set()):
            disorderly.append(
                f"{index}: {run.commands[0]}: status {outcome.status}, left {left}, {outcome.stderr[-300:]}"
            )
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
    assert not disorderly, "\n".join(disorderly)
