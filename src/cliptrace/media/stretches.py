"""Media as a sequence of stretches, in each of which the streams stay the same."""

import io
import re
import threading
from collections.abc import Collection, Generator, Hashable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import av
from av.container import InputContainer
from av.stream import Discard, Disposition

from cliptrace.media.header import FORMATS, moving_pictures
from cliptrace.media.transport import SNIFF_BYTES, Chunk, Coding, Splitter, packet_size

type Stream = av.AudioStream | av.VideoStream
type Packets = Iterator["av.Packet[Any]"]

CHUNK_PACKETS = 4096
BUFFER_BYTES = 1 << 16
# These declare no streams at their start, so more may turn up.
HEADERLESS_FORMATS = ("mpeg", "mpegts", "flv", "wtv", "rtp", "rtsp")
# What arrives as bytes may open nothing else.
_OPTIONS = {"protocol_whitelist": "none", "format_whitelist": FORMATS, "fflags": "-genpts"}
_log_level = threading.Lock()


class BrokenError(Exception):
    """No more bytes can be had. The message is the cause, and holds no URL."""


class Stretch(NamedTuple):
    container: InputContainer
    splitter: Splitter | None = None
    offset_s: float = 0.0
    """To be added to its timestamps."""
    lost_s: float = 0.0
    """Media before it that could not be had."""
    cause: str = ""
    """Why not."""
    spliced: bool = False
    """Whether the sender says that its clock does not follow on."""


type Stretches = Generator[Stretch]


class Source:
    """The current stretch, and the way to the next."""

    def __init__(self, stretches: Stretches) -> None:
        self._stretches = stretches
        self._enter(next(stretches))

    def advance(self) -> bool:
        """Once the packets have run out, open the next stretch, if there is one."""
        if stretch := next(self._stretches, None):
            self._enter(stretch)
        return stretch is not None

    def close(self) -> None:
        self._stretches.close()

    @property
    def start_s(self) -> float | None:
        container, splitter, offset_s, *_ = self.stretch
        if container.start_time is None and splitter:  # it has tables, but no media yet
            return None
        return (container.start_time or 0) / av.time_base + offset_s

    def packets(self, streams: Collection[Stream]) -> Packets:
        if self.stretch.splitter:  # otherwise the others would be parsed for nothing
            for stream in self.streams:
                stream.discard = Discard.default if stream in streams else Discard.all
        packets = self.stretch.container.demux(list(streams))
        return map(self._delayed, packets) if self.stretch.offset_s else packets

    def identity(self, stream: Stream) -> Hashable:
        """The same for a stream that goes on in the next stretch."""
        return (self, stream.id, self._codings.get(stream.id)) if self.stretch.splitter else stream

    @property
    def has_unread_stream(self) -> bool:
        """Whether sound or picture has turned up that PyAV does not give."""
        container, splitter, *_ = self.stretch
        if splitter or container.format.name not in HEADERLESS_FORMATS:
            return bool(splitter and splitter.unread)
        with _log_level:  # FFmpeg's summary is the only sign, and it comes through the log
            level = av.logging.get_level()
            av.logging.set_level(av.logging.INFO)
            summary = container.dumps_format()
            av.logging.set_level(level)
        numbers = re.findall(r"^ *Stream #0:(\d+)\S*: (?:Audio|Video)", summary, re.M)
        return any(int(number) >= len(container.streams) for number in numbers)

    def _enter(self, stretch: Stretch) -> None:
        self.stretch, container = stretch, stretch.container
        self._codings: Mapping[int, Coding] = stretch.splitter.codings if stretch.splitter else {}
        videos = [
            s for s in container.streams.video if not s.disposition & Disposition.attached_pic
        ]
        self.streams: list[Stream] = [*container.streams.audio, *moving_pictures(container, videos)]

    def _delayed(self, packet: av.Packet[Any]) -> av.Packet[Any]:
        frames = round(self.stretch.offset_s / float(packet.time_base))
        if packet.pts is not None and packet.dts is not None:
            packet.pts, packet.dts = packet.pts + frames, packet.dts + frames
        return packet


