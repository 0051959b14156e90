"""The fine fit of two DSMs: robust point-to-plane ICP for shift, turn, tilt and height offset.

DDDMNet's Eq. 7 sums squared distances between nearest points. Here a point's partner is the surface
above or below it, which needs no search, and the distance is taken along the normal.
"""

from dataclasses import replace

import cv2
import numpy as np

from cdtools.register import edges
from cdtools.register.sample import Sample, thinned
from cdtools.survey.correction import Correction

_POINTS = 12_000  # on slopes, which fix the position, and half as many on the level, which fix the height
_STEEP = 0.3
_TUKEY = 4.685
_ITERATIONS = 25
_LEAST_NOISE_M, _LEAST_NOISE_CELLS = 0.005, 0.05
_LEAST_GROUND = 0.02  # with a smaller share than this, open ground does not set the height alone
_LAG = 8
_SAME_DATUM_ODDS = 2.5


def tukey(scaled: np.ndarray) -> np.ndarray:
    """Tukey's biweight of residuals in standard deviations."""
    return np.maximum(1 - (scaled / _TUKEY) ** 2, 0) ** 2


def deviation(residuals: np.ndarray) -> float:
    """A standard deviation about zero that outliers do not inflate (the NMAD)."""
    return 1.4826 * float(np.median(np.abs(residuals))) if residuals.size else 0.0


