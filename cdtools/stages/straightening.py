"""Rings of cell edges into straight walls and, where they nearly are, right angles. All rings are done at once."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

_SNAP = math.radians(18)
_MIXER = np.int64(0x2545F4914F6CDD1D)  # any large odd number: it makes one key of a ring's number and a point
_DECIMALS = 6


@dataclass(frozen=True)
class Rings:
    """`points` are x + iy, ring after ring, none repeating its first. `owners` gives the ring of each."""

    points: np.ndarray
    owners: np.ndarray

    @classmethod
    def of(cls, rings: list[np.ndarray]) -> Self:
        return cls(np.concatenate(rings), np.repeat(np.arange(len(rings)), list(map(len, rings))))

    def only(self, kept: np.ndarray) -> Self:
        """Some rings, numbered afresh."""
        inside = kept[self.owners]
        return type(self)(self.points[inside], (kept.cumsum() - 1)[self.owners[inside]])

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.owners)

    @cached_property
    def starts(self) -> np.ndarray:
        return self.sizes.cumsum() - self.sizes

    @cached_property
    def local(self) -> np.ndarray:
        """From each ring's first point, since sums of map coordinates lose their last digits."""
        return self.points - self.points[self.starts][self.owners]

    @property
    def areas(self) -> np.ndarray:
        crossed = (self.local.conj() * self.local[_following(self.owners)]).imag
        return np.abs(np.bincount(self.owners, crossed)) / 2


@dataclass(frozen=True)
class _Lines:
    """Each is fitted to the stretch of a ring from `start` to `end`. `way` has length 1."""

    owners: np.ndarray
    middle: np.ndarray
    way: np.ndarray
    start: np.ndarray
    end: np.ndarray


def straightened(rings: Rings, tolerance_m: float) -> Rings:
    """A line is fitted to each side, with corners where they meet. A ring with too few sides stays as it is."""
    points, owners = _corners(_fitted(rings, *_sides(rings, tolerance_m), tolerance_m), tolerance_m)
    done = np.bincount(owners, minlength=len(rings.sizes)) >= 3
    points = points.round(_DECIMALS) + rings.points[rings.starts][owners]
    points = np.concatenate([points[done[owners]], rings.points[~done[rings.owners]]])
    owners = np.concatenate([owners[done[owners]], rings.owners[~done[rings.owners]]])
    order = owners.argsort(kind="stable")
    return Rings(points[order], owners[order])


def _sides(rings: Rings, tolerance_m: float) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the first and last point of each side."""
    exact = Rings(rings.local.astype(np.complex64), rings.owners)
    each = np.split(exact.points[:, None].view(np.float32), rings.starts[1:])
    rough = Rings.of([cv2.approxPolyDP(ring, tolerance_m, True).view(np.complex64).ravel() for ring in each])
    keys = (some.points.view(np.int64) + some.owners * _MIXER for some in (exact, rough))
    first = np.sort(np.intersect1d(*keys, return_indices=True)[1])
    owners = rings.owners[first]
    last = first[_following(owners)]
    long = np.abs(rings.local[last] - rings.local[first]) > 2.5 * tolerance_m
    # Short sides are rounded corners, if there are enough long ones.
    kept = (np.bincount(owners)[owners] >= 3) & (long | (np.bincount(owners, long)[owners] < 4))
    return first[kept], last[kept]


def _fitted(rings: Rings, first: np.ndarray, last: np.ndarray, tolerance_m: float) -> _Lines:
    owners, here, after = rings.owners[first], rings.local, rings.local[_following(rings.owners)]
    origin, size = rings.starts[owners], rings.sizes[owners]
    lengths = np.abs(after - here)
    # Running sums of length and of moment give the middle of any stretch. One may pass its ring's end.
    sums = np.pad(np.cumsum([lengths, lengths * (here + after) / 2], axis=1), ((0, 0), (1, 0)))
    lap = sums[:, origin + size] - sums[:, origin]

    def middle(start: np.ndarray, end: np.ndarray) -> np.ndarray:
        before, behind = (sums[:, origin + step % size] + lap * (step // size) for step in (start, end))
        run, moment = behind - before
        return moment / run

    start, end = first - origin, last - origin + size * (last < first)
    span = here[last] - here[first]
    chords = middle((start + end) // 2, end) - middle(start, (start + end + 1) // 2)
    chords = np.where(np.abs(chords) > 1e-4, chords, span)
    angle, votes = np.angle(chords), np.zeros(len(rings.sizes), complex)
    np.add.at(votes, owners, np.exp(4j * angle) * np.abs(chords) ** 3)
    off = (angle - np.angle(votes)[owners] / 4 + math.pi / 4) % (math.pi / 2) - math.pi / 4
    square = (np.abs(off) < _SNAP) & (np.abs(np.sin(off) * span) < 2 * tolerance_m)
    return _Lines(owners, middle(start, end), np.exp(1j * (angle - off * square)), here[first], here[last])


def _corners(lines: _Lines, tolerance_m: float) -> tuple[np.ndarray, np.ndarray]:
    """What joins each line to the next: the point where they meet, a step, or nothing if they are one."""
    following = _following(lines.owners)
    middles, ways = (np.array([each, each[following]]) for each in (lines.middle, lines.way))
    between = (lines.end + lines.start[following]) / 2
    cross = (ways[0].conj() * ways[1]).imag
    turns = np.abs(cross) > 0.2
    meeting = middles[0] + ways[0] * ((middles[1] - middles[0]).conj() * ways[1]).imag / np.where(turns, cross, 1)
    meets = turns & (np.abs(meeting - between) < 3 * tolerance_m)
    feet = middles + ways * ((between - middles) * ways.conj()).real
    steps = ~meets & (np.abs(feet[0] - feet[1]) > tolerance_m / 2)
    points = np.column_stack([np.select([meets, steps], [meeting, feet[0]], feet.mean(axis=0)), feet[1]])
    used = np.column_stack([meets | steps | (np.abs(ways[0] - ways[1]) >= 1e-6), steps])
    return points[used], lines.owners[used.nonzero()[0]]


def _following(owners: np.ndarray) -> np.ndarray:
    """The index of the next item of the same ring, which after its last is its first."""
    following = np.arange(1, len(owners) + 1)
    lasts = np.flatnonzero(np.diff(owners, append=-1))
    following[lasts] = np.flatnonzero(np.diff(owners, prepend=-1))
    return following
