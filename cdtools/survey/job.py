"""One run of one stage: where it writes, whether it is already done, and what it may replace."""

import json
import os
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from cdtools.errors import OutputError, UsageError
from cdtools.messages import collected_warnings, log, warn
from cdtools.settings import PathArg, Writing
from cdtools.survey import gdal, geotiff, lineage, records, seal, source
from cdtools.survey.layer import Layer
from cdtools.survey.outputs import Outputs
from cdtools.survey.records import Record
from cdtools.survey.staging import locked, staging
from cdtools.version import FORMAT_VERSION, VERSION

_KNOWN_SUFFIXES = (*records.SELF_DESCRIBING, ".csv", ".html", ".png", ".jpg", ".shp", ".laz", ".onnx")


@contextmanager
def running() -> Iterator[None]:
    """What every stage runs inside: GDAL's settings, one list of warnings, and no file left open after."""
    try:
        with gdal.environment(), collected_warnings():
            yield
    finally:
        source.close_all()


def destination(
    output: PathArg | None, name: str, suffixes: Sequence[str] = records.RASTER_SUFFIXES, read: PathArg | None = None
) -> Path:
    """The main file of a stage: `output`, `name` inside it, or `name` beside the cdtools file `read`."""
    if output is None:
        if read is not None:
            source.require_file(os.fspath(read))
            if lineage.of(os.fspath(read)):
                return Path(read).with_name(name)
        raise UsageError(f"Say where to write {name} with -o (a file or a folder).")
    if gdal.is_virtual(os.fspath(output)):
        raise UsageError(f"-o {output} is not a local path. Write locally, then copy the result.")
    path = Path(output)
    if not names_a_file(output):
        return path / name
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"-o {output} should be a folder{' or end in ' * bool(suffixes)}{', '.join(suffixes)}.")
    return path


def names_a_file(output: PathArg) -> bool:
    text = os.fspath(output)
    return text.lower().endswith(_KNOWN_SUFFIXES) and not os.path.isdir(text)


def companion(main: Path, default_name: str, name: str) -> Path:
    """Another file of the same job. It takes the main file's stem as a prefix if the user chose that."""
    if name.endswith(".tif") and main.suffix.lower() == ".npz":
        name = name.removesuffix(".tif") + ".npz"
    return main.with_name(name if main.stem == Path(default_name).stem else f"{main.stem}.{name}")


