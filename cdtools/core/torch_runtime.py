"""Networks under torch: their weights, their inputs and their precision, on any device."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import nn

from cdtools.core import networks
from cdtools.core.checkpoint import Checkpoint
from cdtools.core.networks.parts import Tensors
from cdtools.errors import InputError


def network_of(checkpoint: Checkpoint) -> nn.Module:
    network = networks.build(checkpoint.config, pretrained=False)
    try:
        network.load_state_dict({name: torch.tensor(array) for name, array in checkpoint.weights.items()})
    except RuntimeError as error:
        raise InputError("The checkpoint's weights do not fit its own configuration.") from error
    return network


def weights_of(network: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.detach().cpu().contiguous().numpy().copy() for name, tensor in network.state_dict().items()}


def on_device(network: nn.Module, device: str) -> nn.Module:
    # TF32, cuDNN's default for 32 bits, would round a tower's roof as coarsely as 16 bits do.
    torch.backends.cudnn.allow_tf32 = False
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def to_device(batch: dict[str, np.ndarray] | Tensors, device: str) -> Tensors:
    tensors = {name: torch.as_tensor(array).to(device, non_blocking=True) for name, array in batch.items()}
    return {
        name: tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor
        for name, tensor in tensors.items()
    }


def half_type(device: str) -> torch.dtype | None:
    """The 16-bit type that a device computes natively. Emulated, it is slower than float32."""
    if device.startswith("cuda"):
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if device == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()):
        return torch.bfloat16
    return None


def autocast(device: str, dtype: torch.dtype | None) -> AbstractContextManager[object]:
    return torch.autocast(device.partition(":")[0], dtype) if dtype else nullcontext()
