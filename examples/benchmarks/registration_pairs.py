"""Run `cdtools register` on pairs whose true correction is known, and print each one's error.

    python registration_pairs.py PAIR...

A pair's folder holds the surveys `before` and `after`, and a truth.json with `shift_m`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path, nargs="+")
    for pair in parser.parse_args().pairs:
        with tempfile.TemporaryDirectory() as out:
            command = [sys.executable, "-m", "cdtools", "register", pair / "before", pair / "after", "-o", out]
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
            found = json.loads(Path(out, "registration.json").read_text())
        east, north, up = np.subtract(found["shift_m"], json.loads((pair / "truth.json").read_text())["shift_m"])
        errors = {"across_m": round(np.hypot(east, north), 3), "height_m": round(abs(up), 3)}
        print(json.dumps({"pair": pair.name, "status": found["status"], **errors}))


if __name__ == "__main__":
    main()
