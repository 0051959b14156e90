"""The outcome of registration."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self

from cdtools.register.check import Check
from cdtools.survey.correction import Correction
from cdtools.survey.grid import Grid
from cdtools.survey.pair import Pair

Status = Literal["aligned", "unverified"]


@dataclass(frozen=True)
class Registration:
    """`correction` moves all of AFTER, unless its orthophoto has an `ortho_correction` of its own.

    Residuals are in metres between two DSMs. With an image they are 1 less the correlation of edges.
    """

    grid: Grid
    correction: Correction
    status: Status
    method: str
    residual_before: float | None = None
    residual_after: float | None = None
    residual_unit: str | None = None
    stable_share: float | None = None
    check: Check | None = None
    ortho_correction: Correction | None = None

    @classmethod
    def skipped(cls, pair: Pair) -> Self:
        """The files' own positions, unexamined."""
        shared = pair.overlap()
        return cls(shared, Correction(shared.centre, shared.unit_m), "unverified", "none")

    def apply(self, pair: Pair) -> Pair:
        """The pair with AFTER's layers corrected as they are read."""
        return replace(pair, after=pair.after.corrected(self.correction, self.ortho_correction))

    def to_json(self) -> dict[str, Any]:
        """The content of `registration.json`."""
        correction, check = self.correction, self.check
        to_file = self.grid.file_transform @ ~self.grid.transform
        content = {
            "status": self.status,
            "method": self.method,
            **self._movement(correction),
            "centre": to_file @ correction.centre,
            "tilt_m_per_km": [1000 * rise for rise in correction.tilt],
            "bend_range_m": correction.bend_range_m if correction.bend_m else None,
            "ortho": self.ortho_correction and self._movement(self.ortho_correction),
            "residual_before": self.residual_before,
            "residual_after": self.residual_after,
            "residual_unit": self.residual_unit,
            "stable_share": self.stable_share,
            "check": check and asdict(check),
        }
        return {key: _plain(value, 9 if key == "centre" else 5) for key, value in content.items()}

    def _movement(self, correction: Correction) -> dict[str, Any]:
        if self.grid.georeferenced:
            return {"shift_m": (*correction.shift_m[:2], correction.up_m), "rotation_deg": correction.rotation_deg}
        return {"shift_px": ~self.grid.to_metres @ correction.shift_m[:2], "rotation_deg": correction.rotation_deg}


def _plain(value: Any, digits: int) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item, digits) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, digits) for item in value]
    return round(float(value), digits) + 0.0 if isinstance(value, float) else value  # + 0.0 turns -0.0 to 0.0
