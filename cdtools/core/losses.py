"""The papers' losses, term by term.

Outputs are logits `change` (N, 1, H, W) and perhaps `kinds` (N, K, H, W), and heights in metres. Targets
are `changed` (0 or 1), `known` (a cell's weight, 0 if unknown), `kind` (an index into `kinds`, or -1),
and heights with NaN where unknown.
"""

from collections.abc import Callable, Mapping

import torch
from torch.nn import functional

Tensors = Mapping[str, torch.Tensor]

_EPSILON = 1e-6
_FOCAL_ALPHA, _FOCAL_GAMMA = 0.25, 2.0
_CLASS_WEIGHTS = (0.05, 0.95)
HEIGHT_UNIT_M = 10.0  # height errors are taken in this unit, so that they weigh about as much as the classes

LOSSES: dict[str, dict[str, float]] = {
    "bce": {"bce": 1.0, "kinds": 0.2},
    "bce-dice": {"bce": 1.0, "dice": 1.0, "kinds": 0.2},
    "fdub": {"focal": 0.5, "dice": 1.0, "iou": 1.0, "kinds": 0.2},  # MSDT-Net, Eq. 8
    "dpg": {"cross-entropy": 1.0, "height-mse": 1.0, "gradient": 0.2, "dsm-mse": 1.0},
    "dsm": {"dsm-mse": 1.0},
}


def bce(outputs: Tensors, targets: Tensors) -> torch.Tensor:
    return _mean(_cell_bce(outputs, targets), targets["known"])


def focal(outputs: Tensors, targets: Tensors) -> torch.Tensor:
    """MSDT-Net, Eq. 9, as a mean: as the printed sum it would drown the other two terms."""
    surprise = _cell_bce(outputs, targets)
    alpha = torch.where(targets["changed"] > 0, _FOCAL_ALPHA, 1 - _FOCAL_ALPHA)
    return _mean(alpha * (1 - torch.exp(-surprise)) ** _FOCAL_GAMMA * surprise, targets["known"])


def dice(outputs: Tensors, targets: Tensors) -> torch.Tensor:
    """MSDT-Net, Eq. 10."""
    shared, total = _overlap(outputs, targets)
    return 1 - (2 * shared + _EPSILON) / (total + _EPSILON)


def iou(outputs: Tensors, targets: Tensors) -> torch.Tensor:
    """MSDT-Net, Eq. 11."""
    shared, total = _overlap(outputs, targets)
    return 1 - (shared + _EPSILON) / (total - shared + _EPSILON)


def kinds(outputs: Tensors, targets: Tensors) -> torch.Tensor:
    """Cross entropy of the kind, over the changed cells whose kind is labelled."""
    return _mean(_cell_kinds(outputs, targets), (targets["kind"] >= 0).float())


def cross_entropy(outputs: Tensors, targets: Tensors) -> torch.Tensor:
    """DPG-CD's weighted cross entropy, since -log p(class) = -log p(changed) - log p(kind | changed)."""
    weights = torch.where(targets["changed"] > 0, _CLASS_WEIGHTS[1], _CLASS_WEIGHTS[0]) * targets["known"]
    return _mean(_cell_bce(outputs, targets) + _cell_kinds(outputs, targets), weights)


def height_mse(outputs: Tensors, targets: Tensors) -> torch.Tensor:
    error, known = _error(outputs, targets, "height_change")
    return _mean(error**2, known)


def gradient(outputs: Tensors, targets: Tensors) -> torch.Tensor:
    """The mean absolute error of the height change's slopes, along rows plus along columns, in changed cells."""
    error, known = _error(outputs, targets, "height_change")
    total = error.new_zeros(())
    for axis in (-1, -2):
        steps = error.shape[axis] - 1
        counted = (known * targets["changed"]).narrow(axis, 0, steps) * known.narrow(axis, 1, steps)
        total = total + (error.diff(dim=axis).abs() * counted).sum()
    return total / (known * targets["changed"]).sum().clamp_min(1)


def dsm_mse(outputs: Tensors, targets: Tensors) -> torch.Tensor:
    error, known = _error(outputs, targets, "after_height")
    return _mean(error**2, known)


TERMS: dict[str, Callable[[Tensors, Tensors], torch.Tensor]] = {
    "bce": bce,
    "focal": focal,
    "dice": dice,
    "iou": iou,
    "kinds": kinds,
    "cross-entropy": cross_entropy,
    "height-mse": height_mse,
    "gradient": gradient,
    "dsm-mse": dsm_mse,
}


def total(weights: Mapping[str, float], outputs: Tensors, targets: Tensors) -> torch.Tensor:
    exact = {name: tensor.float() for name, tensor in outputs.items()}
    return torch.stack([weight * TERMS[term](exact, targets) for term, weight in weights.items()]).sum()


def _cell_bce(outputs: Tensors, targets: Tensors) -> torch.Tensor:
    return functional.binary_cross_entropy_with_logits(outputs["change"], targets["changed"], reduction="none")


def _cell_kinds(outputs: Tensors, targets: Tensors) -> torch.Tensor:
    """Only the few labelled cells are computed."""
    index = targets["kind"][:, 0]
    cells = torch.zeros_like(targets["known"][:, 0])
    if "kinds" in outputs:
        labelled = index >= 0
        logits = outputs["kinds"].permute(0, 2, 3, 1)[labelled]
        cells = cells.masked_scatter(labelled, functional.cross_entropy(logits, index[labelled], reduction="none"))
    return cells[:, None]


def _overlap(outputs: Tensors, targets: Tensors) -> tuple[torch.Tensor, torch.Tensor]:
    predicted, true, weight = outputs["change"].sigmoid(), targets["changed"], targets["known"]
    return (weight * predicted * true).sum(), (weight * (predicted + true)).sum()


def _error(outputs: Tensors, targets: Tensors, name: str) -> tuple[torch.Tensor, torch.Tensor]:
    known = targets[name].isfinite().float()
    return (outputs[name] - targets[name].nan_to_num()) * known / HEIGHT_UNIT_M, known


def _mean(values: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return (values * weights).sum() / weights.sum().clamp_min(_EPSILON)
