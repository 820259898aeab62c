"""The record of what was moved into a folder, which lies in that folder.

It is ASCII, with one JSON object a line, and is only ever appended to:

    {"format": "cliptrace moves", "version": 1}
    {"name": "b/x.mp4", "origin": "/archive/b/x.mp4", "sha256": "...", "keep": "/archive/a/x.mp4"}
    {"restored": "b/x.mp4"}

A move is on disk here before it begins, and `restored` only after the file is back. So a line
may tell of a move that did not happen, but no file is ever in the folder without its line.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from cliptrace.core.errors import StoreError, UsageError
from cliptrace.files.drafts import is_draft, replacing, target_of
from cliptrace.files.durable import sync, sync_folder, writing, written
from cliptrace.files.guard import check_outside
from cliptrace.files.heads import MOVES
from cliptrace.files.relocating import make_folder

NAME, LOCK = MOVES, ".cliptrace-moves.lock"
FORMAT, VERSION = "cliptrace moves", 1


class Entry(NamedTuple):
    name: str
    """The file's path within the folder, with forward slashes."""
    origin: str
    sha256: str
    keep: str
    """The file that made it spare."""


class Record:
    """`entries` are the moves that have not been undone, by name, oldest first."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / NAME
        self.entries: dict[str, Entry] = {}
        try:
            data = self._path.read_bytes()
        except OSError as error:
            raise StoreError(f"cannot read {self._path}: {error.strerror}") from error
        *lines, torn = data.split(b"\n")
        self._length = len(data) - len(torn)
        try:
            json.loads(torn)
        except ValueError:
            pass  # a kill cut it short, so its move never began
        else:  # an editor dropped the last line end
            lines.append(torn)
            self._length = len(data)
        self._lead = b"" if data[: self._length].endswith(b"\n") else b"\n"
        for number, line in enumerate(lines or [b"{}"], 1):
            try:
                if number == 1:
                    self._check(json.loads(line))
                elif line.strip():
                    self._take(json.loads(line))
            except (ValueError, TypeError, KeyError) as error:
                raise StoreError(f"{self._path} is damaged in line {number}") from error

    def add(self, entry: Entry) -> None:
        self._append(entry._asdict())

    def restored(self, entry: Entry) -> None:
        self._append({"restored": entry.name})

    def _check(self, header: Any) -> None:
        if header["format"] != FORMAT:
            raise ValueError
        if header["version"] > VERSION:
            raise StoreError(f"{self._path} was written by a newer cliptrace; upgrade to read it")

    def _take(self, line: Any) -> None:
        if "restored" in line:
            self.entries.pop(line["restored"], None)
            return
        entry = Entry(*(line[field] for field in Entry._fields))
        name = Path(PurePosixPath(entry.name))
        if name.anchor or ".." in name.parts or not name.parts or not Path(entry.origin).anchor:
            raise ValueError
        self.entries.pop(entry.name, None)
        self.entries[entry.name] = entry

    def _append(self, line: dict[str, str]) -> None:
        with written(self._path, "r+b") as file:
            file.truncate(self._length)
            file.seek(self._length)
            file.write(self._lead + json.dumps(line).encode() + b"\n")
            sync(file)
            self._length, self._lead = file.tell(), b""
        self._take(line)


def _check_folder(folder: Path) -> None:
    """Refuse a folder to move files into, unless it is new, empty or already used for that."""
    check_outside(folder / NAME)
    if not os.path.lexists(folder) or (folder / NAME).is_file():
        return
    if not folder.is_dir():
        raise UsageError(f"cannot move files into {folder}: it is not a folder")
    if any(path.name != LOCK and not is_draft(str(path)) for path in folder.iterdir()):
        raise UsageError(f"cannot move files into {folder}: it holds other files; name a new one")


@contextmanager
def opened(folder: Path, *, create: bool) -> Iterator[Record]:
    """The record of a folder, which no other run can open meanwhile."""
    if create:
        _check_folder(folder)
        with writing(folder):
            make_folder(folder)
    elif not (folder / NAME).is_file():
        raise UsageError(f"nothing was moved into {folder}: it has no {NAME}")
    with writing(folder):
        try:
            lock = FileLock(folder / LOCK, timeout=0).acquire()
        except Timeout as error:
            raise StoreError(f"another run is moving files of {folder}") from error
    with lock:
        if not (folder / NAME).exists():
            for draft in filter(is_draft, map(str, folder.iterdir())):  # a killed run's
                Path(draft).unlink()
            with replacing(folder / NAME) as file:
                print(json.dumps({"format": FORMAT, "version": VERSION}), file=file)
            sync_folder(folder)
        yield Record(folder)


def prepare(folder: Path) -> None:
    """Make a folder ready for moves, so that one that will not do is refused before any work."""
    with opened(folder, create=True):
        pass


def aside_finder() -> Callable[[str], bool]:
    """A test of whether a path lies in, or leads into, a folder of files that were moved aside."""

    @cache
    def is_marked(folder: Path) -> bool:
        return os.path.lexists(folder / NAME) or (
            folder.parent != folder and is_marked(folder.parent)
        )

    return lambda path: is_marked(Path(path).parent) or is_marked(target_of(Path(path)).parent)
