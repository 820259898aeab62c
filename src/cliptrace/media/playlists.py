"""Read HLS playlists (RFC 8216), and choose what to download."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple
from urllib.parse import urljoin

from cliptrace.core.match import Medium
from cliptrace.media.web import RefusedError

ENOUGH_LINES = 360
"""A larger picture costs more to fetch and decode, and fingerprints are smaller still."""
SOUND_CODECS = ("mp4a", "ac-3", "ec-3", "ac-4", "opus", "flac", "alac", "mp3", "dts")

_ATTRIBUTE = re.compile(r'([A-Z0-9-]+)=(?:"([^"]*)"|([^,]*))')


class Key(NamedTuple):
    url: str
    iv: int | None


class Resource(NamedTuple):
    url: str
    span: range | None = None
    """Its bytes, if it is only a part of the file."""
    key: Key | None = None


class Segment(NamedTuple):
    number: int
    seconds: float
    resource: Resource
    init: Resource | None
    spliced: bool


class Playlist(NamedTuple):
    segments: list[Segment]
    target_s: float
    finished: bool


def variants(text: str, url: str, media: Collection[Medium]) -> list[list[str]]:
    """The playlists to read for each variant of a master playlist, the most fitting first."""
    renditions: dict[str, dict[str, str]] = {}
    found, pending = [], None
    for tag, value in _lines(text):
        if tag == "#EXT-X-MEDIA" and (listed := _attributes(value)).get("TYPE") == "AUDIO":
            if (group := listed.get("GROUP-ID", "")) not in renditions or listed.get(
                "DEFAULT"
            ) == "YES":
                renditions[group] = listed
        elif tag == "#EXT-X-STREAM-INF":
            pending = _attributes(value)
        elif not tag and pending is not None:
            found.append((pending, value))
            pending = None
    choices = []
    for variant, uri in sorted(found, key=lambda pair: _rank(pair[0], media)):
        sound = (
            renditions.get(variant.get("AUDIO", ""), {}).get("URI") if "audio" in media else None
        )
        uris = [sound] if sound and "video" not in media else [uri, sound or uri]
        choices.append([urljoin(url, uri) for uri in dict.fromkeys(uris)])
    return choices


def parse(text: str, url: str) -> Playlist:
    segments: list[Segment] = []
    number, seconds, target_s, end, finished, spliced = 0, 0.0, 0.0, 0, False, False
    span = key = init = None
    for tag, value in _lines(text):
        if tag == "#EXTINF":
            seconds = float(value.partition(",")[0])
        elif tag == "#EXT-X-TARGETDURATION":
            target_s = float(value)
        elif tag == "#EXT-X-MEDIA-SEQUENCE":
            number = int(value)
        elif tag == "#EXT-X-BYTERANGE":
            span = _span(value, end)
            end = span.stop
        elif tag == "#EXT-X-KEY":
            key = _key(_attributes(value), url)
        elif tag == "#EXT-X-MAP":
            listed = _attributes(value)
            part = _span(listed["BYTERANGE"], 0) if "BYTERANGE" in listed else None
            init = Resource(urljoin(url, listed["URI"]), part, key)
        elif tag == "#EXT-X-DISCONTINUITY":
            spliced = True
        elif tag == "#EXT-X-ENDLIST":
            finished = True
        elif not tag:
            resource = Resource(urljoin(url, value), span, key)
            segments.append(Segment(number, seconds, resource, init, spliced))
            number, span, spliced = number + 1, None, False
    if not target_s and not any(segment.seconds > 0 for segment in segments):
        raise RefusedError("it is a list of streams, not HLS; name one of the URLs in it")
    return Playlist(segments, target_s or max(s.seconds for s in segments), finished)


def _rank(variant: dict[str, str], media: Collection[Medium]) -> tuple[bool, bool, float]:
    codecs = variant.get("CODECS", "").lower().replace(" ", "").split(",")
    sound = [codec.startswith(SOUND_CODECS) for codec in codecs]
    mute = "CODECS" in variant and not any(sound) and "AUDIO" not in variant
    fits = all(sound) != ("video" in media) and not (mute and "audio" in media)
    enough = int(variant.get("RESOLUTION", "0x0").lower().partition("x")[2]) >= ENOUGH_LINES
    bandwidth = float(variant.get("BANDWIDTH", 0))
    return not fits, not enough, bandwidth if enough else -bandwidth


def _key(listed: dict[str, str], url: str) -> Key | None:
    if listed["METHOD"] == "NONE":
        return None
    if listed["METHOD"] != "AES-128" or listed.get("KEYFORMAT", "identity") != "identity":
        raise RefusedError("it is encrypted, and not with plain AES-128")
    return Key(urljoin(url, listed["URI"]), int(listed["IV"], 16) if "IV" in listed else None)


def _span(text: str, start: int) -> range:
    length, _, offset = text.partition("@")
    start = int(offset or start)
    return range(start, start + int(length))


def _attributes(text: str) -> dict[str, str]:
    return {name: quoted or plain.strip() for name, quoted, plain in _ATTRIBUTE.findall(text)}


def _lines(text: str) -> Iterator[tuple[str, str]]:
    """Each tag with its value, and each URI under the tag ""."""
    for line in filter(None, map(str.strip, text.splitlines())):
        yield line.partition(":")[::2] if line.startswith("#") else ("", line)
