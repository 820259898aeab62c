"""Files that keep their old content until the new is complete."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from cliptrace.core.errors import UsageError
from cliptrace.files.durable import sync
from cliptrace.files.streams import naming, text_stream

_PREFIX, _SUFFIX = ".cliptrace-", ".partial"
MAX_LINKS = 40


def is_draft(path: str) -> bool:
    """Whether this is a result that some run is about to give its name."""
    return path.endswith(_SUFFIX) and Path(path).name.startswith(_PREFIX)


def draft_beside(target: Path, token: str) -> Path:
    return target.with_name(f"{_PREFIX}{token}{_SUFFIX}")


def target_of(path: Path) -> Path:
    """Where the links lead, whether or not a file is there."""
    return Path(os.path.realpath(path))


def descriptor_of(path: Path) -> int | None:
    """The open file that a name such as /dev/stdout or /dev/fd/3 stands for."""
    for _ in range(MAX_LINKS):
        if path.name.isdecimal() and target_of(path.parent) == target_of(Path("/dev/fd")):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def is_stream(path: Path) -> bool:
    """Whether writing here passes the bytes on, so that nothing is replaced."""
    return descriptor_of(path) is not None or path.is_fifo() or path.is_char_device()


@contextmanager
def replacing(path: Path) -> Iterator[IO[str]]:
    """A text file that takes the place of `path`, or of a link's target, if the block ends well.

    Until then it has no name, so nothing can read it and even a killed run leaves nothing.
    Bytes go to its `buffer`. Pipes and devices are written directly.
    """
    try:
        target = None if is_stream(path) else target_of(path)
        raw = _open(path, target)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    with raw:
        with text_stream(raw, path) as file:
            yield file
        if target:
            with naming(path):
                _publish(raw, target)


@contextmanager
def unless_finished(folders: Iterable[Path]) -> Iterator[None]:
    """Remove these folders, which the caller makes and fills, if the block does not end well."""
    try:
        yield
    except BaseException:
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
        raise


def _open(path: Path, target: Path | None) -> IO[bytes]:
    if target:
        return tempfile.TemporaryFile(
            buffering=0, prefix=_PREFIX, suffix=_SUFFIX, dir=target.parent
        )
    if (descriptor := descriptor_of(path)) is None:
        return path.open("wb", buffering=0)
    return os.fdopen(os.dup(descriptor), "wb", buffering=0)  # opening it anew would undo a `>>`


def _publish(content: IO[bytes], target: Path) -> None:
    draft = draft_beside(target, secrets.token_hex(8))
    try:
        with draft.open("xb") as file:
            with suppress(OSError):  # a new file, or a disk without modes
                shutil.copymode(target, draft)
            content.seek(0)
            shutil.copyfileobj(content, file)
            sync(file)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
