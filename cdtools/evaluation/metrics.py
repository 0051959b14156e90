"""Scores from counts. Counts add up, so blocks, scenes and bootstrap samples all pool the same way."""

import math
from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np

from cdtools.kinds import CHANGES, UNKNOWN, Kind, is_change

Counts = Counter[str]
Scores = dict[str, float | int | None]

_BOOTSTRAP_SAMPLES = 1000
_BOOTSTRAPPED = ("f1", "iou", "precision", "recall", "object_f1")


def count_cells(predicted: np.ndarray, true: np.ndarray) -> Counts:
    """Over the cells known in the truth. A cell predicted as unknown counts as predicted unchanged."""
    size = len(CHANGES) + 1
    known = true != UNKNOWN
    cells = (true * np.uint8(size) + predicted * (predicted != UNKNOWN))[known]
    table = np.bincount(cells, minlength=size**2).reshape(size, size)
    return Counter({f"cells {row} {col}": int(table[row, col]) for row, col in np.argwhere(table)})


def boundary(mask: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The outermost cells of a mask. The edge of the surveyed area is not a boundary."""
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    return mask & known & (cv2.erode((mask | ~known).view(np.uint8), cross) == 0)


def boundary_matches(predicted: np.ndarray, true: np.ndarray, tolerance_cells: int) -> dict[str, np.ndarray]:
    """Masks of each boundary, and of its cells within the tolerance of the other."""
    known = true != UNKNOWN
    drawn, real = (boundary(is_change(codes), known) for codes in (predicted, true))
    steps = np.arange(-tolerance_cells, tolerance_cells + 1)
    disk = (np.hypot(steps, steps[:, None]) <= tolerance_cells).view(np.uint8)
    near_drawn, near_real = (cv2.dilate(edge.view(np.uint8), disk) > 0 for edge in (drawn, real))
    return {
        "edge predicted": drawn,
        "edge right": drawn & near_real,
        "edge true": real,
        "edge found": real & near_drawn,
    }


def count_heights(predicted_m: np.ndarray, true_m: np.ndarray, changed: np.ndarray) -> Counts:
    """Where the truth is known. An unknown prediction counts as no change in height."""
    known = true_m == true_m
    error = np.abs(np.nan_to_num(predicted_m) - true_m).astype(np.float64)
    inside = known & changed
    moved = inside & (true_m != 0)
    sums = {
        "heights": known.sum(),
        "absolute": error[known].sum(),
        "squared": (error[known] ** 2).sum(),
        "changed heights": inside.sum(),
        "changed squared": (error[inside] ** 2).sum(),
        "moved heights": moved.sum(),
        "relative": (error[moved] / np.abs(true_m[moved])).sum(),
    }
    return Counter({name: value.item() for name, value in sums.items()})


def scores(counts: Counts) -> Scores:
    """Every score that the counts allow. With nothing to find and nothing found, a rate is 1."""
    size = len(CHANGES) + 1
    table = np.array([[counts[f"cells {row} {col}"] for col in range(size)] for row in range(size)], float)
    tn, fp, fn, tp = table[0, 0], table[0, 1:].sum(), table[1:, 0].sum(), table[1:, 1:].sum()
    total = table.sum()
    chance = ((tp + fp) * (tp + fn) + (tn + fn) * (tn + fp)) / max(total**2, 1)
    accuracy = _rate(tp + tn, total)
    result: Scores = {
        "f1": _rate(2 * tp, 2 * tp + fp + fn),
        "precision": _rate(tp, tp + fp, empty=float(not fn)),
        "recall": _rate(tp, tp + fn, empty=float(not fp)),
        "iou": _rate(tp, tp + fp + fn),
        "oa": accuracy,
        "kappa": _rate(accuracy - chance, 1 - chance),
    }
    if "objects true" in counts:
        result["boundary_f1"] = _matching(counts, "edge")[0]
        result["object_f1"], result["object_precision"], result["object_recall"] = _matching(counts, "objects")
        result |= {"objects_true": counts["objects true"], "objects_predicted": counts["objects predicted"]}
        if counts["kinds judged"]:
            result["kind_accuracy"] = counts["kinds right"] / counts["kinds judged"]
    if not (table[Kind.CHANGED].any() or table[:, Kind.CHANGED].any()):
        result |= _by_class(table)
    return result | (_height_scores(counts) if counts["heights"] else {})


def intervals(units: Sequence[Counts]) -> dict[str, list[float]]:
    """95% intervals of the pooled scores, from resampling whole scenes or blocks with replacement."""
    names = sorted({name for unit in units for name in unit})
    table = np.array([[unit[name] for name in names] for unit in units], float)
    rng = np.random.default_rng(0)
    draws = (rng.multinomial(len(units), np.full(len(units), 1 / len(units))) for _ in range(_BOOTSTRAP_SAMPLES))
    samples = [scores(Counter(dict(zip(names, draw @ table, strict=True)))) for draw in draws]
    spread = {
        name: np.array([sample[name] for sample in samples], float) for name in _BOOTSTRAPPED if name in samples[0]
    }
    return {f"{name}_interval": np.percentile(values, [2.5, 97.5]).tolist() for name, values in spread.items()}


def pooled(units: Sequence[Counts]) -> Counts:
    total: Counts = Counter()
    for unit in units:
        total.update(unit)  # unlike +, this keeps the zeros
    return total


def _matching(counts: Counts, what: str) -> tuple[float, float, float]:
    predicted, true = counts[f"{what} predicted"], counts[f"{what} true"]
    precision = _rate(counts[f"{what} right"], predicted, empty=float(not true))
    recall = _rate(counts[f"{what} found"], true, empty=float(not predicted))
    return _rate(2 * precision * recall, precision + recall, empty=0.0), precision, recall


def _by_class(table: np.ndarray) -> Scores:
    """The means leave out the background, and any class in neither the truth nor the prediction."""
    hits, sizes = np.diag(table), table.sum(axis=0) + table.sum(axis=1)
    ious = {kind: float(hits[kind] / (sizes[kind] - hits[kind])) for kind in CHANGES if sizes[kind]}
    if not ious:
        return {}
    means = {"miou": np.mean(list(ious.values())), "mf1": np.mean([2 * iou / (1 + iou) for iou in ious.values()])}
    by_class = {f"iou_{kind.label}": iou for kind, iou in ious.items()}
    return {name: float(score) for name, score in (by_class | means).items()}


def _height_scores(counts: Counts) -> Scores:
    changed, moved = counts["changed heights"], counts["moved heights"]
    return {
        "mae_m": counts["absolute"] / counts["heights"],
        "rmse_m": math.sqrt(counts["squared"] / counts["heights"]),
        "crmse_m": math.sqrt(counts["changed squared"] / changed) if changed else None,
        "crel": counts["relative"] / moved if moved else None,
    }


def _rate(part: float, whole: float, empty: float = 1.0) -> float:
    return float(part / whole) if whole else empty
