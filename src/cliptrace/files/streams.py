"""Text streams whose failures say what could not be written."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import IO, Any

from cliptrace.core.errors import CliptraceError


class OutputError(CliptraceError):
    """A result cannot be written, as on a full disk."""


@contextmanager
def naming(name: object) -> Iterator[None]:
    """The system's error for a failed write names no file."""
    try:
        yield
    except BrokenPipeError:  # a reader such as `head` has had enough
        raise
    except OSError as error:
        raise OutputError(f"cannot write {name}: {error.strerror or error}") from error


class _Named(io.RawIOBase):
    def __init__(self, raw: IO[bytes], label: object) -> None:
        self._raw, self._label = raw, label

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._raw.isatty()

    def fileno(self) -> int:
        return self._raw.fileno()

    def write(self, data: Any) -> int:
        with naming(self._label):
            return self._raw.write(data)


@contextmanager
def text_stream(raw: IO[bytes], name: object, newline: str | None = "") -> Iterator[IO[str]]:
    """UTF-8 on an unbuffered file, which stays open."""
    buffer: Any = io.BufferedWriter(_Named(raw, name))
    stream = io.TextIOWrapper(buffer, "utf-8", "backslashreplace", newline, line_buffering=True)
    try:
        yield stream
        stream.flush()
    finally:
        with suppress(OSError, OutputError):  # only the first failure is told
            stream.close()


@contextmanager
def standard_streams() -> Iterator[None]:
    """What is redirected is UTF-8, like a file. A terminal spells out what it cannot show."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    if not isinstance(sys.stdout, io.TextIOWrapper) or sys.stdout.isatty():
        yield
        return
    raw: Any = getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)
    with text_stream(raw, "to standard output", None) as named, redirect_stdout(named):
        yield
