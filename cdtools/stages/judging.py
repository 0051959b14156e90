"""A model's verdict on each block of a pair, and then on each whole region."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from rasterio.windows import Window

from cdtools.core import confidence
from cdtools.core.config import DSMS
from cdtools.core.features import Sample
from cdtools.kinds import CHANGED, CHANGES, is_change
from cdtools.stages import changes, heights, regions
from cdtools.stages import sample as samples
from cdtools.stages.changes import Finding
from cdtools.stages.inputs import Coverage
from cdtools.stages.models import RULES, Model
from cdtools.stages.network import near_candidates
from cdtools.survey.blocks import Block
from cdtools.survey.classes import Classes
from cdtools.survey.grid import Grid
from cdtools.survey.pair import Pair
from cdtools.survey.resample import warp

_VOTING_CELLS = 4
_LEAST_CONFIDENCE = 0.45  # F1 is greatest when the cut is at half of F1


@dataclass(frozen=True)
class Disturbance:
    """Spoils each window on purpose, to measure robustness. It may need layers that the model does not."""

    spoil: Callable[[Sample, Grid], Sample]
    layers: tuple[str, ...]


# Sees each block as it passes: the arrays that were read, their grid, and the patches that changed.
Watch = Callable[[Block, Sample, Grid, list[regions.Patch]], Any]


@dataclass
class Verdict:
    """One block: what is known, the patches that changed, and any rasters that were asked for."""

    known: np.ndarray
    patches: list[regions.Patch]
    offset_m: float
    rasters: Sample = field(default_factory=dict)
    watched: Any = None


@dataclass
class Judge:
    """Blocks are of `grid`, the grid on which regions are found. The model works on a lattice of its own cells."""

    pair: Pair
    model: Model
    min_area_m2: float
    candidates: Classes | None = None
    rasters: tuple[str, ...] = ()
    disturb: Disturbance | None = None
    watch: Watch | None = None

    @cached_property
    def grid(self) -> Grid:
        return changes.region_grid(self.pair.grid, self.min_area_m2)

    @cached_property
    def lattice(self) -> Grid:
        return self.grid if changes.near(self.grid, self.model.cell_m) else self.grid.with_cell(self.model.cell_m)

    @property
    def margin_cells(self) -> int:
        return heights.margin_cells(self.grid) if self._has_dsms else _VOTING_CELLS

    @property
    def block_scale(self) -> float:
        return min(1.5, self.lattice.cell_m / self.grid.cell_m)

    @property
    def _min_cells(self) -> float:
        return self.min_area_m2 / self.grid.cell_area_m2 * self.model.removes_specks

    @property
    def _has_dsms(self) -> bool:
        return bool(self.pair.before.dsm and self.pair.after.dsm)

    def block(self, block: Block) -> Verdict:
        window, core = self._window(block)
        work = self.lattice.window(window)
        # The model sees past an area of interest, whose edge would otherwise pass for the edge of a roof.
        aoi, pair = self.pair.aoi, Pair(self.pair.before, self.pair.after.within(None))
        if self.disturb:
            sample = self.disturb.spoil(samples.read(pair, self.model.layers + self.disturb.layers, work), work)
        else:
            sample = samples.read(pair, self.model.layers, work)
        wanted = np.zeros(work.shape, bool)
        wanted[core.toslices()] = True
        if self.candidates:
            wanted &= near_candidates(is_change(self.candidates.codes(work)))
        if aoi:
            wanted &= near_candidates(~aoi.outside(work))
        scene = np.s_[
            -window.row_off : self.lattice.height - window.row_off,
            -window.col_off : self.lattice.width - window.col_off,
        ]
        results = self.model.judge(sample, work, wanted, scene)

        results = {name: _on(block.grid, values, work) for name, values in results.items()}
        if aoi:
            results["probability"] = np.where(aoi.outside(block.grid), np.float32(np.nan), results["probability"])
        if not self._has_dsms:
            dsms = {}
        elif block.grid.offset_in(work) and set(DSMS) <= sample.keys():
            dsms = {name: np.ascontiguousarray(_on(block.grid, sample[name], work)) for name in DSMS}
        else:
            dsms = samples.read(pair, DSMS, block.grid)
        probability = block.crop(results["probability"])
        known = probability == probability
        rise = dsms["after_dsm"] - dsms["before_dsm"] if dsms else results.get("height_change")
        planes = results | ({} if rise is None else {"height_change": rise})
        rasters = {
            name: np.where(known, block.crop(planes[name]) if name in planes else 0, np.float32(np.nan))
            for name in self.rasters
        }
        offset_m = Coverage.offset_m(block.crop(planes["height_change"])) if dsms else np.nan
        patches = self._patches(block, planes, dsms)
        return Verdict(known, patches, offset_m, rasters, self.watch and self.watch(block, sample, work, patches))

    def findings(self, patches: list[regions.Patch]) -> list[Finding]:
        """Each region gets one kind, by the vote of its cells. Those that are likely to be wrong are left out."""
        findings = []
        for region in regions.join(patches, self._min_cells):
            standing = region.total("standing") > 0 if self.model.kinds else heights.stood_at_both_dates(region)
            if self.model.name == RULES:
                chance = changes.smoothness(region)
            else:
                chance = float(confidence.chance(self.model.calibration or confidence.UNFITTED, self.evidence(region)))
            if not chance < _LEAST_CONFIDENCE:
                findings.append(Finding(region, changes.settled(region, standing), chance))
        return findings

    def evidence(self, region: regions.Region) -> np.ndarray:
        before, after = heights.above_ground(region) if set(DSMS) <= set(self.model.layers) else (np.nan, np.nan)
        area_m2 = region.total("cells") * self.grid.cell_area_m2
        return confidence.evidence(region.mean("probability"), area_m2, after - before)

    def _window(self, block: Block) -> tuple[Window, Window]:
        """The model's window on its lattice, and the part of that which the block needs answers for.

        Windows start on fixed places on the map, so cropping a scene does not move a network's strides.
        """
        needed = self.lattice.cover(block.grid.padded(-block.margin))
        spare = max(self.model.margin_cells, block.margin if self.lattice is self.grid else 0)
        step, edge = self.model.step_cells, _VOTING_CELLS + 2
        origin = ~self.lattice.transform @ (0, 0)
        starts, lengths = [], []
        for start, length, zero in zip(needed.flatten()[:2], needed.flatten()[2:], origin, strict=True):
            first = start - spare - (start - spare - round(zero + 0.01)) % step
            starts.append(first)
            lengths.append(-(-(start + length + spare - first) // step) * step)
        core = Window(
            needed.col_off - starts[0] - edge,
            needed.row_off - starts[1] - edge,
            needed.width + 2 * edge,
            needed.height + 2 * edge,
        )
        return Window(*starts, *lengths), core

    def _patches(self, block: Block, planes: Sample, dsms: Sample) -> list[regions.Patch]:
        marked = planes["probability"] >= 0.5
        if not block.crop(marked).any():
            return []
        summed = {"probability": planes["probability"]}
        if self.model.kinds:
            upwards, summed["standing"] = _votes(marked, planes["kinds"], self.model.kinds)
            values = changes.by_direction(marked, upwards)
        elif dsms:
            values = changes.by_direction(marked, planes["height_change"])
        else:
            values = marked * CHANGED
        if not dsms and "height_change" in planes:
            summed |= {"estimated rise": planes["height_change"], "estimates": marked}

        def measure(rows: np.ndarray, cols: np.ndarray) -> Sample:
            picked = {name: block.crop(plane)[rows, cols] for name, plane in summed.items()}
            return picked | (heights.measure(dsms, marked, block, rows, cols) if dsms else {})

        return regions.find_patches(np.ascontiguousarray(block.crop(values)), block.window, measure, self._min_cells)


def _votes(marked: np.ndarray, logits: np.ndarray, kinds: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each marked cell's vote, from -1 to 1, that it went up, and that a building stood there at both dates."""
    rows, cols = np.divmod(np.flatnonzero(marked), marked.shape[1])
    picked = logits[:, rows, cols]
    odds = np.exp(picked - picked.max(axis=0))
    chance = dict(zip(kinds, odds / odds.sum(axis=0), strict=True))
    new, demolished, raised, lowered = (chance.get(kind, 0) for kind in CHANGES[:4])
    upwards, standing = np.zeros((2, *marked.shape), np.float32)
    upwards[rows, cols] = new + raised - demolished - lowered
    # Only near its edge can a network see whether a wide roof stood there before.
    square = (2 * _VOTING_CELLS + 1,) * 2
    near_edge = cv2.erode(marked.view(np.uint8), np.ones(square, np.uint8))[rows, cols] == 0
    standing[rows, cols] = (raised + lowered - new - demolished) * near_edge
    return cv2.blur(upwards, square), standing


def _on(grid: Grid, values: np.ndarray, source: Grid) -> np.ndarray:
    """An array of the model's window, on a block's grid."""
    if offset := grid.offset_in(source):
        return values[..., *Window(*offset, grid.width, grid.height).toslices()]
    return warp(values.reshape(-1, *source.shape), source, grid, "bilinear").reshape(*values.shape[:-2], *grid.shape)
