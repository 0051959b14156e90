import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from cdtools import CdtoolsError
from cdtools.core import checkpoint, devices, features, losses, networks, recipes, runtime, tiling, tracing
from cdtools.core.config import DSMS, IMAGES, Config
from cdtools.core.gpu import GpuRunner
from cdtools.core.networks.dddmnet import Dfcm
from cdtools.core.networks.scan import selective_scan
from cdtools.core.torch_runtime import autocast, weights_of

FUSED = Config(layers=DSMS + IMAGES, kinds=(1, 2, 3, 4), nir=True, roofs=True, tile_cells=64)
MSDT = Config("msdt-net", "paper", layers=IMAGES, tile_cells=64)
DPG = Config("dpg-cd", "paper", layers=("before_dsm", "after_image"), kinds=(1, 2), depth="raster", tile_cells=96)
SMALL = [FUSED, replace(FUSED, preset="paper"), MSDT, DPG]


def parameters(config):
    return sum(weight.numel() for weight in networks.build(config, pretrained=False).parameters())


def test_tinycd_has_the_published_size():
    assert parameters(Config("tinycd", "paper", recipes.EFFICIENTNET, IMAGES)) == 285_128


@given(st.integers(1, 70), st.integers(0, 1000))
def test_the_selective_scan_is_the_plain_loop(length, seed):
    torch.manual_seed(seed)
    x, step, a = torch.randn(2, length, 3), torch.rand(2, length, 3), -torch.rand(3, 4)
    b, c = torch.randn(2, 2, length, 4)
    state, wanted = torch.zeros(2, 3, 4), []
    for t in range(length):
        state = torch.exp(step[:, t, :, None] * a) * state + (step * x)[:, t, :, None] * b[:, t, None]
        wanted.append((state * c[:, t, None]).sum(-1))
    assert torch.allclose(selective_scan(x, step, a, b, c), torch.stack(wanted, 1), atol=1e-4)


def test_dfcm_by_hand():
    before, after = torch.tensor([3.0, 4]).view(1, 2, 1, 1), torch.tensor([0.0, 2]).view(1, 2, 1, 1)
    assert Dfcm()(before, after).flatten().tolist() == approx([0.2 + 3, 0.2 + 2])


def test_down_weighting_by_hand():
    assert tiling.down_weighted(np.full(3, 0.6), np.array([0.1, 0.2, 0.4])) == approx([0.6, 0.36, 0.18])


@pytest.mark.parametrize(
    ("config", "part"),
    [(FUSED, "dfcm"), (FUSED, "pw-mlp"), (replace(FUSED, preset="paper"), "dfcm"), (MSDT, "msa"), (MSDT, "dtem")]
    + [(DPG, part) for part in ("ccab", "dssm", "cca")],
)
def test_a_switch_takes_its_module_out(config, part):
    without = replace(config, without=(part,))
    assert parameters(without) < parameters(config)
    assert networks.build(without, False)(tracing.example_inputs(without, 2))["change"].isfinite().all()


def test_the_height_switches_change_what_dddm_passes_on():
    heights = torch.tensor([2.0, 8, 1]).view(1, 3, 1, 1).expand(1, 3, 3, 3)
    difference = {
        part: networks.build(Config(without=(part,)), False).dddm(heights)[0, 2, 1, 1].item()
        for part in ("", "dndsm", "dddm")
    }
    assert difference == approx({"": 6 / (6 + 1.5), "dndsm": 6, "dddm": 0})


@pytest.mark.parametrize("config", SMALL, ids=lambda c: f"{c.arch}-{c.preset}")
def test_a_saved_graph_gives_what_torch_gives(config):
    torch.manual_seed(0)
    saved = tracing.with_graphs(checkpoint.Checkpoint(config, weights_of(networks.build(config, False))))
    loaded = checkpoint.from_bytes(saved.to_bytes(), "test")
    inputs = {
        name: tensor.numpy()
        for name, tensor in tracing.example_inputs(config, 3, 112 if config.is_local else None).items()
    }
    results = []
    for fed in (inputs, inputs | {"keep": features.dropout_masks(np.random.default_rng(0), 3)}):
        ours, torchs = runtime.runner(loaded, "cpu", "keep" in fed)(fed), GpuRunner(loaded, "cpu", half=False)(fed)
        assert all(np.allclose(ours[name], torchs[name], atol=1e-3) for name in torchs)
        results.append(ours["change"])
    assert loaded.config == config and not np.array_equal(*results)


def test_blended_tiles_agree_with_one_pass_of_a_local_network():
    model = checkpoint.read("height")
    before = np.zeros((256, 320), np.float32)
    after = before.copy()
    after[110:150, 100:170] = 7
    inputs = features.prepare(model.config, {"before_dsm": before, "after_dsm": after})
    inference, wanted, scene = tiling.Inference(model, "cpu"), np.ones(before.shape, bool), np.s_[0:256, 0:320]
    whole, blended = inference.whole(inputs, wanted, scene), inference.blended(inputs, wanted, scene, None)
    assert np.mean((blended["probability"] > 0.5) == (after > 0)) > 0.999
    assert np.abs(whole["probability"] - blended["probability"]).mean() < 1e-3


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_missing_gpu_is_an_error_only_if_it_was_asked_for():
    assert devices.choose("auto") == "cpu"
    with pytest.raises(CdtoolsError, match="no cuda device"):
        devices.choose("cuda")


def test_core_imports_without_rasterio():
    script = "import sys; from cdtools.core import depth, gpu, tiling, timing; assert 'rasterio' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("config", SMALL, ids=lambda c: f"{c.arch}-{c.preset}")
def test_mixed_precision_gives_nearly_the_same_loss_and_finite_gradients(config):
    torch.manual_seed(0)
    network, inputs = networks.build(config, False), tracing.example_inputs(config, 2, 64)
    inputs["keep"] = torch.from_numpy(features.dropout_masks(np.random.default_rng(0), 2))
    ones = torch.ones(2, 1, 64, 64)
    changed = (torch.rand_like(ones) < 0.3).float()
    targets = {
        "changed": changed,
        "known": ones,
        "kind": changed.long() - 1,
        "height_change": changed,
        "after_height": ones,
    }
    terms = losses.LOSSES[recipes.recipe(config.arch, config.preset)[1].loss]
    exact = losses.total(terms, network(inputs), targets)
    with autocast("cpu", torch.bfloat16):
        outputs = network(inputs)
    loss = losses.total(terms, outputs, targets)
    loss.backward()
    assert outputs["change"].dtype == torch.bfloat16 and loss.item() == approx(exact.item(), rel=0.05)
    assert all(weight.grad.isfinite().all() for weight in network.parameters() if weight.grad is not None)
