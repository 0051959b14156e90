"""What a stage starts from: two surveys, or one file that an earlier stage wrote."""

import os
from dataclasses import replace

import numpy as np

from cdtools.errors import InputError, UsageError
from cdtools.messages import warn
from cdtools.settings import PathArg, Reading
from cdtools.survey import lineage
from cdtools.survey.classes import Classes
from cdtools.survey.discovery import warn_if_in_pixels
from cdtools.survey.pair import Pair, open_pair
from cdtools.survey.source import require_file

_OFFSET_M = 1.0


def pair_from(first: PathArg, second: PathArg | None, reading: Reading) -> Pair:
    if second is not None:
        return open_pair(first, second, reading)
    require_file(os.fspath(first))
    if replace(reading, cell_size_m=None, aoi=None) != Reading():
        raise UsageError(
            f"{first} already says how its surveys are read. Give those flags to the stage that takes BEFORE and AFTER."
        )
    pair = _recorded_pair(first)
    if not pair:
        raise InputError(
            f"{first} does not name two surveys, as the files of cdtools' stages do. Give BEFORE and AFTER."
        )
    return pair.within(reading.aoi)


def pair_behind(path: PathArg) -> Pair | None:
    """The surveys behind a file, for a stage that can do without them."""
    try:
        return _recorded_pair(path)
    except InputError as error:
        warn(f"{error} Going on without the surveys.")
        return None


def _recorded_pair(path: PathArg) -> Pair | None:
    found = lineage.of(os.fspath(path))
    return found.pair() if found else None


def open_classes(path: PathArg, reading: Reading) -> Classes:
    require_no_aoi(reading)
    classes = Classes((os.fspath(path),), nodata=reading.nodata, cell_size_m=reading.cell_size_m, bidx=reading.bidx)
    warn_if_in_pixels(classes)
    return classes


def require_no_aoi(reading: Reading) -> None:
    if reading.aoi:
        raise UsageError("An area of interest belongs to a pair. Give it to the stage that takes BEFORE and AFTER.")


class Coverage:
    """Watches blocks go by, to refuse a pair with no common ground and to notice one that is not aligned."""

    def __init__(self, pair: Pair) -> None:
        self._pair = pair
        self._offsets: list[float] = []
        self.known_cells = 0

    @staticmethod
    def offset_m(difference: np.ndarray) -> float:
        """The median of a thin sample of a block's height differences."""
        sample = difference[::8, ::8]
        sample = sample[sample == sample]
        return float(np.median(sample)) if sample.size else np.nan

    def add(self, known_cells: int, offset_m: float = np.nan) -> None:
        self.known_cells += known_cells
        if offset_m == offset_m:
            self._offsets.append(offset_m)

    def check(self) -> None:
        before, after = self._pair.before.main.name, self._pair.after.main.name
        if not self.known_cells:
            where = f" inside {self._pair.aoi.path}" if self._pair.aoi else ""
            raise InputError(f"No cell{where} has data in both {before} and {after}.")
        if not self._pair.registered and self._offsets and abs(offset := np.median(self._offsets)) > _OFFSET_M:
            warn(
                f"{after} lies {offset:+.1f} m off {before} in most places. If that is not real change, "
                "run `cdtools register` first."
            )
