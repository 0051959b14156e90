"""Which ground is unchanged in height, found before any offset, tilt or doming is known."""

from collections.abc import Callable

import numpy as np

from cdtools.register.sample import Sample, thinned

CHANGE_M = 1.5  # ground further than this from the trend has changed, however smoothly
TUKEY = 4.685
_CELLS = 6000
_BAND_M = 1.0
_SAME_DATUM_ODDS, _CURVED_ODDS = 2.5, 0.9
_DETAIL_SLOPE, _DETAIL_SHARES = 0.3, (0.002, 0.02)


def tukey(scaled: np.ndarray) -> np.ndarray:
    """Tukey's biweight of residuals in standard deviations."""
    return np.maximum(1 - (scaled / TUKEY) ** 2, 0) ** 2


def deviation(residuals: np.ndarray) -> float:
    """A standard deviation about zero that outliers do not inflate (the NMAD)."""
    return 1.4826 * float(np.median(np.abs(residuals))) if residuals.size else 0.0


def least_squares(design: np.ndarray, values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients of a design's columns, and their covariance. What is undetermined stays at zero."""
    weighted = design.T * weights
    normal = weighted @ design
    covariance = np.linalg.inv(normal + np.eye(len(normal)) * (1e-7 * normal.diagonal().max() + 1e-9))
    return covariance @ (weighted @ values), covariance


def trend(sample: Sample) -> Callable[[np.ndarray], np.ndarray]:
    """BEFORE less AFTER on unchanged ground, to a few decimetres, as a quadratic function of place.

    Its shape comes from differences between nearby cells, in which a new roof's height cancels. Its
    level is then put to a vote, so the unchanged ground need not be the larger part.
    """
    cells = thinned(sample.fitted & sample.shared, _CELLS)
    places = sample.places(cells)
    gaps = sample.before.values.ravel()[cells].astype(np.float64) - sample.after.values.ravel()[cells]
    middle = places.mean()

    def terms(at: np.ndarray) -> np.ndarray:
        x, y = (at - middle).real / sample.radius_m, (at - middle).imag / sample.radius_m
        return np.stack([np.ones(at.size), x, y, x * x, x * y, y * y], axis=1)

    design = terms(places)
    lag = max(1, cells.size // len(sample.windows) // 4)
    shape = _robust(design[lag:] - design[:-lag], gaps[lag:] - gaps[:-lag], np.zeros(6))

    # Ground whose detail shows in both dates is the same ground; a new hall's roof has none in common.
    old, new = (np.nan_to_num(date.surface.reshape(-1, 3)[cells, 1:]) for date in (sample.before, sample.after))
    power = np.sum(old**2 + new**2, axis=1) + (_DETAIL_SLOPE * sample.scene.grid.cell_m) ** 2
    detail = np.maximum(2 * np.sum(old * new, axis=1) / power, 0)
    (flat_votes, flat_m), (curved_votes, curved_m) = _mode(gaps, detail), _mode(gaps - design @ shape, detail)
    start = np.r_[curved_m, shape[1:]] if _CURVED_ODDS * curved_votes > flat_votes else np.r_[flat_m, np.zeros(5)]
    coefficients = _robust(design, gaps, start)
    return lambda at: terms(at) @ coefficients


def _robust(design: np.ndarray, values: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    for _ in range(4):
        residuals = values - design @ coefficients
        coefficients = coefficients + least_squares(design, residuals, tukey(residuals * TUKEY / CHANGE_M))[0]
    return coefficients


def _mode(values: np.ndarray, detail: np.ndarray) -> tuple[float, float]:
    """The votes and median of the best band of values. A cell counts for less in a band with no detail."""
    order = np.argsort(values, kind="stable")
    values, totals = values[order], np.r_[0, np.cumsum(detail[order])]
    ends = np.searchsorted(values, values + _BAND_M)
    odds = np.where(np.abs(values + _BAND_M / 2) < _BAND_M, _SAME_DATUM_ODDS, 1)
    counts = np.clip(totals[ends] - totals[:-1], *np.outer(_DETAIL_SHARES, ends - np.arange(ends.size))) * odds
    best = int(counts.argmax())
    return float(counts[best]), float(values[(best + ends[best]) // 2])
