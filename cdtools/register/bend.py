"""Drone doming and strip drift: a smooth height error that a tilt leaves behind."""

from dataclasses import replace

import numpy as np
from numpy.polynomial.chebyshev import chebvander2d

from cdtools.register.ground import CHANGE_M, deviation, least_squares, trend, tukey
from cdtools.register.sample import Sample, thinned
from cdtools.survey.correction import Correction, mapped

_DEGREE = 12
_EAST, _NORTH = np.indices((_DEGREE + 1,) * 2).reshape(2, -1)
_DOME = _EAST + _NORTH <= 2
# The terms of each model, simplest first: a dome, strips running either way, then freer surfaces.
_MODELS = (
    _DOME,
    _EAST + _NORTH <= 4,
    _DOME | (_NORTH == 0),
    _DOME | (_EAST == 0),
    _EAST + _NORTH <= 6,
    _EAST + _NORTH <= 9,
)
_GAIN, _GAIN_M = 0.25, 0.015
_SIGNIFICANCE = 5.0  # standard errors
_LEVERAGE = 9.0  # nowhere may the surface be over three times as uncertain as one square of ground
_SQUARES_A_TERM, _LEAST_SQUARES = 4, 20


def bent(sample: Sample) -> Correction | None:
    """The correction with the simplest bend that held-out ground confirms, if there is one."""
    (places, gaps), (witnesses, truths) = _squares(sample)
    if min(gaps.size, truths.size) < _LEAST_SQUARES or deviation(truths) < _GAIN_M:
        return None
    region = sample.region
    corners = np.array([0, region.width, 1j * region.height, region.width + 1j * region.height])
    corners = mapped(sample.correction.to_local @ region.transform, corners)
    box = [float(end(part)) for end in (np.min, np.max) for part in (corners.real, corners.imag)]
    boxed = replace(sample.correction, bend_box_m=(box[0], box[1], box[2], box[3]))
    surveyed = sample.places(thinned(sample.shared, 500))
    design, witness_design, surveyed_design = (
        chebvander2d(at.real, at.imag, (_DEGREE, _DEGREE))
        for at in (mapped(boxed.to_bend_box, part) for part in (places, witnesses, surveyed))
    )
    # Scattered patches say nothing of the ground between them, however many squares each holds.
    scattered = 2 * len(sample.windows) * sample.patch_cells < region.width * region.height
    most_terms = len(sample.windows) // 2 if scattered else gaps.size // _SQUARES_A_TERM

    start = trend(sample)(places) - sample.correction.lift_at(places)
    best, best_range = np.zeros(_DOME.size), (0.0, 0.0)
    for terms in (terms for terms in _MODELS if terms.sum() <= most_terms):
        series, supported, covariance = _fit(design, gaps, terms, design @ best if best.any() else start)
        reach = surveyed_design[:, terms]
        if not supported.any() or np.sum(reach @ covariance * reach, axis=1).max() > _LEVERAGE:
            continue
        seen = design[supported] @ series
        limits = (float(seen.min() - 0.15 * np.ptp(seen)), float(seen.max() + 0.15 * np.ptp(seen)))
        if _confirmed(truths - witness_design @ best, truths - np.clip(witness_design @ series, *limits)):
            best, best_range = series, limits
    if not best.any():
        return None
    table = best.reshape(_DEGREE + 1, -1)[: _EAST[best != 0].max() + 1, : _NORTH[best != 0].max() + 1]
    low, high = (round(limit, 4) for limit in best_range)
    return replace(boxed, bend_m=tuple(map(tuple, table.round(5).tolist())), bend_range_m=(low, high))


def _squares(sample: Sample) -> list[tuple[np.ndarray, np.ndarray]]:
    """The place and height gap of the median cell in squares of open ground: to fit, and to hold out."""
    cells = thinned(sample.open_ground, 30_000)
    gaps, squares = sample.height_gaps(cells), sample.large_squares(cells)
    order = np.lexsort((gaps, squares))
    numbers, starts, counts = np.unique(squares[order], return_index=True, return_counts=True)
    medians = (order[(starts + counts // 2)[(counts >= 3) & (numbers % 2 == colour)]] for colour in (0, 1))
    return [(sample.places(cells[chosen]), gaps[chosen]) for chosen in medians]


def _fit(
    design: np.ndarray, gaps: np.ndarray, terms: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From first heights, the series, the squares that support it, and its covariance for unit noise."""
    residuals, design = gaps - start, design[:, terms]
    for _ in range(8):
        near = np.abs(residuals) < CHANGE_M
        weights = near * tukey(residuals / max(deviation(residuals[near]), 0.03))
        coefficients, covariance = least_squares(design, gaps, weights)
        residuals = gaps - design @ coefficients
    series = np.zeros(terms.size)
    series[terms] = coefficients
    return series, weights > 0.5, covariance


def _confirmed(old: np.ndarray, new: np.ndarray) -> bool:
    """Whether held-out residuals fall by enough, on ground that was never a building's height out."""
    unchanged = np.maximum(np.abs(old), np.abs(new)) < CHANGE_M
    old, new = np.abs(old[unchanged]), np.abs(new[unchanged])
    gains = old - new
    if gains.size < _LEAST_SQUARES or gains.mean() < _SIGNIFICANCE * gains.std() / np.sqrt(gains.size):
        return False
    return deviation(old) - deviation(new) > max(_GAIN * deviation(old), _GAIN_M)
