"""Running a checkpoint: ONNX Runtime on the CPU, torch on a GPU. Either may be called from many threads."""

import threading
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from cdtools.core.checkpoint import Checkpoint
from cdtools.errors import InputError, UsageError
from cdtools.settings import Precision

Batch = dict[str, np.ndarray]
Runner = Callable[[Batch], Batch]

GRAPH, SAMPLING_GRAPH, INT8_GRAPH = "graph", "sampling-graph", "int8-graph"
PROVIDERS = ["CPUExecutionProvider"]
_building = threading.Lock()


def precisions(checkpoint: Checkpoint, device: str, sampling: bool = False) -> tuple[Precision, ...]:
    """Those at which a model can run on a device, the quickest first."""
    if device != "cpu":
        return "fp16", "fp32"
    return ("int8", "fp32") if INT8_GRAPH in checkpoint.blobs and not sampling else ("fp32",)


def runner(checkpoint: Checkpoint, device: str, sampling: bool = False, precision: Precision = "auto") -> Runner:
    """A function from a batch of inputs to a batch of outputs. With `sampling` it also takes `keep`."""
    with _building:  # or the first blocks would each build their own
        return _runner(checkpoint, device, sampling, precision)


@lru_cache(maxsize=4)
def _runner(checkpoint: Checkpoint, device: str, sampling: bool, precision: Precision) -> Runner:
    offered = precisions(checkpoint, device, sampling)
    precision = offered[0] if precision == "auto" else precision
    if precision not in offered:
        raise UsageError(f"--precision {precision}: on the {device}, this job runs in {' or '.join(offered)}.")
    if device != "cpu":
        from cdtools.core.gpu import GpuRunner

        return GpuRunner(checkpoint, device, half=precision == "fp16")
    graph = INT8_GRAPH if precision == "int8" else SAMPLING_GRAPH if sampling else GRAPH
    names = checkpoint.blobs.get(f"{graph}-weights", b"").decode(errors="replace").split()
    weights = {name: array for name, array in checkpoint.weights.items() if name in names}
    return OnnxRunner(checkpoint.blobs.get(graph, b""), weights)


def onnxruntime() -> Any:
    import onnxruntime as ort

    ort.disable_telemetry_events()
    return ort


def session_options() -> Any:
    options = onnxruntime().SessionOptions()
    options.intra_op_num_threads = 1  # the blocks already fill the cores
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # it would reserve memory for every shape of block
    return options


class OnnxRunner:
    """`weights` are those that the graph refers to and does not hold."""

    def __init__(self, graph: bytes, weights: Mapping[str, np.ndarray] = {}) -> None:
        ort, options = onnxruntime(), session_options()
        try:
            self._weights = [ort.OrtValue.ortvalue_from_numpy(array) for array in weights.values()]
            options.add_external_initializers(list(weights), self._weights)
            self._session = ort.InferenceSession(graph, options, PROVIDERS)
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise InputError(f"The checkpoint's ONNX graph is missing or damaged ({error}).") from error
        self._inputs = [node.name for node in self._session.get_inputs()]
        self._outputs = [node.name for node in self._session.get_outputs()]

    def __call__(self, batch: Batch) -> Batch:
        try:
            feed = {name: np.ascontiguousarray(batch[name]) for name in self._inputs}
            return dict(zip(self._outputs, self._session.run(self._outputs, feed), strict=True))
        except Exception as error:
            raise InputError(f"The checkpoint's ONNX graph cannot be run ({error}).") from error
