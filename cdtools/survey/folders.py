"""Folders of files that belong together by name, such as images and their labels."""

from collections.abc import Mapping
from pathlib import Path

from cdtools.errors import InputError
from cdtools.survey import points
from cdtools.survey.source import RASTER_SUFFIXES
from cdtools.survey.vectors import POLYGON_SUFFIXES


def by_stem(folder: Path) -> dict[str, Path]:
    """The rasters and vector files in a folder, by their stems in lower case."""
    files: dict[str, Path] = {}
    for file in sorted(folder.iterdir()):
        if file.suffix.lower() in RASTER_SUFFIXES + POLYGON_SUFFIXES and not file.name.startswith("."):
            twin = files.setdefault(file.stem.lower(), file)
            if twin != file:
                raise InputError(f"{twin} and {file} have the same stem, so neither can be paired. Remove one.")
    return files


def paired(folders: Mapping[str, Path]) -> dict[str, dict[str, Path]]:
    """For each stem, its file in every folder. A missing partner is an error."""
    listings = {role: by_stem(folder) for role, folder in folders.items()}
    stems = {stem: file for listing in listings.values() for stem, file in listing.items()}
    for role, listing in listings.items():
        if missing := sorted(stems.keys() - listing.keys()):
            more = f" ({len(missing) - 1} more files have none)" if len(missing) > 1 else ""
            raise InputError(f"{stems[missing[0]]} has no partner in {folders[role]}{more}.")
    return {stem: {role: listing[stem] for role, listing in listings.items()} for stem in sorted(stems)}


def members(folder: Path) -> dict[str, Path]:
    """The folders and data files inside, by name in lower case and without suffix."""
    wanted = (*POLYGON_SUFFIXES, *RASTER_SUFFIXES, *points.SUFFIXES)
    entries = [entry for entry in sorted(folder.iterdir()) if entry.is_dir() or entry.suffix.lower() in wanted]
    return {(entry.name if entry.is_dir() else entry.stem).lower(): entry for entry in entries}


def member(folder: Path, *names: str) -> Path | None:
    """The first of some names that is among a folder's members."""
    inside = members(folder)
    return next((inside[name] for name in names if name in inside), None)