@dataclass
class Job:
    """`targets` are the files to write, the main one first. `layers` and `files` are all that is read.

    `unwanted` are files that this stage writes under other settings. Left in place they would seem to belong.
    """

    stage: str
    targets: Sequence[Path]
    writing: Writing
    settings: Record
    layers: Mapping[str, Layer] = field(default_factory=dict)
    files: Sequence[PathArg] = ()
    unwanted: Sequence[Path] = ()

    def __post_init__(self) -> None:
        for file in self.files:
            source.require_file(os.fspath(file))
        geotiff.require_valid(self.writing)
        if len(set(self.targets)) < len(self.targets):
            raise UsageError(
                f"{self.targets[0]} is the name of another file that {self.stage} writes. Choose another -o."
            )

    def is_done(self) -> bool:
        """Whether every target was made from these very inputs and settings."""
        if not self._is_finished():
            return False
        log.info("%s is up to date", self.targets[0])
        for message in lineage.warnings_of(self.targets[0]):
            warn(message)
        return True

    @contextmanager
    def outputs(self) -> Iterator[Outputs]:
        """Write the targets. They all appear if the block ends normally, and none does otherwise."""
        folder = self.targets[0].parent
        with (
            gdal.environment(),
            gdal.failing_as(OutputError, f"{self.targets[0]} cannot be written"),
            staging(folder) as hidden,
            collected_warnings() as warnings,
        ):
            with locked(folder):
                self.require_replaceable()
            stamps = {path: lineage.stamp(path) for path in self._inputs if not gdal.is_virtual(path)}
            header = {"format": FORMAT_VERSION, "version": VERSION, "stage": self.stage, "settings": self._settings}
            outputs = Outputs(hidden, folder, self.writing, header, stamps, warnings)
            yield outputs
            if moved := next((path for path, old in stamps.items() if not lineage.matches(path, old)), None):
                raise OutputError(f"{moved} changed while it was being read. Run again when it is complete.")
            with locked(folder):
                if self._is_finished():  # by another run meanwhile, whose files the next stage may be reading
                    return
                self.require_replaceable()
                outputs.publish(last=self.targets[0])
                for path in self.unwanted:
                    if path.is_file() and is_untouched(path) and not self._is_data(path) and not self._is_input(path):
                        path.unlink()
                        records.sidecar(path).unlink(missing_ok=True)

    @property
    def _inputs(self) -> list[str]:
        files = [file for layer in self.layers.values() for file in layer.files]
        files += [layer.aoi.path for layer in self.layers.values() if layer.aoi and os.path.isfile(layer.aoi.path)]
        return list(dict.fromkeys([*files, *(os.fspath(file) for file in self.files)]))

    @property
    def _settings(self) -> Record:
        """Everything but the inputs' content that decides the result, as JSON gives it back."""
        folder = self.targets[0].parent
        read = {}
        for name, layer in self.layers.items():
            read[name] = lineage.describe(layer, folder) | {"declared": zlib.crc32(repr(layer.declared).encode())}
            if any(map(gdal.is_virtual, layer.paths)):
                del read[name]["paths"]
            if layer.aoi:
                read[name]["aoi"] = layer.aoi.copy_name
        settings = self.settings | {"read": read, "creation_options": self.writing.creation_options}
        settings |= {"cog": True} if self.writing.cog else {}
        return json.loads(json.dumps(settings, default=lambda path: lineage.relative(path, folder)), parse_constant=str)

    def _is_finished(self) -> bool:
        if self.writing.overwrite or not all(self._is_current(target) for target in self.targets):
            return False
        return all(path.is_file() for path in lineage.copies_of(self.targets[0]))

    def _is_current(self, target: Path) -> bool:
        record = records.read(target)
        if not record or any(map(gdal.is_virtual, self._inputs)):  # a remote file may have changed
            return False
        if [record.get(key) for key in ("stage", "version", "settings")] != [self.stage, VERSION, self._settings]:
            return False
        recorded = record.get("inputs", {})
        inputs = {lineage.input_name(path, target.parent): path for path in self._inputs}
        if not all(name in recorded and lineage.matches(path, recorded[name]) for name, path in inputs.items()):
            return False
        # Notes added to the work list leave it a finished result. Any other edited file is not one.
        return target.suffix.lower() == ".gpkg" or is_untouched(target)

    def require_replaceable(self) -> None:
        for target in filter(Path.exists, self.targets):
            if self._is_input(target):
                raise OutputError(f"{target} is an input, and inputs are never changed. Choose another -o.")
            if target.is_dir():
                raise OutputError(f"{target} is a folder. Move it, or choose another -o.")
            if not self.writing.overwrite and not is_untouched(target):
                why = "has been edited since cdtools wrote it" if records.read(target) else "was not written by cdtools"
                raise OutputError(f"{target} {why}. Move it, choose another -o, or pass --overwrite.")
            if not self.writing.overwrite and self._is_data(target):
                raise OutputError(f"{target} is part of a data set. Choose another -o, or pass --overwrite.")

    def _is_input(self, path: Path) -> bool:
        return any(not gdal.is_virtual(file) and path.samefile(file) for file in self._inputs)

    def _is_data(self, path: Path) -> bool:
        """Simulated surveys and their truth have the same names as some results."""
        return self.stage != "simulate" and (records.read(path) or {}).get("stage") == "simulate"


def is_untouched(path: Path) -> bool:
    """Whether cdtools wrote a file, and nothing has changed it since."""
    if path.suffix.lower() in records.SELF_DESCRIBING:
        return seal.is_intact(path)
    return (records.read(path) or {}).get("crc32") == seal.checksum(path)
