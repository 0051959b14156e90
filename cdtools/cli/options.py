"""Every option, defined once. A command takes whole settings, and each field becomes its flag."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from typing import Annotated, Any, get_args, get_origin

import typer

from cdtools.settings import Device, HeightUnit, Precision, Reading


@dataclass(frozen=True)
class Console:
    """How a command talks and runs."""

    null: bool = False
    quiet: bool = False
    verbose: bool = False
    threads: int | None = None
    jobs: int | None = None
    scheduler: str | None = None


class Only:
    """In an annotation: the fields of a setting that a command offers."""

    def __init__(self, *names: str) -> None:
        self.names = names


def _option(type_: Any, flags: str, metavar: str | None, help_: str, **limits: Any) -> Any:
    return Annotated[type_, typer.Option(*flags.split(), metavar=metavar, help=help_, **limits)]


def _switch(flags: str, help_: str) -> Any:
    return _option(bool, flags, None, help_, show_default=False)


def _for_each_date(field: str, type_: Any, metavar: str | None, help_: str) -> dict[str, Any]:
    flag = field.replace("_", "-")
    return {
        f"{date}_{field}": _option(type_, f"--{date}-{flag}", metavar, help_.format(date.upper()))
        for date in ("before", "after")
    }


_Text = str | None
_FLAGS: dict[str, Any] = {
    **_for_each_date("dsm", _Text, "PATH", "{}'s DSM or point cloud, where its folder has several."),
    **_for_each_date("ortho", _Text, "PATH", "{}'s orthophoto, where its folder has several."),
    **_for_each_date("crs", _Text, "CRS", "{}'s CRS, in place of what its files declare."),
    **_for_each_date("z_unit", HeightUnit | None, None, "The unit of {}'s heights."),
    **_for_each_date("bands", _Text, "NAMES", "As --bands, for {} alone."),
    "bands": _option(
        _Text,
        "--bands",
        "NAMES",
        "An orthophoto's bands: rgb, rgba, rgbn, bgrn, cir, or a list such as blue,green,red,rededge,nir.",
    ),
    "bidx": _option(int | None, "--bidx", "N", "The band to read from a DSM or a mask, from 1.", min=1),
    "nodata": _option(float | None, "--nodata", "VALUE", "The input's nodata value, in place of what it declares."),
    "cell_size_m": _option(
        float | None,
        "--cell-size",
        "METRES",
        "The cell size of inputs that have none: clouds, and images without georeferencing (0.5).",
        min=0.001,
    ),
    "aoi": _option(_Text, "--aoi", "PATH", "Compare only inside the polygons of this vector file."),
    "cog": _switch("--cog", "Write rasters as Cloud Optimized GeoTIFFs."),
    "precision": _option(Precision, "--precision", None, "The network's numbers. auto: int8 on a CPU, fp16 on a GPU."),
    "resolution_m": _option(
        float | None, "--resolution", "METRES", "The cell size at which the network sees surveys.", min=0.01
    ),
    "overwrite": _switch(
        "--overwrite", "Do the work again, and replace files that cdtools did not write or that were edited."
    ),
    "creation_options": _option(list[str], "--co", "KEY=VALUE", "A GeoTIFF creation option. May be repeated."),
    "max_shift_m": _option(float, "--max-shift", "METRES", "How far AFTER may lie from where it belongs.", min=0),
    "stable": _option(_Text, "--stable", "MASK", "A mask or polygons of the ground known not to have changed."),
    "low_m": _option(float, "--low", "METRES", "The least height change of a low-rise candidate."),
    "high_m": _option(float, "--high", "METRES", "The least height change of a high-rise candidate."),
    "ndvi": _option(float, "--ndvi", "VALUE", "Cells with a higher NDVI are vegetation.", min=-1, max=1),
    "model": _option(_Text, "--model", "MODEL", "height, fused, optical, a checkpoint, or rules."),
    "device": _option(Device, "--device", None, "Where the network runs."),
    "min_area_m2": _option(float, "--min-area", "M2", "The smallest change that counts, in square metres.", min=0),
    "flips": _switch("--flips", "Average over four flips. Four times the work."),
    "passes": _option(
        int,
        "--passes",
        "N",
        "Average this many passes of Monte Carlo dropout, and down-weight doubtful cells.",
        min=0,
        max=1000,
    ),
    "vegetation_filter": _switch(
        "--vegetation-filter", "Down-weight height changes where the image of the higher date shows plants."
    ),
    "depth": _option(
        _Text,
        "--depth",
        "SOURCE",
        "DPG-CD's prior: a raster, a height-from-image checkpoint, or a depth model's name or folder.",
    ),
    "all_tiles": _switch("--all-tiles", "Run the network even where no height changed."),
    "probability": _switch("--probability", "Also write probability.tif."),
    "uncertainty": _switch("--uncertainty", "Also write uncertainty.tif, the variance over 30 passes or --passes."),
    "height": _switch("--height", "Also write height-change.tif."),
    "tolerance_m": _option(
        float, "--tolerance", "METRES", "How far a boundary may be off and still count.", min=0, max=50
    ),
    "bootstrap": _switch("--bootstrap", "Add 95% intervals to the pooled scores."),
    "height_truth": _option(
        _Text, "--height-truth", "PATH", "True height changes, to score the height-change.tif beside each prediction."
    ),
    "errors": _option(_Text, "--errors", "PATH", "Write maps of hits, false alarms and misses to this file or folder."),
    "count": _option(int, "--count -n", "N", "How many pairs to make.", min=1),
    "size_m": _option(float, "--size", "METRES", "The side of each pair."),
    "seed": _option(int, "--seed", "N", "The same seed gives the same result.", min=0),
    "changes_per_ha": _option(float, "--changes", "N", "About how many building works a hectare.", min=0, max=100),
    "generated_share": _option(
        float, "--generated", "SHARE", "With surfaces, the share of pairs still made from nothing.", min=0, max=1
    ),
    "sensors": _option(
        list[str],
        "--sensor",
        "NAME",
        "lidar, sparse-lidar, drone, stereo; satellite only if named. May be repeated.",
    ),
    "images": _switch("--images/--no-images", "Whether to make orthophotos as well as DSMs."),
    "footprints": _option(_Text, "--footprints", "PATH", "Building footprints, as polygons or a mask."),
    "arch": _option(_Text, "--arch", "NAME", "dddmnet (the default), msdt-net, dpg-cd, tinycd or height-from-image."),
    "preset": _option(_Text, "--preset", "NAME", "For dddmnet: fast (the default) or paper."),
    "backbone": _option(_Text, "--backbone", "NAME", "A timm model, or plain."),
    "pretrained": _switch(
        "--pretrained/--no-pretrained", "Whether to fetch the backbone's ImageNet weights. On by default."
    ),
    "without": _option(
        list[str], "--without", "PART", "Leave out a module, a loss term, heights, images or nir. May be repeated."
    ),
    "roofs": _switch("--roofs", "Give the network each image's roof mask as well."),
    "window_m": _option(float | None, "--window", "METRES", "The side of the windows to train on.", min=1),
    "start_from": _option(_Text, "--from", "MODEL", "Fine-tune this shipped model or checkpoint."),
    "minutes": _option(float | None, "--minutes", "N", "Train this long (20 if --epochs is not given).", min=0.001),
    "epochs": _option(
        int | None, "--epochs", "N", "Train until the data's area has been drawn this many times.", min=1
    ),
    "loss": _option(_Text, "--loss", "NAME", "bce, bce-dice, fdub or dpg."),
    "batch_size": _option(int | None, "--batch-size", "N", "Windows a step, for each process.", min=2),
    "learning_rate": _option(float | None, "--learning-rate", "RATE", "The peak learning rate.", min=1e-9),
    "card": _option(_Text, "--card", "FILE", "A JSON object to store in the model's card: its data, terms and limits."),
    "null": _switch("--null -0", "End each printed path with NUL instead of a newline."),
    "quiet": _switch("--quiet -q", "Show errors only."),
    "verbose": _switch("--verbose -v", "Show notes, and the libraries' own messages."),
    "threads": _option(int | None, "--threads", "N", "How many cores to use. By default all, up to 8.", min=1),
    "jobs": _option(
        int | None, "--jobs -j", "N", "Run this many jobs at once, or this many blocks of a lone job.", min=1
    ),
    "scheduler": _option(
        _Text, "--scheduler", "ADDRESS", "Run the jobs, or the blocks of a lone job, on this Dask cluster."
    ),
    "baseline": _option(
        _Text,
        "--baseline",
        "DATE",
        "Compare later surveys with each site's last one up to this date, or with its earliest: first.",
    ),
    "settle_s": _option(
        float, "--settle", "SECONDS", "A survey counts as copied when nothing in it has changed for this long.", min=0
    ),
    "dry_run": _switch("--dry-run", "Print the pairs that are due, with a tab between the two, and write nothing."),
}

Output = Annotated[
    str | None, typer.Option("--output", "-o", metavar="PATH", help="A file, or a folder if it has no known suffix.")
]
RequiredOutput = Annotated[
    str, typer.Option("--output", "-o", metavar="PATH", help="A file, or a folder if it has no known suffix.")
]
Surveys = Annotated[
    list[str] | None,
    typer.Argument(metavar="[BEFORE AFTER]", help="Two surveys. With none, pairs are read from standard input."),
]
SurveysOrFile = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[FILE | BEFORE AFTER]",
        help="An earlier stage's file, or two surveys. With none, they are read from standard input.",
    ),
]
Files = Annotated[
    list[str] | None, typer.Argument(metavar="[FILE]...", help="With none, paths are read from standard input.")
]
Data = Annotated[
    str, typer.Argument(metavar="DATA", help="A folder of labelled pairs, or a public data set as downloaded.")
]
Footprints = Annotated[
    str | None, typer.Option("--footprints", metavar="PATH", help="A register of buildings to join the changes to.")
]
Register = Annotated[bool, typer.Option("--register/--no-register", help="Whether to align AFTER first.")]
OneRaster = Annotated[Reading, Only("bidx", "nodata", "cell_size_m")]
OneSurvey = Annotated[Reading, Only("before_crs", "before_z_unit", "bands", "bidx", "nodata", "cell_size_m")]
DataSet = Annotated[Reading, Only("before_z_unit", "after_z_unit", "bands", "nodata", "cell_size_m")]
OneJob = Annotated[Console, Only("null", "quiet", "verbose", "threads")]
Talking = Annotated[Console, Only("quiet", "verbose", "threads")]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """A command whose dataclass parameters are spread into their flags, and gathered again when it is called."""
    plain, flags, groups = [], [], {}
    for parameter in inspect.signature(command).parameters.values():
        type_, *marks = (
            get_args(parameter.annotation) if get_origin(parameter.annotation) is Annotated else [parameter.annotation]
        )
        if not is_dataclass(type_):
            plain.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
            continue
        offered = [field for field in fields(type_) if not marks or field.name in marks[0].names]
        groups[parameter.name] = type_, [field.name for field in offered]
        flags += [
            inspect.Parameter(field.name, parameter.KEYWORD_ONLY, default=field.default, annotation=_FLAGS[field.name])
            for field in offered
        ]

    @functools.wraps(command)
    def spread(**values: Any) -> None:
        for name, (setting, names) in groups.items():
            given = {field: values.pop(field) for field in names}
            values[name] = setting(
                **{field: tuple(v) if isinstance(v, list) else v for field, v in given.items() if v is not None}
            )  # type: ignore[operator]
        command(**values)

    spread.__signature__ = inspect.Signature(plain + flags)  # type: ignore[attr-defined]
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in plain + flags}
    return spread
