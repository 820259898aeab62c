"""What a file holds besides its first picture and its sound: subtitles, covers, data, chapters."""

import hashlib
import re
from contextlib import suppress
from typing import Any, NamedTuple

import av
from av.stream import Disposition

from cliptrace.media.closeup import language_of
from cliptrace.media.files import open_container

TEXT_CODECS = ("subrip", "srt", "text", "webvtt", "mov_text", "ass", "ssa")
ASS_FIELDS = 8
"""So many come before the text of a line."""


class Extra(NamedTuple):
    """One file holds another's extra if it has one of the same kind with all of its `items`."""

    kind: str
    language: str
    items: frozenset[bytes]
    """Digests of its lines of text or, for other kinds, one of all its bytes."""

    def __str__(self) -> str:
        return f"{self.kind} ({self.language})" if self.language else self.kind


def read_extras(path: str) -> list[Extra]:
    """Those that are not empty. The packets are only read if the header declares any."""
    try:
        container = open_container(path)
    except av.FFmpegError:  # a transport stream that only our own reader finds its way into
        return []
    with container:
        films = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
        others: list[Any] = [
            s for s in container.streams if s.type != "audio" and s not in films[:1]
        ]
        lines: dict[Any, set[bytes]] = {s: set() for s in others if _codec(s) in TEXT_CODECS}
        sums: dict[Any, Any] = {s: hashlib.sha256(s.data) for s in others if s.type == "attachment"}
        with suppress(av.FFmpegError, IndexError):  # the reader tells of damage
            for packet in container.demux(others) if others else ():
                if not packet.size:
                    continue
                if packet.stream not in lines:
                    sums.setdefault(packet.stream, hashlib.sha256()).update(bytes(packet))
                elif words := _words(bytes(packet), _codec(packet.stream)):
                    lines[packet.stream].add(hashlib.sha256(words).digest())
        items = lines | {stream: {total.digest()} for stream, total in sums.items()}
        extras = [Extra(_kind(s), language_of(s), frozenset(items.get(s, ()))) for s in others]
        titles = (
            f"{n} {chapter['metadata'].get('title', '')}".encode(errors="replace")
            for n, chapter in enumerate(container.chapters())
        )
        extras.append(Extra("chapters", "", frozenset(titles)))
        return [extra for extra in extras if extra.items]


def _codec(stream: Any) -> str:
    return str(stream.cctx.name) if stream.type == "subtitle" and stream.cctx else ""


def _kind(stream: Any) -> str:
    if stream.type == "video":
        cover = stream.disposition & Disposition.attached_pic
        return "a cover picture" if cover else "a further picture track"
    if stream.type == "data" and "timecode" in stream.metadata:
        return "a timecode track"
    return {"subtitle": "subtitles", "attachment": "an attachment"}.get(stream.type, "a data track")


def _words(data: bytes, codec: str) -> bytes:
    """A subtitle without its styling, which is all that differs between the formats."""
    if codec == "mov_text":
        data = data[2 : 2 + int.from_bytes(data[:2])]
    elif codec in ("ass", "ssa"):
        data = data.split(b",", ASS_FIELDS)[-1]
    return b" ".join(
        re.sub(rb"</?[a-zA-Z][^>]*>|\{\\[^}]*\}", b"", data.replace(b"\\N", b" ")).split()
    )
