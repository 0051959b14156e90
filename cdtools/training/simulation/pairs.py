"""`simulate`: a folder of labelled pairs that `train`, `detect` and `eval` take as they are."""

import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
from affine import Affine
from rasterio.crs import CRS

from cdtools.errors import UsageError
from cdtools.kinds import UNKNOWN, Kind
from cdtools.settings import PathArg, Reading, Simulation, Writing
from cdtools.survey import gdal, geotiff, lineage
from cdtools.survey.bands import COLOURS
from cdtools.survey.blocks import run_each
from cdtools.survey.grid import Grid
from cdtools.survey.job import Job, destination, running
from cdtools.training.simulation import camera, collage, sensors, town, works
from cdtools.training.simulation.noise import Rng
from cdtools.training.simulation.photos import Album
from cdtools.training.simulation.sites import Site, open_sites
from cdtools.training.simulation.stock import Stock
from cdtools.training.simulation.world import CELL_M, World, truth

MAX_SIZE_M = 2048.0
_STOCK_WINDOWS, _STOCK_CELLS = 6, 512
# Generated towns lie in the North Sea, each on a plot of its own, so that none is taken for a real place.
_SEA_CRS, _SEA_CORNER = 32631, (400_000, 6_200_000)
_PLOTS_ACROSS = 90


@dataclass
class Scene:
    """One pair in memory. `after` is delivered off by minus `shift_m`, as a real survey would be."""

    grid: Grid
    labels: np.ndarray
    dsms: list[np.ndarray] = field(default_factory=list)
    images: list[np.ndarray] = field(default_factory=list)
    colours: tuple[str, ...] = COLOURS
    height_change: np.ndarray | None = None
    shift_m: tuple[float, ...] = (0.0, 0.0, 0.0)
    notes: dict[str, object] = field(default_factory=dict)


@running()
def simulate(
    output: PathArg,
    surfaces: Sequence[PathArg] = (),
    *,
    simulation: Simulation = Simulation(),
    reading: Reading = Reading(),
    writing: Writing = Writing(),
) -> Path:
    """Write `pair-0001` and so on in a folder, and return it. With `surfaces`, changes are planted in them."""
    if not 32 <= simulation.size_m <= MAX_SIZE_M:
        raise UsageError(f"--size must be from 32 to {MAX_SIZE_M:g} m.")
    if unknown := set(simulation.sensors) - set(sensors.SENSORS):
        raise UsageError(f"--sensor {unknown.pop()} is not one of {', '.join(sensors.SENSORS)}.")
    if simulation.footprints and not surfaces:
        raise UsageError("--footprints needs the survey that they belong to.")
    folder = destination(output, "pair", suffixes=()).parent
    places = [open_sites(path, simulation.footprints, reading) for path in surfaces]
    stock = _stock_of(places)
    # Beside surfaces, images only lend their roofs and ground to the rendered ones: a data set is of one kind.
    sites = [site for place in places for site in place]
    sites = [site for site in sites if site.survey.dsm] or sites
    weights = np.sqrt([site.grid.width * site.grid.height for site in sites])
    # Roofs and photos come from every site, so one digest of them all is among each pair's settings.
    stamps = [
        lineage.stamp(file)["crc32"]
        for place in places
        for site in place
        for file in site.files
        if not gdal.is_virtual(file)
    ]
    settings = asdict(replace(simulation, count=0, footprints=None)) | {
        "surfaces": [Path(path) for path in surfaces],
        "stock": zlib.crc32(repr([stamps, reading]).encode()),
    }

    def make(index: int) -> None:
        rng = np.random.default_rng([simulation.seed, index])
        planted = sites and rng.random() >= simulation.generated_share
        site = sites[rng.choice(len(sites), p=weights / weights.sum())] if planted else None
        pair = folder / f"pair-{index + 1:04d}"
        wanted = _targets(pair, site, simulation)
        stale = [path for path in targets(pair, heights=True, images=True) if path not in wanted]
        job = Job("simulate", wanted, writing, settings, files=site.files if site else (), unwanted=stale)
        if not job.is_done():
            plot = sea_grid(round(simulation.size_m / CELL_M), simulation.seed * 997 + index)
            if not site:
                write(job, _generated(rng, plot, stock, simulation))
            elif site.survey.dsm:
                write(job, _planted(rng, site, stock, simulation))
            else:
                write(job, _collaged(rng, site, plot, stock.album))

    for _ in run_each(list(range(simulation.count)), make, "simulating"):
        pass
    return folder


def sea_grid(cells: int, plot: int = 0) -> Grid:
    row, col = divmod(plot % _PLOTS_ACROSS**2, _PLOTS_ACROSS)
    corner = (_SEA_CORNER[0] + col * MAX_SIZE_M, _SEA_CORNER[1] - row * MAX_SIZE_M)
    return Grid(CRS.from_epsg(_SEA_CRS), Affine.translation(*corner) @ Affine.scale(CELL_M, -CELL_M), cells, cells)


