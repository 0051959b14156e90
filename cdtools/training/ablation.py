"""`bench ablation`: the same training, with one part of the network or its loss left out at a time."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cdtools.core import checkpoint, losses, recipes
from cdtools.errors import InputError
from cdtools.evaluation import charts, trials
from cdtools.settings import Network, PathArg, Prediction, Reading, Training, Writing
from cdtools.survey.datasets import Scene, open_dataset
from cdtools.survey.job import destination, running
from cdtools.training import design
from cdtools.training.train import train

_AFTER_TRAINING = "morphology"  # this one changes only what is done with the network's output


@running()
def ablation(
    data: PathArg,
    output: PathArg,
    *,
    test: PathArg | None = None,
    parts: Sequence[str] = (),
    network: Network = Network(),
    training: Training = Training(),
    reading: Reading = Reading(),
    writing: Writing = Writing(),
) -> list[dict]:
    """Train each variant into a folder, score it on scenes that it has not seen, and plot the scores."""
    folder = destination(output, "ablation.png", suffixes=()).parent
    scenes = open_dataset(data, reading)
    if not test and not any(scene.split == "test" for scene in scenes):
        raise InputError(f"{data} has no test split. Name a data set to score on with --test.")
    unseen = trials.held_out(open_dataset(test, reading) if test else scenes)
    chart = charts.Chart("ablation", folder, writing, {})

    def trained(name: str, without: tuple[str, ...]) -> Path:
        variant = replace(network, without=(*network.without, *without))
        return train(
            data,
            folder / f"{name}{checkpoint.SUFFIX}",
            network=variant,
            training=training,
            reading=reading,
            writing=writing,
        )

    def row(variant: str, prediction: Prediction) -> dict:
        scores = trials.score(unseen, replace(prediction, device=training.device))
        return {"variant": variant} | {name: scores[name] for name in (*charts.SCORES, "crmse_m") if name in scores}

    whole = trained("whole", ())
    rows = [row("whole", Prediction(whole))]
    for part in parts or _parts(network, training, scenes):
        if part == _AFTER_TRAINING:
            rows.append(row(f"without {part}", Prediction(whole, min_area_m2=0)))
        else:
            rows.append(row(f"without {part}", Prediction(trained(f"without-{part}", (part,)))))
    chart.bars(rows, "variant", "f1")
    return rows


def _parts(network: Network, training: Training, scenes: list[Scene]) -> list[str]:
    """Every switch that changes something for this network on this data."""
    config = design.configure(network, scenes, None)
    recipe = recipes.recipe(config.arch, config.preset)[1]
    both = config.has_heights and config.has_images
    matters = {
        "dfcm": config.has_images,
        "dddm": config.has_heights,
        "dndsm": config.has_heights,
        "heights": both,
        "images": both,
        "nir": config.nir,
    }
    terms = [term for term in losses.LOSSES[training.loss or recipe.loss] if term != "kinds"]
    return [
        part for part in (*recipe.parts, *terms * (len(terms) > 1)) if matters.get(part, True) and config.uses(part)
    ]
