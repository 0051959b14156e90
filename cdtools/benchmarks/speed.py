"""`bench`: each case as whole processes, start-up included, with its peer timed in the same run."""

import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from cdtools.benchmarks.cases import CASES, STEPS, Case
from cdtools.errors import CdtoolsError, UsageError
from cdtools.settings import CELL_SIZE_M, Reading

SIDES_M = (256.0, 4096.0)
_LARGEST_BATCH_M = 512.0
_PEERS = str(Path(__file__).with_name("peers.py"))
_RSS_BYTES = 1 if sys.platform == "darwin" else 1024


class Cost(NamedTuple):
    seconds: float
    peak_gb: float  # of the largest process


def speed(
    sides_m: Sequence[float] = SIDES_M,
    cases: Sequence[str] = (),
    runs: int = 3,
    given: Reading = Reading(),
    peer_python: str | None = None,
) -> Iterator[dict]:
    """A row for each case at each size. `peer_python` is an interpreter that has xDEM and scikit-image."""
    if unknown := set(cases) - set(CASES):
        raise UsageError(f"--case {unknown.pop()} is not one of {', '.join(CASES)}.")
    if not (python := shutil.which(peer_python or sys.executable)):
        raise UsageError(f"--peer-python {peer_python} is not a program.")
    for side_m in sides_m:
        with tempfile.TemporaryDirectory(prefix="cdtools-") as folder:
            # A child starts with its parent's peak memory, so this process must stay small.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                bands = pool.submit(_build, Path(folder), side_m, given).result()
            bench = _Bench(Path(folder), runs, os.path.abspath(python), bands)
            for name in cases or CASES:
                if CASES[name].jobs == 1 or side_m <= _LARGEST_BATCH_M:
                    yield {"case": name, "cells": round(side_m / CELL_SIZE_M)} | bench.row(CASES[name], side_m)


def _build(folder: Path, side_m: float, given: Reading) -> int:
    from cdtools.benchmarks import scenes

    return scenes.build(folder, side_m, given)


@dataclass
class _Bench:
    folder: Path
    runs: int
    peer_python: str
    bands: int
    steps: dict[str, Cost | None] = field(default_factory=dict)

    def row(self, case: Case, side_m: float) -> dict:
        cost = self._median(case.line, case.setup, self.runs if case.jobs == 1 else 1)
        seconds = cost.seconds / case.jobs
        row = {"seconds": seconds, "km2_per_s": (side_m / 1000) ** 2 / seconds, "peak_gb": cost.peak_gb}
        steps = list(filter(None, map(self._step, case.peer)))
        if steps and len(steps) == len(case.peer):
            theirs = sum(step.seconds for step in steps)
            row |= {"peer_s": theirs, "peer_gb": max(step.peak_gb for step in steps), "times_as_fast": theirs / seconds}
        return {name: round(value, 3) for name, value in row.items()}

    def _step(self, name: str) -> Cost | None:
        """None if it, or a step before it, is not installed."""
        if name not in self.steps:
            step = STEPS[name]
            python = sys.executable if step.line.startswith("own_peers") else self.peer_python
            ready = all(_installed(need, python) for need in step.needs) and (not step.after or self._step(step.after))
            self.steps[name] = self._median(step.line, "mkdir -p peer", self.runs) if ready else None
        return self.steps[name]

    def _median(self, line: str, setup: str, runs: int) -> Cost:
        costs = []
        for _ in range(runs):
            self._timed(f"rm -rf $out; {setup}")
            costs.append(self._timed(line))
        return Cost(*map(statistics.median, zip(*costs, strict=True)))

    def _timed(self, line: str) -> Cost:
        python, peer, peers = map(shlex.quote, (sys.executable, self.peer_python, _PEERS))
        script = f"""set -eo pipefail; exec </dev/null >/dev/null; out=out nir={min(self.bands, 4)}
            python() {{ {python} "$@"; }}; cdtools() {{ python -m cdtools "$@"; }}
            peers() {{ {peer} {peers} "$@"; }}; own_peers() {{ python {peers} "$@"; }}
            {line}"""
        with tempfile.TemporaryFile() as said:
            start = time.perf_counter()
            with subprocess.Popen(["bash", "-c", script], cwd=self.folder, stderr=said) as process:
                _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            if status:
                said.seek(0)
                raise CdtoolsError(f"`{line}` failed: {said.read().decode(errors='replace').strip()[-500:]}")
        return Cost(seconds, usage.ru_maxrss * _RSS_BYTES / 1e9)


def _installed(need: str, python: str) -> bool:
    if need.endswith(".py"):
        return bool(shutil.which(need))
    found = "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))"
    return subprocess.run([python, "-c", found, need], check=False).returncode == 0
