"""TinyCD (Codegoni, Lombardi and Ferrari, 2022, arXiv:2207.13159): the baseline, and DDDMNet's backbone.

`before_image`, `after_image` (N, C, H, W) to `change` (N, 1, H, W).
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn

from cdtools.core.config import Config
from cdtools.core.networks.encoders import Encoder
from cdtools.core.networks.parts import Tensors, both_dates, dropped, logits_layer, named, upsampled

STRIDES = (2, 4, 8)
DECODER_WIDTHS = (64, 64, 32)


class Mixing(nn.Module):
    """Each channel of one date is convolved with the same channel of the other."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = nn.Sequential(
            nn.Conv2d(2 * channels, channels, 3, padding=1, groups=channels), nn.PReLU(), nn.InstanceNorm2d(channels)
        )

    def forward(self, before: torch.Tensor, after: torch.Tensor) -> torch.Tensor:
        return self.mix(torch.stack([before, after], 2).flatten(1, 2))


def pointwise(*widths: int) -> nn.Sequential:
    return nn.Sequential(*(layer for pair in pairwise(widths) for layer in (nn.Conv2d(*pair, 1), nn.PReLU())))


class MaskedDecoder(nn.Module):
    """Takes features at strides 1, 2, 4 and 8. The finer three become masks on the coarsest as it is enlarged."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        hidden = [(10, 5), *((width // 2, width // 4) for width in widths[1:-1])]
        self.masks = nn.ModuleList(pointwise(width, *inner, 1) for width, inner in zip(widths, hidden, strict=False))
        self.stages = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(channels, channels, 3, padding=1, groups=channels),
                nn.PReLU(),
                nn.InstanceNorm2d(channels),
                nn.Conv2d(channels, width, 1),
                nn.PReLU(),
                nn.InstanceNorm2d(width),
            )
            for channels, width in pairwise((widths[-1], *DECODER_WIDTHS))
        )

    def forward(self, levels: Sequence[torch.Tensor], inputs: Tensors) -> torch.Tensor:
        x = dropped(levels[-1], inputs)
        for stage, index in zip(self.stages, (2, 1, 0), strict=True):
            x = stage(upsampled(x) * self.masks[index](levels[index]))
        return x


class TinyCd(nn.Module):
    def __init__(self, config: Config, pretrained: bool) -> None:
        super().__init__()
        self.encoder = Encoder(config.backbone, config.image_channels, STRIDES, pretrained)
        widths = [config.image_channels, *self.encoder.widths]
        self.mixings = nn.ModuleList(Mixing(width) for width in widths)
        self.decoder = MaskedDecoder(widths)
        self.head = nn.Sequential(pointwise(DECODER_WIDTHS[-1], 16, 8), logits_layer(8, 1 + len(config.kinds)))

    def forward(self, inputs: Tensors) -> Tensors:
        pairs = [(inputs["before_image"], inputs["after_image"]), *both_dates(self.encoder, inputs)]
        levels = [mixing(*pair) for mixing, pair in zip(self.mixings, pairs, strict=True)]
        return named(self.head(self.decoder(levels, inputs)))
