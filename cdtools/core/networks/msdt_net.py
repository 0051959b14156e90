"""MSDT-Net: a Siamese ConvNeXt, a Transformer over the difference (DTEM) and multi-scale attention (MSA).

`before_image`, `after_image` (N, C, H, W) to `change` (N, 1, H, W). Everything between the backbone and the
decoder works at stride 32.
"""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from cdtools.core.config import Config
from cdtools.core.networks.encoders import Encoder
from cdtools.core.networks.parts import (
    SqueezeExcitation,
    Tensors,
    both_dates,
    conv_bn_relu,
    dropped,
    logits_layer,
    named,
    upsampled,
)

_EMBEDDING = 512
_HEADS = 8
_DECODER_WIDTHS = (256, 128, 64)


class _TransformerLayer(nn.Module):
    """Written out, since the fused path of torch's own layer cannot be exported."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width)
        )

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        length, width = int(tokens.shape[1]), int(tokens.shape[2])
        query, key, value = (
            self.qkv(tokens).reshape(-1, length, 3, _HEADS, width // _HEADS).permute(2, 0, 3, 1, 4).unbind()
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        tokens = tokens + self.out(attended.transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens)


class Dtem(nn.Module):
    """Differential Transformer encoding, Eq. 5 to 7. With no layers it is the bare projection."""

    def __init__(self, channels: int, width: int, layers: int) -> None:
        super().__init__()
        self.encode = nn.Sequential(
            nn.Linear(3 * channels, width), *(_TransformerLayer(width) for _ in range(layers)), nn.LayerNorm(width)
        )

    def forward(self, before: torch.Tensor, after: torch.Tensor) -> torch.Tensor:
        tokens = torch.cat([before, after, (before - after).abs()], 1).flatten(2).transpose(1, 2)
        return self.encode(tokens).transpose(1, 2).unflatten(2, (int(before.shape[2]), int(before.shape[3])))


class Msa(nn.Module):
    """Multi-scale smoothing attention, Eq. 1 to 4."""

    def __init__(self, width: int) -> None:
        super().__init__()
        branch = width // 4
        self.branches = nn.ModuleList(conv_bn_relu(width, branch, kernel) for kernel in (3, 5, 7))
        self.channel_attention = SqueezeExcitation(3 * branch)
        self.spatial_attention = nn.Conv2d(2, 1, 7, padding=3)
        self.project = nn.Conv2d(3 * branch, width, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        scales = self.channel_attention(torch.cat([branch(x) for branch in self.branches], 1))
        summary = torch.cat([scales.mean(1, keepdim=True), scales.amax(1, keepdim=True)], 1)
        return x + self.project(scales * self.spatial_attention(summary).sigmoid())


class MsdtNet(nn.Module):
    def __init__(self, config: Config, pretrained: bool) -> None:
        super().__init__()
        self.encoder = Encoder(config.backbone, config.image_channels, (32,), pretrained)
        width = min(_EMBEDDING, self.encoder.widths[0] // 32 * 64)  # a narrow backbone has less to embed
        self.dtem = Dtem(self.encoder.widths[0], width, layers=2 * config.uses("dtem"))
        self.msa = Msa(width) if config.uses("msa") else nn.Identity()
        self.decoder = nn.Sequential(
            *(
                nn.Sequential(nn.ConvTranspose2d(*pair, 4, 2, 1, bias=False), nn.BatchNorm2d(pair[1]), nn.ReLU())
                for pair in pairwise((width, *_DECODER_WIDTHS))
            ),
            logits_layer(_DECODER_WIDTHS[-1], 1 + len(config.kinds)),
        )

    def forward(self, inputs: Tensors) -> Tensors:
        [pair] = both_dates(self.encoder, inputs)
        return named(upsampled(self.decoder(dropped(self.msa(self.dtem(*pair)), inputs)), 4))
