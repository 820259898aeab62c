"""Move a file without replacing another, so that a whole copy of it exists at every moment."""

import errno
import hashlib
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from cliptrace.files.drafts import draft_beside, target_of
from cliptrace.files.durable import sync, sync_folder
from cliptrace.files.inputs import content_hash


def relocate(source: Path, target: Path, sha256: str) -> None:
    """Move a file that has this hash, with its times and mode, or raise OSError and leave it.

    A kill may leave it at both places. Calling this again then finishes the move.
    """
    before = source.stat()
    make_folder(target.parent)
    if os.path.lexists(target):
        if not is_copy(target, source, sha256):
            raise FileExistsError(errno.EEXIST, f"another file is at {target}")
        _draft(target).unlink(missing_ok=True)
    else:
        try:
            _give_name(source, target)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            _copy(source, target, sha256)
        sync_folder(target.parent)
        if not source.exists():
            return
        try:
            if _version(source.stat()) != _version(before):
                raise OSError(errno.EBUSY, "it changed while it was being moved")
            source.unlink()
        except OSError:
            if source.exists():
                target.unlink()
            raise
    source.unlink(missing_ok=True)
    sync_folder(source.parent)


def is_copy(path: Path, of: Path, sha256: str) -> bool:
    """Whether a file has this hash, and would outlast the other."""
    return path.is_file() and target_of(path) != target_of(of) and content_hash(str(path)) == sha256


def drop_draft(target: Path) -> None:
    """Remove the unfinished copy that a killed move to this place left."""
    with suppress(OSError):
        _draft(target).unlink()


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_folder(folder.parent)


def _give_name(source: Path, target: Path) -> None:
    """Unlike a rename, a hard link cannot replace a file. The old name stays if it can."""
    try:
        target.hardlink_to(source)
    except OSError as error:
        if error.errno in (errno.EEXIST, errno.EXDEV) or os.path.lexists(target):
            raise
        source.rename(target)  # exFAT and many shares have no links


def _copy(source: Path, target: Path, sha256: str) -> None:
    drop_draft(target)
    draft = _draft(target)
    try:
        with source.open("rb") as original, draft.open("xb") as copy:
            with suppress(OSError):  # a disk without modes
                shutil.copymode(source, draft)
            shutil.copyfileobj(original, copy, 1 << 20)
            sync(copy)
            status = os.fstat(original.fileno())
        if content_hash(str(draft)) != sha256:
            raise OSError(errno.EIO, "its copy does not have the same hash")
        if sys.platform != "win32":
            with suppress(OSError):  # only root may give a file away
                os.chown(draft, status.st_uid, status.st_gid)
        with suppress(OSError):
            shutil.copystat(source, draft)
        _give_name(draft, target)
    finally:
        drop_draft(target)


def _draft(target: Path) -> Path:
    return draft_beside(target, hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16])


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns
