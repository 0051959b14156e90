"""Writing a job's files, each with its lineage."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import rasterio
from rasterio.io import DatasetWriter
from rasterio.windows import Window

from cdtools.errors import OutputError
from cdtools.settings import Writing
from cdtools.survey import geotiff, lineage, npz, records, seal, staging
from cdtools.survey.blocks import Block, run_blocks
from cdtools.survey.geotiff import Style
from cdtools.survey.grid import Grid
from cdtools.survey.layer import Dsm, Layer, Ortho
from cdtools.survey.pair import Pair
from cdtools.survey.records import Record

_COPIES = ".cdtools"


@dataclass
class Outputs:
    """The files of one job, held in a hidden folder until `publish`."""

    hidden: Path
    folder: Path
    writing: Writing
    header: Record
    stamps: dict[str, Record]
    warnings: list[str]
    layers: dict[str, Layer] = field(default_factory=dict)
    _aoi: Path | None = None
    _staged: dict[Path, Path] = field(default_factory=dict)

    def pass_on(self, pair: Pair | None, own: tuple[Path, ...] = ()) -> None:
        """Name the surveys for later stages, with a local copy of any layer that they could not read.

        `own` are files of the pair that this job is itself writing.
        """
        for name, layer in (pair.layers if pair else {}).items():
            lasting = Path(layer.paths[0]) in own or layer.lasting
            self.layers[name] = layer if lasting else self._local_copy(name, layer)
        if aoi := pair and pair.aoi:
            self._aoi = Path(aoi.path) if aoi.is_copy else self.folder / _COPIES / aoi.copy_name
            if not aoi.is_copy:
                self.path(self._aoi).write_bytes(aoi.wkb)

    def record(self, target: Path) -> Record:
        folder = target.parent
        layers = {
            name: lineage.describe(layer, folder)
            | ({"paths": [lineage.ITSELF]} if layer.paths == (str(target),) else {})
            for name, layer in self.layers.items()
        }
        copies = [lineage.relative(path, folder) for path in self._staged if self._is_copy(path)]
        kept = {"aoi": self._aoi and lineage.relative(self._aoi, folder), "copies": copies}
        return self.header | {
            "inputs": {lineage.input_name(path, folder): stamp for path, stamp in self.stamps.items()},
            "layers": layers,
            **{key: value for key, value in kept.items() if value},
            "warnings": self.warnings,
            "seal": seal.BLANK,
        }

    def path(self, target: Path) -> Path:
        """Where to write a file for now. If its format has room, put `record(target)` in it."""
        return self._staged.setdefault(target, self.hidden / f"{len(self._staged)}{target.suffix}")

    def json(self, target: Path, content: Record) -> None:
        self.path(target).write_text(json.dumps(content | {records.KEY: self.record(target)}, indent=2) + "\n")

    @contextmanager
    def raster(self, target: Path, grid: Grid, style: Style) -> Iterator[DatasetWriter]:
        staged = self.path(target)
        packed = target.suffix.lower() == ".npz"
        writing = Writing() if packed or self._is_copy(target) else self.writing
        path = staged.with_suffix(".plain.tif") if packed or writing.cog else staged
        geotiff.require_lossless(style, writing)
        with geotiff.create(path, grid, style, () if writing.cog else writing.creation_options) as file:
            yield file
            file.update_tags(**{records.TAG: json.dumps(self.record(target))})
        _require_whole(path, target)
        if packed:
            npz.from_geotiff(path, staged, comment=seal.BLANK)
        elif writing.cog:
            geotiff.copy_as_cog(path, staged, style, writing.creation_options)
            _require_whole(staged, target)
        if path != staged:
            path.unlink()

    @contextmanager
    def resampled_raster(self, target: Path, written_on: Grid, grid: Grid, style: Style) -> Iterator[DatasetWriter]:
        """A raster that the caller writes on one grid, and that is delivered on another."""
        if written_on == grid:
            with self.raster(target, grid, style) as file:
                yield file
            return
        draft = Layer((str(self.path(target).with_suffix(".draft.tif")),), cell_size_m=written_on.cell_m)
        with geotiff.create(Path(draft.paths[0]), written_on, style) as file:
            yield file
            attached = file.tags(ns=records.TAG)
        _fill_slivers(draft.paths[0], written_on, grid)

        def values(block: Block) -> np.ndarray:
            return np.nan_to_num(draft.read(block.grid), nan=style.nodata).astype(style.dtype)

        with self.raster(target, grid, style) as file:
            for block, band in run_blocks(grid, values, target.name):
                file.write(band, 1, window=block.window)
            file.update_tags(ns=records.TAG, **attached)

    def layer(self, target: Path, layer: Layer, grid: Grid) -> None:
        """Write a DSM or an orthophoto as it reads on a grid."""
        style = geotiff.HEIGHTS
        if isinstance(layer, Ortho):
            style = geotiff.image_style(layer.colours, deep=layer.sources[0].dtype != np.uint8)

        def values(block: Block) -> np.ndarray:
            bands = layer.read_bands(block.grid)
            return bands if style is geotiff.HEIGHTS else geotiff.encode_image(bands, style)

        with self.raster(target, grid, style) as file:
            for block, bands in run_blocks(grid, values, target.name):
                file.write(bands, window=block.window)

    def publish(self, last: Path) -> None:
        """Seal every file and move it into place, `last` at the end."""
        moves = []
        for target, staged in sorted(self._staged.items(), key=lambda item: item[0] == last):
            if target.suffix.lower() in records.SELF_DESCRIBING:
                seal.apply(staged)
            else:
                record = self.record(target) | {"crc32": seal.checksum(staged)}
                records.sidecar(staged).write_text(json.dumps({records.KEY: record}))
                moves.append((records.sidecar(staged), records.sidecar(target)))
            moves.append((staged, target))
        # Wherever a kill falls, `last` is not left beside newer files, nor a file beside its successor's record.
        if len(moves) > 1:
            for target in (
                last,
                *(
                    target
                    for target in self._staged
                    if target.suffix.lower() not in records.SELF_DESCRIBING and not self._is_copy(target)
                ),
            ):
                target.unlink(missing_ok=True)
        for staged, target in moves:
            staging.publish(staged, target)

    def _is_copy(self, target: Path) -> bool:
        return target.parent == self.folder / _COPIES

    def _local_copy(self, name: str, layer: Layer) -> Layer:
        unmoved = layer.corrected(None).within(None)
        origin = [unmoved, *(self.stamps.get(file, {}).get("crc32") for file in layer.files)]
        target = self.folder / _COPIES / f"{name}-{hashlib.sha256(repr(origin).encode()).hexdigest()[:12]}.tif"
        self.layer(target, unmoved, layer.grid)
        sort = Dsm if isinstance(layer, Dsm) else Ortho
        return sort(
            (str(target),),
            cell_size_m=layer.cell_size_m,
            correction=layer.correction,
            surveyed_cell_m=layer.surveyed_cell_m,
        )


def _fill_slivers(path: str, coarse: Grid, grid: Grid) -> None:
    """A last column or row that lies mostly beyond the scene is too empty to judge, and follows its neighbour."""
    right, bottom = ~coarse.transform @ grid.transform @ (grid.width, grid.height)
    edges = [
        (right, coarse.width, Window(coarse.width - 2, 0, 2, coarse.height), np.s_[:, :1]),
        (bottom, coarse.height, Window(0, coarse.height - 2, coarse.width, 2), np.s_[:1]),
    ]
    with rasterio.open(path, "r+") as file:
        for end, cells, window, inner in edges:
            if 1 < end < cells - 0.49:
                values = file.read(1, window=window)
                file.write(np.where(file.read_masks(1, window=window), values, values[inner]), 1, window=window)


def _require_whole(path: Path, target: Path) -> None:
    """GDAL does not report a failure in the last flush, as on a full disk. The tags are what it writes last."""
    if not (records.read(path) and geotiff.has_every_block(path)):
        raise OutputError(f"{target} could not be written in full. Is the disk full?")
