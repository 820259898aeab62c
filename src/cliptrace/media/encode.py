"""Sound and frames in, a file out, in constant memory."""

import heapq
import os
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import VideoReformatter

from cliptrace.core.arrays import Array, Bytes
from cliptrace.core.errors import MediaError, UsageError

RATE = 22050
FPS = 25

# The codecs for sound and for picture that go with each suffix.
_CODECS = {
    ".wav": ("pcm_s16le", None),
    ".flac": ("flac", None),
    ".mp3": ("libmp3lame", None),
    ".m4a": ("aac", None),
    ".mkv": ("flac", "libx264"),
    ".mov": ("pcm_s16le", "libx264"),
    ".mp4": ("aac", "libx264"),
    ".ts": ("aac", "libx264"),
}

type _Timed = Iterator[tuple[float, Any, Any]]
"""Seconds, the stream, and a frame for it (None to flush it)."""


def write_media(
    path: str | os.PathLike[str],
    *,
    sound: Array | Iterable[Array] | None = None,
    frames: Iterable[Bytes] | None = None,
    rate: int = RATE,
    fps: float = FPS,
    crf: int = 27,
    preset: str = "ultrafast",
    sound_codec: str | None = None,
    bit_rate: int | None = None,
) -> Path:
    """Write a file in the format that its suffix names. The same input gives the same bytes.

    `sound` is mono, from -1 to 1, as one array or as blocks. `frames` have shape
    (height, width, 3), in RGB, or (height, width); the first one sets the size. `crf` is H.264's
    loss, from 0 to 51, and `preset` its effort; `bit_rate` applies to the sound.
    """
    target = Path(path)
    if target.suffix.lower() not in _CODECS:
        raise UsageError(f"{target}: the name must end in one of {', '.join(_CODECS)}")
    usual_codec, picture_codec = _CODECS[target.suffix.lower()]
    if frames is not None and picture_codec is None:
        raise UsageError(f"{target}: this format holds no picture")
    options = {"fflags": "+bitexact"}
    try:
        with av.open(f"file:{target.absolute()}", "w", container_options=options) as container:
            tracks = []
            if frames is not None and picture_codec:
                quality = {"crf": str(crf), "preset": preset}
                tracks.append(_picture(container, picture_codec, frames, fps, quality))
            if sound is not None:
                tracks.append(_sound(container, sound_codec or usual_codec, sound, rate, bit_rate))
            # The merge starts every track, which declares its stream, before the first is written.
            for _, stream, frame in heapq.merge(*tracks, key=lambda timed: timed[0]):
                container.mux([_with_whole_delay(packet) for packet in stream.encode(frame)])
            if not container.streams:
                raise UsageError(f"{target}: there is no sound or picture to write")
    except av.FFmpegError as error:
        raise MediaError(target, f"cannot be written ({error.strerror})") from error
    return target


def sound_frame(samples: Array, rate: int, first: int = 0) -> av.AudioFrame:
    """Mono samples as a frame that starts at sample number `first`."""
    frame = av.AudioFrame.from_ndarray(
        np.ascontiguousarray(samples, np.float32)[None], "fltp", "mono"
    )
    frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), first
    return frame


def _with_whole_delay(packet: Any) -> Any:
    """An MP3's header takes the encoder's delay from the first packet, which may state a part."""
    encoder = packet.stream.cctx
    if encoder.name == "libmp3lame" and packet.has_sidedata("skip_samples"):
        skip = packet.get_sidedata("skip_samples")
        delay = encoder.initial_padding if packet.pts == -encoder.initial_padding else 0
        skip.update(delay.to_bytes(4, "little") + bytes(skip)[4:])
        packet.set_sidedata(skip)
    return packet


def _sound(
    container: OutputContainer,
    codec: str,
    sound: Array | Iterable[Array],
    rate: int,
    bit_rate: int | None,
) -> _Timed:
    # AAC's default search for scale factors takes several times as long.
    options = {"aac_coder": "fast"} if codec == "aac" else {}
    stream: Any = container.add_stream(codec, rate, options, layout="mono")
    if codec == "flac":
        stream.cctx.format = "s16"
    if bit_rate:
        stream.cctx.bit_rate = bit_rate
    done = 0
    for block in [sound] if isinstance(sound, np.ndarray) else sound:
        for start in range(0, len(block), rate):
            samples = np.clip(block[start : start + rate], -1, 1)
            yield done / rate, stream, sound_frame(samples, rate, done)
            done += len(samples)
    yield done / rate, stream, None


def _picture(
    container: OutputContainer,
    codec: str,
    frames: Iterable[Bytes],
    fps: float,
    options: dict[str, str],
) -> _Timed:
    images = iter(frames)
    if (first := next(images, None)) is None:
        return
    clock = Fraction(fps).limit_denominator(1001)
    stream: Any = container.add_stream(codec, clock, options)
    height, width = (side + side % 2 for side in first.shape[:2])
    encoder = stream.cctx
    encoder.width, encoder.height, encoder.pix_fmt = width, height, "yuv420p"
    encoder.thread_count = 1
    converter = VideoReformatter()
    for number, image in enumerate(chain([first], images)):
        frame = av.VideoFrame.from_ndarray(image, "rgb24" if image.ndim == 3 else "gray")
        frame = converter.reformat(
            frame, width, height, "yuv420p", dst_color_range="MPEG", threads=1
        )
        frame.pts, frame.time_base = number, 1 / clock
        yield number / fps, stream, frame
    yield number / fps, stream, None
