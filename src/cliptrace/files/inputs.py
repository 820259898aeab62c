"""From the paths that a user names to the files to read."""

import hashlib
import os
import stat
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from cliptrace.core.errors import IncomparableError, MediaError, NotMediaError, PointerError
from cliptrace.core.records import Outcome, Status
from cliptrace.files.drafts import is_draft
from cliptrace.files.heads import CATALOG, FRAGMENT, MOVES, is_fragment, read_head

type PathLike = str | bytes | os.PathLike[str] | os.PathLike[bytes]
type Paths = PathLike | Iterable[PathLike]

# Every file is tried, whatever its name. These only decide whether one that cannot be read
# is a failure or a stray.
_SUFFIXES = (
    ".3g2 .3gp .aac .ac3 .aif .aifc .aiff .amr .ape .asf .au .avi .caf .divx .dsf .dts .dv .eac3 "
    ".f4v .flac .flv .h264 .h265 .hevc .m2t .m2ts .m2v .m4a .m4b .m4v .mka .mkv .mov .mp2 .mp3 "
    ".mp4 .mpc .mpeg .mpg .mts .mxf .oga .ogg .ogv .opus .rm .rmvb .ts .tta .vob .w64 .wav .webm "
    ".wma .wmv .wtv .wv .y4m"
)
MEDIA_SUFFIXES = frozenset(_SUFFIXES.split())
SEGMENT_SUFFIXES = (".m4s", ".cmfv", ".cmfa")


@dataclass(frozen=True, slots=True)
class Input:
    """A regular file to read. `named` is false for one that was found in a folder."""

    path: str
    named: bool
    size: int
    stamp: str

    def refused(self, error: MediaError) -> Outcome:
        path = Path(self.path)
        # macOS puts a "._" file of attributes beside each file on foreign disks.
        expected = path.suffix.lower() in MEDIA_SUFFIXES and not path.name.startswith("._")
        if isinstance(error, IncomparableError | PointerError) and not self.named:
            return Outcome(self.path, "skipped", error.cause)
        if isinstance(error, NotMediaError) and not (self.named or expected):
            return Outcome(self.path, "skipped", "not audio or video")
        return Outcome(self.path, "failed", error.cause)


def as_list(paths: Paths) -> list[str]:
    several = [paths] if isinstance(paths, str | bytes | os.PathLike) else paths
    return [os.fsdecode(path) for path in several]


def absolute(path: PathLike) -> str:
    return os.path.abspath(os.fsdecode(path))  # noqa: PTH100 - unlike resolve(), it keeps links


def content_hash(path: str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(256)
def hash_at(path: str, stamp: str) -> str:
    """The hash of a file, which is read only once for as long as it has this stamp."""
    return content_hash(path)


def stamp_of(status: os.stat_result, path: PathLike | None = None) -> str:
    """Changes when a file does, even if its size and modification time are put back."""
    changed_ns = _windows_change_ns(path) if sys.platform == "win32" else status.st_ctime_ns
    return f"{status.st_size}:{status.st_mtime_ns}:{changed_ns}"


def _windows_change_ns(path: PathLike | None) -> int:
    """There, `st_ctime` is the time of creation, and the time of change must be asked for.

    Where it cannot be had, as on FAT, the stamp is one that never comes again.
    """
    if sys.platform == "win32" and path is not None:
        import ctypes
        import msvcrt

        # FILE_BASIC_INFO: times of creation, access, writing and change, in steps of 100 ns.
        info, ask = (ctypes.c_int64 * 5)(), ctypes.windll.kernel32.GetFileInformationByHandleEx
        with suppress(OSError), Path(os.fsdecode(path)).open("rb") as file:
            handle = ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno()))
            if ask(handle, 0, info, ctypes.sizeof(info)) and info[3]:
                return 100 * int(info[3])
    return -uuid.uuid4().int


def find(paths: Paths) -> list[Input | Outcome]:
    """Each file once, folders read recursively in order of name, with what cannot be read."""
    folders: set[tuple[int, int]] = set()
    found = (item for path in as_list(paths) for item in _walk(path, folders, named=True))
    first: dict[str, Input | Outcome] = {}
    for item in found:
        first.setdefault(absolute(item.path), item)
    return list(first.values())


def _walk(path: str, folders: set[tuple[int, int]], *, named: bool) -> Iterator[Input | Outcome]:
    unusable: Status = "failed" if named else "skipped"
    try:
        status = os.stat(path)  # noqa: PTH116 - Path("") would be the current folder
        names = sorted(p.name for p in Path(path).iterdir()) if stat.S_ISDIR(status.st_mode) else []
    except OSError as error:
        if os.path.islink(path):  # noqa: PTH114 - never raises
            yield Outcome(path, unusable, f"a broken link ({error.strerror})")
        else:
            yield Outcome(path, "failed", error.strerror or "cannot be read")
        return
    except ValueError:
        yield Outcome(path, "failed", "not a possible file name")
        return
    if stat.S_ISREG(status.st_mode):
        yield Input(path, named, status.st_size, stamp_of(status, path))
    elif not stat.S_ISDIR(status.st_mode):
        yield Outcome(path, unusable, "not a regular file")
    elif (status.st_dev, status.st_ino) in folders:
        if not named:
            yield Outcome(path, "skipped", "a folder that was already read, by another name")
    elif CATALOG in names:
        yield Outcome(path, unusable, "an index, not media")
    elif MOVES in names and not named:
        yield Outcome(path, "skipped", "spare files that were moved aside")
    elif named and not names:
        yield Outcome(path, "failed", "the folder is empty")
    else:
        folders.add((status.st_dev, status.st_ino))
        paths = [str(Path(path, name)) for name in names]
        segments = dict.fromkeys(filter(_is_segment, paths))
        for inner in paths:
            if inner not in segments and not is_draft(inner):
                yield from _walk(inner, folders, named=False)
        if segments:
            others = f" (so too for {len(segments) - 1} more in its folder)" * (len(segments) > 1)
            yield Outcome(next(iter(segments)), "failed", FRAGMENT + others)


def _is_segment(path: str) -> bool:
    """A saved stream has thousands of these, and one message serves them all."""
    with suppress(OSError):
        if path.lower().endswith(SEGMENT_SUFFIXES) and Path(path).is_file():
            head = read_head(path)
            return is_fragment(head) and b"moov" not in head
    return False
