"""Writing the work list, and beside it the buildings that the user's register lacks."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cdtools.settings import PathArg
from cdtools.stages import changes
from cdtools.stages.changes import Change, WorkList
from cdtools.stages.footprints import LACKED, STATUS, Register
from cdtools.survey import records, vectors
from cdtools.survey.grid import Grid
from cdtools.survey.outputs import Outputs
from cdtools.survey.records import Record

NAME, LACKING = "changes.gpkg", "unregistered.csv"


class Lister:
    """`vectorize` and `detect` each run one inside their job."""

    def __init__(self, target: Path, lacking: Path, footprints: PathArg | None, scene: Grid) -> None:
        self._target, self._lacking, self._scene = target, lacking, scene
        self._register = Register(os.fspath(footprints), scene) if footprints else None

    @property
    def targets(self) -> list[Path]:
        return [self._target, self._lacking] if self._register else [self._target]

    @property
    def unwanted(self) -> list[Path]:
        """Only if it came with the list that is replaced: one in another format may lie in the same folder."""
        stale = not self._register and self._lacking.exists() and records.read(self._target)
        return [self._lacking] if stale and stale.get("settings", {}).get("footprints") else []

    @property
    def settings(self) -> Record:
        return {"footprints": True} if self._register else {}

    @property
    def files(self) -> list[str]:
        return self._register.files if self._register else []

    def check(self) -> None:
        if self._register:
            self._register.check()

    def run(self, outputs: Outputs, found: Sequence[Change]) -> WorkList:
        table = changes.write(
            outputs, self._target, self._scene, found, self._register.join if self._register else None
        )
        if self._register:
            lacking = table.where(np.isin(table.columns[STATUS], LACKED))
            vectors.write(outputs, self._lacking, self._scene.crs, lacking.polygons, lacking.columns)
        return table
