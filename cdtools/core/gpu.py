"""Running a network on a GPU, so that copies to and from it overlap with its work."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from queue import SimpleQueue

import numpy as np
import torch
from torch import nn

from cdtools.core.checkpoint import Checkpoint
from cdtools.core.networks.parts import Tensors
from cdtools.core.runtime import Batch
from cdtools.core.torch_runtime import autocast, network_of, on_device, to_device
from cdtools.errors import CdtoolsError

_AT_ONCE = 3  # one batch arriving, one being computed and one leaving: more would only take memory


class GpuRunner:
    """Threads share a few CUDA streams. A batch that does not fit is halved, and later ones with it."""

    def __init__(self, checkpoint: Checkpoint, device: str, half: bool) -> None:
        self.network = on_device(_with_norms_folded(network_of(checkpoint).eval()), device)
        self._device, self._cuda = device, device.startswith("cuda")
        self._type = torch.float16 if half else None
        self._streams: SimpleQueue[torch.cuda.Stream | None] = SimpleQueue()
        for stream in [torch.cuda.Stream(device) for _ in range(_AT_ONCE)] if self._cuda else [None]:
            self._streams.put(stream)
        self._most = 1 << 30
        if self._cuda:
            torch.cuda.synchronize()  # the weights must have arrived before other streams read them

    def __call__(self, batch: Batch) -> Batch:
        count = len(next(iter(batch.values())))
        if count <= self._most:
            try:
                return self._run(batch)
            except torch.OutOfMemoryError as error:
                if count == 1:
                    raise CdtoolsError("The GPU is out of memory. Try --threads 1, or --device cpu.") from error
                self._most = count // 2
        size = self._most
        parts = [self({name: array[at : at + size] for name, array in batch.items()}) for at in range(0, count, size)]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def forward(self, inputs: Tensors) -> Tensors:
        """From tensors on the device to tensors on the device."""
        with torch.inference_mode(), autocast(self._device, self._type):
            return self.network(inputs)

    def _run(self, batch: Batch) -> Batch:
        staged = {name: self._pinned(array) for name, array in batch.items()}
        with self._a_stream():
            outputs = self.forward(to_device(staged, self._device))
            # From CUDA, a copy that does not block lands in pinned memory.
            back = {
                name: each.float().contiguous().to("cpu", non_blocking=self._cuda) for name, each in outputs.items()
            }
        return {name: tensor.numpy() for name, tensor in back.items()}

    @contextmanager
    def _a_stream(self) -> Iterator[None]:
        """Wait for a free one, and at the end for all the work that was put on it."""
        stream = self._streams.get()
        try:
            with torch.cuda.stream(stream) if stream is not None else nullcontext():
                yield
            if stream is not None:
                stream.synchronize()
        finally:
            self._streams.put(stream)

    def _pinned(self, array: np.ndarray) -> torch.Tensor:
        tensor = torch.empty(array.shape, dtype=torch.float32, pin_memory=self._cuda)
        tensor.numpy()[...] = array
        return tensor


def _with_norms_folded(network: nn.Module) -> nn.Module:
    """Narrow layers are bound by memory, and a batch norm of its own is one more pass over it."""
    for layers in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
        for index in range(len(layers) - 1):
            convolution, norm = layers[index], layers[index + 1]
            if type(convolution) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                layers[index], layers[index + 1] = nn.utils.fuse_conv_bn_eval(convolution, norm), nn.Identity()
    return network
