"""Follow one variant of an HLS stream, and its sound if that comes apart.

FFmpeg's own client takes no authorities for the certificates of segments, downloads from every
variant, passes over lost segments in silence, and hides a change of codec from PyAV.
"""

import base64
import math
import time
from collections.abc import Collection, Hashable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import lru_cache
from itertools import chain, groupby
from operator import attrgetter
from typing import Any, NamedTuple

import av

from cliptrace.core.match import Medium
from cliptrace.files.heads import is_playlist
from cliptrace.media import playlists, web
from cliptrace.media.playlists import Playlist, Resource, Segment
from cliptrace.media.stretches import BrokenError, Packets, Source, Stream, Stretches, of_bytes
from cliptrace.media.web import STALLED, Client, RefusedError, UntrustedError

MAX_PLAYLIST_BYTES, MAX_SEGMENT_BYTES = 32 << 20, 512 << 20
LIVE_START = 3
"""A live stream is joined this many segments before its end."""
PLAYLIST_STALLS = 3
"""A live playlist may stand still for this many stalls, or target durations if that is longer."""
SEGMENT_TRIES, MAX_LOST_SEGMENTS = 2, 5
MAX_SKEW_S = 10.0
"""Picture and sound whose timestamps are further apart are not on the same clock."""
_TIMESTAMP = b"com.apple.streaming.transportStreamTimestamp\0"


class _Run(NamedTuple):
    """What segments have in common that can be read as one stream of bytes."""

    first: int
    init: Resource | None
    lost_s: float
    cause: str
    spliced: bool


class Rendition:
    """The segments of one media playlist."""

    def __init__(self, client: Client, url: str, stall_s: float, playlist: Playlist | None) -> None:
        self._client, self._url, self._stall_s = client, url, stall_s
        self._key = lru_cache(maxsize=4)(self._fetch_key)
        self.playlist = playlist or self._load()
        """As it was at first."""

    def stretches(self) -> Stretches:
        for run, fetched in groupby(self._fetched(), key=lambda pair: pair[0]):
            contents = (_untagged(data) for _, data in fetched)
            first, offset_s = next(contents)
            with _about("its init file"):
                init = self._fetch(run.init, run.first) if run.init else b""
            stretches = of_bytes(chain([init, first], (data for data, _ in contents)))
            with closing(stretches):
                for stretch in stretches:
                    yield stretch._replace(
                        offset_s=offset_s, lost_s=run.lost_s, cause=run.cause, spliced=run.spliced
                    )
                    run = run._replace(lost_s=0.0, spliced=False)

    def _fetched(self) -> Iterator[tuple[_Run, bytes]]:
        run, due, lost_s, failures = None, None, 0.0, list[BrokenError]()
        for segment in self._segments():
            if due is not None:  # those in between left the playlist before they were seen
                lost_s += (segment.number - due) * segment.seconds
            due = segment.number + 1
            try:
                data = self._fetch_segment(segment)
            except BrokenError as error:
                failures.append(error)
                if isinstance(error, UntrustedError) or len(failures) == self._patience:
                    raise
                lost_s += segment.seconds
                continue
            if run is None or lost_s or segment.spliced or segment.init != run.init:
                cause = str(failures[-1]) if failures else ""
                run = _Run(segment.number, segment.init, lost_s, cause, segment.spliced)
            lost_s, failures = 0.0, []
            yield run, data
        if failures or run is None:
            raise failures[-1] if failures else RefusedError("the playlist is empty")

    @property
    def _patience(self) -> float:
        return math.inf if self.playlist.finished else MAX_LOST_SEGMENTS

    def _segments(self) -> Iterator[Segment]:
        playlist, last, loaded = self.playlist, -1, time.monotonic()
        new = playlist.segments if playlist.finished else playlist.segments[-LIVE_START:]
        patience_s = PLAYLIST_STALLS * max(self._stall_s, playlist.target_s)
        deadline = loaded + patience_s
        while True:
            yield from new
            if playlist.finished:
                return
            if new:
                last, deadline = new[-1].number, time.monotonic() + patience_s
            elif time.monotonic() > deadline:
                raise BrokenError(STALLED)
            time.sleep(max(0.0, loaded + playlist.target_s / 2 - time.monotonic()))
            loaded, playlist = time.monotonic(), self._load()
            # A cache may serve a playlist that is a little old, but not one that is all past.
            if (listed := playlist.segments) and listed[-1].number < last - len(listed):
                raise BrokenError("the playlist started again")
            new = [segment for segment in listed if segment.number > last]

    def _load(self) -> Playlist:
        with _about("a playlist"):
            response = self._client.open(self._url)
            return playlists.parse(_text(web.body(response)), response.url)

    def _fetch_segment(self, segment: Segment, tries: int = SEGMENT_TRIES) -> bytes:
        try:
            with _about("a segment"):
                return self._fetch(segment.resource, segment.number)
        except BrokenError:
            if tries == 1:
                raise
        return self._fetch_segment(segment, tries - 1)

    def _fetch(self, resource: Resource, number: int) -> bytes:
        url, span, key = resource
        headers = {"Range": f"bytes={span.start}-{span.stop - 1}"} if span else {}
        response = self._client.open(url, headers)
        data = web.gather(web.body(response), MAX_SEGMENT_BYTES)
        if span and response.status != 206:
            data = data[span.start : span.stop]
        if key:
            return _decrypt(data, self._key(key.url), number if key.iv is None else key.iv)
        return data

    def _fetch_key(self, url: str) -> bytes:
        with _about("its key"):
            if url.startswith("data:"):
                return base64.b64decode(url.partition(",")[2])
            return web.gather(web.body(self._client.open(url)), MAX_PLAYLIST_BYTES)


