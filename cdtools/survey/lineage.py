"""What a file was made from, so that its path alone is all that the next stage needs."""

import dataclasses
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cdtools.errors import InputError
from cdtools.survey import gdal, records, seal
from cdtools.survey.correction import Correction
from cdtools.survey.discovery import Survey
from cdtools.survey.layer import Dsm, Layer, Ortho
from cdtools.survey.pair import Pair
from cdtools.survey.records import Record

ITSELF = "."  # in a file that is one of its own layers, so that a renamed or cropped copy stands for itself
_checksums: dict[tuple[str, int, int], str] = {}


def relative(path: str | Path, folder: Path) -> str:
    """A path as seen from a folder, which may be reached through a link."""
    parent, name = os.path.split(os.path.abspath(path))
    return os.path.relpath(os.path.join(os.path.realpath(parent), name), os.path.realpath(folder))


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
    stated = {field.name for field in dataclasses.fields(layer) if field.repr}
    fields = {key: value for key, value in dataclasses.asdict(layer).items() if key in stated and value is not None}
    return fields | {"paths": [relative(path, folder) for path in layer.paths]}


@dataclass(frozen=True)
class Lineage:
    path: Path
    record: Record

    def pair(self) -> Pair | None:
        """The surveys behind the file, already aligned. An InputError if they have gone or changed."""
        try:
            layers = {name: self._layer(name, fields) for name, fields in self.record.get("layers", {}).items()}
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise InputError(f"{self.path} has a damaged lineage record. Make the file again.") from error
        before, after = (Survey(layers.get(f"{date}-dsm"), layers.get(f"{date}-ortho")) for date in ("before", "after"))
        return Pair(before, after) if before.layers and after.layers else None

    def _layer(self, name: str, fields: Record) -> Any:
        paths = tuple(self._source(path) for path in fields["paths"])
        moved = fields.get("correction")
        correction = moved and Correction(**{key: _tuples(value) for key, value in moved.items()})
        fields = fields | {"paths": paths, "correction": correction}
        layer = (Dsm if name.endswith("dsm") else Ortho)(**fields)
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
        known = self.record["inputs"].get(recorded)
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
    return [Path(os.path.normpath(path.parent.resolve() / name)) for name in names]


def warnings_of(path: str | Path) -> list[str]:
    """The warnings given while a file was made."""
    messages = (records.read(path) or {}).get("warnings")
    return list(map(str, messages)) if isinstance(messages, list) else []


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
