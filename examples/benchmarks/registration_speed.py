"""Time `cdtools register`, and xDEM, from two large DSMs to an aligned one on disk.

    python registration_speed.py DSM [--side 8192] [--xdem-python PYTHON]

The pair is made by mirroring one real DSM, and the later date is shifted, raised and noisy. Each tool
runs in a process of its own, start-up included. The figures are the medians of the runs.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from registration_surfaces import XDEM_SCRIPT, read, write

SHIFT_CELLS, LIFT_M = (2.6, -1.7), 0.8


def build(dsm: Path, side: int, folder: Path) -> list[float]:
    """Write the pair, and return the shift that aligns it."""
    heights, transform, crs = read(dsm)
    before = np.pad(heights, [(0, max(side - n, 0)) for n in heights.shape], mode="symmetric")[:side, :side]
    after = cv2.warpAffine(before, np.c_[np.eye(2), SHIFT_CELLS], (side, side), borderValue=np.nan)
    after += 0.05 * np.random.default_rng(0).standard_normal(after.shape, np.float32) + np.float32(LIFT_M)
    write(folder / "before.tif", before, transform, crs)
    write(folder / "after.tif", after, transform, crs)
    return [-SHIFT_CELLS[0] * transform.a, -SHIFT_CELLS[1] * transform.e, -LIFT_M]


def timed(command: list[str | Path]) -> tuple[float, float, bytes]:
    """Seconds, peak memory in GB (on Linux) and standard output."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[1]} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9, output


def report(tool: str, runs: list[tuple[float, float, bytes]], error_m: np.ndarray) -> None:
    seconds, peak_gb = (round(statistics.median(run[i] for run in runs), 2) for i in (0, 1))
    print(json.dumps({"tool": tool, "seconds": seconds, "peak_gb": peak_gb, "error_m": error_m.round(3).tolist()}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dsm", type=Path)
    parser.add_argument("--side", type=int, default=8192)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--xdem-python", help="an interpreter that has xdem, to time it on the same pair")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with ProcessPoolExecutor(1) as pool:  # a child would inherit this process's peak memory
            truth = pool.submit(build, args.dsm, args.side, folder).result()
        register = [sys.executable, "-m", "cdtools", "register", folder / "before.tif", folder / "after.tif"]
        runs = [timed([*register, "-o", folder / f"run{i}"]) for i in range(args.runs)]
        shift_m = json.loads((folder / "run0/registration.json").read_text())["shift_m"]
        report("cdtools", runs, np.subtract(shift_m, truth))
        if args.xdem_python:
            runs = [timed([args.xdem_python, XDEM_SCRIPT, folder, "--write"]) for _ in range(args.runs)]
            report("xdem", runs, np.subtract(json.loads(runs[0][2]), truth))


if __name__ == "__main__":
    main()
