"""Each architecture's defaults, from its paper where the paper gives them, and what can be switched off in it."""

from dataclasses import dataclass

from cdtools.errors import UsageError

RESNET, EFFICIENTNET, CONVNEXT = "resnet18.a1_in1k", "efficientnet_b4.ra2_in1k", "convnext_tiny.fb_in1k"
DEPTH_MODEL = "depth-anything/Depth-Anything-V2-Small-hf"


@dataclass(frozen=True)
class Recipe:
    backbone: str
    loss: str
    learning_rate: float
    batch_size: int
    tile_cells: int
    parts: tuple[str, ...] = ()
    weight_decay: float = 0.01
    backbone_rate: float = 0.3  # a pretrained backbone learns this much slower than the rest
    muon: bool = False  # where the network has no timm backbone


_DDDMNET_PARTS = ("dfcm", "dddm", "dndsm", "morphology", "pw-mlp", "heights", "images", "nir")
RECIPES = {
    ("dddmnet", "fast"): Recipe(RESNET, "bce-dice", 3e-3, 8, 128, _DDDMNET_PARTS, muon=True),
    ("dddmnet", "paper"): Recipe(EFFICIENTNET, "bce", 3e-3, 8, 256, _DDDMNET_PARTS),
    ("tinycd", "paper"): Recipe(EFFICIENTNET, "bce", 3e-3, 8, 256, backbone_rate=1.0),
    ("msdt-net", "paper"): Recipe(CONVNEXT, "fdub", 1e-3, 8, 64, ("msa", "dtem"), weight_decay=0, backbone_rate=0.1),
    ("dpg-cd", "paper"): Recipe(RESNET, "dpg", 2e-3, 8, 256, ("depth", "ccab", "dssm", "cca"), muon=True),
    ("height-from-image", "fast"): Recipe("plain", "dsm", 3e-3, 8, 128, muon=True),
}


def recipe(arch: str, preset: str | None) -> tuple[str, Recipe]:
    """The preset meant, and its recipe. An architecture's first preset is its default."""
    presets = {name: found for (of, name), found in RECIPES.items() if of == arch}
    if not presets:
        raise UsageError(f"--arch {arch} is not one of {', '.join(dict.fromkeys(of for of, _ in RECIPES))}.")
    preset = preset or next(iter(presets))
    if preset not in presets:
        raise UsageError(f"{arch} has no preset {preset}; it has {', '.join(presets)}.")
    return preset, presets[preset]
