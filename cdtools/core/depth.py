"""DPG-CD's depth prior from a model: a height-from-image checkpoint, or a transformers depth model."""

import os
import threading
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from cdtools.core import checkpoint as checkpoints
from cdtools.core import devices, features, runtime
from cdtools.core.checkpoint import Checkpoint
from cdtools.errors import InputError

# Images (N, 4, H, W) as in a sample, to (N, H, W) that is larger where the surface is higher.
Prior = Callable[[np.ndarray], np.ndarray]

RASTER, EMBEDDED = "raster", "embedded"


def prior_of(source: str, blobs: dict[str, bytes], device: str) -> Prior | None:
    """The model that a configuration's `depth` names, or None if there is no prior or it is a raster."""
    if source in ("", RASTER):
        return None
    if source == EMBEDDED:
        return from_checkpoint(checkpoints.from_bytes(blobs.get(EMBEDDED, b""), "The depth model"), device)
    return from_transformers(source, device)


def from_checkpoint(checkpoint: Checkpoint, device: str) -> Prior:
    config = checkpoint.config
    if config.arch != "height-from-image":
        raise InputError(f"--depth names a {config.arch} checkpoint. Train one with --arch height-from-image.")

    def estimate(images: np.ndarray) -> np.ndarray:
        inputs = [features.prepare(config, {"after_image": image})["after_image"] for image in images]
        return runtime.runner(checkpoint, device)({"after_image": np.stack(inputs)})["after_height"][:, 0]

    return estimate


@lru_cache(maxsize=1)
def from_transformers(name: str, device: str) -> Prior:
    """Load a model such as Depth Anything by its name on the Hugging Face hub, or from a folder."""
    devices.require("transformers", f"The depth model {name}", extra="depth")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import torch
    import transformers

    transformers.utils.logging.disable_progress_bar()
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(name)
        model = transformers.AutoModelForDepthEstimation.from_pretrained(name, use_safetensors=True).to(device).eval()
    except (OSError, ValueError) as error:
        raise InputError(
            f"The depth model {name} cannot be loaded ({str(error).splitlines()[0]}). --depth also takes a folder, "
            "a raster, or a checkpoint from `train --arch height-from-image`."
        ) from error
    # Relative models give inverse depth, which grows with height. Metric ones give distance from the camera.
    sign = -1 if getattr(model.config, "depth_estimation_type", "relative") == "metric" else 1
    lock = threading.Lock()

    def estimate(images: np.ndarray) -> np.ndarray:
        rgb = torch.from_numpy((np.nan_to_num(images[:, :3]).clip(0, 1) * 255).astype(np.uint8))
        with lock, torch.inference_mode():
            depth = model(**processor(images=list(rgb), return_tensors="pt").to(device)).predicted_depth
            depth = torch.nn.functional.interpolate(depth[:, None], images.shape[2:], mode="bilinear")
        return sign * depth[:, 0].float().cpu().numpy()

    return estimate
