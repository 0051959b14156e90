"""Find the buildings that changed between two surveys.

    result = cdtools.detect("surveys/2023", "surveys/2025", "out")
    for change in result.changes:
        print(change.kind, change.area_m2)

Functions are imported on first use, so that the command starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cdtools.errors import CdtoolsError, InputError, OutputError, RegistrationError, UsageError
from cdtools.settings import (
    Alignment,
    Extras,
    Network,
    Prediction,
    Reading,
    Scoring,
    Simulation,
    Thresholds,
    Training,
    Updating,
    Writing,
)
from cdtools.version import VERSION as __version__

if TYPE_CHECKING:
    from cdtools.archive.update import update
    from cdtools.describe import info
    from cdtools.detection import Result, detect
    from cdtools.evaluation.scoring import evaluate
    from cdtools.report.stage import write_report
    from cdtools.stages.align import align
    from cdtools.stages.candidates import ndvi_mask
    from cdtools.stages.changes import Change
    from cdtools.stages.difference import dndsm
    from cdtools.stages.export import export
    from cdtools.stages.morphology import refine
    from cdtools.stages.predict import predict
    from cdtools.stages.roofs import roofs
    from cdtools.stages.vectorize import vectorize
    from cdtools.survey.execution import execution
    from cdtools.training.simulation.pairs import simulate
    from cdtools.training.train import train

_HOMES = {
    "update": "archive.update",
    "info": "describe",
    "write_report": "report.stage",
    "evaluate": "evaluation.scoring",
    "align": "stages.align",
    "ndvi_mask": "stages.candidates",
    "Change": "stages.changes",
    "Result": "detection",
    "detect": "detection",
    "dndsm": "stages.difference",
    "refine": "stages.morphology",
    "predict": "stages.predict",
    "export": "stages.export",
    "roofs": "stages.roofs",
    "vectorize": "stages.vectorize",
    "execution": "survey.execution",
    "simulate": "training.simulation.pairs",
    "train": "training.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cdtools' has no attribute {name!r}")
    return getattr(import_module(f"cdtools.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
