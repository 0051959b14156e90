"""One prediction against its truth, block by block."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from rasterio.io import DatasetWriter

from cdtools.evaluation import metrics
from cdtools.evaluation.metrics import Counts
from cdtools.kinds import CHANGES, UNKNOWN, Kind, is_change
from cdtools.settings import Scoring
from cdtools.stages import regions
from cdtools.survey.blocks import TILE_CELLS, Block, run_blocks
from cdtools.survey.geotiff import Style
from cdtools.survey.grid import Grid

Reader = Callable[[Grid], np.ndarray]

# 0 rightly unchanged, 1 found, 2 false alarm, 3 missed.
ERRORS = Style(
    "errors",
    "uint8",
    Kind.UNKNOWN,
    palette={0: (240, 240, 240, 255), 1: (60, 60, 60, 255), 2: (213, 94, 0, 255), 3: (0, 114, 178, 255)},
)


@dataclass(frozen=True)
class Comparison:
    """Readers of codes, and perhaps of the predicted and the true height change."""

    grid: Grid
    predicted: Reader
    true: Reader
    heights: tuple[Reader, Reader] | None = None

    def count(self, scoring: Scoring, error_map: DatasetWriter | None = None) -> list[Counts]:
        """The counts of each square of the grid. An object counts in the square of its first cell."""
        tolerance = int(scoring.tolerance_m / self.grid.cell_m + 0.5)
        min_cells = scoring.min_area_m2 / self.grid.cell_area_m2 - 1e-6
        squares: dict[tuple[int, int], Counts] = defaultdict(lambda: Counter({"objects true": 0}))
        drawn, real = [], []
        blocks = run_blocks(self.grid, lambda block: self._block(block, tolerance, min_cells), "eval", tolerance + 1)
        for block, (counts, patches, errors) in blocks:
            for (row, col), each in counts.items():
                squares[row // TILE_CELLS, col // TILE_CELLS].update(each)
            drawn += patches[0]
            real += patches[1]
            if error_map:
                error_map.write(errors, 1, window=block.window)

        for side_patches, total, matched in (
            (drawn, "objects predicted", "objects right"),
            (real, "objects true", "objects found"),
        ):
            for region in regions.join(side_patches, min_cells, connectivity=8):
                square = squares[region.first_cell[0] // TILE_CELLS, region.first_cell[1] // TILE_CELLS]
                hit = region.mean("shared") >= 0.5
                square.update({total: 1, matched: int(hit)})
                said, meant = (
                    max(CHANGES, key=lambda kind: region.total(f"{side} {kind}")) for side in ("said", "meant")
                )
                if hit and side_patches is real and Kind.CHANGED not in (said, meant):
                    square.update({"kinds judged": 1, "kinds right": int(said == meant)})
        return list(squares.values())

    def _block(
        self, block: Block, tolerance: int, min_cells: float
    ) -> tuple[dict, list[list[regions.Patch]], np.ndarray]:
        padded = self.predicted(block.grid), self.true(block.grid)
        edges = {name: block.crop(mask) for name, mask in metrics.boundary_matches(*padded, tolerance).items()}
        predicted, true = map(block.crop, padded)
        known = true != UNKNOWN
        said, meant = is_change(predicted) & known, is_change(true)
        rises = [block.crop(read(block.grid)) for read in self.heights or ()]
        counts = {}
        for row, col in np.ndindex(*(-(-side // TILE_CELLS) for side in true.shape)):
            part = np.s_[row * TILE_CELLS : (row + 1) * TILE_CELLS, col * TILE_CELLS : (col + 1) * TILE_CELLS]
            each = metrics.count_cells(predicted[part], true[part])
            each.update({name: int(np.count_nonzero(mask[part])) for name, mask in edges.items()})
            if rises:
                each.update(
                    metrics.count_heights(rises[0][part], np.where(known[part], rises[1][part], np.nan), meant[part])
                )
            counts[block.window.row_off + part[0].start, block.window.col_off + part[1].start] = each

        def measure(rows: np.ndarray, cols: np.ndarray) -> dict[str, np.ndarray]:
            sides = {"said": predicted[rows, cols], "meant": true[rows, cols]}
            votes = {f"{side} {kind}": codes == kind for side, codes in sides.items() for kind in CHANGES}
            return votes | {"shared": said[rows, cols] & meant[rows, cols]}

        patches = [
            regions.find_patches(mask.view(np.uint8), block.window, measure, min_cells, 8) for mask in (said, meant)
        ]
        errors = np.array([0, 3, 2, 1], np.uint8)[said.view(np.uint8) * 2 + meant]
        return counts, patches, np.where(known, errors, UNKNOWN)
