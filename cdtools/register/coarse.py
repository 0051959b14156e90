"""Coarse hypotheses: where AFTER might belong, to a few cells. None is believed until it is checked."""

import cmath
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np
from affine import Affine

from cdtools.register import edges
from cdtools.register.scene import Scene, spread
from cdtools.survey.correction import Correction, mapped
from cdtools.survey.grid import Grid
from cdtools.survey.layer import Dsm, Layer

_CORE_CELLS = 1024
_CORES, _THOROUGH_CORES = 6, 2
_LARGEST_VIEW_CELLS = 1024
_USUAL_TURN_DEG, _WIDE_TURN_DEG = 2.5, 30.0
_RIVAL = 0.65  # a peak this share of the highest may be the true one, among rows of like houses
_RATIO = 0.8  # Lowe's test: a SIFT match must be this much nearer than the next


@dataclass(frozen=True)
class Hypothesis:
    """A correction that is good to a few cells within `core`."""

    method: str
    correction: Correction
    core: Grid


@dataclass(frozen=True)
class _View:
    """A core of BEFORE, and all of AFTER that could belong on it, on one coarse lattice."""

    scene: Scene
    core: Grid
    before_grid: Grid
    after_grid: Grid
    before: np.ndarray
    after: np.ndarray
    reach_m: float

    @property
    def middle(self) -> complex:
        return complex(*(self.scene.unmoved.to_local @ self.before_grid.centre))

    def hypothesis(self, method: str, source: complex, target: complex, turn: float) -> Hypothesis:
        """AFTER turned, with its point `source` put on `target`."""
        return Hypothesis(method, self.scene.unmoved.then(target - source, turn, source), self.core)


def hypotheses(scene: Scene) -> Iterator[list[Hypothesis]]:
    """Groups of rival hypotheses, the cheapest and likeliest first."""
    side = _CORE_CELLS + 2 * scene.grid.cells(scene.max_shift_m)
    pixels = 160 if scene.heights else 512
    views = filter(None, (_view(scene, scene.grid.window(core), pixels) for core in spread(scene.grid, side)))
    cores = []
    for view in islice(views, _CORES):
        cores.append(view.core)
        yield _phase_correlation(view, _USUAL_TURN_DEG)
    yield [Hypothesis("the files' positions", scene.unmoved, scene.grid)]
    for core in cores[:_THOROUGH_CORES]:
        if fine := _view(scene, core, 640):
            yield _sift_affine(fine)
        if rough := _view(scene, core, 160):
            yield _phase_correlation(rough, _WIDE_TURN_DEG)


def _view(scene: Scene, core: Grid, pixels: int) -> _View | None:
    """Read a core at about so many pixels across."""
    away_m = math.hypot(*(scene.unmoved.to_local @ core.centre))
    reach_m = scene.max_shift_m + away_m * math.radians(_USUAL_TURN_DEG)
    around = scene.covered(core.padded(core.cells(reach_m)), scene.unmoved)
    if around is None:
        return None
    smaller, larger = sorted(math.sqrt(grid.width * grid.height) for grid in (core, around))
    cell_m = core.cell_m * max(1, round(smaller / pixels), math.ceil(larger / _LARGEST_VIEW_CELLS))
    before_grid, after_grid = core.with_cell(cell_m), around.with_cell(cell_m)
    before = scene.before.read(before_grid, "bilinear")
    before[~scene.trusted(before_grid)] = np.nan
    if np.isnan(before).all() or np.isnan(after := scene.after.read(after_grid, "bilinear")).all():
        return None
    return _View(scene, core, before_grid, after_grid, before, after, reach_m)


