"""What `update` has finished for a site, kept so that a run with nothing to do need open no raster.

It is only a short cut. Where it is lost or does not match, `detect` decides by the files' own lineage.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from cdtools.archive.contents import stamp
from cdtools.errors import OutputError, require_known_format
from cdtools.survey.staging import publish
from cdtools.version import FORMAT_VERSION

_NAME = ".cdtools-update.json"


@dataclass(frozen=True)
class Entry:
    """`key` stands for what a result was made from. `files` are stamps, by path from the site's results."""

    key: str
    files: dict[str, list[int] | None]


class Ledger:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._path = os.path.join(folder, _NAME)
        self.entries: dict[str, Entry] = {}
        try:
            with open(self._path, "rb") as file:
                stored = json.load(file)
            require_known_format(self._path, stored["format"], FORMAT_VERSION)
            self.entries = {name: Entry(each["key"], dict(each["files"])) for name, each in stored["entries"].items()}
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            pass

    def holds(self, name: str, key: str) -> bool:
        """Whether a result was made from this, and its files are still as they were then."""
        entry = self.entries.get(name)
        return bool(entry and entry.key == key) and all(
            stamp(os.path.join(self.folder, file)) == known for file, known in self.entries[name].files.items()
        )

    def record(self, name: str, entry: Entry) -> None:
        self.entries[name] = entry
        self._save()

    def forget(self, *names: str) -> None:
        if [self.entries.pop(name) for name in names if name in self.entries]:
            self._save()

    def _save(self) -> None:
        draft = Path(self._path + ".new")
        entries = {name: vars(entry) for name, entry in self.entries.items()}
        try:
            draft.write_text(json.dumps({"format": FORMAT_VERSION, "entries": entries}))
            publish(draft, Path(self._path))
        except OSError as error:
            raise OutputError(f"{self._path} cannot be written ({error.strerror}).") from error
