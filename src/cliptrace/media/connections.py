"""Open standard input, or a URL that the user names."""

import errno
import heapq
import re
import ssl
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from itertools import chain
from typing import NamedTuple

import av
from av.container import InputContainer

from cliptrace.core.errors import MediaError, NotMediaError, UsageError
from cliptrace.core.match import Medium
from cliptrace.files.heads import is_playlist
from cliptrace.media import hls, web
from cliptrace.media.header import FORMATS
from cliptrace.media.playlists import Playlist
from cliptrace.media.stretches import (
    BUFFER_BYTES,
    BrokenError,
    Source,
    Stretches,
    of_bytes,
    peek,
    whole,
)
from cliptrace.media.transport import packet_size
from cliptrace.media.web import CLOSED, STALLED

STDIN = "-"
RTP_TRANSPORT_STREAM, RTCP_TYPES = 33, range(72, 77)
RTP_REORDERED = 16
"""So many datagrams may overtake one."""

_WEB = "http,https,httpproxy,tcp,tls", FORMATS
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


class Connection(NamedTuple):
    source: Source
    sized: bool = False
    """Whether the server stated a length in bytes."""
    playlist: Playlist | None = None


def connect(where: Address, media: Collection[Medium], stall_s: float) -> Connection:
    # The libraries' own exceptions spell out the URL, credentials and all.
    try:
        if where.url.startswith("http"):
            return _fetch(where, media, stall_s)
        if where.url.startswith(("pipe", "udp", "tcp")):
            chunks = _raw(where, stall_s)
            return Connection(Source(_closing(chunks, of_bytes(chunks))))
        if where.url.startswith("rtp:") and (source := _rtp_transport(where, stall_s)):
            return Connection(source)
        return _direct(where, stall_s)
    except av.InvalidDataError, av.EOFError, av.ArgumentError:
        cause = "not audio or video in a format that can be streamed"
        raise NotMediaError(where.name, cause) from None
    except (web.RefusedError, av.HTTPError) as error:
        raise MediaError(where.name, cause_of(error)) from None
    except (av.FFmpegError, BrokenError) as error:
        cause = cause_of(error)
        if cause == CLOSED and where.url.startswith("rtsps"):
            cause += ", or the certificate is not trusted"
        raise MediaError(where.name, f"cannot connect ({cause})") from None


def cause_of(error: Exception) -> str:
    if isinstance(error, av.ExitError | TimeoutError):
        return STALLED
    if isinstance(error, av.FFmpegError | OSError):
        return CLOSED if error.errno == errno.EIO else str(error.strerror)
    return str(error)


def _fetch(where: Address, media: Collection[Medium], stall_s: float) -> Connection:
    client = web.Client(stall_s)
    response = client.open(where.url)
    sized, body = bool(response.length), web.body(response)
    head, chunks = peek(body)
    if is_playlist(head):
        source, playlist = hls.open_playlist(
            client, where.url, chunks, response.url, media, stall_s
        )
        return Connection(source, playlist=playlist)
    if sized and not packet_size(head):  # such as an MP4 file, in which FFmpeg must jump about
        body.close()
        return _direct(where, stall_s)
    return Connection(Source(_closing(body, of_bytes(chunks))), sized)


def _direct(where: Address, stall_s: float) -> Connection:
    container = _open(where, stall_s, None)
    return Connection(Source(whole(container)), bool(container.size))


def _open(where: Address, stall_s: float, format_: str | None) -> InputContainer:
    options = {
        "protocol_whitelist": where.protocols,
        "format_whitelist": format_ or where.formats,
        "fflags": "-genpts",
        "raw_packet_size": str(BUFFER_BYTES),
    }
    if where.name == STDIN:
        return av.open(where.url, "r", format_, options)
    options |= {"rw_timeout": str(round(stall_s * 1e6)), "tls_verify": "1"}
    options |= {"overrun_nonfatal": "1", "rtsp_flags": "prefer_tcp"}
    if authorities := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = authorities
    # As `container_options`, those that a protocol has no use for would each raise a warning.
    return av.open(where.url, "r", format_, options, timeout=stall_s)


def _raw(where: Address, stall_s: float) -> Generator[bytes]:
    """The bytes as they come, or the datagrams."""
    with _open(where, stall_s, "data") as container:
        try:
            yield from filter(None, map(bytes, container.demux()))
        except av.FFmpegError as error:
            raise BrokenError(cause_of(error)) from None


def _closing(chunks: Generator[bytes], stretches: Stretches) -> Stretches:
    with closing(chunks):
        yield from stretches


def _rtp_transport(where: Address, stall_s: float) -> Source | None:
    raw = _raw(where, stall_s)
    datagrams = (d for d in raw if len(d) > 12 and d[1] & 0x7F not in RTCP_TYPES)
    if (first := next(datagrams, None)) and first[1] & 0x7F == RTP_TRANSPORT_STREAM:
        return Source(_closing(raw, of_bytes(_rtp_payloads(chain([first], datagrams)))))
    raw.close()
    return None


def _rtp_payloads(datagrams: Iterator[bytes]) -> Iterator[bytes]:
    """In the order in which they were sent."""
    waiting: list[tuple[int, bytes]] = []
    given = None
    for datagram in datagrams:
        start = 12 + 4 * (datagram[0] & 0x0F)
        if datagram[0] & 0x10:
            start += 4 + 4 * int.from_bytes(datagram[start + 2 : start + 4])
        payload = datagram[start : len(datagram) - (datagram[-1] if datagram[0] & 0x20 else 0)]
        number = int.from_bytes(datagram[2:4])
        given = number - 1 if given is None else given
        step = (number - given + RTP_REORDERED) % 2**16 - RTP_REORDERED
        heapq.heappush(waiting, (given + step, payload))
        while waiting and (waiting[0][0] <= given + 1 or len(waiting) > RTP_REORDERED):
            number, payload = heapq.heappop(waiting)
            if number > given:
                given = number
                yield payload
