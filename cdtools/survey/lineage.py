"""What a file was made from, so that its path alone is all that the next stage needs."""

import dataclasses
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cdtools.errors import InputError
from cdtools.survey import gdal, records, seal, units
from cdtools.survey.aoi import Aoi
from cdtools.survey.correction import Correction
from cdtools.survey.discovery import Survey
from cdtools.survey.layer import Dsm, Layer, Ortho
from cdtools.survey.pair import Pair
from cdtools.survey.records import Record
from cdtools.survey.source import COARSEST_CELL_M, FINEST_CELL_M

ITSELF = "."  # in a file that is one of its own layers, so that a renamed or cropped copy stands for itself
_PACKAGE, _SHIPPED = Path(__file__).resolve().parents[1], "cdtools:"
_DATES = ("before", "after")
_FIELDS: dict[str, Callable[[Any], bool]] = {
    "crs": lambda value: isinstance(value, str),
    "bands": lambda value: isinstance(value, str),
    "z_unit": lambda value: value in units.METRES,
    "nodata": lambda value: isinstance(value, int | float),
    "bidx": lambda value: isinstance(value, int) and value > 0,
    "cell_size_m": lambda value: FINEST_CELL_M <= value <= COARSEST_CELL_M,
    "surveyed_cell_m": lambda value: FINEST_CELL_M <= value <= COARSEST_CELL_M,
}
_checksums: dict[tuple[str, int, int], str] = {}


def relative(path: str | Path, folder: Path) -> str:
    """A path as seen from a folder, which may be reached through a link."""
    parent, name = os.path.split(os.path.abspath(path))
    return os.path.relpath(os.path.join(os.path.realpath(parent), name), os.path.realpath(folder))


def input_name(path: str | Path, folder: Path) -> str:
    """How a record names an input. A shipped model's name does not tell where cdtools is installed."""
    real = Path(os.path.realpath(path))
    return f"{_SHIPPED}{real.relative_to(_PACKAGE)}" if real.is_relative_to(_PACKAGE) else relative(path, folder)


def stamp(path: str) -> Record:
    """What identifies a file's content."""
    status = os.stat(path)
    key = (os.path.realpath(path), status.st_size, status.st_mtime_ns)
    if key not in _checksums:
        _checksums[key] = seal.checksum(path)
    return {"size": status.st_size, "mtime_ns": status.st_mtime_ns, "crc32": _checksums[key]}


def matches(path: str, recorded: Record) -> bool:
    """Whether a file is as it was stamped. Only one that was touched or copied since has to be read."""
    status = os.stat(path)
    if status.st_size != recorded["size"]:
        return False
    if status.st_mtime_ns == recorded["mtime_ns"]:
        _checksums.setdefault((os.path.realpath(path), status.st_size, status.st_mtime_ns), recorded["crc32"])
    return stamp(path)["crc32"] == recorded["crc32"]


def describe(layer: Layer, folder: Path) -> Record:
    """A layer's fields, with its paths relative to a folder."""
    fields = {field.name: getattr(layer, field.name) for field in dataclasses.fields(layer) if field.repr}
    fields["paths"] = [relative(path, folder) for path in layer.paths]
    fields["correction"] = layer.correction and dataclasses.asdict(layer.correction)
    return {key: value for key, value in fields.items() if value is not None}


@dataclass(frozen=True)
class Lineage:
    path: Path
    record: Record

    def pair(self) -> Pair | None:
        """The surveys behind the file, already aligned. An InputError if they have gone or changed."""
        try:
            layers = {name: self._layer(name, fields) for name, fields in self.record.get("layers", {}).items()}
            before, after = (Survey(*(layers.get(f"{date}-{role}") for role in ("dsm", "ortho"))) for date in _DATES)
            if not (before.layers and after.layers):
                return None
            if "aoi" in self.record:
                after = after.within(Aoi.from_copy(self._source(self.record["aoi"]), before.main.grid.crs))
        except (KeyError, TypeError, AttributeError, ValueError, OverflowError) as error:
            raise InputError(f"{self.path} has a damaged lineage record. Make the file again.") from error
        return Pair(before, after)

    def _layer(self, name: str, fields: Record) -> Any:
        plain = {key: value for key, value in fields.items() if key not in ("paths", "correction")}
        if not (fields["paths"] and all(_FIELDS[key](value) for key, value in plain.items())):
            raise ValueError(name)
        paths = tuple(self._source(path) for path in fields["paths"])
        correction = Correction.from_json(fields["correction"]) if "correction" in fields else None
        layer = (Dsm if name.endswith("dsm") else Ortho)(paths, correction=correction, offline=True, **plain)
        if not layer.lasting:
            raise InputError(f"{self.path} names a source that is not a local file, which lineage never does.")
        return layer

    def _source(self, recorded: str) -> str:
        if recorded == ITSELF:
            return str(self.path)
        path = os.path.normpath(os.path.join(os.path.realpath(self.path.parent), recorded))
        if gdal.is_virtual(path) or not os.path.isfile(path):
            raise InputError(
                f"{self.path} was made from {recorded}, which is not there now. "
                "Move results and surveys together, or run the earlier stage again."
            )
        known = self.record.get("inputs", {}).get(recorded)
        if known and not matches(path, known):
            raise InputError(f"{path} has changed since {self.path} was made from it. Run the earlier stage again.")
        return path


def of(path: str | Path) -> Lineage | None:
    """The lineage of a file, if cdtools wrote it."""
    record = records.read(path)
    return Lineage(Path(path), record) if record else None


def sources_of(path: Path) -> list[Path]:
    """The files that a result was made from."""
    names = (records.read(path) or {}).get("inputs", {})
    folders = {True: _PACKAGE, False: path.parent.resolve()}
    return [Path(os.path.normpath(folders[name.startswith(_SHIPPED)] / name.removeprefix(_SHIPPED))) for name in names]


def copies_of(path: Path) -> list[Path]:
    """The local copies that a result's job made for later stages."""
    names = (records.read(path) or {}).get("copies")
    return [path.parent / str(name) for name in names] if isinstance(names, list) else []


def warnings_of(path: str | Path) -> list[str]:
    """The warnings given while a file was made."""
    messages = (records.read(path) or {}).get("warnings")
    return list(map(str, messages)) if isinstance(messages, list) else []
