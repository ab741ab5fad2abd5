"""The files that some names, folders and patterns stand for."""

import glob
from collections.abc import Iterable, Iterator
from pathlib import Path

from .source import STANDARD_STREAM

_NOT_DATA = (".", "_", "~$")  # As in .crc, _SUCCESS, _temporary and Excel's lock files.


def _inside(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if not path.name.startswith(_NOT_DATA):
            yield from _inside(path) if path.is_dir() else [path]


def _expanded(path: Path) -> list[Path]:
    if path == STANDARD_STREAM:
        return [path]
    if path.is_dir():
        if not (found := list(_inside(path))):
            raise ValueError(f"the folder {path} holds no data files")
        return found
    if not path.exists() and (matches := sorted(map(Path, glob.glob(str(path), recursive=True)))):
        data = (match for match in matches if not match.name.startswith(_NOT_DATA))
        return list(dict.fromkeys(file for match in data for file in _expanded(match))) or [path]
    return [path]


def listed_files(paths: Iterable[Path]) -> list[Path]:
    """Expand folders and patterns into files.

    Each must exist, and come only once, or its entries would count twice.
    """
    files, known = [file for path in paths for file in _expanded(path)], dict[Path, Path]()
    for file in files:
        if file != STANDARD_STREAM:
            file.stat()
        if (real := file.resolve()) in known:
            if known[real] == file:
                raise ValueError(f"{file} is given twice")
            raise ValueError(f"{file} is the same file as {known[real]}")
        known[real] = file
    return files
