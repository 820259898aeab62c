"""Writes that survive a crash, and errors that name their file."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from cliptrace.core.errors import StoreError

if sys.platform != "win32":
    import fcntl

DURABLE = "PRAGMA synchronous = EXTRA", "PRAGMA fullfsync = ON"
"""For every SQLite connection that writes. Call `sync_commit` after each commit, too."""
_UNSUPPORTED = errno.ENOTSUP, errno.EINVAL, errno.ENOTTY


class StaleError(StoreError):
    """A file server has dropped a file that was open here. Opening the index again helps."""


class InUseError(StoreError):
    """Windows refuses to replace a file that any process has open."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Tell a stale handle from the errors that say something about the file."""
    try:
        yield
    except OSError as error:
        if error.errno == errno.ESTALE:
            raise StaleError(f"cannot read {path}: {error.strerror}; try again") from error
        raise


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a full disk or a read-only folder as the index's fault, with the file's name."""
    try:
        yield
    except OSError as error:
        name = error.filename2 or error.filename or path
        raise StoreError(f"cannot write to {name}: {error.strerror or error}") from error


@contextmanager
def written(path: Path, mode: str = "wb") -> Iterator[IO[bytes]]:
    with writing(path), path.open(mode) as file:
        yield file


def sync(file: IO[bytes]) -> None:
    file.flush()
    _flush(file.fileno())


def sync_folder(folder: Path) -> None:
    if sys.platform != "win32":
        with writing(folder):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                _flush(descriptor)
            finally:
                os.close(descriptor)


def sync_commit(database: Path) -> None:
    """A commit is the deletion of a journal, which SQLite syncs with a plain fsync at most."""
    if _full_sync():
        sync_folder(database.parent)


def move_in(sources: list[Path], folder: Path) -> None:
    """Rename synced files into a folder, durably."""
    with writing(folder):
        folder.mkdir(exist_ok=True)
    for source in sources:
        with writing(folder / source.name):
            source.replace(folder / source.name)
    sync_folder(folder)


def pin(file: IO[bytes]) -> None:
    """Keep `delete_unpinned`, on any host, from this file for as long as it is open or mapped.

    The lock needs no right to write, and ends with its process. Windows keeps such a file anyway.
    """
    if sys.platform != "win32":
        _lock(file, fcntl.LOCK_SH)


def delete_unpinned(path: Path) -> None:
    """Raises OSError if the file has readers."""
    if sys.platform == "win32":
        path.unlink()
    else:
        # NFS grants an exclusive lock only on a file that is open for writing.
        with path.open("r+b" if os.access(path, os.W_OK, effective_ids=True) else "rb") as file:
            _lock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()


def _lock(file: IO[bytes], operation: int) -> None:
    try:
        fcntl.flock(file, operation)
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, *_UNSUPPORTED):
            raise


def _full_sync() -> int:
    """On macOS, fsync leaves data in the drive's cache, and this command does not. Elsewhere 0."""
    return 0 if sys.platform == "win32" else getattr(fcntl, "F_FULLFSYNC", 0)


def _flush(descriptor: int) -> None:
    if command := _full_sync():
        try:
            fcntl.fcntl(descriptor, command)
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED:  # as on some network shares
                raise
    os.fsync(descriptor)
