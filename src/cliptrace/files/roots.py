"""Name files by their path within the folder that holds them all."""

import os
from collections.abc import Iterable
from pathlib import Path

from cliptrace.files.inputs import absolute


def common_folder(paths: Iterable[str]) -> str:
    """The deepest folder that is or holds each of these. Empty if there is none."""
    folders = {
        path if Path(path).is_dir() else str(Path(path).parent) for path in map(absolute, paths)
    }
    try:
        return os.path.commonpath(list(folders))
    except ValueError:  # no paths, or several drives
        return ""


def within(root: str, path: str) -> str:
    """A file's path from the root on. For one outside it, all of its path made relative."""
    file = Path(path)
    if root and file.is_relative_to(root):
        return str(file.relative_to(root))
    return str(Path(file.drive.strip(":\\"), *file.parts[bool(file.anchor) :]))
