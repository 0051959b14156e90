"""What a trained network still needs, all measured on pairs that it was not trained on: INT8, and a confidence."""

from dataclasses import replace
from itertools import islice

from cdtools.core import confidence, graphs, runtime, tracing
from cdtools.core.checkpoint import Checkpoint
from cdtools.core.depth import RASTER
from cdtools.evaluation import metrics, trials
from cdtools.messages import log
from cdtools.training.batches import Batches, counted
from cdtools.training.splits import Part

_RANGE_BATCHES = 12
_MOST_F1_LOST = 0.003
_JUDGED_CELLS, _JUDGED_CELLS_IN_TILES = 25_000_000, 1_000_000


def finished(checkpoint: Checkpoint, held_out: Batches, parts: list[Part]) -> Checkpoint:
    checkpoint = tracing.with_graphs(checkpoint)
    if checkpoint.config.arch == "height-from-image":
        return checkpoint
    ranges = graphs.measured_ranges(checkpoint, (inputs for inputs, _ in islice(held_out.fixed(), _RANGE_BATCHES)))
    checkpoint = replace(checkpoint, blobs=checkpoint.blobs | {graphs.RANGES: ranges})
    if checkpoint.config.is_local:  # the others' depthwise and attention layers are slower in INT8
        checkpoint = _with_int8(checkpoint, held_out)
    return checkpoint if checkpoint.config.depth == RASTER else _calibrated(checkpoint, parts)


def _with_int8(checkpoint: Checkpoint, held_out: Batches) -> Checkpoint:
    """The checkpoint with an INT8 graph, unless that scores worse."""
    graph = graphs.int8(checkpoint, symmetric=False).SerializeToString()
    runners = runtime.runner(checkpoint, "cpu"), runtime.OnnxRunner(graph)
    units = [[counted(run(inputs), targets) for run in runners] for inputs, targets in held_out.fixed()]
    exact, quick = (metrics.scores(metrics.pooled(side))["f1"] or 0 for side in zip(*units, strict=True))
    log.info("F1 on held-out windows: %.4f in fp32 and %.4f in INT8", exact, quick)
    if exact - quick > _MOST_F1_LOST:
        return checkpoint
    return replace(checkpoint, blobs=checkpoint.blobs | {runtime.INT8_GRAPH: graph})


def _calibrated(checkpoint: Checkpoint, parts: list[Part]) -> Checkpoint:
    cells = _JUDGED_CELLS if checkpoint.config.is_local else _JUDGED_CELLS_IN_TILES
    evidence, right = trials.judged_regions(checkpoint, [(part.scene, part.grid) for part in parts], cells)
    if len(right) < confidence.LEAST_REGIONS:
        return checkpoint
    card = checkpoint.card | {"confidence": f"Fitted to {len(right)} changes found in held-out pairs."}
    return replace(checkpoint, calibration=confidence.fit(evidence, right), card=card)
