"""Two surveys of one place."""

from dataclasses import dataclass, replace
from typing import TypeVar

from cdtools.errors import InputError, RegistrationError
from cdtools.messages import warn
from cdtools.settings import PathArg, Reading
from cdtools.survey import gdal, roles
from cdtools.survey.aoi import Aoi
from cdtools.survey.clouds import Cloud, CloudImage
from cdtools.survey.discovery import Survey, open_survey
from cdtools.survey.grid import Grid, on_earth
from cdtools.survey.layer import Dsm, Layer

AnyLayer = TypeVar("AnyLayer", bound=Layer)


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
        """Where results go: BEFORE's grid, cropped to any area of interest, or to AFTER if that covers under half."""
        whole = self.before.main.grid
        shared = self.overlap()
        if self.aoi:
            return self._cropped(shared)
        return shared if 2 * shared.width * shared.height < whole.width * whole.height else whole

    @property
    def aoi(self) -> Aoi | None:
        """AFTER carries it: what is unknown at one date is unknown."""
        return self.after.main.aoi

    def within(self, path: PathArg | None) -> "Pair":
        """The pair compared only inside the polygons of a vector file, as well as any area that it has."""
        if not path:
            return self
        aoi = Aoi.read(path, self.before.main.grid)
        pair = Pair(self.before, self.after.within(self.aoi.narrowed(aoi) if self.aoi else aoi))
        pair._cropped(self.before.main.grid)
        return pair

    def _cropped(self, grid: Grid) -> Grid:
        assert self.aoi
        if part := self.aoi.crop(grid):
            return part
        raise InputError(
            f"{self.aoi.path} lies outside the ground that {self.before.main.name} and {self.after.main.name} share. "
            "Check the CRS that each declares."
        )

    @property
    def registered(self) -> bool:
        """Whether AFTER is corrected as it is read, or was written by `register`."""
        return bool(self.after.main.correction or self.after.main.surveyed_cell_m)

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
        date, image = ("after", self.after.main) if self.before.dsm else ("before", self.before.main)
        remedy = f" If it holds heights, name it with --{date}-dsm." * (image.sources[0].count == 1)
        raise InputError(
            f"{image.name} is an orthophoto, but {needed_by} needs a DSM or a point cloud for each date.{remedy}"
        )

    def require_comparable(self) -> None:
        placed = {layer.grid.georeferenced: layer for layer in self.layers.values()}
        if len(placed) > 1:
            raise InputError(
                f"{placed[False].name} has no georeferencing, so it cannot be laid over {placed[True].name}. "
                "Give it a world file."
            )


def open_pair(before: PathArg, after: PathArg, reading: Reading = Reading()) -> Pair:
    old, new = open_survey(before, "before", reading), open_survey(after, "after", reading)
    pair = Pair(old, new)
    pair.require_comparable()
    if old.dsm and new.dsm:
        _require_surfaces(old.dsm, new.dsm, reading)
        pair = Pair(_without_a_useless_image(old), _without_a_useless_image(new))
    return _in_a_known_crs(pair).within(reading.aoi)


def _require_surfaces(before: Dsm, after: Dsm, reading: Reading) -> None:
    """A lone raster without walls is a terrain model if it is called a DEM. Otherwise it may be a green field."""
    for date, dsm, other in (("before", before, after), ("after", after, before)):
        if isinstance(dsm, Cloud) or isinstance(other, Cloud) or len(dsm.paths) > 1 or getattr(reading, f"{date}_dsm"):
            continue
        if roles.looks_like_terrain(dsm.sources[0], other.sources[0]):
            finding = f"{dsm.name} shows no buildings or trees, and {other.name} shows many"
            if "dem" in roles.words(dsm.name):
                raise InputError(
                    f"{finding}: it seems to be a terrain model. If it is a DSM, name it with --{date}-dsm."
                )
            warn(f"{finding}. If it is a terrain model, every building will seem to have changed.")


def _without_a_useless_image(survey: Survey) -> Survey:
    """Two DSMs are enough, so an orthophoto that cannot be used does not stop the job."""
    try:
        if survey.ortho and survey.ortho.colours and not survey.main.grid.overlap(survey.ortho.grid):
            raise InputError(f"{survey.ortho.name} does not overlap {survey.main.name}.")
    except InputError as error:
        warn(f"{error} Going on without it.")
        return Survey(survey.dsm)
    return survey


def _in_a_known_crs(pair: Pair) -> Pair:
    """Layers that declare no CRS take that of another layer, if it too is in metres."""
    layers = pair.layers.values()
    lacking = next((layer for layer in layers if layer.grid.georeferenced and not layer.grid.crs), None)
    known = next((layer for layer in layers if on_earth(layer.grid.crs)), None)
    if not (lacking and known and (crs := known.grid.crs)):
        return pair
    if not crs.is_projected or crs.linear_units_factor[1] != 1:
        raise InputError(
            f"{lacking.name} declares no CRS, and that of {known.name} is not in metres. "
            "Name it with --before-crs or --after-crs."
        )

    def placed(layer: AnyLayer | None) -> AnyLayer | None:
        return replace(layer, crs=crs.to_string()) if layer and not layer.grid.crs else layer

    def placed_survey(survey: Survey) -> Survey:
        if not isinstance(survey.ortho, CloudImage):
            return Survey(placed(survey.dsm), placed(survey.ortho))
        cloud = placed(survey.ortho.cloud)
        return Survey(cloud if survey.dsm is survey.ortho.cloud else placed(survey.dsm), cloud.image if cloud else None)

    return Pair(placed_survey(pair.before), placed_survey(pair.after))
