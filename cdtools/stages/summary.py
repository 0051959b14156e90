"""A result in figures: the content of `summary.json`, and of a report's head."""

import numpy as np

from cdtools.kinds import CHANGES
from cdtools.stages.changes import WorkList
from cdtools.stages.footprints import STATUS, STATUSES
from cdtools.survey.aoi import Aoi
from cdtools.survey.blocks import split
from cdtools.survey.grid import Grid
from cdtools.survey.records import Record


def summarised(changes: WorkList, whole: Grid, aoi: Aoi | None, compared_m2: float | None, model: str | None) -> Record:
    """`whole` is BEFORE's extent, and `compared_m2` how much of it both dates show, if that is known."""
    columns, whole_m2 = changes.columns, _wanted_cells(whole, aoi) * whole.cell_area_m2
    summary = _totals(changes) | {
        "kinds": {kind.label: _totals(changes.where(columns["kind"] == kind.label)) for kind in CHANGES},
        "compared_area_m2": compared_m2 and round(compared_m2, 1),
        "unknown_share": None if compared_m2 is None else round(max(0.0, 1 - compared_m2 / max(whole_m2, 1e-9)), 4),
        "coordinates": "map" if whole.georeferenced else "pixels",
        "model": model,
    }
    if STATUS in columns:
        summary[STATUS] = {status: int(np.sum(columns[STATUS] == status)) for status in STATUSES}
    return summary


def _wanted_cells(whole: Grid, aoi: Aoi | None) -> int:
    """Ground outside an area of interest was not asked for, so it does not count as unsurveyed."""
    part = aoi and aoi.crop(whole)
    if not (aoi and part):
        return whole.width * whole.height
    return sum(int(np.count_nonzero(~aoi.outside(block.grid))) for block in split(part))


def _totals(changes: WorkList) -> Record:
    areas, volumes = changes.columns["area_m2"], changes.columns["volume_change_m3"]
    unmeasured = volumes.size and np.isnan(volumes).all()
    return {
        "count": len(areas),
        "area_m2": round(float(np.nansum(areas)), 1),
        "volume_change_m3": None if unmeasured else round(float(np.nansum(volumes)), 1),
    }
