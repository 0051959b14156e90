"""Add a known shift to real image pairs, and measure how well it is recovered.

    python registration_images.py FOLDER

FOLDER holds pairs as A/NAME and B/NAME, at any depth, as LEVIR-CD does. Real pairs have offsets of
their own, so each result is compared with that of the same pair unshifted.
"""

import argparse
import json
import logging
import tempfile
from pathlib import Path

import cv2
import numpy as np

from cdtools.register import fit
from cdtools.survey.pair import open_pair

MOST_PX = 30


def register(before: Path, after: Path) -> tuple[np.ndarray, bool]:
    result = fit(open_pair(before, after)).to_json()
    return np.array(result["shift_px"]), result["status"] == "aligned"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    rng = np.random.default_rng(args.seed)
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for before in sorted(args.folder.glob("**/A/*")):
            after, shifted = before.parent.with_name("B") / before.name, Path(scratch, f"{len(rows)}.png")
            image, shift = cv2.imread(str(after)), rng.uniform(-MOST_PX, MOST_PX, 2)
            cv2.imwrite(str(shifted), cv2.warpAffine(image, np.c_[np.eye(2), shift], image.shape[1::-1]))
            (own, _), (found, aligned) = register(before, after), register(before, shifted)
            rows.append((np.hypot(*(found + shift - own)), aligned, np.hypot(*own)))
    errors, aligned, own = np.transpose(rows)
    scores = {
        "pairs": len(rows),
        "within_1_px": np.sum(errors <= 1),
        "aligned": aligned.sum(),
        "median_px": np.median(errors),
        "worst_aligned_px": errors.max(where=aligned > 0, initial=0),
        "largest_own_offset_px": own.max(),
    }
    print(json.dumps({name: round(float(value), 2) for name, value in scores.items()}))


if __name__ == "__main__":
    main()
