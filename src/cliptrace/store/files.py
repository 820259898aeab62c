"""Writes that survive a crash."""

import os
from pathlib import Path
from typing import IO


def sync(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


def move_in(sources: list[Path], folder: Path) -> None:
    """Rename synced files into a folder, durably."""
    folder.mkdir(exist_ok=True)
    for source in sources:
        source.replace(folder / source.name)
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
