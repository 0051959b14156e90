import json
import shlex
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from scenes import COMMAND, levir_like, load, rows, run, save, survey_set

import cdtools
from cdtools import InputError, Network, Prediction, Training, UsageError
from cdtools.core import checkpoint, depth, recipes
from cdtools.evaluation import trials, uncertainty
from cdtools.survey.datasets import open_dataset


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return survey_set(tmp_path_factory.mktemp("data"), 17)


def trained(data, target, epochs, loss=None, learning_rate=None, **network):
    network = Network(**{"pretrained": False, "window_m": 32} | network)
    return cdtools.train(
        data,
        target,
        network=network,
        training=Training(epochs=epochs, batch_size=4, loss=loss, learning_rate=learning_rate),
    )


@pytest.fixture(scope="module")
def monocular(data, tmp_path_factory):
    return trained(data, tmp_path_factory.mktemp("depth") / "depth.safetensors", 10, arch="height-from-image")


@pytest.fixture(scope="module")
def dpg_cd(data, monocular, tmp_path_factory):
    return trained(
        data, tmp_path_factory.mktemp("dpg") / "dpg.safetensors", 30, arch="dpg-cd", backbone="plain", depth=monocular
    )


@pytest.fixture(scope="module")
def fused(data, tmp_path_factory):
    return trained(data, tmp_path_factory.mktemp("fused") / "fused.safetensors", 35, backbone="plain", roofs=True)


@pytest.mark.parametrize(
    ("epochs", "network"),
    [
        (35, {"without": ("images",)}),
        (12, {"without": ("heights",), "backbone": recipes.RESNET}),
        (15, {"preset": "paper"}),
        (25, {"arch": "tinycd", "learning_rate": 1e-2}),
        (90, {"arch": "msdt-net", "backbone": "plain"}),
    ],
    ids=["dddmnet-heights", "dddmnet-rgb", "dddmnet-paper", "tinycd", "msdt-net"],
)
def test_each_network_learns_a_tiny_set(tmp_path, data, epochs, network):
    model = trained(data, tmp_path / "model.safetensors", epochs, **network)
    assert trials.score(open_dataset(data), Prediction(model))["f1"] > 0.9


def test_the_fused_network_learns_and_keeps_its_best_round(data, fused):
    assert trials.score(open_dataset(data), Prediction(fused))["f1"] > 0.9
    log = rows(fused.with_suffix(".log.jsonl").read_text())
    assert cdtools.info(fused)["card"]["validation"]["f1"] == max(row["f1"] for row in log)
    assert sorted(path.name for path in fused.parent.iterdir()) == ["fused.log.jsonl", "fused.safetensors"]


def test_dpg_cd_finds_kinds_and_heights_from_an_old_dsm_and_a_new_image(tmp_path, data, dpg_cd):
    scores = trials.score(open_dataset(data), Prediction(dpg_cd))
    assert scores["f1"] > 0.9 and scores["kind_accuracy"] == 1 and 0 < scores["crmse_m"] < 0.4 * 8
    pair = data / "pair0"
    surveys, rise = (pair / "before" / "dsm.tif", pair / "after" / "ortho.tif"), load(pair / "height-change.tif")
    [change] = cdtools.detect(*surveys, tmp_path / "own", model=dpg_cd, register=False).changes
    assert change.height_change_m == pytest.approx(rise[rise != 0].mean(), abs=2.5)
    prior = save(tmp_path / "prior.tif", load(pair / "after" / "dsm.tif") * 37)
    given = cdtools.predict(*surveys, tmp_path / "given", prediction=Prediction(dpg_cd, depth=prior))
    assert cdtools.evaluate(given, pair / "truth.tif")[-1]["f1"] > 0.85


def test_a_depth_anything_model_is_loaded_from_a_folder(tmp_path, data):
    transformers = pytest.importorskip("transformers")
    backbone = transformers.Dinov2Config(
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=2,
        image_size=56,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone,
        reassemble_hidden_size=16,
        neck_hidden_sizes=[8] * 4,
        fusion_hidden_size=8,
        head_hidden_size=8,
    )
    torch.manual_seed(0)
    model = transformers.DepthAnythingForDepthEstimation(config).eval()
    for weight in model.head.parameters():
        torch.nn.init.uniform_(weight, 0, 1)
    model.save_pretrained(tmp_path / "depth")
    processor = transformers.DPTImageProcessor(
        size={"height": 56, "width": 56}, ensure_multiple_of=14, do_normalize=False
    )
    processor.save_pretrained(tmp_path / "depth")

    images = np.random.default_rng(0).integers(0, 256, (2, 4, 56, 56)).astype(np.float32) / 255
    wanted = model(pixel_values=torch.from_numpy(images[:, :3])).predicted_depth.detach().numpy()
    assert wanted.std() > 0
    assert np.allclose(depth.from_transformers(str(tmp_path / "depth"), "cpu")(images), wanted, rtol=1e-3)
    result = trained(data, tmp_path / "m.safetensors", 1, arch="dpg-cd", backbone="plain", depth=tmp_path / "depth")
    assert "crmse_m" in trials.score(open_dataset(data)[:1], Prediction(result))
    with pytest.raises(InputError, match="cannot be loaded"):
        trained(data, tmp_path / "n.safetensors", 1, arch="dpg-cd", backbone="plain", depth=tmp_path / "none")


