"""Time `cdtools detect` on a large scene made by mirroring a real pair, and measure its peak memory.

    python detect_speed.py BEFORE AFTER [--side 8192]

The pair is aligned, mirrored and then set off again by a few metres. The figures are the medians of the runs.
"""

import argparse
import json
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from affine import Affine
from registration_speed import timed
from registration_surfaces import read, write

import cdtools

OFF_M = (1.3, -2.1)


def build(before: Path, after: Path, side: int, folder: Path) -> None:
    aligned = cdtools.align(before, after, folder / "aligned")
    for name, path, off in (("before", before, (0, 0)), ("after", aligned, OFF_M)):
        heights, transform, crs = read(path)
        mirrored = np.pad(heights, [(0, max(side - n, 0)) for n in heights.shape], mode="symmetric")[:side, :side]
        write(folder / f"{name}.tif", mirrored, Affine.translation(*off) @ transform, crs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("before", type=Path, help="a DSM")
    parser.add_argument("after", type=Path)
    parser.add_argument("--side", type=int, default=8192)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with ProcessPoolExecutor(1) as pool:  # a child would inherit this process's peak memory
            pool.submit(build, args.before, args.after, args.side, folder).result()
        detect = [sys.executable, "-m", "cdtools", "detect", folder / "before.tif", folder / "after.tif"]
        runs = [timed([*detect, "-o", folder / f"run{i}"]) for i in range(args.runs)]
        seconds, peak_gb = (round(statistics.median(run[i] for run in runs), 2) for i in (0, 1))
        changes = json.loads((folder / "run0/summary.json").read_text())["count"]
        print(json.dumps({"side": args.side, "seconds": seconds, "peak_gb": peak_gb, "changes": changes}))


if __name__ == "__main__":
    main()
