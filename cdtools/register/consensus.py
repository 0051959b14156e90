"""Local matches of edges, one a patch, and the movement that most of them support."""

import math
from itertools import product

import cv2
import numpy as np

from cdtools.register import edges
from cdtools.register.sample import MARGIN, Sample
from cdtools.survey.correction import Correction, mapped

REACH = MARGIN - 2  # the outermost cells of a patch have no true gradient
_STEPS = np.array(list(product((0, -1, 1), repeat=3)))
_TURN_GAIN = 1.1  # a turn has a third more freedom to fit noise, so it must earn its place


def local_matches(sample: Sample, cells: np.ndarray) -> np.ndarray:
    """For each patch, the correlation (-1 to 1) of some of its cells with AFTER at every offset in reach."""
    shape = edges.fast_shape(cells.shape[1:])
    lags = np.ix_(*[np.arange(-REACH, REACH + 1)] * 2)
    matches = np.zeros((len(cells), 2 * REACH + 1, 2 * REACH + 1), np.float32)
    for match, old, new, mask in zip(matches, sample.before.edges, sample.after.edges, cells, strict=True):
        old, power = old * mask, np.abs(new) ** 2
        # AFTER's edges under the cells, or those that would slide under them if they are more.
        energy = float(np.vdot(old, old).real) * max(power.sum(where=mask), power.mean() * np.count_nonzero(mask))
        if energy > 1:
            surface = edges.correlation(edges.spectrum(new, shape), edges.spectrum(old, shape))
            match[:] = surface[lags] / math.sqrt(energy)
    return matches


def peaks(matches: np.ndarray) -> np.ndarray:
    """The best offset of each match, in cells."""
    rows, cols = np.unravel_index(matches.reshape(len(matches), -1).argmax(axis=1), matches.shape[1:])
    return cols - REACH + 1j * (rows - REACH)


def consensus(sample: Sample, cells: np.ndarray) -> Correction:
    """The shift and turn with the highest sum of correlations over some cells of all patches.

    Whole surfaces vote, not only their peaks, so patches too faint to match alone still count.
    """
    matches, places = local_matches(sample, cells), sample.centres
    if not matches.any():
        return sample.correction
    middle = places.mean()
    radius_m = max(np.abs(places - middle).max(), MARGIN * sample.scene.grid.cell_m)
    stacked = matches.reshape(-1, matches.shape[2])
    first_rows = np.arange(len(matches)) * matches.shape[1] + REACH

    def support(shifts: np.ndarray, turns: np.ndarray) -> np.ndarray:
        """Of shifts, each after a turn about the middle."""
        offsets = sample.scene.offsets(places - middle, shifts[:, None], turns[:, None])
        cols, rows = (offsets.real + REACH).astype(np.float32), (offsets.imag + first_rows).astype(np.float32)
        inside = np.maximum(np.abs(offsets.real), np.abs(offsets.imag)) < REACH - 1
        return (cv2.remap(stacked, cols, rows, cv2.INTER_LANCZOS4) * inside).sum(axis=1)

    def climb(shifts: np.ndarray, turns: np.ndarray, turning: bool) -> tuple[float, complex, float]:
        """From the best of some starts to the top of its hill."""
        for step_m in sample.scene.grid.cell_m * np.repeat(0.5 ** np.arange(7), 2):
            best = support(shifts, turns).argmax()
            shifts = shifts[best] + step_m * (_STEPS[:, 0] + 1j * _STEPS[:, 1])
            turns = turns[best] + turning * step_m / radius_m * _STEPS[:, 2]
        return float(support(shifts, turns)[0]), shifts[0], turns[0]

    arms = places - middle
    found = arms + mapped(sample.scene.axes, peaks(matches))
    lattice = mapped(sample.scene.axes, np.add.outer(*np.outer([1, 1j], np.arange(-REACH, REACH + 1))).ravel())
    straight = -math.radians(sample.correction.rotation_deg)
    level = climb(lattice, np.full(lattice.size, straight), turning=False)

    strongest = np.argsort(-matches.max(axis=(1, 2)), kind="stable")[:24]
    one, other = (strongest[index] for index in np.triu_indices(strongest.size, 1))
    turns = np.angle((arms[one] - arms[other]) * np.conj(found[one] - found[other]))
    shifts = (arms[one] + arms[other] - (found[one] + found[other]) * np.exp(1j * turns)) / 2
    turned = climb(np.r_[0, level[1], shifts], np.r_[0, straight, turns], turning=True)

    gain = 1.0 if sample.scene.heights else _TURN_GAIN
    _, shift, turn = turned if turned[0] > gain * level[0] else level
    return sample.correction.then(shift, turn, middle)
