"""Which truth belongs to which prediction: by name or by lineage, never by the order of a listing."""

import os
from functools import lru_cache
from pathlib import Path

from cdtools.errors import InputError
from cdtools.settings import PathArg
from cdtools.survey import folders, lineage
from cdtools.survey.source import require_file


def predictions_in(path: PathArg) -> list[str]:
    """A file; the result in a folder; the results in a folder's subfolders; or else every raster in it."""
    require_file(os.fspath(path))
    folder = Path(path)
    if not folder.is_dir():
        return [os.fspath(path)]
    results = sorted(
        file for depth in ("", "*/") for suffix in ("tif", "npz") for file in folder.glob(f"{depth}change.{suffix}")
    )
    files = results or list(folders.by_stem(folder).values())
    if not files:
        raise InputError(f"{path} holds no predictions.")
    return list(map(str, files))


def truth_for(prediction: str, truth: PathArg, names: tuple[str, ...] = ("truth",)) -> str:
    """`truth` itself if it is a file. In a folder: the file or pair that the prediction is named after."""
    require_file(os.fspath(truth))
    folder = Path(truth)
    if not folder.is_dir():
        return os.fspath(truth)
    path = Path(prediction).absolute()
    sources = lineage.sources_of(path)
    for source in sources:  # a pair's own folder, if that is in the folder of truths
        for parent in source.parents:
            if (
                parent.is_relative_to(folder.resolve())
                and (found := folders.member(parent, *names))
                and found.is_file()
            ):
                return str(found)
    inside = _members(folder, folder.stat().st_mtime_ns)
    for name in (path.stem, path.parent.name, *(source.stem for source in sources), *names):
        found = inside.get(name.lower())
        found = folders.member(found, *names) if found and found.is_dir() else found
        if found:
            return str(found)
    raise InputError(f"{prediction} has no partner in {truth}.")


def truths_in(folder: Path) -> list[Path]:
    """The truth of a pair's folder; or that of each pair in a folder of them; or else every file in it."""
    pairs = [folder, *(entry for entry in sorted(folder.iterdir()) if entry.is_dir())]
    own = [truth for pair in pairs if (truth := folders.member(pair, "truth")) and truth.is_file()]
    return own or [file for file in folders.members(folder).values() if file.is_file()]


@lru_cache(maxsize=2)
def _members(folder: Path, mtime_ns: int) -> dict[str, Path]:
    return folders.members(folder)
