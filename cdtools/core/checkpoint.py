"""A trained model in one safetensors file: weights, configuration, card and ONNX graphs. Never a pickle."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from cdtools.core.config import Config
from cdtools.errors import InputError, require_known_format
from cdtools.settings import PathArg

FORMAT_VERSION = 2
SUFFIX = ".safetensors"
MAX_BYTES = 1 << 31
_SHIPPED = Path(__file__).with_name("weights")
_WEIGHT, _BLOB = "weights/", "blobs/"


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """`blobs` holds the ONNX graphs, which refer to `weights` by name, and DPG-CD's own depth model."""

    config: Config
    weights: dict[str, np.ndarray]
    blobs: dict[str, bytes] = field(default_factory=dict)
    card: dict[str, Any] = field(default_factory=dict)
    calibration: tuple[float, ...] = ()  # the weights of `core.confidence`, if they were fitted

    @property
    def parameters(self) -> int:
        learnt = (array for name, array in self.weights.items() if "running_" not in name and "num_batches" not in name)
        return sum(array.size for array in learnt)

    def to_bytes(self, extra: dict[str, str] | None = None) -> bytes:
        tensors = {_WEIGHT + name: np.require(array, requirements="C") for name, array in self.weights.items()}
        tensors |= {_BLOB + name: np.frombuffer(blob, np.uint8) for name, blob in self.blobs.items()}
        model = {"format": FORMAT_VERSION, "config": asdict(self.config), "card": self.card}
        model["calibration"] = self.calibration
        return save(tensors, {"model": json.dumps(model)} | (extra or {}))


def from_bytes(content: bytes, name: str) -> Checkpoint:
    try:
        tensors = load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        model = json.loads(header["__metadata__"]["model"])
        require_known_format(name, model["format"], FORMAT_VERSION)
        config, card = Config.from_json(model["config"]), dict(model["card"])
        calibration = tuple(map(float, model.get("calibration", ())))
    except (SafetensorError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{name} is not a cdtools checkpoint. `cdtools train` writes them as safetensors; pickles are never loaded."
        ) from error
    weights = {key.removeprefix(_WEIGHT): array for key, array in tensors.items() if key.startswith(_WEIGHT)}
    blobs = {key.removeprefix(_BLOB): array.tobytes() for key, array in tensors.items() if key.startswith(_BLOB)}
    return Checkpoint(config, weights, blobs, card, calibration)


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_SHIPPED.glob(f"*{SUFFIX}"))}


def locate(model: PathArg) -> Path:
    """The file of a shipped name or of a path."""
    path = shipped().get(os.fspath(model), Path(model))
    if not path.is_file():
        raise InputError(f"{model} is neither a checkpoint nor a shipped model ({', '.join(shipped())}).")
    return path


def read(model: PathArg) -> Checkpoint:
    path = locate(model)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB for a checkpoint.")
    return from_bytes(path.read_bytes(), str(path))
