"""A small monocular height network, to serve as DPG-CD's depth prior where no large model can be had.

`after_image` (N, C, H, W) to `after_height` (N, 1, H, W), in metres above the ground.
"""

from torch import nn

from cdtools.core.config import Config
from cdtools.core.losses import HEIGHT_UNIT_M
from cdtools.core.networks.dpg_cd import STRIDES, WIDTHS, Stream
from cdtools.core.networks.parts import Decoder, Tensors, dropped


class HeightFromImage(nn.Module):
    def __init__(self, config: Config, pretrained: bool) -> None:
        super().__init__()
        self.stream = Stream(config.backbone, config.image_channels, pretrained)
        self.decoder = Decoder(WIDTHS)
        self.head = nn.Sequential(nn.Conv2d(WIDTHS[0], STRIDES[0] ** 2, 1), nn.PixelShuffle(STRIDES[0]))

    def forward(self, inputs: Tensors) -> Tensors:
        levels = self.stream(inputs["after_image"])
        levels[-1] = dropped(levels[-1], inputs)
        return {"after_height": self.head(self.decoder(levels)) * HEIGHT_UNIT_M}
