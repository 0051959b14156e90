"""Score `height` and `fused` on scenes that they never saw, and check their confidence.

    python models.py WORK --unseen DSM... --coloured CLOUD [--height MODEL] [--fused MODEL]

The DSMs are of sites left out of training, and CLOUD is a coloured one whose colours were. Simulated pairs are kept
in WORK. Each line of output is JSON.
"""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np

import cdtools
from cdtools.core import checkpoint, confidence
from cdtools.core.config import IMAGES
from cdtools.evaluation import robustness, trials
from cdtools.stages.judging import Disturbance
from cdtools.survey.datasets import open_dataset


def dark(sample, grid):
    return sample | {name: np.round(sample[name] * 0.25 * 255) / 255 for name in IMAGES}


def hazy(sample, grid):
    return sample | {name: 0.35 * sample[name] + 0.65 * 0.75 for name in IMAGES}


SPOILT = {"dark": dark, "hazy": hazy, "2 m off": partial(robustness.image_offset, 2.0)}


def simulated(folder, surfaces, **settings):
    simulation = cdtools.Simulation(**{"count": 30, "size_m": 192, "seed": 77} | settings)
    return open_dataset(cdtools.simulate(folder, surfaces, simulation=simulation))


def score(name, scenes, model, spoil=None):
    scores = trials.score(scenes, cdtools.Prediction(model), SPOILT.get(spoil) and Disturbance(SPOILT[spoil], ()))
    errors = sum(
        scores[f"objects_{side}"] * (1 - scores[f"object_{rate}"])
        for side, rate in (("true", "recall"), ("predicted", "precision"))
    )
    row = {"set": name, "model": Path(model).stem, "images": spoil, "objects": scores["objects_true"]}
    row |= {"object_errors": round(errors)} | {key: round(scores[key], 3) for key in ("object_f1", "f1")}
    print(json.dumps(row), flush=True)


def reliability(name, scenes, model):
    saved = checkpoint.read(model)
    evidence, right = trials.judged_regions(saved, [(scene, scene.pair.grid) for scene in scenes], 10**9)
    said = confidence.chance(saved.calibration, evidence)
    for low, high in ((0, 0.7), (0.7, 0.85), (0.85, 0.95), (0.95, 1)):
        within = right[(said > low) & (said <= high)]
        row = {"set": name, "model": Path(model).stem, "confidence": [low, high], "objects": len(within)}
        print(json.dumps(row | {"right": round(within.mean(), 3) if len(within) else None}), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--unseen", nargs="+", required=True)
    parser.add_argument("--coloured", required=True)
    parser.add_argument("--height", default="height")
    parser.add_argument("--fused", default="fused")
    args = parser.parse_args()

    name = "unseen sites and sensor"
    score(name, simulated(args.work / "satellite", args.unseen, sensors=("satellite",), images=False), args.height)
    for name, scenes in (
        ("unseen sites, rendered images", simulated(args.work / "rendered", args.unseen)),
        ("real coloured cloud", simulated(args.work / "coloured", [args.coloured], count=20)),
    ):
        score(name, scenes, args.height)
        for spoil in (None, *SPOILT):
            score(name, scenes, args.fused, spoil)
        for model in (args.height, args.fused):
            reliability(name, scenes, model)


if __name__ == "__main__":
    main()
