"""The fine fit of two DSMs: robust point-to-plane ICP for shift, turn, tilt and height offset.

DDDMNet's Eq. 7 sums squared distances between nearest points. Here a point's partner is the surface
above or below it, which needs no search, and the distance is taken along the normal.
"""

import math
from dataclasses import replace

import cv2
import numpy as np

from cdtools.register.ground import CHANGE_M, deviation, least_squares, trend, tukey
from cdtools.register.sample import Sample, thinned
from cdtools.survey.correction import Correction

_POINTS = 12_000  # on slopes, which fix the position, and half as many on the level, which fix the height
_STEEP = 0.3
_ITERATIONS = 25
_SETTLED_CELLS = 2e-3
_LEAST_NOISE_M, _LEAST_NOISE_CELLS = 0.005, 0.05
_LEAST_GROUND = 0.02  # with a smaller share than this, open ground does not set the height alone
_TURN_ERRORS = 8.0  # a turn is kept if it is this many standard errors; neighbours' errors are far from independent


def icp(sample: Sample, mask: np.ndarray, across: bool = True) -> Correction:
    """Refine a correction that is within a cell or two, on some cells. Unless `across`, in height only."""
    scene, start = sample.scene, sample.correction
    cell_m, old, new = scene.grid.cell_m, sample.before.surface, sample.after.surface
    steep = (cv2.magnitude(old[..., 1], old[..., 2]) > _STEEP * cell_m).reshape(sample.usable.shape)
    fitted = mask & sample.shared
    cells = np.concatenate([thinned(fitted & ~steep, _POINTS // 2), thinned(fitted & steep, _POINTS)])
    if not cells.size:
        return start
    places, target = sample.places(cells), old.reshape(-1, 3)[cells]
    rows, cols = np.divmod(cells, old.shape[1])
    middle = places.mean()
    radius_m = max(float(np.abs(places - middle).max()), cell_m)
    arms = (places - middle) / radius_m
    per_m = ~scene.axes
    to_slope = np.array([complex(per_m.a, per_m.b), complex(per_m.d, per_m.e)], np.complex64)
    old_slope = np.nan_to_num(target[:, 1] * to_slope[0] + target[:, 2] * to_slope[1])
    bend_m = replace(start, shift_m=(0.0, 0.0, 0.0), tilt=(0.0, 0.0)).lift_at(places)
    expected_m = start.lift_at(places) if start.bend_m else trend(sample)(places)

    # Trees grow and walls blur, so what is not open ground has a height offset of its own. One more
    # row, below the points', draws that offset towards zero.
    design = np.zeros((cells.size + 1, 7 if across else 4), order="F")
    design[:-1, :4] = np.transpose([np.ones(cells.size), arms.real, arms.imag, ~sample.open_ground.ravel()[cells]])
    design[-1, 3] = 1
    plane = least_squares(design[:-1, :3], expected_m - bend_m, np.ones(cells.size))[0]
    found = np.r_[plane, np.zeros(design.shape[1] - 3)]  # plane, that offset, shift, and turn at the rim
    for iteration in range(_ITERATIONS):
        at = scene.offsets(places - middle, *_movement(found, radius_m))
        maps = ((cols + at.real).astype(np.float32)[None], (rows + at.imag).astype(np.float32)[None])
        source = cv2.remap(new, *maps, cv2.INTER_LINEAR)[0]
        gaps = np.nan_to_num(target[:, 0] - source[:, 0], nan=1e6)
        new_slope = np.nan_to_num(source[:, 1] * to_slope[0] + source[:, 2] * to_slope[1])
        residuals = np.r_[gaps - bend_m, 0] - design[:, :4] @ found[:4]
        # A few walls may start further out than most, and must not be rejected before they have pulled.
        slack = max(_LEAST_NOISE_CELLS, 0.4 / 2**iteration)
        weights = _weights(residuals[:-1], gaps - expected_m, old_slope, new_slope, cell_m, slack)
        if across:
            slope = (old_slope + new_slope) / 2
            design[:-1, 4], design[:-1, 5], design[:-1, 6] = (-slope.real, -slope.imag, -(slope * arms.conj()).imag)
        step, covariance = least_squares(design, residuals, np.r_[weights, _LEAST_GROUND * weights.sum()])
        found += step
        if slack == _LEAST_NOISE_CELLS and np.abs(step).max() < _SETTLED_CELLS * cell_m:
            break
    if across:
        # A doubtful turn, as of one lone house, would be a large error far from it: solve again without.
        turn_m = found[6] + math.radians(start.rotation_deg) * radius_m
        if turn_m**2 < _TURN_ERRORS**2 * covariance[6, 6]:
            found -= covariance[6] / covariance[6, 6] * turn_m
    moved = start.then(*_movement(found, radius_m), middle)
    east, north = float(found[1] / radius_m), float(found[2] / radius_m)
    up = float(found[0] - east * middle.real - north * middle.imag)
    return replace(moved, shift_m=(*moved.shift_m[:2], up), tilt=(east, north))


def _movement(found: np.ndarray, radius_m: float) -> tuple[complex, float]:
    return (complex(found[4], found[5]), found[6] / radius_m) if found.size > 4 else (0j, 0.0)


def _weights(
    residuals: np.ndarray,
    changes: np.ndarray,
    old_slope: np.ndarray,
    new_slope: np.ndarray,
    cell_m: float,
    slack: float,
) -> np.ndarray:
    """Tukey weights over each point's variance, which has a part in height and a part in position.

    With one scale for both, level ground would set it at a centimetre and every wall would be an outlier.
    """
    power = (np.abs(old_slope) ** 2 + np.abs(new_slope) ** 2) / 2
    slope = np.sqrt(power)
    # Where the slopes or the heights differ, the two dates are not looking at one surface.
    alike = np.maximum(1 - np.abs(old_slope - new_slope) ** 2 / (2 * power + _STEEP**2), 0) ** 4
    alike *= np.abs(changes) < CHANGE_M + 3 * cell_m * slope
    near, some, some_slope = alike[::3] > 0.2, residuals[::3], slope[::3]
    level, steep = near & (some_slope <= _STEEP), near & (some_slope > 2 * _STEEP)
    in_height = max(deviation(some[level if level.any() else near]), _LEAST_NOISE_M)
    in_position = max(deviation(some[steep] / some_slope[steep]), slack * cell_m)
    variance = in_height**2 + in_position**2 * power
    return alike * tukey(residuals / np.sqrt(variance)) / variance
