"""From the user's choices and what a data set holds to a network's configuration and its recipe."""

import os
from dataclasses import replace

import numpy as np

from cdtools.core import checkpoint, depth, losses, recipes
from cdtools.core.config import DSMS, IMAGES, Config
from cdtools.core.recipes import Recipe
from cdtools.errors import InputError, UsageError
from cdtools.kinds import Kind
from cdtools.settings import Network, Training
from cdtools.stages.sample import layers_of
from cdtools.survey.datasets import Scene
from cdtools.survey.layer import Ortho

_FINEST_CELL_M = 0.5  # finer cells would shrink what a network sees below the size of a building
_STRIDE = 32
_KINDS = (Kind.NEW, Kind.DEMOLISHED, Kind.RAISED, Kind.LOWERED)


def available(scenes: list[Scene]) -> set[str]:
    """The arrays of a sample that every scene can give."""
    return set.intersection(
        *(
            {*layers_of(scene.pair), *(name for name in ("height_change", "depth") if getattr(scene, name))}
            for scene in scenes
        )
    )


def has_later_heights(there: set[str]) -> bool:
    return "after_dsm" in there or {"before_dsm", "height_change"} <= there


def configure(network: Network, scenes: list[Scene], base: Config | None) -> Config:
    """All of the configuration but its kinds, which only the labels can tell. `base` is a model to start from."""
    arch = network.arch or (base.arch if base else "dddmnet")
    preset, recipe = recipes.recipe(arch, network.preset or (base.preset if base and base.arch == arch else None))
    there = available(scenes)
    base = base if base and (base.arch, base.preset) == (arch, preset) else None
    # A backbone is for images, so naming one for a model of heights alone asks for an image branch.
    fits = base is not None and set(base.layers) <= there and not (network.backbone and base.layers == DSMS)
    without = tuple(sorted({*network.without, *(base.without if base and fits else ())}))
    layers = base.layers if base and fits and without == base.without else _layers(arch, there, without)
    used = [layer for scene in scenes for name, layer in layers_of(scene.pair).items() if name in layers]
    images = [layer for layer in used if isinstance(layer, Ortho)]
    usual_m = max(_FINEST_CELL_M, round(float(np.median([layer.grid.cell_m for layer in used])), 2))
    cell_m = network.resolution_m or (base.cell_m if base else usual_m)
    tile_cells = base.tile_cells if base else recipe.tile_cells
    if network.window_m:
        tile_cells = max(1, round(network.window_m / cell_m / _STRIDE)) * _STRIDE
    backbone = recipe.backbone if images or preset == "paper" else "plain"
    if base and bool(set(IMAGES) & set(base.layers)) == bool(images):
        backbone = base.backbone
    has_nir = arch == "dddmnet" and any("nir" in image.colours for image in images)
    if network.roofs and not images:
        raise UsageError("--roofs needs a network that reads images.")
    config = Config(
        arch,
        preset,
        network.backbone or backbone,
        layers,
        nir=(base.nir if base and base.layers != DSMS else has_nir) and "nir" not in without,
        roofs=network.roofs or bool(base and base.roofs),
        depth=_depth(network, there, base) if arch == "dpg-cd" and "depth" not in without else "",
        without=without,
        cell_m=cell_m,
        tile_cells=tile_cells,
        height_backbone="plain-deep",
    )
    # An image branch that is started from keeps its shape and its scaling.
    fine = base.fine_outlines if base and base.has_images else True
    even = base.even_light if base and base.has_images else config.is_local and layers == DSMS + IMAGES
    return replace(config, fine_outlines=fine and config.is_local and layers == IMAGES, even_light=even)


def with_kinds(config: Config, labelled: set[int], base: Config | None) -> Config:
    """Tell kinds apart if the labels do. A model started from keeps its own, even on plain masks."""
    kinds = _KINDS if labelled & {Kind.RAISED, Kind.LOWERED} else _KINDS[:2] if labelled & set(_KINDS) else ()
    if base and base.arch == config.arch and len(base.kinds) >= len(kinds):
        return replace(config, kinds=base.kinds)
    limit = {"dpg-cd": 2, "height-from-image": 0}.get(config.arch, None if config.has_any_dsm else 2)
    return replace(config, kinds=tuple(map(int, kinds[:limit])))


def recipe_for(config: Config, network: Network, training: Training) -> tuple[Recipe, dict[str, float]]:
    """The recipe with the user's changes, and the weights of its loss terms."""
    recipe = recipes.recipe(config.arch, config.preset)[1]
    fine_tuning = 0.3 if network.start_from else 1.0
    recipe = replace(
        recipe,
        loss=training.loss or recipe.loss,
        batch_size=training.batch_size or recipe.batch_size,
        learning_rate=training.learning_rate or recipe.learning_rate * fine_tuning,
        backbone_rate=recipe.backbone_rate if network.pretrained else 1.0,
    )
    heads = {"dpg-cd": list(losses.LOSSES), "height-from-image": ["dsm"]}.get(config.arch, ["bce", "bce-dice", "fdub"])
    if recipe.loss not in heads:
        raise UsageError(f"--loss {recipe.loss} does not suit {config.arch}, which takes {', '.join(heads)}.")
    terms = losses.LOSSES[recipe.loss]
    if unknown := set(network.without) - {*recipe.parts, *terms}:
        raise UsageError(f"--without {unknown.pop()}: {config.arch} has {', '.join([*recipe.parts, *terms])}.")
    terms = {term: weight for term, weight in terms.items() if config.uses(term) and (term != "kinds" or config.kinds)}
    if not terms.keys() - {"kinds"}:
        raise UsageError("--without leaves no term of the loss.")
    return recipe, terms


def _layers(arch: str, there: set[str], without: tuple[str, ...]) -> tuple[str, ...]:
    choices: list[tuple[str, ...]]
    if arch == "dddmnet":
        dsms, images = DSMS * ("heights" not in without), IMAGES * ("images" not in without)
        choices = [layers for layers in (dsms + images, dsms, images) if layers]
    elif arch == "dpg-cd":
        choices = [("before_dsm", "after_image"), IMAGES]
    elif arch == "height-from-image":
        if not has_later_heights(there):
            raise InputError("height-from-image learns from the later date's DSM, which this data set does not give.")
        choices = [("after_image",)]
    else:
        choices = [IMAGES]
    if layers := next((layers for layers in choices if set(layers) <= there), None):
        return layers
    needs = " or ".join(", ".join(layers) for layers in choices[-2:]) or "heights or images"
    raise InputError(f"{arch} needs {needs} in every pair, and all of these have only {', '.join(sorted(there))}.")


def _depth(network: Network, there: set[str], base: Config | None) -> str:
    if network.depth:
        name = os.fspath(network.depth)
        return depth.EMBEDDED if name.endswith(checkpoint.SUFFIX) else name
    return depth.RASTER if "depth" in there else base.depth if base and base.depth else recipes.DEPTH_MODEL
