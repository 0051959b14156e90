"""A checkpoint's ONNX graph as a file of its own, in 32, 16 or 8 bits. None of this needs torch."""

import json
import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from cdtools.core import runtime
from cdtools.core.checkpoint import Checkpoint
from cdtools.core.features import Sample

RANGES = "ranges"  # the blob with the least and greatest value of each tensor, as JSON

_QUANTISED = ["Conv", "Add", "Relu", "MaxPool", "Resize", "Concat"]
# Heights in metres need more than 8 or 16 bits, and a cosine's sums overflow them.
_EXACT_MODULES = ("/dddm/", "/dfcm/")


def fp32(checkpoint: Checkpoint) -> onnx.ModelProto:
    """With its weights inside, and batch norms folded into the convolutions."""
    model = onnx.load_from_string(checkpoint.blobs[runtime.GRAPH])
    for tensor in model.graph.initializer:
        if tensor.name in checkpoint.weights:
            tensor.CopyFrom(numpy_helper.from_array(checkpoint.weights[tensor.name], tensor.name))
    ort = runtime.onnxruntime()
    options = runtime.session_options()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC  # standard operators only
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        ort.InferenceSession(model.SerializeToString(), options, runtime.PROVIDERS)
        folded = onnx.load(options.optimized_model_filepath)
    del folded.opset_import[:]
    folded.opset_import.extend(model.opset_import)
    return onnx.shape_inference.infer_shapes(folded)


def fp16(checkpoint: Checkpoint) -> onnx.ModelProto:
    """Its inputs and outputs stay in 32 bits."""
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(fp32(checkpoint))
    model.convert_float_to_float16(False, keep_io_types=True, node_block_list=_exact_nodes(model.model))
    model.topological_sort()
    return model.model


def int8(checkpoint: Checkpoint, symmetric: bool) -> onnx.ModelProto:
    """Quantise and dequantise pairs around each convolution, at the ranges that the checkpoint recorded.

    TensorRT takes only the `symmetric` form. The other is for CPUs: unsigned activations keep one bit more, and
    7-bit weights cannot overflow the 16-bit sums of processors without VNNI, so all give the same result.
    """
    from onnxruntime.quantization import CalibrationMethod, QDQQuantizer, QuantType
    from onnxruntime.quantization.calibrate import TensorsData

    model = fp32(checkpoint)
    ranges = {
        name: tuple(np.array(end, np.float32) for end in ends)
        for name, ends in json.loads(checkpoint.blobs[RANGES]).items()
    }
    logits = [node.name for node in model.graph.node if node.op_type == "Conv"][-1]
    tensorrt = {"ActivationSymmetric": True, "QuantizeBias": False, "OpTypesToExcludeOutputQuantization": ["Conv"]}
    quantiser = QDQQuantizer(
        model,
        per_channel=True,
        reduce_range=not symmetric,
        weight_qType=QuantType.QInt8,
        activation_qType=QuantType.QInt8 if symmetric else QuantType.QUInt8,
        tensors_range=TensorsData(CalibrationMethod.MinMax, ranges),
        nodes_to_quantize=[],
        nodes_to_exclude=[*_exact_nodes(model), logits],
        op_types_to_quantize=["Conv"] if symmetric else _QUANTISED,
        extra_options=tensorrt if symmetric else {},
    )
    logging.disable(logging.WARNING)  # it warns on the root logger of every constant that it leaves alone
    try:
        quantiser.quantize_model()
    finally:
        logging.disable(logging.NOTSET)
    quantiser.model.topological_sort()
    return quantiser.model.model


def measured_ranges(checkpoint: Checkpoint, batches: Iterable[Sample]) -> bytes:
    """The mean over batches of each tensor's extremes, which one wild value cannot stretch."""
    model = fp32(checkpoint)
    near = [node for node in model.graph.node if node.op_type in _QUANTISED]
    touched = {name for node in near for name in (*node.input, *node.output)}
    computed = [info for info in model.graph.value_info if info.type.tensor_type.elem_type == onnx.TensorProto.FLOAT]
    constants = {tensor.name for tensor in model.graph.initializer}
    model.graph.output.extend(info for info in computed if info.name in touched - constants)
    run = runtime.OnnxRunner(model.SerializeToString())
    extremes = [
        {name: (values.min(initial=0), values.max(initial=0)) for name, values in (batch | run(batch)).items()}
        for batch in batches
    ]
    return json.dumps({name: np.mean([each[name] for each in extremes], 0).tolist() for name in extremes[0]}).encode()


def _exact_nodes(model: onnx.ModelProto) -> list[str]:
    return [node.name for node in model.graph.node if any(module in node.name for module in _EXACT_MODULES)]
