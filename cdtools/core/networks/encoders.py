"""Encoders: small plain ones, or any timm backbone by name."""

import logging
import os
from collections.abc import Sequence

import torch
from torch import nn

from cdtools.core.networks.parts import conv_bn_relu
from cdtools.errors import CdtoolsError, UsageError

# For each stride: the width, and how many residual convolutions follow the one that halves the size.
_PLAIN = {
    "plain": {2: (16, 1), 4: (32, 1), 8: (48, 2), 16: (80, 2), 32: (96, 1)},
    "plain-deep": {2: (16, 1), 4: (32, 2), 8: (48, 4), 16: (80, 4), 32: (96, 1)},
    "plain-slim": {2: (8, 0), 4: (16, 1), 8: (32, 1), 16: (32, 1), 32: (48, 1)},
}


class Encoder(nn.Module):
    """Features at the strides asked for, with `widths` channels. Deeper stages are not built into it."""

    def __init__(self, backbone: str, channels: int, strides: Sequence[int], pretrained: bool) -> None:
        super().__init__()
        self.from_timm = backbone not in _PLAIN
        self.body: nn.Module
        if self.from_timm:
            self.body, self.widths = _from_timm(backbone, channels, strides, pretrained)
        else:
            stages = _PLAIN[backbone]
            self.body, self.widths = _Plain(stages, channels, strides), [stages[stride][0] for stride in strides]

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        return self.body(x)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = conv_bn_relu(width, width)[:2]
        # It starts by adding nothing, so a shallower network's weights work in a deeper one.
        nn.init.zeros_(self.body.get_parameter("1.weight"))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(x + self.body(x))


class _Plain(nn.Module):
    def __init__(self, stages: dict[int, tuple[int, int]], channels: int, strides: Sequence[int]) -> None:
        super().__init__()
        self.strides = list(strides)
        self.stages = nn.ModuleDict()
        for stride, (width, depth) in stages.items():
            if stride <= max(strides):
                more = [_Residual(width) for _ in range(depth)]
                self.stages[str(stride)] = nn.Sequential(
                    conv_bn_relu(channels, width, 4 if stride == 2 else 3, 2), *more
                )
                channels = width

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        levels = {}
        for stride, stage in self.stages.items():
            x = levels[int(stride)] = stage(x)
        return [levels[stride] for stride in self.strides]


def _from_timm(name: str, channels: int, strides: Sequence[int], pretrained: bool) -> tuple[nn.Module, list[int]]:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import timm

    logging.getLogger("timm").setLevel(logging.ERROR)  # it lists every weight of the stages that are left out
    if not timm.is_model(name):
        raise UsageError(f"--backbone {name} is not {', '.join(_PLAIN)} or a model that timm knows.")
    with torch.device("meta"):
        offered = timm.create_model(name, features_only=True).feature_info.reduction()  # type: ignore[union-attr,operator]
    if not set(strides) <= set(offered):
        raise UsageError(f"--backbone {name} has features at strides {offered}; this network needs {list(strides)}.")
    indices = [offered.index(stride) for stride in strides]
    try:
        body = timm.create_model(name, pretrained, features_only=True, in_chans=channels, out_indices=indices)
    except (OSError, RuntimeError) as error:
        raise CdtoolsError(
            f"The weights of {name} cannot be fetched ({error}). --no-pretrained starts without them."
        ) from error
    info = body.feature_info.get_dicts()  # type: ignore[union-attr,operator]
    if "stage" in info[-1]:  # timm's EfficientNets keep, and run, every stage
        body.blocks = body.blocks[: info[-1]["stage"]]  # type: ignore[index]
    return body, [level["num_chs"] for level in info]
