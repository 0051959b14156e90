"""DDDMNet: a Siamese image branch compared by DFCM, a height branch fed by DDDM, and a PW-MLP head.

Takes `heights` (N, 3, H, W), or `before_image` and `after_image` (N, C, H, W), or all three. Gives the
logits `change` (N, 1, H, W) and, if it was trained on kinds, `kinds` (N, K, H, W).
"""

import torch
from torch import nn
from torch.nn import functional

from cdtools.core.config import Config
from cdtools.core.networks import tinycd
from cdtools.core.networks.encoders import Encoder
from cdtools.core.networks.parts import Decoder, Tensors, both_dates, conv_bn_relu, dropped, logits_layer, named

CHANGE_BIAS = "head.1.bias"  # among the weights: it starts with the logits of change, and those of the kinds follow


class Dfcm(nn.Module):
    """Differential feature compensation, Eq. 12 to 14: alpha (1 - cosine) + beta |F1 - F2|."""

    def __init__(self) -> None:
        super().__init__()
        self.alpha, self.beta = nn.Parameter(torch.ones(())), nn.Parameter(torch.ones(()))

    def forward(self, before: torch.Tensor, after: torch.Tensor) -> torch.Tensor:
        def dot(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
            return (first.float() * second.float()).sum(1, keepdim=True)

        cosine = dot(before, after) * torch.rsqrt(dot(before, before) * dot(after, after) + 1e-8)
        return self.alpha * (1 - cosine.to(before.dtype)) + self.beta * (before - after).abs()


class Dddm(nn.Module):
    """DSM difference normalisation, Eq. 15 and 16, by fixed lengths instead of the scene's mean elevation.

    One fixed convolution gives both heights, their difference at two scales, and the relief of each (a cell
    less its neighbours' mean), which tells roofs from crowns. x / (1 + |x|) then bounds them.
    """

    CHANNELS = 8
    kernel: torch.Tensor

    def __init__(self, config: Config) -> None:
        super().__init__()
        cell = torch.zeros(3, 3)
        cell[1, 1] = 1
        relief = cell - 1 / 9
        difference = float(config.uses("dddm"))
        # The weights of before, after and known; the filter; and the length in metres that maps to a half.
        channels = [
            ((1, 0, 0), cell, 6.0),
            ((0, 1, 0), cell, 6.0),
            ((-difference, difference, 0), cell, 1.5),
            ((-difference, difference, 0), cell, 10.0),
            ((1, 0, 0), relief, 0.3),
            ((0, 1, 0), relief, 0.3),
            ((-difference, difference, 0), relief, 0.3),
            ((0, 0, 1), cell, 1.0),
        ]
        self.normalised = config.uses("dndsm")
        kernel = [
            torch.tensor(mix)[:, None, None] * shape / (scale_m if self.normalised else 1)
            for mix, shape, scale_m in channels
        ]
        self.register_buffer("kernel", torch.stack(kernel), persistent=False)

    def forward(self, heights: torch.Tensor) -> torch.Tensor:
        with torch.autocast(heights.device.type, enabled=False):  # 16 bits would round a tower's roof to 0.5 m
            channels = functional.conv2d(heights, self.kernel, padding=1)
        return _Softsign.apply(channels) if self.normalised else channels


class _Softsign(torch.autograd.Function):
    """Exported as ONNX's one operator instead of three passes over the largest tensor in the network."""

    @staticmethod
    def forward(_: object, x: torch.Tensor) -> torch.Tensor:
        return functional.softsign(x)

    @staticmethod
    def symbolic(graph: torch.Graph, x: torch.Value) -> torch.Value:
        return graph.op("Softsign", x)  # type: ignore[attr-defined]


class PwMlp(nn.Sequential):
    """The patch-wise MLP of Eq. 17: a hidden layer over each 3 by 3 patch, then the logits of the cells under it."""

    def __init__(self, config: Config, channels: int, cells: int) -> None:
        hidden = conv_bn_relu(channels, channels) if config.uses("pw-mlp") else nn.Identity()
        logits = logits_layer(channels, 1 + len(config.kinds), cells)
        # With so few inputs, torch's default weights could not reach a positive logit for the first hundred steps.
        # The cells of a square start alike, or a short run leaves a chequerboard.
        weights = torch.randn(1 + len(config.kinds), channels, 1, 1) * 1.5 / channels**0.5
        logits.weight = nn.Parameter((weights - weights.mean(1, keepdim=True)).repeat_interleave(cells**2, 0))
        super().__init__(hidden, logits, nn.PixelShuffle(cells))


class _Comparison(nn.Module):
    """One level of both dates' image features, with their DFCM, in the decoder's width."""

    def __init__(self, config: Config, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.dfcm = Dfcm() if config.uses("dfcm") and stride > 2 else None  # the finest level only places edges
        self.fuse = conv_bn_relu(channels * (3 if self.dfcm else 2), width, 1)
        if config.has_heights:  # the images start as a whisper, so that a height model's weights still work
            nn.init.constant_(self.fuse.get_parameter("1.weight"), 0.1)

    def forward(self, before: torch.Tensor, after: torch.Tensor) -> torch.Tensor:
        return self.fuse(torch.cat([before, after, *([self.dfcm(before, after)] if self.dfcm else [])], 1))


class FastDddmNet(nn.Module):
    """Plain convolutions and batch norm only: quick on a CPU, and free of seams between tiles."""

    def __init__(self, config: Config, pretrained: bool) -> None:
        super().__init__()
        self.config = config
        strides = (2, 4, 8, 16) if config.fine_outlines else (4, 8, 16)
        widths = [24, 48, 48, 48][-len(strides) :]
        if config.has_heights:
            self.dddm = Dddm(config)
            self.height_encoder = Encoder(config.height_backbone, Dddm.CHANNELS, (2, 4, 8, 16), pretrained=False)
            widths = self.height_encoder.widths
        if config.has_images:
            self.encoder = Encoder(config.backbone, config.image_channels, strides, pretrained)
            self.comparisons = nn.ModuleList(
                _Comparison(config, *level)
                for level in zip(self.encoder.widths, widths[-len(strides) :], strides, strict=True)
            )
        self.decoder = Decoder(widths)
        finest = 2 if config.has_heights else strides[0]
        if finest == 2:  # there a convolution is dear, and the head's own follows at once
            self.decoder.mix[0] = nn.Identity()
        self.head = PwMlp(config, widths[0], finest)

    def forward(self, inputs: Tensors) -> Tensors:
        levels: list = [0] * (len(self.decoder.mix) + 1)
        if self.config.has_heights:
            levels = self.height_encoder(self.dddm(inputs["heights"]))
        if self.config.has_images:
            compared = zip(self.comparisons, both_dates(self.encoder, inputs), strict=True)
            for index, (compare, pair) in enumerate(compared, -len(self.comparisons)):
                levels[index] = levels[index] + compare(*pair)
        levels[-2:] = [dropped(level, inputs, site) for site, level in enumerate(levels[-2:])]
        return named(self.head(self.decoder(levels)))


class PaperDddmNet(nn.Module):
    """TinyCD with an EfficientNet-b4 for each branch. DFCM and the heights join its mixing at every scale."""

    def __init__(self, config: Config, pretrained: bool) -> None:
        super().__init__()
        self.config = config
        first = config.image_channels if config.has_images else Dddm.CHANNELS
        if config.has_heights:
            self.dddm = Dddm(config)
            self.height_encoder = Encoder(config.backbone, Dddm.CHANNELS, tinycd.STRIDES, pretrained)
            self.height_entry = nn.Conv2d(Dddm.CHANNELS, first, 1)
            widths = [first, *self.height_encoder.widths]
        if config.has_images:
            self.encoder = Encoder(config.backbone, config.image_channels, tinycd.STRIDES, pretrained)
            widths = [first, *self.encoder.widths]
            self.mixings = nn.ModuleList(tinycd.Mixing(width) for width in widths)
            self.dfcms = nn.ModuleList(
                nn.ModuleList([Dfcm(), nn.InstanceNorm2d(width)]) for width in widths[1:] if config.uses("dfcm")
            )
        self.decoder = tinycd.MaskedDecoder(widths)
        self.head = PwMlp(config, tinycd.DECODER_WIDTHS[-1], 1)

    def forward(self, inputs: Tensors) -> Tensors:
        levels: list = [0, 0, 0, 0]
        if self.config.has_heights:
            heights = self.dddm(inputs["heights"])
            levels = [self.height_entry(heights), *self.height_encoder(heights)]
        if self.config.has_images:
            pairs = [(inputs["before_image"], inputs["after_image"]), *both_dates(self.encoder, inputs)]
            levels = [level + mixing(*pair) for level, mixing, pair in zip(levels, self.mixings, pairs, strict=True)]
            for index, (dfcm, norm) in enumerate(self.dfcms, 1):  # type: ignore[misc]
                levels[index] = levels[index] + norm(dfcm(*pairs[index]))  # type: ignore[has-type]
        return named(self.head(self.decoder(levels, inputs)))
