"""Settings and their defaults. The command line is built from these, so nothing heavy is imported here."""

from dataclasses import dataclass
from os import PathLike
from typing import Literal

PathArg = str | PathLike[str]
Device = Literal["auto", "cpu", "cuda", "mps"]
HeightUnit = Literal["m", "ft", "us-ft"]
Precision = Literal["auto", "fp32", "fp16", "int8"]
Normalization = Literal["none", "mean", "zscore"]

CELL_SIZE_M = 0.5
MIN_AREA_M2 = 10.0
RADIUS_M = 1.0
DROPOUT_PASSES = 30


@dataclass(frozen=True)
class Reading:
    """What the files cannot say for themselves, or say wrongly."""

    before_dsm: PathArg | None = None
    after_dsm: PathArg | None = None
    before_ortho: PathArg | None = None
    after_ortho: PathArg | None = None
    before_crs: str | None = None
    after_crs: str | None = None
    before_z_unit: HeightUnit | None = None
    after_z_unit: HeightUnit | None = None
    before_bands: str | None = None
    after_bands: str | None = None
    bands: str | None = None
    bidx: int | None = None
    nodata: float | None = None
    cell_size_m: float | None = None
    aoi: PathArg | None = None


@dataclass(frozen=True)
class Writing:
    overwrite: bool = False
    creation_options: tuple[str, ...] = ()
    cog: bool = False


@dataclass(frozen=True)
class Alignment:
    """How AFTER is fitted to BEFORE."""

    max_shift_m: float = 30.0
    stable: PathArg | None = None


@dataclass(frozen=True)
class Thresholds:
    """What makes a cell a candidate for change."""

    low_m: float = 2.0
    high_m: float = 10.0
    ndvi: float = 0.3


@dataclass(frozen=True)
class Prediction:
    """Which model decides, and how. With no `model`, the surveys' layers choose a shipped one."""

    model: PathArg | None = None
    device: Device = "auto"
    min_area_m2: float = MIN_AREA_M2
    flips: bool = False
    passes: int = 0  # of Monte Carlo dropout
    vegetation_filter: bool = False
    depth: PathArg | None = None
    all_tiles: bool = False
    precision: Precision = "auto"


@dataclass(frozen=True)
class Extras:
    """Rasters that `predict` writes on request. Uncertainty takes DROPOUT_PASSES unless `passes` is set."""

    probability: bool = False
    uncertainty: bool = False
    height: bool = False


@dataclass(frozen=True)
class Updating:
    """Which pairs of an archive are due. With no `baseline`, each survey is compared with the one before it."""

    baseline: str | None = None  # a date, or "first"
    settle_s: float = 10.0
    dry_run: bool = False


@dataclass(frozen=True)
class Scoring:
    min_area_m2: float = MIN_AREA_M2
    tolerance_m: float = 1.0  # how far a predicted boundary may lie from the true one
    bootstrap: bool = False
    height_truth: PathArg | None = None
    errors: PathArg | None = None


@dataclass(frozen=True)
class Simulation:
    count: int = 1
    size_m: float = 256.0
    seed: int = 0
    changes_per_ha: float = 3.0
    generated_share: float = 0.0  # where surfaces are given, the share of pairs still made from nothing
    sensors: tuple[str, ...] = ()
    images: bool = True
    footprints: PathArg | None = None


@dataclass(frozen=True)
class Network:
    """What to train. Anything left as None follows the architecture's recipe, or the model started from."""

    arch: str | None = None
    preset: str | None = None
    backbone: str | None = None
    pretrained: bool = True
    without: tuple[str, ...] = ()
    roofs: bool = False
    depth: PathArg | None = None
    window_m: float | None = None
    resolution_m: float | None = None
    start_from: PathArg | None = None


@dataclass(frozen=True)
class Training:
    minutes: float | None = None
    epochs: int | None = None
    seed: int = 0
    device: Device = "auto"
    loss: str | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    card: PathArg | None = None
