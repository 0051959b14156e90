"""Pieces that several networks share."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from cdtools.core.config import DROPOUT_CHANNELS

Tensors = dict[str, torch.Tensor]

_RARE_LOGIT = -3.0  # change is rare, and a head that starts by saying so learns sooner


def conv_bn_relu(channels: int, width: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    padding = (kernel - stride + 1) // 2
    return nn.Sequential(
        nn.Conv2d(channels, width, kernel, stride, padding, bias=False), nn.BatchNorm2d(width), nn.ReLU(inplace=True)
    )


def upsampled(x: torch.Tensor, factor: int = 2, mode: str = "bilinear") -> torch.Tensor:
    return functional.interpolate(x, scale_factor=factor, mode=mode)


def dropped(x: torch.Tensor, inputs: Tensors, site: int = 0) -> torch.Tensor:
    """Channel dropout by the `keep` input, if it was given. Each site takes other columns of it."""
    if "keep" not in inputs:
        return x
    columns = (torch.arange(int(x.shape[1]), device=x.device) + 128 * site) % DROPOUT_CHANNELS
    return x * inputs["keep"][:, columns, None, None].to(x.dtype)


def both_dates(encoder: nn.Module, inputs: Tensors) -> list[tuple[torch.Tensor, ...]]:
    """A shared encoder's features of both images, level by level, from one pass."""
    levels = encoder(torch.cat([inputs["before_image"], inputs["after_image"]]))
    return [level.chunk(2) for level in levels]


def logits_layer(channels: int, outputs: int, cells: int = 1) -> nn.Conv2d:
    """The last layer of a change head, for a square of `cells` by `cells` at each position."""
    layer = nn.Conv2d(channels, outputs * cells**2, 1)
    assert layer.bias is not None
    nn.init.constant_(layer.bias[: cells**2], _RARE_LOGIT)
    return layer


def named(logits: torch.Tensor) -> Tensors:
    """The first channel says whether a cell changed, and any others how."""
    return {"change": logits[:, :1], "kinds": logits[:, 1:]} if logits.shape[1] > 1 else {"change": logits}


class SqueezeExcitation(nn.Module):
    """Channel attention: each channel scaled by a gate computed from the means of all."""

    def __init__(self, channels: int, reduction: int = 16) -> None:
        super().__init__()
        narrow = max(8, channels // reduction)
        self.gate = nn.Sequential(
            nn.Conv2d(channels, narrow, 1), nn.ReLU(), nn.Conv2d(narrow, channels, 1), nn.Sigmoid()
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * self.gate(x.mean((2, 3), keepdim=True))


class Decoder(nn.Module):
    """From the coarsest level to the finest, each twice the last: narrow, enlarge, add, convolve."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.narrow = nn.ModuleList(nn.Conv2d(deep, fine, 1) for fine, deep in pairwise(widths))
        self.mix = nn.ModuleList(conv_bn_relu(width, width) for width in widths[:-1])

    def forward(self, levels: Sequence[torch.Tensor]) -> torch.Tensor:
        x = levels[-1]
        for index in reversed(range(len(self.mix))):
            x = self.mix[index](levels[index] + upsampled(self.narrow[index](x), mode="nearest"))
        return x
