"""A network as ONNX graphs whose weights stay in the checkpoint, so that each is stored once."""

import io
import warnings
from dataclasses import replace

import numpy as np
import onnx
import torch
from torch import nn

from cdtools.core import features
from cdtools.core.checkpoint import Checkpoint
from cdtools.core.config import DROPOUT_CHANNELS, Config
from cdtools.core.runtime import GRAPH, SAMPLING_GRAPH
from cdtools.core.torch_runtime import network_of

_INLINE_VALUES = 64  # ONNX Runtime needs the small constants at hand to infer shapes


class _Positional(nn.Module):
    def __init__(self, network: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.network, self.names = network, names

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.network(dict(zip(self.names, inputs, strict=True))).values())


def example_inputs(config: Config, count: int = 1, cells: int | None = None) -> dict[str, torch.Tensor]:
    inputs = features.example(config, cells or config.tile_cells)
    return {name: torch.tensor(array).repeat(count, 1, 1, 1) for name, array in inputs.items()}


def with_graphs(checkpoint: Checkpoint) -> Checkpoint:
    """Add the plain graph, and the one that takes dropout masks."""
    network, config = network_of(checkpoint).eval(), checkpoint.config
    inputs = example_inputs(config, 2)
    blobs = dict(checkpoint.blobs)
    for name, fed in ((GRAPH, inputs), (SAMPLING_GRAPH, inputs | {"keep": torch.ones(2, DROPOUT_CHANNELS)})):
        model = _traced(network, fed, config.is_local)
        outside = _detach_weights(model, checkpoint.weights)
        blobs |= {name: model.SerializeToString(), f"{name}-weights": " ".join(outside).encode()}
    return replace(checkpoint, blobs=blobs)


def _traced(network: nn.Module, inputs: dict[str, torch.Tensor], any_size: bool) -> onnx.ModelProto:
    with torch.no_grad():
        outputs = list(network(inputs))
    free = {0: "batch", 2: "rows", 3: "columns"} if any_size else {0: "batch"}
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The tracing exporter takes a second where torch.export takes half a minute.
        torch.onnx.export(
            _Positional(network, list(inputs)).eval(),
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} if name == "keep" else free for name in (*inputs, *outputs)},
            opset_version=17,
            do_constant_folding=False,  # keeps the weights under their own names
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def _detach_weights(model: onnx.ModelProto, weights: dict[str, np.ndarray]) -> list[str]:
    """Replace large initializers by references to the checkpoint's weights, and return their names."""
    renamed = {}
    for tensor in model.graph.initializer:
        name = tensor.name.removeprefix("network.")
        if name in weights and weights[name].size > _INLINE_VALUES:
            renamed[tensor.name] = name
            tensor.name = name
            onnx.external_data_helper.set_external_data(tensor, location="checkpoint")
            tensor.ClearField("raw_data")
    for node in model.graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.ClearField("doc_string")
    return list(renamed.values())
