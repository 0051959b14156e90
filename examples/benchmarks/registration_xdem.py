"""Run xDEM's Nuth and Kääb fit for the other benchmarks, in an environment that need not hold cdtools.

    python registration_xdem.py FOLDER...

Each folder holds before.tif and after.tif. A JSON line for each gives the shift east, north and up that
xDEM found at its defaults, or null if it raised an error.
"""

import argparse
import json
import warnings
from pathlib import Path

import xdem


def register(folder: Path) -> list[float] | None:
    before, after = xdem.DEM(folder / "before.tif"), xdem.DEM(folder / "after.tif")
    if not before.georeferenced_grid_equal(after):
        after = after.reproject(before)
    model = xdem.coreg.NuthKaab()
    try:
        model.fit(before, after, random_state=0)
    except (ValueError, AssertionError, RuntimeError):
        return None
    return model.to_matrix()[:3, 3].tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for folder in args.folders:
        print(json.dumps(register(folder)), flush=True)


if __name__ == "__main__":
    main()
