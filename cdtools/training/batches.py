"""Windows as batches of network inputs and targets."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np

from cdtools.core import features
from cdtools.core.config import Config
from cdtools.core.depth import Prior
from cdtools.core.features import Sample
from cdtools.evaluation import metrics
from cdtools.kinds import CHANGED, UNKNOWN, Kind, is_change
from cdtools.stages.roofs import with_roofs
from cdtools.training.augment import augment
from cdtools.training.windows import Windows

Batch = tuple[Sample, Sample]

_MOVED_M, _ORDINARY_CELLS = 1.5, 1600
_VALIDATION_CELLS = 600 * 128**2
# A network that knows only two kinds sees any rise as new and any fall as demolished.
_NEAREST_KIND = {Kind.RAISED: Kind.NEW, Kind.LOWERED: Kind.DEMOLISHED}


@dataclass
class Batches:
    """Batch number `step` depends only on the seed, the rank and the step, so a run can resume anywhere."""

    windows: Windows
    config: Config
    size: int
    prior: Prior | None = None
    seed: int = 0
    rank: int = 0

    @property
    def _margin(self) -> int:
        """The ground filter needs cells beyond the window."""
        return features.GROUND_WINDOW_CELLS // 2 if any(name.endswith("dsm") for name in self.windows.layers) else 0

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self.seed, self.rank, step])
        drawn = (self.windows.random(rng, self.config.tile_cells, self._margin) for _ in range(self.size))
        inputs, targets = self._batch([augment(rng, sample, self.config) for sample in drawn])
        return inputs | {"keep": features.dropout_masks(rng, self.size)}, targets

    def fixed(self) -> Iterable[Batch]:
        """The same windows every time, as they are."""
        side = self.config.tile_cells
        windows = self.windows.regular(side, self._margin, max(1, _VALIDATION_CELLS // side**2))
        while chunk := list(islice(windows, self.size)):
            yield self._batch(chunk)

    def _batch(self, samples: list[Sample]) -> Batch:
        config, core = self.config, slice(self._margin, self._margin + self.config.tile_cells)

        def stacked(arrays: list[Sample]) -> Sample:
            return {name: np.stack([each[name][..., core, core] for each in arrays]) for name in arrays[0]}

        inputs = stacked(
            [features.prepare(config, with_roofs(each, config.cell_m) if config.roofs else each) for each in samples]
        )
        if config.depth:
            cropped = stacked(samples)
            depths = self.prior(cropped["after_image"]) if self.prior else cropped["depth"]
            inputs["depth"] = np.stack([features.scaled_depth(depth) for depth in depths])
        return inputs, stacked([_targets(config, each) for each in samples])


def counted(outputs: Sample, targets: Sample) -> metrics.Counts:
    """Hits and misses of a network's logits against a batch's targets."""
    true = np.where(targets["known"] > 0, (targets["changed"] > 0) * CHANGED, UNKNOWN)
    return metrics.count_cells((outputs["change"] > 0) * CHANGED, true)


def _targets(config: Config, sample: Sample) -> Sample:
    labels = sample["labels"]
    known = features.known(config, sample) & (labels != UNKNOWN)
    if not config.has_any_dsm:  # an image does not show that a roof has moved
        known &= ~np.isin(labels, list(_NEAREST_KIND))
    changed = is_change(labels) & known
    index = np.full(256, -1)
    for code in Kind:
        if (taught := code if code in config.kinds else _NEAREST_KIND.get(code)) in config.kinds:
            index[code] = config.kinds.index(taught)
    targets = {
        "changed": changed.astype(np.float32),
        "known": known.astype(np.float32),
        "kind": np.where(known, index[labels], -1),
    }
    if config.has_heights:
        targets["known"] *= _emphasis(changed, sample["after_dsm"] - sample["before_dsm"])
    if config.arch in ("dpg-cd", "height-from-image"):
        missing = np.full(labels.shape, np.nan, np.float32)
        before, after = sample.get("before_dsm", missing), sample.get("after_dsm")
        rise = sample.get("height_change", missing if after is None else (after - before) * changed)
        surface = features.above_ground(before) + rise if after is None else features.above_ground(after)
        targets |= {
            name: np.where(known, values, missing)
            for name, values in (("height_change", rise), ("after_height", surface))
        }
    return {name: array[None] for name, array in targets.items()}


def _emphasis(changed: np.ndarray, rise: np.ndarray) -> np.ndarray:
    """More weight on small patches that moved, buildings or not: each is one decision, however few its cells."""
    moved = cv2.morphologyEx((np.abs(rise) > _MOVED_M).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    weights = np.ones(changed.shape, np.float32)
    for mask in (moved & ~changed, changed.view(np.uint8)):
        _, labels, stats, _ = cv2.connectedComponentsWithStats(mask)
        by_size = np.clip(np.sqrt(_ORDINARY_CELLS / np.maximum(stats[:, cv2.CC_STAT_AREA], 1)), 0.5, 4)
        np.copyto(weights, by_size.astype(np.float32)[labels], where=labels > 0)
    return weights
