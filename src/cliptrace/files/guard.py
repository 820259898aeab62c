"""What a result must never replace."""

import codecs
import os
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from cliptrace.core.errors import UsageError
from cliptrace.files.drafts import is_stream, target_of
from cliptrace.files.heads import CATALOG
from cliptrace.files.inputs import MEDIA_SUFFIXES, absolute, find

HEAD_BYTES = 1 << 20
"""How much of a file is read to tell what it is."""

_OWN_FOLDERS = {CATALOG: "an index", "verdicts.sqlite": "a review folder"}
# Control characters, and the starts of the media formats that can do without them.
_NOT_TEXT = re.compile(r"[\0-\x08\x0e-\x19]|\A(YUV4MPEG2|#EXTM3U|#!AMR)")
# How each kind of result starts.
_RESULT = re.compile(
    "|".join(
        (
            r"query_id,ref_id,query_start,query_end,ref_start,ref_end,score\b",
            r"transform,queries,|vsc_id,original_id\s|query_id,[a-z_,]+\s+Q\d+,R\d+,",
            r'\[\s*(\]\s*\Z|\{"(query_id|transform)")',
            r"Query +At +Reference|Group +Role +File|File +Shares +With|Common +File +At",
            r"TRECVID \d+\. NDCR",
            r"TITLE: .* \(cliptrace, ",
            r'\{\s*"OTIO_SCHEMA": "Timeline.1",\s*"metadata": \{\s*"cliptrace"',
            r"I \S+\s+P (NOFA|BALANCED)\s",
            r"(?is:<!doctype html>.*\u00b7 cliptrace \d)",
            r"(?s:(.PNG|%PDF|<\?xml).*Matplotlib)",
        )
    )
)


def check_outputs(
    outputs: Iterable[Path | None],
    inputs: Iterable[str | Path | None] = (),
    is_reference: Callable[[str], bool] = lambda _: False,
) -> None:
    """Refuse, before any work, an output that cannot be written or that would cost a file.

    `inputs` are all the files and folders that the call reads. References that are at hand are
    told by their content; `is_reference` knows the paths of those that are offline.
    """
    sources = [os.fspath(path) for path in inputs if path]
    taken: list[Path] = []
    for path in filter(None, outputs):
        try:
            if is_stream(path):
                continue
            target = target_of(path)
            check_outside(path)
            cause = _objection(path, target, sources, is_reference)
        except OSError as error:
            cause = error.strerror or str(error)
        if not cause and any(_same(target, other) for other in taken):
            cause = "it is named for two outputs"
        if cause:
            raise UsageError(f"cannot write {path}: {cause}")
        taken.append(target)


def check_outside(path: Path) -> None:
    """Refuse a place in any index or review folder, whether or not the call uses it."""
    target = target_of(path)
    for marker, what in _OWN_FOLDERS.items():
        for folder in target.parents:
            if os.path.lexists(folder / marker):
                raise UsageError(f"cannot write {path}: it is inside {what}, {folder}")
        if target.name.lower() == marker:
            raise UsageError(f"cannot write {path}: that name marks {what}")


def _objection(
    path: Path, target: Path, sources: Collection[str], is_reference: Callable[[str], bool]
) -> str:
    if not target.parent.is_dir():
        return "there is no such folder"
    if os.path.lexists(target) and not target.is_file():
        return "it is a folder" if target.is_dir() else "it is not a regular file"
    if any(_same(target, source) for source in sources):
        return "it is an input"
    if {path.suffix.lower(), target.suffix.lower()} & MEDIA_SUFFIXES:
        return "that is the name of a media file"
    if is_reference(absolute(path)) or is_reference(str(target)):
        return "it is a reference of the index"
    if not os.access(target.parent, os.W_OK):
        return "its folder is read-only"
    if not target.exists():
        return ""
    if not os.access(target, os.W_OK):
        return "it is read-only"
    if not (head := _head(target)) or _RESULT.match(head):
        return ""
    if _NOT_TEXT.search(head):
        return "it holds media or other data, not an earlier result"
    if any(_same(target, item.path) for item in find(sources)):
        return "it is in an input folder, and is not an earlier result"
    return ""


def _head(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(HEAD_BYTES)
    # PowerShell's `>` writes UTF-16. A frame of MPEG sound can start with the same two bytes.
    if data.startswith(codecs.BOM_UTF16_LE) and data[3:10:2] == bytes(4):
        return data.decode("utf-16", "replace")
    return data.decode("utf-8-sig", "replace")


def _same(target: Path, other: str | Path) -> bool:
    with suppress(OSError, ValueError):
        return target == target_of(Path(other)) or target.samefile(other)
    return False
