"""Which formats are read, and what a file's header does and does not tell."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import av
from av.container import InputContainer

# Only formats that hold their own media. Playlists and image patterns would open other files.
FORMATS = (
    "mov,matroska,mpegts,mpeg,mpegvideo,m4v,avi,asf,flv,gif,apng,webp_anim,h264,hevc,ivf,mxf,dv,"
    "nut,rm,wtv,yuv4mpegpipe,mp3,aac,ac3,eac3,dts,flac,ogg,wav,w64,aiff,au,caf,amr,ape,wv,tta,"
    "mpc,mpc8,dsf"
)
OPTIONS = {"protocol_whitelist": "file", "format_whitelist": FORMATS, "fflags": "-genpts"}
IMAGE_FORMATS = ("gif", "apng", "webp_anim")
# Photos and animations from phones and the web share the container of MP4.
STILL_BRANDS, ANIMATION_BRANDS = ("heic", "heix", "mif1", "avif"), ("avis", "msf1")
AVI_ENTRY_BYTES, AVI_TRAILER_BYTES = 16, 1 << 16


def is_animation(container: InputContainer) -> bool:
    brands = "".join(container.metadata.get(k, "") for k in ("major_brand", "compatible_brands"))
    return any(brand in brands for brand in ANIMATION_BRANDS)


def is_still(container: InputContainer) -> bool:
    return container.metadata.get("major_brand") in STILL_BRANDS and not is_animation(container)


def moving_pictures(
    container: InputContainer, videos: Sequence[av.VideoStream]
) -> Sequence[av.VideoStream]:
    """An animated AVIF also holds a cover, and perhaps the transparency as a second track."""
    return [s for s in videos if s.frames > 1][:1] if is_animation(container) else videos


def indexed_s(container: InputContainer, path: str) -> float | None:
    """The length of an AVI file by its index, if the file is whole and all of it is indexed."""
    streams = [stream for stream in container.streams if len(stream.index_entries)]
    lasts = [(stream, stream.index_entries[len(stream.index_entries) - 1]) for stream in streams]
    index_bytes = AVI_ENTRY_BYTES * sum(len(stream.index_entries) for stream in streams)
    reach = max((last.pos + last.size for _, last in lasts), default=0) + index_bytes
    with Path(path).open("rb") as file:
        size, end = file.seek(0, 2), 0
        while file.seek(end) + 8 <= size and file.read(4) == b"RIFF":
            end += 8 + struct.unpack("<I", file.read(4))[0]
    if not lasts or end > size or reach + AVI_TRAILER_BYTES < end:
        return None
    return max((last.timestamp + 1) * float(stream.time_base) for stream, last in lasts)


def reaches(container: InputContainer, time_s: float) -> bool:
    """Whether any packet comes as late as this. Nothing is decoded, and the container is spent."""
    start = container.start_time or 0
    with suppress(av.FFmpegError):  # then it is skimmed from its start
        container.seek(start + round(time_s * av.time_base))
    with suppress(av.FFmpegError):
        for packet in container.demux():
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                end_s = (stamp + (packet.duration or 0)) * float(packet.time_base)
                if end_s - start / av.time_base > time_s:
                    return True
    return False