def _phase_correlation(view: _View, turn_deg: float) -> list[Hypothesis]:
    """The shifts at which the two dates' edges agree best, over a range of turns."""
    scene, cell_m = view.scene, view.before_grid.cell_m
    old = scene.edges(scene.before, edges.smooth(view.before, 0.6), cell_m)
    new = scene.edges(scene.after, edges.smooth(view.after, 0.6), cell_m)
    to_before, to_after = scene.local(view.before_grid), scene.local(view.after_grid)
    # Room for BEFORE to slide through the whole reach without wrapping round onto AFTER.
    start = (~to_after @ to_before @ (0, 0))[::-1]
    reach = view.reach_m / cell_m + 2
    lags = [
        np.arange(max(math.floor(at - reach), 1 - n), min(math.ceil(at + reach), m - 1) + 1)
        for at, n, m in zip(start, old.shape, new.shape, strict=True)
    ]
    sides = zip(lags, old.shape, new.shape, strict=True)
    shape = edges.fast_shape(tuple(int(max(n + max(lag[-1], 0), m - min(lag[0], 0))) for lag, n, m in sides))
    after = edges.spectrum(new, shape)
    middle = view.middle
    about = Affine.translation(middle.real, middle.imag)
    handed = math.copysign(1, to_before.determinant) * (1 if scene.heights else 2)

    def scores(turn: float) -> np.ndarray:
        matrix = ~to_before @ about @ Affine.rotation(math.degrees(turn)) @ ~about @ to_before
        turned = cv2.warpAffine(
            old[..., None].view(np.float32),
            np.reshape(matrix[:6], (2, 3)),
            old.shape[::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        ).view(np.complex64)[..., 0]
        turned *= cmath.exp(-1j * handed * turn)
        surface = edges.correlation(after, edges.spectrum(turned, shape), whiten=True)[np.ix_(*lags)]
        return edges.smooth(surface, 0.6)  # so that a peak between two pixels is no lower

    step = min(4 / max(old.shape), math.radians(_USUAL_TURN_DEG))  # two pixels at the rim
    steps = round(math.radians(turn_deg) / step)
    turns = step * np.arange(-steps, steps + 1)
    best, best_turn = scores(turns[0]), np.full([lag.size for lag in lags], turns[0])
    for turn in turns[1:]:
        score = scores(turn)
        best_turn[score > best] = turn
        best = np.maximum(best, score)
    if best.max() <= 0:
        return []
    rows, cols = np.nonzero((best == cv2.dilate(best, np.ones((7, 7)))) & (best >= _RIVAL * best.max()))
    corners = mapped(to_after, lags[1][cols] + 1j * lags[0][rows])
    sources = corners + middle - complex(*(to_before @ (0, 0)))
    # The three highest, and the one that moves AFTER least.
    chosen = dict.fromkeys([*np.argsort(-best[rows, cols], kind="stable")[:3], np.abs(sources - middle).argmin()])
    return [view.hypothesis("phase correlation", sources[i], middle, best_turn[rows[i], cols[i]]) for i in chosen]


def _sift_affine(view: _View) -> list[Hypothesis]:
    """DDDMNet's coarse step: SIFT descriptors paired by Euclidean distance (Eq. 6), then an affine fit."""
    scene = view.scene
    sift = cv2.SIFT_create(nfeatures=3000, contrastThreshold=0.02, enable_precise_upscale=True)
    (old_points, old), (new_points, new) = (
        sift.detectAndCompute(_picture(layer, values, view.before_grid.cell_m), np.isfinite(values).view(np.uint8))
        for layer, values in ((scene.before, view.before), (scene.after, view.after))
    )
    if min(len(old_points), len(new_points)) < 4:
        return []
    nearest = cv2.BFMatcher(cv2.NORM_L2).knnMatch(new, old, k=2)
    matches = [first for first, second in nearest if first.distance < _RATIO * second.distance]
    if len(matches) < 4:
        return []
    sources = np.array([scene.local(view.after_grid) @ new_points[match.queryIdx].pt for match in matches])
    targets = np.array([scene.local(view.before_grid) @ old_points[match.trainIdx].pt for match in matches])
    affine, inliers = cv2.estimateAffine2D(sources, targets, ransacReprojThreshold=3 * view.before_grid.cell_m)
    # Both dates are in metres, so a fit that stretches one of them is a false one.
    if affine is None or not np.allclose(np.linalg.svd(affine[:, :2], compute_uv=False), 1, atol=0.15):
        return []
    turn = math.atan2(affine[1, 0] - affine[0, 1], affine[0, 0] + affine[1, 1])
    source, target = (complex(*points[inliers.ravel() > 0].mean(axis=0)) for points in (sources, targets))
    return [view.hypothesis("SIFT and affine", source, target, turn)]


def _picture(layer: Layer, values: np.ndarray, cell_m: float) -> np.ndarray:
    """Eight bits for SIFT: an image stretched, or a hillshade lit from above, which no turn alters."""
    if isinstance(layer, Dsm):
        across, down = edges.gradient(edges.smooth(values) / np.float32(cell_m))
        shade = 1 / np.sqrt(1 + across**2 + down**2)
    else:
        low, high = np.nanpercentile(values, (1, 99))
        shade = (values - low) / max(high - low, 1e-6)
    return (
        255 * np.nan_to_num(shade, nan=float(np.nanmedian(shade)) if np.isfinite(shade).any() else 0).clip(0, 1)
    ).astype(np.uint8)
