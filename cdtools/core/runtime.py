"""Running a checkpoint: ONNX Runtime on the CPU, torch on a GPU. Either may be called from many threads."""

import os
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from cdtools.core.checkpoint import Checkpoint
from cdtools.errors import InputError

Batch = dict[str, np.ndarray]
Runner = Callable[[Batch], Batch]

GRAPH, SAMPLING_GRAPH = "graph", "sampling-graph"


@lru_cache(maxsize=4)
def runner(checkpoint: Checkpoint, device: str, sampling: bool = False) -> Runner:
    """A function from a batch of inputs to a batch of outputs. With `sampling` it also takes `keep`."""
    if device == "cpu":
        return _OnnxRunner(checkpoint, SAMPLING_GRAPH if sampling else GRAPH)
    from cdtools.core.torch_runtime import TorchRunner

    return TorchRunner(checkpoint, device)


class _OnnxRunner:
    def __init__(self, checkpoint: Checkpoint, graph: str) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime as ort

        ort.disable_telemetry_events()
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1  # the blocks already fill the cores
        options.log_severity_level = 4
        options.enable_mem_pattern = False  # it would reserve memory for every shape of block
        try:
            names = checkpoint.blobs[f"{graph}-weights"].decode().split()
            self._weights = [ort.OrtValue.ortvalue_from_numpy(checkpoint.weights[name]) for name in names]
            options.add_external_initializers(names, self._weights)
            self._session = ort.InferenceSession(checkpoint.blobs[graph], options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise InputError(f"The checkpoint's ONNX graph is missing or damaged ({error}).") from error
        self._inputs = [node.name for node in self._session.get_inputs()]
        self._outputs = [node.name for node in self._session.get_outputs()]

    def __call__(self, batch: Batch) -> Batch:
        feed = {name: np.ascontiguousarray(batch[name]) for name in self._inputs}
        return dict(zip(self._outputs, self._session.run(self._outputs, feed), strict=True))