def test_with_no_depth_model_to_fetch_dpg_cd_fits_its_own(tmp_path, data, monkeypatch, caplog):
    monkeypatch.setattr(recipes, "DEPTH_MODEL", str(tmp_path / "unreachable"))
    model = checkpoint.read(trained(data, tmp_path / "m.safetensors", 1, arch="dpg-cd", backbone="plain"))
    assert checkpoint.from_bytes(model.blobs["embedded"], "prior").config.arch == "height-from-image"
    assert "is trained as the prior" in caplog.text


def test_fine_tuning_starts_from_the_shipped_weights(tmp_path, data):
    model = checkpoint.read(trained(data, tmp_path / "m.safetensors", 1, learning_rate=1e-7, start_from="height"))
    shipped = checkpoint.read("height")
    assert (model.config.layers, model.config.kinds) == (shipped.config.layers, shipped.config.kinds)
    assert all(
        np.allclose(model.weights[name], array, atol=1e-5)
        for name, array in shipped.weights.items()
        if name.endswith("weight")
    )


def test_a_killed_run_resumes_to_the_very_same_weights(tmp_path):
    options = shlex.split("--backbone plain --window 32 --batch-size 2 --epochs 20 --threads 1 -v -o")
    command = ["train", levir_like(tmp_path / "set", 9), *options]
    assert run(*command, tmp_path / "unbroken.safetensors").returncode == 0
    with subprocess.Popen([*COMMAND, *command, tmp_path / "broken.safetensors"]) as process:
        while process.poll() is None and not (tmp_path / "broken.log.jsonl").exists():
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL and not (tmp_path / "broken.safetensors").exists()
    assert "resuming at step" in run(*command, tmp_path / "broken.safetensors").stderr
    unbroken, resumed = (checkpoint.read(tmp_path / f"{name}.safetensors").weights for name in ("unbroken", "broken"))
    assert all(np.array_equal(unbroken[name], resumed[name]) for name in unbroken)


def test_two_processes_train_under_torchrun(tmp_path, data):
    torchrun = shlex.split("-m torch.distributed.run --standalone --local-addr=127.0.0.1 --nproc-per-node=2")
    launch = [sys.executable, *torchrun, "-m", "cdtools"]
    options = shlex.split("--without images --window 32 --batch-size 2 --epochs 35 --threads 1 -o")
    done = subprocess.run(
        [*launch, "train", data, *options, tmp_path / "m.safetensors"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, f"{tmp_path / 'm.safetensors'}\n"), done.stderr
    card = cdtools.info(tmp_path / "m.safetensors")["card"]
    assert card["training"]["batch_size"] == 4 and card["validation"]["f1"] > 0.9


def test_a_wrong_switch_lists_the_right_ones(tmp_path, data):
    with pytest.raises(UsageError, match="msa, dtem, focal, dice, iou"):
        trained(data, tmp_path / "m.safetensors", 1, arch="msdt-net", without=("dfcm",))


def test_robustness_has_fifteen_settings_and_a_plot(tmp_path, fused):
    done = run("bench", "robustness", survey_set(tmp_path / "test", 2, seed=1), "--model", fused, "-o", tmp_path)
    clean, *spoilt = rows(done.stdout)
    by_setting = {(row["perturbation"], row["level"]): row["f1"] for row in spoilt}
    assert len(by_setting) == 15 and by_setting["roof reflectance", 1.0] == clean["f1"] > 0.9
    assert by_setting["cloud cover", 0.3] != clean["f1"]
    assert (tmp_path / "robustness.png").read_bytes().startswith(b"\x89PNG")


def test_ablation_trains_and_scores_each_variant(tmp_path, data):
    options = shlex.split("--without images --part dddm --part morphology --window 32 --batch-size 4 --epochs 35")
    done = run(
        "bench", "ablation", data, "--test", survey_set(tmp_path / "test", 2, seed=1), *options, "-o", tmp_path / "out"
    )
    table = rows(done.stdout)
    assert [row["variant"] for row in table] == ["whole", "without dddm", "without morphology"] and table[0]["f1"] > 0.9
    assert checkpoint.read(tmp_path / "out" / "without-dddm.safetensors").config.without == ("dddm", "images")
    assert (tmp_path / "out" / "ablation.png").exists()


def test_the_correlation_of_variance_and_error_is_numpys(tmp_path, fused):
    pair, prediction = survey_set(tmp_path / "test", 1, seed=1) / "pair0", Prediction(fused, passes=6)
    out = cdtools.predict(
        pair / "before", pair / "after", tmp_path / "out", prediction=prediction, extras=cdtools.Extras(True, True)
    ).parent
    error = np.abs(load(out / "probability.tif") - (load(pair / "truth.tif") > 0))
    wanted = np.corrcoef(load(out / "uncertainty.tif").ravel(), error.ravel())[0, 1]
    measured = uncertainty.uncertainty(pair, prediction=prediction)
    assert json.loads(json.dumps(measured))["pearson_r"] == pytest.approx(wanted, abs=1e-4)
