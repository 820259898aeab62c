"""Move spare files aside, and put them back. Nothing is overwritten, and nothing deleted."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from cliptrace.core.errors import StoreError
from cliptrace.duplicates import record
from cliptrace.duplicates.record import Entry, Record
from cliptrace.duplicates.results import Duplicates
from cliptrace.files.inputs import PathLike, absolute, content_hash, hash_at, stamp_of
from cliptrace.files.relocating import drop_draft, is_copy, relocate
from cliptrace.files.roots import common_folder, within
from cliptrace.workers.pool import OnProgress


@dataclass(frozen=True, slots=True)
class Move:
    """What became of one file. With a `problem`, it stayed where it was."""

    source: str
    target: str = ""
    size: int = 0
    problem: str = ""


def move_aside(
    found: Duplicates,
    folder: PathLike,
    *,
    root: PathLike | None = None,
    progress: OnProgress | None = None,
) -> list[Move]:
    """Move each spare file into `folder`, if it and its kept file still have their hashes.

    The folder must be new, empty, or used for this before. Files keep their path below `root`,
    which by default is the folder that all the files of `found` share.
    """
    aside = Path(absolute(folder))
    top = common_folder(found.files) if root is None else absolute(root)
    total = sum(group.spare_bytes for group in found.groups)
    moves, done = [], 0
    with record.opened(aside, create=True) as moved:
        for group in found.groups:
            for path in group.spare:
                sha256, size = (file := found.files[path]).reference.sha256, file.reference.size
                entry = Entry(Path(within(top, path)).as_posix(), path, sha256, group.keep)
                try:
                    _check(found, path, group.keep)
                    moves.append(Move(path, str(_move(entry, aside, moved)), size))
                except (OSError, StoreError) as error:
                    moves.append(Move(path, problem=_cause(error)))
                done += size
                if progress:
                    progress(done / total)
    return moves


def put_back(folder: PathLike, *, progress: OnProgress | None = None) -> list[Move]:
    """Return the files of `move_aside` to where they were, unless another file is there now."""
    aside, moves = Path(absolute(folder)), []
    with record.opened(aside, create=False) as moved:
        entries = list(moved.entries.values())
        for done, entry in enumerate(reversed(entries), 1):
            source, origin = aside / entry.name, Path(entry.origin)
            try:
                drop_draft(source)
                if source.is_file():
                    size = source.stat().st_size
                    relocate(source, origin, content_hash(str(source)))
                    moves.append(Move(str(source), entry.origin, size))
                elif not origin.is_file():
                    raise OSError(f"it is gone, so {origin} cannot be put back")
                moved.restored(entry)
            except (OSError, StoreError) as error:
                moves.append(Move(str(source), problem=_cause(error)))
            with suppress(OSError):
                os.removedirs(source.parent)  # stops at the first that holds anything
            if progress:
                progress(done / len(entries))
    return moves


def _check(found: Duplicates, path: str, keep: str) -> None:
    if Path(path).is_symlink():
        raise OSError("it is a link, which takes no space")
    if links := found.files[path].links:
        raise OSError(f"the link {links[0]} leads to it")
    if not Path(keep).is_file() or record.aside_finder()(keep):
        raise OSError(f"the file to keep, {keep}, is gone")
    if Path(keep).samefile(path):
        raise OSError(f"it is the same file as the one to keep, {keep}")
    if hash_at(keep, stamp_of(Path(keep).stat(), keep)) != found.files[keep].reference.sha256:
        raise OSError(f"the file to keep, {keep}, has changed since it was compared")
    if content_hash(path) != found.files[path].reference.sha256:
        raise OSError("it has changed since it was compared")


def _move(entry: Entry, aside: Path, moved: Record) -> Path:
    origin = Path(entry.origin)
    entry = next(_places(entry, aside, moved))
    moved.add(entry)
    relocate(origin, target := aside / entry.name, entry.sha256)
    if not Path(entry.keep).is_file():  # as when two mounts show one file
        relocate(target, origin, entry.sha256)
        moved.restored(entry)
        raise OSError(f"the file to keep, {entry.keep}, went with it")
    return target


def _places(entry: Entry, aside: Path, moved: Record) -> Iterator[Entry]:
    """The entry under each name that is free, or that a killed move of this file had begun on."""
    for number in count(1):
        name = entry.name if number == 1 else f"{number}/{entry.name}"
        target, earlier = aside / name, moved.entries.get(name)
        if earlier and earlier.origin != entry.origin:
            continue
        if os.path.lexists(target):
            if earlier and is_copy(target, Path(entry.origin), entry.sha256):
                yield entry._replace(name=name)
        elif not any(parent.is_file() for parent in target.parents):
            yield entry._replace(name=name)


def _cause(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
