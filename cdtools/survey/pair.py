"""Two surveys of one place."""

from dataclasses import dataclass

from cdtools.errors import InputError, RegistrationError
from cdtools.settings import PathArg, Reading
from cdtools.survey import gdal
from cdtools.survey.discovery import Survey, open_survey
from cdtools.survey.grid import Grid
from cdtools.survey.layer import Dsm, Layer


@dataclass(frozen=True)
class Pair:
    before: Survey
    after: Survey

    @property
    def layers(self) -> dict[str, Layer]:
        """Every layer, under a name such as `before-dsm`."""
        dates = (("before", self.before), ("after", self.after))
        return {f"{date}-{role}": layer for date, survey in dates for role, layer in survey.layers.items()}

    @property
    def grid(self) -> Grid:
        """Where results go: BEFORE's grid, cropped to AFTER's extent if that is under half of it."""
        whole = self.before.main.grid
        shared = self.overlap()
        return shared if 2 * shared.width * shared.height < whole.width * whole.height else whole

    def overlap(self, reach_m: float = 0.0) -> Grid:
        """The part of BEFORE's grid within reach of AFTER, with AFTER's correction applied."""
        before, after = self.before.main, self.after.main
        with gdal.failing_as(RegistrationError, f"{after.name} and {before.name} do not overlap"):
            grid = after.correction.source_grid(before.grid) if after.correction else before.grid
            window = grid.clip(grid.cover(after.grid.padded(after.grid.cells(reach_m))))
            if window:
                return before.grid.window(window)
            gap_m = grid.gap_m(after.grid)
        gap = f"{gap_m / 1000:,.0f} km" if gap_m >= 10_000 else f"{gap_m:,.0f} m"
        declared = after.grid.crs and ":".join(after.grid.crs.to_authority() or ["a CRS without a code"])
        remedy = "If they show one place, widen the search with --max-shift. " if gap_m < 2000 else ""
        raise RegistrationError(
            f"{after.name} and {before.name} do not overlap (they lie {gap} apart). "
            f"{remedy}{after.name} declares {declared or 'no CRS'}; if that is wrong, pass --after-crs."
        )

    def dsms(self, needed_by: str) -> tuple[Dsm, Dsm]:
        if self.before.dsm and self.after.dsm:
            return self.before.dsm, self.after.dsm
        lacking = self.after if self.before.dsm else self.before
        raise InputError(
            f"{lacking.main.name} is an orthophoto, but {needed_by} needs a DSM or a point cloud for each date."
        )

    def require_comparable(self) -> None:
        placed = {layer.grid.georeferenced: layer for layer in self.layers.values()}
        if len(placed) > 1:
            raise InputError(
                f"{placed[False].name} has no georeferencing, so it cannot be laid over {placed[True].name}. "
                "Give it a world file."
            )


def open_pair(before: PathArg, after: PathArg, reading: Reading = Reading()) -> Pair:
    pair = Pair(open_survey(before, "before", reading), open_survey(after, "after", reading))
    pair.require_comparable()
    return pair
