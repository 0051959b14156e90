"""Settings and their defaults. The command line is built from these, so nothing heavy is imported here."""

from dataclasses import dataclass
from os import PathLike
from typing import Literal

PathArg = str | PathLike[str]
Device = Literal["auto", "cpu", "cuda", "mps"]
HeightUnit = Literal["m", "ft", "us-ft"]
Normalization = Literal["none", "mean", "zscore"]

CELL_SIZE_M = 0.5
MIN_AREA_M2 = 10.0
RADIUS_M = 1.0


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


@dataclass(frozen=True)
class Writing:
    overwrite: bool = False
    creation_options: tuple[str, ...] = ()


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
    model: PathArg | None = None
    device: Device = "auto"
    min_area_m2: float = MIN_AREA_M2


@dataclass(frozen=True)
class Training:
    minutes: float | None = None
    epochs: int | None = None
    start_from: PathArg | None = None
    seed: int = 0
    device: Device = "auto"
    batch_size: int = 16
    learning_rate: float = 3e-3
