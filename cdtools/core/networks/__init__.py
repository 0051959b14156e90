"""The networks. Each maps the named inputs of `core.features` to named outputs at the same resolution."""

from torch import nn

from cdtools.core.config import Config
from cdtools.core.networks.dddmnet import FastDddmNet, PaperDddmNet
from cdtools.core.networks.dpg_cd import DpgCd
from cdtools.core.networks.height_from_image import HeightFromImage
from cdtools.core.networks.msdt_net import MsdtNet
from cdtools.core.networks.tinycd import TinyCd
from cdtools.errors import InputError

_NETWORKS: dict[tuple[str, str], type[nn.Module]] = {
    ("dddmnet", "fast"): FastDddmNet,
    ("dddmnet", "paper"): PaperDddmNet,
    ("tinycd", "paper"): TinyCd,
    ("msdt-net", "paper"): MsdtNet,
    ("dpg-cd", "paper"): DpgCd,
    ("height-from-image", "fast"): HeightFromImage,
}


def build(config: Config, pretrained: bool) -> nn.Module:
    if (config.arch, config.preset) not in _NETWORKS:
        raise InputError(f"This release has no {config.preset} preset of {config.arch}. Upgrade cdtools.")
    return _NETWORKS[config.arch, config.preset](config, pretrained)
