"""DPG-CD: change between an old DSM and a new image, guided by a depth prior. An interpretation of the paper.

Takes `before_height` (N, 1, H, W), or `before_image` where a data set has no DSM; `after_image` (N, C, H, W);
and `depth` (N, 1, H, W). Gives the logits `change` and `kinds`, and `height_change` and `after_height` in metres.
"""

import torch
from torch import nn
from torch.nn import functional

from cdtools.core.config import Config
from cdtools.core.losses import HEIGHT_UNIT_M
from cdtools.core.networks.encoders import Encoder
from cdtools.core.networks.parts import Decoder, SqueezeExcitation, Tensors, conv_bn_relu, dropped, logits_layer, named
from cdtools.core.networks.scan import BidirectionalScan

STRIDES = (4, 8, 16, 32)
WIDTHS = (32, 48, 64, 96)


class DepthGate(nn.Module):
    """Adds to the image features a blend of both, weighted by a learnt map M of where the prior is sound."""

    def __init__(self, width: int, depth_channels: int) -> None:
        super().__init__()
        self.image, self.depth = nn.Conv2d(width, width, 1), nn.Conv2d(depth_channels, width, 1)
        self.gate = nn.Sequential(
            conv_bn_relu(2 * width, width // 2, 1), nn.Conv2d(width // 2, 1, 3, padding=1), nn.Sigmoid()
        )
        self.refine = conv_bn_relu(width, width)

    def forward(self, image: torch.Tensor, depth: torch.Tensor) -> torch.Tensor:
        seen, guessed = self.image(image), self.depth(depth)
        trust = self.gate(torch.cat([seen, guessed], 1))
        return image + self.refine(trust * guessed + (1 - trust) * seen)


class Ccab(nn.Module):
    """Convolutional channel attention block, for the two fine levels. Switched off, only the merge is left."""

    def __init__(self, config: Config, width: int) -> None:
        super().__init__()
        self.merge = conv_bn_relu(3 * width, width, 1)
        layers = (conv_bn_relu(width, width), conv_bn_relu(width, width), SqueezeExcitation(width))
        self.attend = nn.Sequential(*layers) if config.uses("ccab") else None

    def forward(self, before: torch.Tensor, after: torch.Tensor) -> torch.Tensor:
        x = self.merge(torch.cat([before, after, (before - after).abs()], 1))
        return x + self.attend(x) if self.attend else x


class Dssm(nn.Module):
    """Difference-aware state-space mixer: one scan over each position's before, after and difference tokens."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scan = BidirectionalScan(width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """(N, 3 C, H, W), the three stacked along the channels, to the same shape."""
        channels, height, width = (int(side) for side in x.shape[1:])
        tokens = x.permute(0, 2, 3, 1).reshape(-1, height * width * 3, channels // 3)
        return x + self.scan(tokens).reshape(-1, height, width, channels).permute(0, 3, 1, 2)


class Cca(nn.Module):
    """Cross-channel attention: channels are the tokens, so its cost is linear in the area."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv, self.out = nn.Conv2d(width, 3 * width, 1), nn.Conv2d(width, width, 1)
        self.temperature = nn.Parameter(torch.tensor(4.0))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        query, key, value = self.qkv(x).flatten(2).chunk(3, 1)
        affinity = functional.normalize(query, dim=2) @ functional.normalize(key, dim=2).transpose(1, 2)
        return x + self.out(((affinity * self.temperature).softmax(-1) @ value).reshape_as(x))


class Hcfeb(nn.Module):
    """Hierarchical change feature extraction block, for the two coarse levels: DSSM, then CCA."""

    def __init__(self, config: Config, width: int) -> None:
        super().__init__()
        self.dssm = Dssm(width) if config.uses("dssm") else nn.Identity()
        self.merge = conv_bn_relu(3 * width, width, 1)
        self.cca = Cca(width) if config.uses("cca") else nn.Identity()

    def forward(self, before: torch.Tensor, after: torch.Tensor) -> torch.Tensor:
        return self.cca(self.merge(self.dssm(torch.cat([before, after, (before - after).abs()], 1))))


class Stream(nn.Module):
    """An encoder's four levels in the common widths."""

    def __init__(self, backbone: str, channels: int, pretrained: bool) -> None:
        super().__init__()
        self.encoder = Encoder(backbone, channels, STRIDES, pretrained)
        self.narrow = nn.ModuleList(conv_bn_relu(*pair, 1) for pair in zip(self.encoder.widths, WIDTHS, strict=True))

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        return [narrow(level) for narrow, level in zip(self.narrow, self.encoder(x), strict=True)]


class DpgCd(nn.Module):
    def __init__(self, config: Config, pretrained: bool) -> None:
        super().__init__()
        self.images = Stream(config.backbone, config.image_channels, pretrained)
        self.heights = Stream(config.backbone, 1, pretrained) if "before_dsm" in config.layers else None
        self.depths = Encoder("plain", 1, STRIDES, pretrained=False) if config.depth else None
        depth_widths = self.depths.widths if self.depths else []
        self.gates = nn.ModuleList(DepthGate(*pair) for pair in zip(WIDTHS, depth_widths, strict=False))
        self.compare = nn.ModuleList(
            block(config, width) for block, width in zip((Ccab, Ccab, Hcfeb, Hcfeb), WIDTHS, strict=True)
        )
        self.decoder = Decoder(WIDTHS)
        fine, cells = WIDTHS[0], STRIDES[0]
        last = {"classes": logits_layer(fine, 1 + len(config.kinds), cells)}
        last |= {name: nn.Conv2d(fine, cells**2, 1) for name in ("height_change", "after_height")}
        self.heads = nn.ModuleDict(
            {
                name: nn.Sequential(conv_bn_relu(fine, fine), layer, nn.PixelShuffle(cells))
                for name, layer in last.items()
            }
        )

    def forward(self, inputs: Tensors) -> Tensors:
        after = self.images(inputs["after_image"])
        if self.depths:
            after = [gate(*pair) for gate, *pair in zip(self.gates, after, self.depths(inputs["depth"]), strict=True)]
        if self.heights:
            before = self.heights(inputs["before_height"] / HEIGHT_UNIT_M)
        else:
            before = self.images(inputs["before_image"])
        levels = [compare(*pair) for compare, *pair in zip(self.compare, before, after, strict=True)]
        levels[-2:] = [dropped(level, inputs, site) for site, level in enumerate(levels[-2:])]
        x = self.decoder(levels)
        heights = {name: self.heads[name](x) * HEIGHT_UNIT_M for name in ("height_change", "after_height")}
        return named(self.heads["classes"](x)) | heights
