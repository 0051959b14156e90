"""What a trained network still needs, all measured on held-out pairs: its threshold, INT8, and a confidence."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np

from cdtools.core import confidence, graphs, runtime, tracing
from cdtools.core.checkpoint import Checkpoint
from cdtools.core.depth import RASTER
from cdtools.core.networks.dddmnet import CHANGE_BIAS
from cdtools.evaluation import metrics, trials
from cdtools.messages import log
from cdtools.training.batches import Batches, counted
from cdtools.training.splits import Part

_RANGE_BATCHES = 12
_LOGIT_STEPS = (-2, -1, 0, 1, 2, 3)
_GENEROUS_STEP, _PLENTY_OF_CHANGES = -0.85, 6 * confidence.LEAST_REGIONS
_LEAST_F1_GAINED, _MOST_F1_LOST = 0.01, 0.003
_JUDGED_CELLS, _JUDGED_CELLS_IN_TILES = 25_000_000, 1_000_000


def finished(checkpoint: Checkpoint, held_out: Batches, parts: list[Part]) -> Checkpoint:
    checkpoint = tracing.with_graphs(checkpoint)
    if checkpoint.config.arch == "height-from-image":
        return checkpoint
    if not checkpoint.config.is_local:
        return _completed(checkpoint, 0, held_out, parts)
    # A rise has sharp edges, so a low cut only makes it whole. A fitted confidence then drops the false ones.
    if checkpoint.config.has_heights and held_out.windows.anchors >= _PLENTY_OF_CHANGES:
        generous = _completed(checkpoint, _GENEROUS_STEP, held_out, parts)
        if generous.calibration:
            return generous
    return _completed(checkpoint, _logit_step(checkpoint, held_out), held_out, parts)


def _completed(checkpoint: Checkpoint, step: float, held_out: Batches, parts: list[Part]) -> Checkpoint:
    if step:
        log.info("logits are lowered by %g", step)
        weights = checkpoint.weights | {CHANGE_BIAS: _lowered(checkpoint, step)}
        checkpoint = tracing.with_graphs(replace(checkpoint, weights=weights))
    ranges = graphs.measured_ranges(checkpoint, (inputs for inputs, _ in islice(held_out.fixed(), _RANGE_BATCHES)))
    checkpoint = replace(checkpoint, blobs=checkpoint.blobs | {graphs.RANGES: ranges})
    if checkpoint.config.is_local:  # the others' depthwise and attention layers are slower in INT8
        checkpoint = _with_int8(checkpoint, held_out)
    return checkpoint if checkpoint.config.depth == RASTER else _calibrated(checkpoint, parts)


def _logit_step(checkpoint: Checkpoint, held_out: Batches) -> float:
    """Change is commoner in training windows than on the ground. Move the logits if that plainly raises F1."""
    run = runtime.runner(checkpoint, "cpu")
    batches = ((run(inputs)["change"], targets) for inputs, targets in held_out.fixed())
    scores = _f1s([counted({"change": logits - step}, targets) for step in _LOGIT_STEPS] for logits, targets in batches)
    if max(scores) - scores[_LOGIT_STEPS.index(0)] < _LEAST_F1_GAINED:
        return 0
    return _LOGIT_STEPS[int(np.argmax(scores))] / 2  # half, since a few held-out pairs are easily fitted too well


def _lowered(checkpoint: Checkpoint, step: float) -> np.ndarray:
    bias = checkpoint.weights[CHANGE_BIAS]
    return bias - np.float32(step) * (np.arange(len(bias)) < len(bias) // (1 + len(checkpoint.config.kinds)))


def _f1s(units: Iterable[list[metrics.Counts]]) -> list[float]:
    """From the counts of several rivals on each batch, the F1 of each rival."""
    return [metrics.scores(metrics.pooled(rival))["f1"] or 0 for rival in zip(*units, strict=True)]


def _with_int8(checkpoint: Checkpoint, held_out: Batches) -> Checkpoint:
    """The checkpoint with an INT8 graph, unless that scores worse."""
    plain, graph = runtime.runner(checkpoint, "cpu"), graphs.int8(checkpoint, symmetric=False)
    rough = runtime.OnnxRunner(graph.SerializeToString())
    # Rounding does not only add noise: it moves all the logits a little, and that part can be taken back.
    pairs = (
        (plain(inputs)["change"], rough(inputs)["change"]) for inputs, _ in islice(held_out.fixed(), _RANGE_BATCHES)
    )
    drift = np.concatenate([(quick - exact)[np.abs(quick + exact) < 2] for exact, quick in pairs])
    [bias] = (tensor for tensor in graph.graph.initializer if tensor.name.endswith(CHANGE_BIAS))
    bias.raw_data = _lowered(checkpoint, drift.mean() if drift.size else 0).tobytes()
    runners = plain, runtime.OnnxRunner(graph.SerializeToString())
    exact, quick = _f1s([counted(run(inputs), targets) for run in runners] for inputs, targets in held_out.fixed())
    log.info("F1 on held-out windows: %.4f in fp32 and %.4f in INT8", exact, quick)
    if exact - quick > _MOST_F1_LOST:
        return checkpoint
    return replace(checkpoint, blobs=checkpoint.blobs | {runtime.INT8_GRAPH: graph.SerializeToString()})


def _calibrated(checkpoint: Checkpoint, parts: list[Part]) -> Checkpoint:
    cells = _JUDGED_CELLS if checkpoint.config.is_local else _JUDGED_CELLS_IN_TILES
    evidence, right = trials.judged_regions(checkpoint, [(part.scene, part.grid) for part in parts], cells)
    if len(right) < confidence.LEAST_REGIONS:
        return checkpoint
    card = checkpoint.card | {"confidence": f"Fitted to {len(right)} changes found in held-out pairs."}
    return replace(checkpoint, calibration=confidence.fit(evidence, right), card=card)
