"""Open a file, so that it can open nothing else."""

from pathlib import Path

import av
from av.container import InputContainer

from cliptrace.core.errors import MediaError, NotMediaError, PointerError
from cliptrace.files import heads
from cliptrace.files.heads import HEAD_BYTES, read_head
from cliptrace.media.header import OPTIONS
from cliptrace.media.stretches import Source, of_transport_file, whole
from cliptrace.media.transport import PACKET_SIZES, packet_size

SEARCHED_BYTES = 1 << 16


def url_of(path: str) -> str:
    """Without the prefix, a name such as "take:2.mp4" names a protocol."""
    return f"file:{Path(path).absolute()}"


def open_container(path: str) -> InputContainer:
    return av.open(url_of(path), container_options=OPTIONS)


def open_file(path: str) -> Source:
    try:
        if not (length := Path(path).stat().st_size):
            raise NotMediaError(path, "the file is empty")
        head = read_head(path)
        if heads.is_playlist(head):
            raise PointerError(path, heads.PLAYLIST)
        if heads.is_init(head, length):
            raise PointerError(path, heads.INIT)
        if not (size := packet_size(head)):
            container = open_container(path)
            if container.format.name != "mpegts":
                return Source(whole(container))
            container.close()
            size = _later_packet_size(path)
        return Source(of_transport_file(Path(path).open("rb"), size))
    except OSError as error:
        raise MediaError(path, error.strerror or "cannot be opened") from error
    except av.FFmpegError as error:
        if heads.is_fragment(head):
            raise MediaError(path, heads.FRAGMENT) from error
        cause = "not audio or video in a supported format, or its header is damaged"
        raise NotMediaError(path, cause) from error


def _later_packet_size(path: str) -> int:
    """For a transport stream that starts with something else."""
    data = read_head(path, SEARCHED_BYTES)
    sizes = (packet_size(data[at : at + HEAD_BYTES]) for at in range(0, len(data), 1024))
    return next(filter(None, sizes), PACKET_SIZES[0])
