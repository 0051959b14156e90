"""How high a changed building stood at each date, measured on the DSMs around it."""

import math

import cv2
import numpy as np

from cdtools.core.features import Sample
from cdtools.core.terrain import POOL, coarse_ground
from cdtools.kinds import Kind
from cdtools.stages.regions import Region
from cdtools.survey.blocks import Block
from cdtools.survey.grid import Grid

GROUND_WINDOW_M = 48.0
_WALL_REACH_M = 2.5
_STANDING_M = 2.0
_SMOOTH_M = 0.25


def margin_cells(grid: Grid) -> int:
    """A multiple of the ground filter's step, so that every block sees the same ground."""
    return POOL * math.ceil(grid.cells(GROUND_WINDOW_M) / POOL)


def measure(
    sample: Sample, marked: np.ndarray, block: Block, rows: np.ndarray, cols: np.ndarray
) -> dict[str, np.ndarray]:
    """Values to sum over regions. `sample` and the mask `marked` include the block's margin."""
    before, after = sample["before_dsm"], sample["after_dsm"]
    width = before.shape[1]
    rows, cols = rows + block.margin, cols + block.margin
    cells = rows * width + cols
    lower = np.fmin(before, after)
    ground = coarse_ground(lower, block.grid.cells(GROUND_WINDOW_M))[rows // POOL, cols // POOL]
    reach = np.ones((2 * block.grid.cells(_WALL_REACH_M) + 1,) * 2, np.uint8)
    foot = cv2.erode(cv2.patchNaNs(lower, 1e9), reach).ravel()[cells]
    # Edge cells are part wall and part roof, so heights come from the cells inside them.
    inner = cv2.erode(marked.view(np.uint8), np.ones((3, 3), np.uint8)).ravel()[cells] > 0
    around = cells + np.array([0, -1, 1, -width, width])[:, None]
    old, new = before.ravel()[around], after.ravel()[around]
    top = np.where(new[0] > old[0], new, old)
    bend = np.abs(top[0] - top[1:].mean(axis=0))
    old, new = old[0], new[0]
    known = ~np.isnan(old + new + ground)
    low = np.minimum(old, new)
    # Under a roof wider than the ground filter only the walls show how high it stands.
    at_wall = known & ~inner & (low - foot > _STANDING_M)
    values = {"rim": known & ~inner, "walls": at_wall, "wall height": np.where(at_wall, low - foot, 0)}
    for name, counted in (("inner", known & inner), ("any", known)):
        values |= {
            name: counted,
            f"{name} before": np.where(counted, old - ground, 0),
            f"{name} after": np.where(counted, new - ground, 0),
        }
    return values | {"smooth": np.nan_to_num(np.exp(-bend / _SMOOTH_M))}


def above_ground(region: Region) -> tuple[float, float]:
    """The mean height of a region's surface before and after; NaN if it was not measured."""
    cells = "inner" if region.total("inner") else "any"
    before, after = (region.mean(f"{cells} {date}", cells) for date in ("before", "after"))
    if min(before, after) < _STANDING_M and region.total("walls") > 0.5 * region.total("rim"):
        hidden = region.mean("wall height", "walls") - min(before, after)
        return before + hidden, after + hidden
    return before, after


def stood_at_both_dates(region: Region) -> bool:
    return min(above_ground(region)) >= _STANDING_M


def building_heights(region: Region, kind: Kind) -> tuple[float, float]:
    """As `above_ground`, but zero for the date with no building, whatever grew or lay there."""
    before, after = above_ground(region)
    if kind not in (Kind.NEW, Kind.DEMOLISHED) or before != before:
        return before, after
    roof, other = (after, before) if kind == Kind.NEW else (before, after)
    height = roof - other if other < _STANDING_M else roof  # bare earth is the best measure of the ground
    return (0.0, height) if kind == Kind.NEW else (height, 0.0)