def surveyed(
    rng: Rng, grid: Grid, dates: Sequence[World], by: Sequence[sensors.Sensor], images: bool, album: Album | None = None
) -> Scene:
    """Two dates of a world as sensors see them, with the truth. An `album` lends real ground and roofs to images."""
    dsms = [sensors.survey(rng, world, sensor) for world, sensor in zip(dates, by, strict=True)]
    labels = truth(*dates)
    old, new = (world.ground + world.heights(world.of("building")) for world in dates)
    labels[np.isnan(dsms[0] + dsms[1])] = Kind.UNKNOWN
    rise = np.where(labels == UNKNOWN, np.nan, (new - old) * (labels != Kind.UNCHANGED))
    shift_m = tuple(np.round(rng.uniform(-1, 1, 3) * (3, 3, 1), 3).tolist())
    photographs = list(map(camera.Camera(rng, grid.shape, album).photograph, dates)) if images else []
    notes: dict[str, object] = {"sensors": [f"{sensor.name}, {sensor.cell_m:.1f} m" for sensor in by]}
    return Scene(grid, labels, dsms, photographs, COLOURS, rise, shift_m, notes)


def write(job: Job, scene: Scene) -> None:
    pair, grid = job.targets[0].parent, scene.grid
    east, north, up = scene.shift_m
    off = replace(grid, transform=Affine.translation(-east / grid.unit_m[0], -north / grid.unit_m[1]) @ grid.transform)
    rasters = [("truth.tif", grid, geotiff.KINDS, scene.labels)]
    if scene.height_change is not None:
        rasters.append(("height-change.tif", grid, geotiff.DIFFERENCE, scene.height_change))
    for date, place, lift_m, dsm in zip(("before", "after"), (grid, off), (0, up), scene.dsms, strict=False):
        rasters.append((f"{date}/dsm.tif", place, geotiff.HEIGHTS, np.round((dsm - lift_m) * 128) / 128))
    style = geotiff.image_style(scene.colours, deep=False)
    for date, place, image in zip(("before", "after"), (grid, off), scene.images, strict=False):
        rasters.append((f"{date}/ortho.tif", place, style, geotiff.encode_image(image, style)))
    with job.outputs() as outputs:
        for name, place, style, values in rasters:
            with outputs.raster(pair / name, place, style) as file:
                file.write(values.reshape(-1, *grid.shape).astype(style.dtype))
        outputs.json(pair / "truth.json", {"shift_m": scene.shift_m} | scene.notes)


def targets(pair: Path, heights: bool, images: bool) -> list[Path]:
    names = ["truth.tif", "truth.json"]
    names += ["height-change.tif", "before/dsm.tif", "after/dsm.tif"] * heights
    names += ["before/ortho.tif", "after/ortho.tif"] * images
    return [pair / name for name in names]


def _targets(pair: Path, site: Site | None, simulation: Simulation) -> list[Path]:
    heights = not site or bool(site.survey.dsm)
    return targets(pair, heights, simulation.images or not heights)


def _generated(rng: Rng, grid: Grid, stock: Stock, simulation: Simulation) -> Scene:
    scene = _changed(rng, grid, town.town(rng, grid.shape, stock), stock, simulation)[0]
    scene.notes["origin"] = "simulated"
    return scene


def _planted(rng: Rng, site: Site, stock: Stock, simulation: Simulation) -> Scene:
    grid = site.window(rng, round(simulation.size_m / CELL_M))
    world = site.world(grid)
    scene, dates = _changed(rng, grid, world, stock, simulation)
    if (ortho := site.survey.ortho) and scene.images:  # the real image, but for what has changed in it
        real, bands = ortho.read_bands(grid), [COLOURS.index(colour) for colour in ortho.colours]
        kept = [(date.cover() == world.cover()) & (real[0] == real[0]) for date in dates]
        scene.images = [
            camera.weathered(rng, np.where(same, real, image[bands]))
            for same, image in zip(kept, scene.images, strict=True)
        ]
        scene.colours = ortho.colours
    scene.notes |= {"origin": "planted", "place": site.name}
    return scene


def _collaged(rng: Rng, site: Site, plot: Grid, album: Album) -> Scene:
    """A site that is on the map keeps its place. Loose tiles are laid side by side on a plot."""
    grid = site.window(rng, plot.width) if site.grid.georeferenced else plot
    first = site.photo(grid) if site.grid.georeferenced else album.mosaic(rng, grid.shape)
    *images, labels = collage.two_images(rng, first, album)
    notes: dict[str, object] = {"origin": "planted"} | ({"place": site.name} if site.grid.georeferenced else {})
    return Scene(grid, labels, images=images, colours=COLOURS[:3], notes=notes)


def _changed(rng: Rng, grid: Grid, world: World, stock: Stock, simulation: Simulation) -> tuple[Scene, Sequence[World]]:
    rate = simulation.changes_per_ha * rng.uniform(0.3, 1.7)
    dates = works.two_dates(rng, world, stock, rate)[:: rng.choice([1, -1])]
    chosen = dict.fromkeys(simulation.sensors, 1.0) or sensors.SENSORS
    return surveyed(rng, grid, dates, sensors.two_sensors(rng, chosen), simulation.images, stock.album), dates


def _stock_of(places: Sequence[Sequence[Site]]) -> Stock:
    """Roofs and crowns from the real surfaces, and photos from the real images, to plant anywhere."""
    rng, stock = np.random.default_rng(0), Stock()
    for place in places:
        photos = []
        for site in place:
            for _ in range(min(_STOCK_WINDOWS, -(-site.grid.width * site.grid.height // _STOCK_CELLS**2))):
                window = site.window(rng, _STOCK_CELLS)
                if site.survey.dsm:
                    stock.take_from(site.world(window))
                else:
                    photos.append(site.photo(window))
        stock.album.places += [photos] * bool(photos)
    return stock
