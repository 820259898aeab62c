"""Open standard input, or a URL that the user names, as one connection."""

import errno
import re
import ssl
import zlib
from collections import deque
from collections.abc import Collection, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple, TypeAlias

import av
from av.container import InputContainer

from cliptrace.errors import MediaError, NotMediaError, UsageError
from cliptrace.match import Medium, Span
from cliptrace.media.reader import FORMATS, Reader, _Decoder

STDIN = "-"
STALL_S = 10.0
"""A connection that is silent for this long counts as dropped."""
# A live playlist is silent between segments, although no socket is waiting.
PLAYLIST_STALLS = 3
MIN_HOLE_S = 1.0
OPENING_PACKETS = 8
REMEMBERED_PACKETS = 16_384
STALLED, CLOSED = "no data arrived in time", "the connection was closed"

_WEB = "http,https,httpproxy,tcp,tls,crypto", f"{FORMATS},hls"
# The protocols and formats that each scheme needs. None of them opens a local file.
_SCHEMES = {
    "http": _WEB,
    "https": _WEB,
    "rtsp": ("rtp,udp,tcp", "rtsp,mpegts"),
    "rtsps": ("rtp,udp,tcp,tls", "rtsp,mpegts"),
    "rtmp": ("rtmp,tcp", "flv"),
    "rtp": ("rtp,udp", "rtp,mpegts"),
    "udp": ("udp", FORMATS),
    "tcp": ("tcp", FORMATS),
}
# Greedy, because a password may hold a slash or an "@" that was not escaped.
_URL = re.compile(r"(?P<scheme>[a-z][a-z0-9+.-]*)://(?:.*@)?(?P<place>[^?#]*)", re.I | re.S)

Mark: TypeAlias = tuple[int | None, int]
"""What tells a packet from others: its timestamp, if the sender sets that, and a checksum."""


class Address(NamedTuple):
    """`name` is safe to show: it has no user, password or query string."""

    url: str
    name: str
    protocols: str
    formats: str


def address(source: str) -> Address | None:
    """Where to read a source from, or None if it is no stream."""
    if source == STDIN:
        return Address("pipe:0", STDIN, "pipe", FORMATS)
    if not (parts := _URL.match(source)):
        return None
    scheme = parts["scheme"].lower()
    # What follows an "@" in the query string is no host, and may be the rest of a secret.
    name = f"{scheme}://{'...' if re.search(r'[?#].*@', source, re.S) else parts['place']}"
    if scheme not in _SCHEMES:
        raise UsageError(f"{name}: a URL must start with one of {', '.join(_SCHEMES)}")
    return Address(scheme + source[len(scheme) :], name, *_SCHEMES[scheme])


class LiveReader(Reader):
    """A `Reader` of one connection, for any length of time. It ends when the connection does."""

    def __init__(self, where: Address, media: Collection[Medium], stall_s: float = STALL_S) -> None:
        self._address, self._stall_s = where, stall_s
        super().__init__(where.name, media)
        container = self._container
        self.playlist = self.format == "hls"
        self.finite = self.stated_s > 0 or (not self.playlist and bool(container.size))
        """Whether it is a whole recording, which every connection reads from its start."""
        self._splices |= not self.finite  # any sender may restart its clock
        self.stamped = self.playlist or self.format == "mpegts"
        """Whether timestamps carry on from one connection to the next, as a rule."""
        self.failure = ""
        """Why the connection broke, if it did not simply end."""
        self.longest_hole_s = 0.0
        """A step of the timestamps up to this long is lost media; a longer one is a splice."""
        self.holes: list[Span] = []
        """Lost media, for the caller to take away."""
        self.recent: deque[tuple[Mark, float]] = deque(maxlen=REMEMBERED_PACKETS)
        """The last packets, with their times."""
        self._incoming = self._receive()
        self._held = list(islice(self._incoming, OPENING_PACKETS))
        self.opening = dict(self.recent)
        """The first packets, with their times."""

    @property
    def end_s(self) -> float:
        return float(max((decoder.out.end_s for decoder in self._decoders.values()), default=0))

    def stamp_s(self, time_s: float) -> float:
        """The sender's timestamp for a moment since the last splice."""
        return time_s + self._origin_s - self._shift_s

    def _open(self) -> InputContainer:
        url, _, protocols, formats = self._address
        options = {
            "protocol_whitelist": protocols,
            "format_whitelist": formats,
            "fflags": "-genpts",
        }
        timeout_s = None
        if self.path != STDIN:
            timeout_s = self._stall_s * (PLAYLIST_STALLS if url.startswith("http") else 1)
            options |= {"rw_timeout": str(round(self._stall_s * 1e6)), "tls_verify": "1"}
            options |= {"overrun_nonfatal": "1", "rtsp_flags": "prefer_tcp"}
            if authorities := ssl.get_default_verify_paths().cafile:
                options["ca_file"] = authorities
        # The library's own exceptions spell out the URL, credentials and all.
        try:
            return av.open(url, container_options=options, timeout=timeout_s)
        except (av.InvalidDataError, av.EOFError, av.ArgumentError):
            cause = "not audio or video in a format that can be streamed"
            raise NotMediaError(self.path, cause) from None
        except av.FFmpegError as error:
            cause = _cause(error)
            if cause == CLOSED and url.startswith(("https", "rtsps")):
                cause += ", or the certificate is not trusted"
            raise MediaError(self.path, f"cannot connect ({cause})") from None

    def _check_length(self, seconds: float) -> None:
        # Only a single step is limited, because all of it would be filled with silence.
        super()._check_length(seconds - self.position_s)

    def _packets(self) -> Iterator["av.Packet[Any]"]:
        yield from chain(self._held, self._incoming)
        if self.playlist and self.finite:  # it passes over the segments that it cannot get
            short = self.end_s < self.stated_s - 2
            self.failure = "its last segments are missing" if short else ""

    def _receive(self) -> Iterator["av.Packet[Any]"]:
        if not self._decoders:
            return
        try:
            for packet in self._container.demux(
                [self._container.streams[i] for i in self._decoders]
            ):
                if packet.size and packet.pts is not None:
                    mark = packet.pts if self.stamped else None, zlib.crc32(packet)
                    decoder = self._decoders[packet.stream_index]
                    self.recent.append((mark, self._unspliced_s(decoder, packet.pts)))
                yield packet
        except IndexError:  # PyAV, at the end of a stream in which a track appeared midway
            pass
        except av.FFmpegError as error:
            self.failure = _cause(error)

    def _place(self, decoder: _Decoder, timestamp: int | None) -> float:
        if timestamp is not None and decoder.started:
            start_s = self._unspliced_s(decoder, timestamp)
            if decoder.out.end_s + MIN_HOLE_S < start_s < self.end_s + self.longest_hole_s:
                if start_s > self.end_s + MIN_HOLE_S:  # in all tracks
                    self.holes.append(Span(self.end_s, start_s))
                return start_s
        return super()._place(decoder, timestamp)

    def _unspliced_s(self, decoder: _Decoder, timestamp: int) -> float:
        return timestamp * decoder.tick_s - self._origin_s + decoder.shift_s


def _cause(error: av.FFmpegError) -> str:
    if isinstance(error, av.ExitError | TimeoutError):
        return STALLED
    return CLOSED if error.errno == errno.EIO else str(error.strerror)
