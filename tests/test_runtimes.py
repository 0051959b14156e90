"""The quick paths give what the plain one gives: INT8, exported graphs, and the GPU's runner (on the CPU)."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from scenes import rows, run
from sklearn.linear_model import LogisticRegression

import cdtools
from cdtools import CdtoolsError, Prediction, UsageError
from cdtools.core import checkpoint, confidence, features, runtime
from cdtools.core.gpu import GpuRunner


def example(model, count=1):
    return {name: np.repeat(array[None], count, 0) for name, array in features.example(model.config, 96).items()}


def agreement(first, second):
    return np.mean((first["change"] > 0) == (second["change"] > 0))


@pytest.mark.parametrize("name", checkpoint.shipped())
def test_a_shipped_model_runs_in_int8_with_weights_that_cannot_overflow_without_vnni(name):
    model = checkpoint.read(name)
    quick, exact = (runtime.runner(model, "cpu", precision=each)(example(model)) for each in ("auto", "fp32"))
    assert not np.array_equal(quick["change"], exact["change"]) and agreement(quick, exact) > 0.995
    tensors = map(onnx.numpy_helper.to_array, onnx.load_from_string(model.blobs["int8-graph"]).graph.initializer)
    assert max(np.abs(array.astype(int)).max() for array in tensors if array.dtype == np.int8) * 255 * 2 < 2**15


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_an_exported_graph_stands_alone(tmp_path, precision):
    model, path = checkpoint.read("height"), cdtools.export("height", tmp_path, precision=precision)
    graph = onnx.load(path)
    onnx.checker.check_model(graph, full_check=True)
    found = runtime.OnnxRunner(path.read_bytes())(example(model, 2))
    exact = runtime.runner(model, "cpu", precision="fp32")(example(model, 2))
    assert (exact["change"] > 0).sum() == pytest.approx(2 * 16**2, rel=0.1) and agreement(found, exact) > 0.999
    assert json.loads({each.key: each.value for each in graph.metadata_props}["config"])["cell_m"] == 0.5
    tensors = {each.name: onnx.numpy_helper.to_array(each) for each in graph.graph.initializer}
    zero_points = [tensors[node.input[2]] for node in graph.graph.node if node.op_type.endswith("uantizeLinear")]
    assert bool(zero_points) == (precision == "int8")
    assert all(each.dtype == np.int8 and not each.any() for each in zero_points)  # all that TensorRT takes


def test_a_precision_that_the_device_lacks_is_refused(tmp_path, surveys):
    with pytest.raises(UsageError, match="int8 or fp32"):
        cdtools.predict(*surveys, tmp_path, prediction=Prediction(device="cpu", precision="fp16"))


def test_a_batch_that_does_not_fit_the_gpu_is_halved():
    model = checkpoint.read("height")
    runner, sizes, room = GpuRunner(model, "cpu", half=False), [], 2
    batch = example(model, 7)
    batch["heights"][:, 1] *= np.linspace(0, 2, 7, dtype=np.float32)[:, None, None]
    whole = runner(batch)

    def limited(module, inputs):
        sizes.append(len(inputs[0]["heights"]))
        if sizes[-1] > room:
            raise torch.OutOfMemoryError

    runner.network.register_forward_pre_hook(limited)
    assert np.allclose(runner(batch)["change"], whole["change"], atol=1e-3)
    assert sizes[:3] == [7, 3, 1]
    room = 0
    with pytest.raises(CdtoolsError, match="out of memory"):
        runner(batch)


def test_the_device_check_runs_without_the_geospatial_libraries():
    script = (
        "import runpy, sys; sys.modules.update(rasterio=None, shapely=None, pyproj=None, typer=None);"
        "sys.argv[1:] = ['height', '--device', 'cpu']; runpy.run_module('cdtools.core.timing', run_name='__main__')"
    )
    table = rows(subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout)
    assert [row["precision"] for row in table] == ["int8", "fp32"] and min(row["agreement"] for row in table) > 0.999


def test_confidence_is_fitted_as_scikit_learn_fits_it():
    rng = np.random.default_rng(0)
    said, areas, rises = rng.uniform(0.5, 1, 4000), rng.uniform(10, 500, 4000), rng.uniform(0, 5, 4000)
    evidence = np.array([confidence.evidence(*region) for region in zip(said, areas, rises, strict=True)])
    right = rng.random(4000) < confidence.chance([-1, 1.5, 0.4, -1], evidence)
    theirs = LogisticRegression(C=1e6, fit_intercept=False).fit(evidence, right).coef_[0]
    assert confidence.fit(evidence, right) == pytest.approx(theirs, abs=0.03)
    assert confidence.chance(confidence.UNFITTED, confidence.evidence(0.8, 30, np.nan)) == pytest.approx(0.8)


def test_bench_gives_a_row_for_each_case():
    done = run("bench", "--size", "64", "--runs", "1", "--case", "dndsm", "--case", "predict-heights")
    assert [(row["case"], row["cells"]) for row in rows(done.stdout)] == [("dndsm", 128), ("predict-heights", 128)]
    assert all({"seconds", "km2_per_s", "peak_gb"} <= row.keys() for row in rows(done.stdout))
    assert run("bench", "--case", "nothing").returncode == 2
