"""Everything needed to build a network again and to feed it. A checkpoint carries one."""

from dataclasses import dataclass
from typing import Any, Self

DSMS = ("before_dsm", "after_dsm")
IMAGES = ("before_image", "after_image")

# Channel dropout is an input (`keep`) and not a hidden state, so that ONNX can sample it too.
DROPOUT_CHANNELS = 512
DROPOUT_RATE = 0.1


@dataclass(frozen=True)
class Config:
    arch: str = "dddmnet"
    preset: str = "fast"
    backbone: str = "plain"
    layers: tuple[str, ...] = DSMS  # which of DSMS and IMAGES it reads
    kinds: tuple[int, ...] = ()  # the codes that it tells apart; none if it only says "changed"
    nir: bool = False
    roofs: bool = False
    depth: str = ""  # where DPG-CD's prior came from in training: a model's name, "raster" or "embedded"
    without: tuple[str, ...] = ()  # ablated modules and loss terms
    cell_m: float = 0.5
    tile_cells: int = 128  # the side of the windows that it was trained on
    height_backbone: str = "plain"  # of the fast preset's height branch
    fine_outlines: bool = False  # whether the fast preset, on images alone, decodes as far as stride 2
    even_light: bool = False  # whether images are scaled by their local brightness and contrast

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        values: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}
        config = cls(**values)
        if not config._is_possible:
            raise ValueError("an impossible configuration")
        return config

    @property
    def _is_possible(self) -> bool:
        typed = all(isinstance(value, type(getattr(Config, name)) | int) for name, value in vars(self).items())
        return (
            typed
            and all(
                isinstance(name, str) for name in (self.arch, self.preset, self.backbone, self.depth, *self.without)
            )
            and set() < set(self.layers) <= {*DSMS, *IMAGES}
            and self.kinds == (1, 2, 3, 4)[: len(self.kinds)]
            and {self.nir, self.roofs, self.fine_outlines, self.even_light} <= {False, True}
            and 0.01 <= self.cell_m <= 1000
            and 32 <= self.tile_cells <= 1 << 14
        )

    @property
    def has_heights(self) -> bool:
        return set(DSMS) <= set(self.layers)

    @property
    def has_any_dsm(self) -> bool:
        return bool(set(DSMS) & set(self.layers))

    @property
    def has_images(self) -> bool:
        return set(IMAGES) <= set(self.layers)

    @property
    def image_channels(self) -> int:
        return 3 + self.nir + self.roofs

    @property
    def is_local(self) -> bool:
        """Whether a cell's result depends only on cells near it, so that tiles of any size agree."""
        return (self.arch, self.preset) == ("dddmnet", "fast") and self.backbone.startswith(("plain", "resnet"))

    def uses(self, part: str) -> bool:
        return part not in self.without