def icp(sample: Sample, across: bool = True) -> Correction:
    """Refine a correction that is within a cell or two. Unless `across`, only heights are corrected."""
    cell_m, width = sample.scene.grid.cell_m, sample.usable.shape[2]
    old, new = (
        cv2.merge([date.column, *edges.gradient(date.column)]) for date in (sample.before, sample.after)
    )
    steep = (cv2.magnitude(old[..., 1], old[..., 2]) > _STEEP * cell_m).reshape(sample.usable.shape)
    fitted = sample.fitted & sample.shared
    cells = np.concatenate([thinned(fitted & ~steep, _POINTS // 2), thinned(fitted & steep, _POINTS)])
    if not cells.size:
        return sample.correction
    places, target = sample.places(cells), old.reshape(-1, 3)[cells]
    rows, cols = np.divmod(cells, width)
    middle = places.mean()
    radius_m = max(float(np.abs(places - middle).max()), cell_m)
    arms = (places - middle) / radius_m
    # Trees grow and walls blur, so what is not open ground has a height offset of its own.
    level = np.stack([np.ones(cells.size), arms.real, arms.imag, ~sample.open_ground.ravel()[cells]])
    inverse = ~sample.scene.axes
    to_slope = np.array([inverse.a + 1j * inverse.b, inverse.d + 1j * inverse.e], np.complex64)
    old_slope = np.nan_to_num(target[:, 1] * to_slope[0] + target[:, 2] * to_slope[1])
    bare = replace(sample.correction, shift_m=(0.0, 0.0, 0.0), tilt=(0.0, 0.0))
    heights = target[:, 0] - bare.lift_at(places)

    if bare.bend_m:
        up, tilt = sample.correction.shift_m[2], complex(*sample.correction.tilt)
    else:
        up, tilt = _first_plane(sample, fitted, old, new)
    plane = np.array([up + (tilt.conjugate() * middle).real, tilt.real * radius_m, tilt.imag * radius_m, 0])
    shift, turn = 0j, 0.0
    for _ in range(_ITERATIONS):
        at = sample.scene.offsets(places - middle, shift, turn)
        maps = ((cols + at.real).astype(np.float32)[None], (rows + at.imag).astype(np.float32)[None])
        source = cv2.remap(new, *maps, cv2.INTER_LINEAR)[0]
        residuals = np.nan_to_num(heights - source[:, 0] - plane @ level, nan=1e6)
        new_slope = np.nan_to_num(source[:, 1] * to_slope[0] + source[:, 2] * to_slope[1])
        slope = (old_slope + new_slope) / 2
        weights = _weights(residuals, old_slope, new_slope, cell_m)
        moves = [-slope.real, -slope.imag, -(slope * arms.conj()).imag] if across else []
        design = np.vstack([level, *moves])
        weighted = design * weights
        normal = weighted @ design.T
        normal[3, 3] += _LEAST_GROUND * normal[0, 0]
        pull = weighted @ residuals
        pull[3] -= _LEAST_GROUND * normal[0, 0] * plane[3]
        # Damping leaves alone whatever the scene cannot determine, such as a shift along a dyke.
        step = np.linalg.solve(normal + np.eye(len(normal)) * (1e-6 * normal[0, 0] + 1e-9), pull)
        plane += step[:4]
        if across:
            shift, turn = shift + complex(step[4], step[5]), turn + step[6] / radius_m
        if np.abs(step).max() < 2e-3 * cell_m:
            break
    moved = sample.correction.then(shift, turn, middle)
    east, north = (float(rise / radius_m) for rise in plane[1:3])
    up = float(plane[0] - east * middle.real - north * middle.imag)
    return replace(moved, shift_m=(*moved.shift_m[:2], up), tilt=(east, north))


def _weights(
    residuals: np.ndarray, old_slope: np.ndarray, new_slope: np.ndarray, cell_m: float
) -> np.ndarray:
    """Tukey weights over each point's variance, which has a part in height and a part in position.

    With one scale for both, level ground would set it at a centimetre and every wall would be an outlier.
    """
    old, new = np.abs(old_slope) ** 2, np.abs(new_slope) ** 2
    power = (old + new) / 2
    # Where the slopes differ, the two dates are not looking at one surface.
    alike = np.maximum(1 - np.abs(old_slope - new_slope) ** 2 / (2 * power + _STEEP**2), 0) ** 4
    slope, gaps = np.sqrt(power[::3]), np.abs(residuals[::3])
    near = (gaps < edges.WALL_M + 2 * cell_m * slope) & (alike[::3] > 0.2)
    level, steep = near & (slope <= _STEEP), near & (slope > 2 * _STEEP)
    in_height = max(deviation(gaps[level if level.any() else near]), _LEAST_NOISE_M)
    in_position = max(deviation(gaps[steep] / slope[steep]), _LEAST_NOISE_CELLS * cell_m)
    variance = in_height**2 + in_position**2 * power
    return alike * tukey(residuals / np.sqrt(variance)) / variance


def _first_plane(
    sample: Sample, fitted: np.ndarray, old: np.ndarray, new: np.ndarray
) -> tuple[float, complex]:
    """The height offset and tilt of the unchanged surface, even if that is the smaller part."""
    gaps = np.where(fitted, sample.before.values - sample.after.values, np.nan)
    rises = []
    for lagged in (gaps[:, ::3, _LAG:] - gaps[:, ::3, :-_LAG], gaps[:, _LAG:, ::3] - gaps[:, :-_LAG, ::3]):
        small = lagged[np.abs(lagged) < edges.WALL_M]
        rises.append(float(np.median(small)) / _LAG if small.size else 0.0)
    inverse = ~sample.scene.axes
    cells = thinned(fitted, _POINTS)
    places, values = sample.places(cells), gaps.ravel()[cells].astype(np.float64)
    # Ground whose detail shows in both dates is the same ground; a new hall's roof has none in common.
    one, other = (np.nan_to_num(date.reshape(-1, 3)[cells, 1:]) for date in (old, new))
    power = np.sum(one**2 + other**2, axis=1) + (_STEEP * sample.scene.grid.cell_m) ** 2
    votes = 1 + 8 * np.maximum(np.sum(one * other, axis=1) / power, 0)
    tilt = rises[0] * complex(inverse.a, inverse.b) + rises[1] * complex(inverse.d, inverse.e)
    modes = [(*_mode(values - (places * slope.conjugate()).real, votes), slope) for slope in (0j, tilt)]
    _, up, tilt = max(modes, key=lambda mode: mode[0])
    return up, tilt


def _mode(values: np.ndarray, votes: np.ndarray) -> tuple[float, float]:
    """The metre-wide band with the most votes: their number, and its median."""
    order = np.argsort(values, kind="stable")
    values, totals = values[order], np.r_[0, np.cumsum(votes[order])]
    ends = np.searchsorted(values, values + 1.0)
    counts = (totals[ends] - totals[:-1]) * np.where(np.abs(values + 0.5) < 1, _SAME_DATUM_ODDS, 1)
    best = int(counts.argmax())
    return float(counts[best]), float(values[(best + ends[best]) // 2])
