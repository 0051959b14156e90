"""The unit of a survey's heights."""

import re

from rasterio.crs import CRS

from cdtools.errors import InputError

METRES = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937}
_SPELLINGS = {
    r"m|met(er|re)s?": 1.0,
    r"cm|centimet(er|re)s?": 0.01,
    r"mm|millimet(er|re)s?": 0.001,
    r"ft|f(oo|ee)t|international f(oo|ee)t": METRES["ft"],
    r"us.?(survey.)?(ft|f(oo|ee)t)|(ft|foot).?us": METRES["us-ft"],
}


def height_unit_m(name: str, given: str | None, declared: str | None, crs: CRS | None) -> float:
    """Metres in one unit of height: by the flag, else by the file, else by its CRS."""
    if given:
        return METRES[given]
    for spelling, metres in _SPELLINGS.items():
        if re.fullmatch(spelling, (declared or "").strip().lower()):
            return metres
    if crs is None:
        return 1.0
    if vertical := re.search(r'VERT_CS\[.*?UNIT\["[^"]*",([0-9.]+)', crs.wkt):
        return float(vertical[1])
    if crs.is_projected and crs.linear_units_factor[1] != 1:
        raise InputError(
            f"{name} is mapped in {crs.linear_units} units and does not say whether its heights are in feet "
            "or metres. Say which with --before-z-unit or --after-z-unit (m, ft or us-ft)."
        )
    return 1.0
