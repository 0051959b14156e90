"""The date in a folder's name."""

import os
import re
from datetime import datetime

from cdtools.errors import InputError

Date = tuple[int, ...]  # year, month, day, hour, minute and second, as far as the name gives them

_YEAR = r"(?<!\d)((?:19|20)\d\d)"
_TIME = r"(?:[T_ -]([01]\d|2[0-3])[:.h-]?([0-5]\d)(?:[:.-]?([0-5]\d))?(?![a-z]))?"
_DAY = re.compile(rf"{_YEAR}(?:[-_. ](\d\d?)[-_. ](\d\d?)(?![a-z])|(\d\d)(\d\d)){_TIME}(?!\d)")
_YEAR_NOT_FIRST = re.compile(r"(?<!\d)(?:[0-3]?\d([-_. ])[0-3]?\d\1(?:19|20)?\d\d|[0-3]\d[0-3]\d(?:19|20)\d\d)(?!\d)")
_MONTH = re.compile(rf"{_YEAR}[-_. ]?(\d\d)(?![\da-z])")  # not the 10 of `2025_10cm`
_YEAR_ALONE = re.compile(rf"{_YEAR}(?!\d)")
_SIX_DIGITS = re.compile(r"(?<!\d)\d{6}(?!\d)")


def date_of(path: str) -> Date | None:
    """The fullest date in a path's last part, or None. An InputError if it can be read in more than one way."""
    name = os.path.basename(path)
    found = _DAY.findall(name)
    if not found and not _YEAR_NOT_FIRST.search(name):
        found = _MONTH.findall(name) or [(year,) for year in _YEAR_ALONE.findall(name)]
        if not found and not _SIX_DIGITS.search(name):
            return None
    dates = {tuple(int(part) for part in parts if part) for parts in found}
    if len(dates) != 1 or not _exists(*dates):
        raise InputError(f"The date of {path} is ambiguous. Name it with one date, year first, such as 2025-03-01.")
    return dates.pop()


def label(date: Date) -> str:
    """As in ISO 8601, so that labels sort as their dates do."""
    parts = [f"{part:02}" for part in date]
    return "-".join(parts[:3]) + "T" * (len(parts) > 3) + "".join(parts[3:])


def _exists(date: Date) -> bool:
    try:
        datetime(*date, *(1,) * (3 - len(date)))  # type: ignore[arg-type]
    except ValueError:
        return False
    return True
