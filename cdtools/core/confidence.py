"""The chance that a changed region is right: a logistic regression on what the network said and on its size."""

from collections.abc import Sequence

import numpy as np

from cdtools.core import features

LEAST_REGIONS = 50  # to fit to
# Unfitted, these weights give the mean probability itself.
UNFITTED = (0.0, 1.0, 0.0, 0.0)
_HOUSE_M2, _LOWEST_ROOF_M = 100.0, 2.4
_RIDGE = 1.0


def evidence(probability: float, area_m2: float, rise_m: float) -> np.ndarray:
    """From a region's mean probability, its area and its mean height change, which may be NaN."""
    probability = min(max(probability, 0.01), 0.999)
    too_low_m = np.nan_to_num(max(_LOWEST_ROOF_M - abs(rise_m), 0))
    size = np.log(min(max(area_m2 / _HOUSE_M2, 0.05), 4))
    return np.array([1, np.log(probability / (1 - probability)), size, too_low_m])


def chance(weights: Sequence[float] | np.ndarray, evidence: np.ndarray) -> np.ndarray:
    return features.probability(evidence @ weights)


def fit(evidence: np.ndarray, right: np.ndarray) -> tuple[float, ...]:
    """Newton's method, with a pull towards the unfitted weights."""
    weights = np.zeros(len(UNFITTED))
    for _ in range(25):
        p = chance(weights, evidence)
        gradient = evidence.T @ (p - right) + _RIDGE * (weights - UNFITTED)
        weights -= np.linalg.solve(evidence.T * (p * (1 - p)) @ evidence + _RIDGE * np.eye(len(weights)), gradient)
    return tuple(np.round(weights, 4).tolist())
