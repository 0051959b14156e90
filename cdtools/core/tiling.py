"""Running a network over a window of any size, with flips and Monte Carlo dropout on request."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, product

import cv2
import numpy as np

from cdtools.core import features, runtime
from cdtools.core.checkpoint import Checkpoint
from cdtools.core.features import Sample
from cdtools.settings import Precision

STRIDE = 16  # windows for a local network start and end on multiples of this
CONTEXT_CELLS = 32  # the least that a local network is shown around a wanted cell
_TILES_A_BATCH, _TILES_A_GPU_BATCH = 4, 64
_FAINT = 0.3
# DDDMNet, section 5.3: cells whose variance passes this are scaled by max(0.3, 1 - 2 variance).
DOUBTFUL_VARIANCE, _LEAST_WEIGHT = 0.15, 0.3

Box = tuple[slice, slice]


@dataclass(frozen=True)
class Inference:
    """Gives `probability`, perhaps `variance` and `height_change`, each (H, W); and logits `kinds` (K, H, W)."""

    checkpoint: Checkpoint
    device: str
    flips: bool = False
    passes: int = 0
    precision: Precision = "auto"

    def whole(self, inputs: Sample, wanted: np.ndarray, scene: Box) -> Sample:
        """For a local network: a few large windows that hold the wanted cells and their context."""
        boxes = _boxes(wanted, scene, as_one=self.device != "cpu")
        results: Sample = {"probability": np.zeros(wanted.shape, np.float32)}
        for box, own in boxes:
            found = self._averaged({name: array[None, :, *box] for name, array in inputs.items()})
            for name, values in found.items():
                if name not in results:
                    results[name] = np.zeros((*values.shape[1:-2], *wanted.shape), np.float32)
                if name == "kinds":  # read only where there is a change, and four planes are dear to copy whole
                    rows, cols = np.divmod(np.flatnonzero((found["probability"][0] > _FAINT) & own), values.shape[-1])
                    results[name][..., *box][:, rows, cols] = values[0][:, rows, cols]
                else:
                    np.copyto(results[name][box], values[0], where=own)
        return results

    def blended(
        self, inputs: Sample, wanted: np.ndarray, scene: Box, depth: Callable[[Box], np.ndarray] | None
    ) -> Sample:
        """For any other: tiles of the size that it was trained on, half a tile apart, faded into each other."""
        side = self.checkpoint.config.tile_cells
        fade = np.sin((np.arange(side, dtype=np.float32) + 0.5) * np.pi / side) ** 2
        fade = fade * fade[:, None]
        starts = (_starts(extent, length, side) for extent, length in zip(scene, wanted.shape, strict=True))
        tiles = (np.s_[row : row + side, col : col + side] for row, col in product(*starts))
        needed = (tile for tile in tiles if wanted[tile].any())
        weight = np.zeros(wanted.shape, np.float32)
        results: Sample = {"probability": weight.copy()}
        while chunk := list(islice(needed, _TILES_A_BATCH if self.device == "cpu" else _TILES_A_GPU_BATCH)):
            batch = {name: np.stack([array[:, *tile] for tile in chunk]) for name, array in inputs.items()}
            if depth:
                batch["depth"] = np.stack([features.scaled_depth(depth(tile)) for tile in chunk])
            for name, values in self._averaged(batch).items():
                if name not in results:
                    results[name] = np.zeros((*values.shape[1:-2], *wanted.shape), np.float32)
                for tile, value in zip(chunk, values, strict=True):
                    results[name][..., *tile] += value * fade
            for tile in chunk:
                weight[tile] += fade
        return {name: values / np.maximum(weight, 1e-20) for name, values in results.items()}

    def _averaged(self, batch: Sample) -> Sample:
        draws = self._draws(batch)
        totals, count = next(draws), 1
        for count, draw in enumerate(draws, 2):  # noqa: B007 (the last count is the one wanted)
            totals = {name: total + draw[name] for name, total in totals.items()}
        means = {name: total / count for name, total in totals.items()} if count > 1 else totals
        if self.passes:
            means["variance"] = np.maximum(means.pop("square") - means["probability"] ** 2, 0)
        return means

    def _draws(self, batch: Sample) -> Iterator[Sample]:
        run = runtime.runner(self.checkpoint, self.device, bool(self.passes), self.precision)
        size = len(next(iter(batch.values())))
        # The same masks in every block, so that they leave no seams and a rerun gives the same result.
        masks = features.dropout_masks(np.random.default_rng(0), self.passes) if self.passes else [None]
        for axes, keep in product([(), (-1,), (-2,), (-2, -1)] if self.flips else [()], masks):
            fed = {name: np.flip(array, axes) for name, array in batch.items()}
            outputs = run(fed if keep is None else fed | {"keep": np.tile(keep, (size, 1))})
            outputs = {name: np.flip(array, axes) for name, array in outputs.items()}
            draw = {"probability": features.probability(outputs["change"][:, 0])}
            if self.passes:
                draw["square"] = draw["probability"] ** 2
            if "kinds" in outputs:
                draw["kinds"] = outputs["kinds"]
            if "height_change" in outputs:
                draw["height_change"] = outputs["height_change"][:, 0]
            yield draw


def down_weighted(probability: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return np.where(
        variance > DOUBTFUL_VARIANCE, probability * np.maximum(_LEAST_WEIGHT, 1 - 2 * variance), probability
    )


def _starts(scene: slice, length: int, side: int) -> list[int]:
    """Tile starts on the window's lattice, pulled inside the scene: in training no tile hung over an edge."""
    last = max(scene.start, scene.stop - side)
    starts = {min(max(start, scene.start), last) for start in range(0, length - side + 1, side // 2)}
    return sorted(start for start in starts if 0 <= start <= length - side)


def _boxes(wanted: np.ndarray, scene: Box, as_one: bool) -> list[tuple[Box, np.ndarray | bool]]:
    """Windows around each cluster of wanted cells, and the cells that each answers for; or one for all, if cheaper.

    A GPU wants them `as_one`, of the same shape in every block: it plans its kernels anew for each shape.
    """
    height, width = (side // STRIDE for side in wanted.shape)
    squares = cv2.dilate(wanted.view(np.uint8), np.ones((STRIDE, STRIDE), np.uint8), anchor=(0, 0))[::STRIDE, ::STRIDE]
    reach = cv2.dilate(squares, np.ones((2 * CONTEXT_CELLS // STRIDE + 1,) * 2, np.uint8))
    inside = np.zeros((height, width), np.uint8)
    inside[tuple(slice(max(0, extent.start // STRIDE), -(-extent.stop // STRIDE)) for extent in scene)] = 1
    reach &= inside
    _, labels, stats, _ = cv2.connectedComponentsWithStats(reach)

    def box(col: int, row: int, across: int, down: int) -> Box:
        return np.s_[row * STRIDE : (row + down) * STRIDE, col * STRIDE : (col + across) * STRIDE]

    around_all = cv2.boundingRect(inside if as_one else reach)
    if len(stats) > 1 and (as_one or np.sum(stats[1:, 2] * stats[1:, 3]) >= 0.9 * around_all[2] * around_all[3]):
        return [(box(*around_all), True)]
    return [
        (
            box(col, row, across, down),
            (labels[row : row + down, col : col + across] == label).repeat(STRIDE, 0).repeat(STRIDE, 1),
        )
        for label, (col, row, across, down, _) in enumerate(stats.tolist())
        if label
    ]