class Pair(Source):
    """Picture and sound from two playlists, as one source. Either may begin a new stretch."""

    def __init__(self, *sources: Source) -> None:
        self._sources = sources
        self._ended: set[Source] = set()
        self._incoming: dict[Source, Packets] = {}
        self._heads: dict[Source, tuple[float, av.Packet[Any]]] = {}
        self._latest = min(sources, key=lambda source: source.start_s or 0)
        self._time_s = self._alone_since_s = self._latest.start_s or 0.0
        self._join()

    def advance(self) -> bool:
        moved = self._moved
        self._join()
        return moved

    def close(self) -> None:
        for source in self._sources:
            source.close()

    def identity(self, stream: Stream) -> Hashable:
        return next(s for s in self._sources if stream in s.streams).identity(stream)

    def packets(self, streams: Collection[Stream]) -> Packets:
        while True:
            for source in self._sources:
                if source not in self._heads and source not in self._ended:
                    own = [stream for stream in source.streams if stream in streams]
                    if not own:
                        self._ended.add(source)
                    elif not self._refill(source, own):
                        return
            if not self._heads:
                return
            self._time_s, packet = self._heads.pop(self._choose())
            yield packet

    def _refill(self, source: Source, streams: list[Stream]) -> bool:
        """Returns False if the source has moved on to another stretch."""
        if source not in self._incoming:
            self._incoming[source] = filter(attrgetter("size"), source.packets(streams))
        if (packet := next(self._incoming[source], None)) is not None:
            known = packet.dts is not None
            time_s = (packet.dts or 0) * float(packet.time_base) if known else self._time_s
            self._heads[source] = time_s, packet
            return True
        del self._incoming[source]
        if source.advance():
            self._latest, self._moved = source, True
            return False
        self._ended.add(source)
        return True

    def _choose(self) -> Source:
        times = {source: time_s for source, (time_s, _) in self._heads.items()}
        if max(times.values()) - min(times.values()) < MAX_SKEW_S:
            self._alone_since_s = self._time_s
            return min(times, key=times.__getitem__)
        # One clock has jumped. The other track goes on to its own jump, if that comes soon.
        near, far = sorted(times, key=lambda source: abs(times[source] - self._time_s))
        if abs(times[near] - self._alone_since_s) < MAX_SKEW_S:
            return near
        self._alone_since_s = times[far]
        return far

    def _join(self) -> None:
        self.stretch, self._moved = self._latest.stretch, False
        self.streams = [stream for source in self._sources for stream in source.streams]


def open_playlist(
    client: Client,
    url: str,
    chunks: Iterator[bytes],
    final_url: str,
    media: Collection[Medium],
    stall_s: float,
) -> tuple[Source, Playlist]:
    """`chunks` are the reply to `url`, which came from `final_url`."""
    with _about(""):
        text = _text(chunks)
        choices = playlists.variants(text, final_url, media)
        playlist = None if choices else playlists.parse(text, final_url)
    errors = []
    for urls in choices or [[url]]:
        try:
            with ExitStack() as stack:
                renditions = [Rendition(client, each, stall_s, playlist) for each in urls]
                sources = [stack.enter_context(closing(Source(r.stretches()))) for r in renditions]
                stack.pop_all()
                return Pair(*sources) if sources[1:] else sources[0], renditions[0].playlist
        except UntrustedError:
            raise
        except RefusedError as error:
            errors.append(error)
    raise errors[0]


@contextmanager
def _about(what: str) -> Iterator[None]:
    """Says which of the stream's many files an error is about."""
    try:
        yield
    except BrokenError as error:
        raise type(error)(f"{what}: {error}" if what else str(error)) from None
    except ValueError, KeyError:
        raise RefusedError(f"{what or 'the playlist'} is malformed") from None


def _text(chunks: Iterator[bytes]) -> str:
    if not is_playlist(data := web.gather(chunks, MAX_PLAYLIST_BYTES)):
        raise ValueError
    return data.decode("utf-8-sig", "surrogateescape")


def _untagged(data: bytes) -> tuple[bytes, float]:
    """Bare sound has no timestamps, so each segment tells its first in an ID3 tag."""
    start_s = 0.0
    while data.startswith(b"ID3"):
        length = 10 + sum(byte << 7 * place for place, byte in enumerate(data[9:5:-1]))
        tag, data = data[:length], data[length:]
        if stamp := tag.partition(_TIMESTAMP)[2][:8]:
            start_s = int.from_bytes(stamp) % 2**33 / 90_000
    return data, start_s


def _decrypt(data: bytes, key: bytes, iv: int) -> bytes:
    options = {"protocol_whitelist": "crypto,data", "key": key.hex(), "iv": f"{iv:032x}"}
    url = f"crypto:data:application/octet-stream;base64,{base64.b64encode(data).decode()}"
    try:
        with av.open(url, "r", "data", container_options=options) as plain:
            return b"".join(map(bytes, plain.demux()))
    except av.FFmpegError:
        raise RefusedError("it cannot be decrypted with its key") from None