def whole(container: InputContainer) -> Stretches:
    with container:
        yield Stretch(container)


def peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Enough of the start to tell a format by, and all of the chunks again."""
    head = b""
    while len(head) < SNIFF_BYTES and (chunk := next(chunks, None)) is not None:
        head += chunk
    return head, chain([head], chunks)


def of_bytes(chunks: Iterator[bytes]) -> Stretches:
    """The stretches of a stream in any format."""
    head, chunks = peek(chunks)
    errors: list[BrokenError] = []

    def until_broken() -> Iterator[bytes]:
        # FFmpeg hands over what it still holds only if the bytes seem to end in good order.
        try:
            yield from chunks
        except BrokenError as error:
            errors.append(error)

    try:
        if size := packet_size(head):
            splitter = Splitter(until_broken(), size)
            yield from _split(splitter, _Pipe(splitter.stretch()))
        else:
            yield from whole(av.open(_Pipe(until_broken()), "r", container_options=_OPTIONS))
    except av.FFmpegError:
        if not errors:
            raise
    if errors:
        raise errors[0]


def of_transport_file(file: BinaryIO, size: int) -> Stretches:
    """The first stretch can be sought in, and states a duration."""
    with file:
        window = _Window(file, size)
        yield from _split(window.splitter, window)


def _split(splitter: Splitter, pipe: _Pipe) -> Stretches:
    given = False
    while True:
        # Streams that no table lists are found only if probing does not stop at those listed.
        options = _OPTIONS | {"scan_all_pmts": "1"} if splitter.unlisted else _OPTIONS
        try:
            container = av.open(pipe, "r", "mpegts", None, options, BUFFER_BYTES)
        except av.FFmpegError:
            if not (splitter.changed or (given and pipe.ended)):
                raise
        else:
            with container:
                splitter.opened([stream.id for stream in container.streams])
                if container.start_time is not None or not splitter.changed:
                    given = True
                    yield Stretch(container, splitter)
        while pipe.read(BUFFER_BYTES):  # of a stretch that was passed over
            pass
        if not splitter.changed:
            return
        pipe = _Pipe(splitter.next_stretch())


class _Pipe:
    """Chunks as a file for PyAV."""

    def __init__(self, chunks: Iterator[Chunk]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")
        self.ended = False

    def read(self, size: int, /) -> bytes:
        buffer = bytearray(size)
        return bytes(buffer[: self.readinto(memoryview(buffer))])

    def readinto(self, buffer: memoryview) -> int:
        while not self._rest:
            if (chunk := next(self._chunks, None)) is None:
                self.ended = True
                return 0
            self._rest = memoryview(chunk)  # type: ignore[arg-type, unused-ignore]
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


class _Window(_Pipe):
    """A file that seems to end at the first change after the place where reading began."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file, self._length = file, file.seek(0, io.SEEK_END)
        self._read_chunk = partial(file.read, CHUNK_PACKETS * size)
        self._wanted = self._given = file.seek(0)
        self.splitter = Splitter(self._file_chunks(), size)
        super().__init__(self.splitter.stretch())

    def tell(self) -> int:
        return self._wanted

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._wanted = offset + (0, self._wanted, self._length)[whence]
        return self._wanted

    def readinto(self, buffer: memoryview) -> int:
        if self._wanted != self._given:
            self._file.seek(self._wanted)
            self.splitter.restart(self._file_chunks(), jumped=self._wanted > 0)
            super().__init__(self.splitter.stretch())
        size = super().readinto(buffer)
        self._wanted = self._given = self._wanted + size
        return size

    def _file_chunks(self) -> Iterable[bytes]:
        return iter(self._read_chunk, b"")
