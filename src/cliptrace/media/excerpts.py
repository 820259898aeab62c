"""A stretch from the middle of a file, on the same timeline as when all of it is read."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import av
import numpy as np

from cliptrace.core.arrays import Bytes, Floats
from cliptrace.core.match import Medium
from cliptrace.core.pulse import PULSE
from cliptrace.media.picture import Picture
from cliptrace.media.reader import Block, Reader

# Elsewhere a jump lands on an estimated time, or skips a splice that shifts all later times.
_EXACT_FORMATS = ("mov", "matroska", "flac", "wav", "aiff", "mp3")
# Decoders need a moment after a jump before their output is right.
_RUN_UP_S = 2.0


class Excerpt(Reader):
    @property
    def can_jump(self) -> bool:
        return bool(self.format.startswith(_EXACT_FORMATS))

    def blocks(self, start_s: float) -> Iterator[Block]:
        """The first track. Well before `start_s`, it may be silent or stand still."""
        if start_s > 2 * _RUN_UP_S and self.can_jump:
            with suppress(av.FFmpegError):  # then it is read from its start
                self._container.seek(round((self._origin_s + start_s - _RUN_UP_S) * av.time_base))
        PULSE.waited_s = 0.0
        for track, block in self:
            PULSE.waited_s = None
            if not track.number:
                yield block
            PULSE.waited_s = 0.0
        PULSE.waited_s = None


def cut_sound(path: str | Path, rate: int, first: int = 0, count: int = 2**62) -> Floats:
    """`count` mono samples from sample number `first` on, or fewer if the file ends."""
    parts, at = [np.zeros(0, np.float32)], 0
    with Excerpt(path, ["audio"], rate=rate) as reader:
        for block in reader.blocks(first / rate):
            assert not isinstance(block, Picture)
            if at + len(block) > first:
                parts.append(block[max(0, first - at) : first + count - at])
            if (at := at + len(block)) >= first + count:
                break
    return np.concatenate(parts)


def cut_frames(
    path: str | Path, fps: float, first: int, count: int, size: tuple[int, int]
) -> Iterator[Bytes]:
    """`count` RGB frames from frame number `first` on, or fewer if the file ends."""
    with Excerpt(path, ["video"]) as reader:
        for picture in reader.blocks(first / fps):
            assert isinstance(picture, Picture)
            frames = picture.frames(fps)
            if wanted := range(max(frames.start, first), min(frames.stop, first + count)):
                yield from [picture.rgb(*size)] * len(wanted)
            if frames.stop >= first + count:
                return


def shown_size(path: str | Path) -> tuple[int, int]:
    """The width and height of the first picture."""
    with Excerpt(path, ["video"]) as reader:
        return next((p.size for p in reader.blocks(0) if isinstance(p, Picture)), (0, 0))


def measure(path: str | Path, exactly: tuple[Medium, ...] = ()) -> tuple[tuple[Medium, ...], float]:
    """A file's media and length: from its header, or by decoding the media in `exactly`."""
    with Reader(path, ()) as header:
        if header.stated_s > 0 and not exactly:
            return header.media, header.stated_s
    lengths = []
    for medium in exactly or header.media[:1]:
        with Excerpt(path, [medium]) as reader:
            for _ in reader.blocks(0):
                pass
            lengths.append(reader.info.seconds)
    return header.media, min(lengths)
