"""Where a network runs."""

import importlib.util
import os
import sys

from cdtools.errors import CdtoolsError
from cdtools.settings import Device

# Importing torch and waking a GPU takes as long as a CPU needs for about this many cells.
_WORTH_A_GPU_CELLS = 1e8


def require(module: str, needed_by: str, extra: str = "train") -> None:
    if importlib.util.find_spec(module) is None:
        raise CdtoolsError(f"{needed_by} needs {module}. Install cdtools with its extra: pip install '.[{extra}]'.")


def choose(device: Device, cells: float = float("inf")) -> str:
    """Settle `auto` for a job of some size. Torch is imported only if a GPU may be there and may pay."""
    if device == "cpu":
        return "cpu"
    if device == "auto":
        has_driver = sys.platform == "darwin" or any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")))
        if cells < _WORTH_A_GPU_CELLS or not has_driver or importlib.util.find_spec("torch") is None:
            return "cpu"
    require("torch", f"--device {device}")
    import torch

    usable = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if device == "auto":
        return next((name for name, there in usable.items() if there), "cpu")
    if not usable[device]:
        raise CdtoolsError(f"Torch finds no {device} device here. Use --device cpu or auto.")
    return device
