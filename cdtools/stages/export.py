"""`export`: a model as an ONNX file, for other runtimes."""

import json
from dataclasses import asdict
from pathlib import Path

from cdtools.core import checkpoint, devices
from cdtools.errors import InputError
from cdtools.settings import PathArg, Precision, Writing
from cdtools.survey.job import Job, destination, running


@running()
def export(model: PathArg, output: PathArg, *, precision: Precision = "auto", writing: Writing = Writing()) -> Path:
    """Write one self-contained graph, in fp32 unless told. Its metadata holds the model's configuration and card."""
    devices.require("onnx", "Export", "export")
    from cdtools.core import graphs

    path, precision = checkpoint.locate(model), "fp32" if precision == "auto" else precision
    target = destination(output, f"{path.stem}.{precision}.onnx", [".onnx"])
    job = Job("export", [target], writing, {"precision": precision}, files=[path])
    if job.is_done():
        return target
    saved = checkpoint.read(path)
    if precision == "int8" and graphs.RANGES not in saved.blobs:
        raise InputError(f"{model} has no ranges for INT8. `cdtools train DATA --from {model}` records them.")
    graph = graphs.int8(saved, symmetric=True) if precision == "int8" else getattr(graphs, precision)(saved)
    for key, value in (("config", asdict(saved.config)), ("card", saved.card)):
        graph.metadata_props.add(key=key, value=json.dumps(value))
    with job.outputs() as outputs:
        outputs.path(target).write_bytes(graph.SerializeToString())
    return target
