"""Decoded video frames in, upright pictures that tile the timeline out."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from cliptrace.arrays import Bytes

# A frame that stays up longer comes in pieces, so that no consumer gets unbounded work at once.
MAX_PICTURE_S = 1.0


def ticks_between(start_s: float, end_s: float, rate: float) -> range:
    """The steps of a clock at `rate` per second whose middles lie between two moments."""
    # The odd offset keeps middles off frame boundaries, where rounding would decide.
    return range(math.ceil(start_s * rate - 0.51), math.ceil(end_s * rate - 0.51))


class Scaler:
    """One track's orientation and shape, and the converters that its pictures share."""

    def __init__(self, frame: av.VideoFrame, pixel_aspect: float) -> None:
        self.turns = round(frame.rotation / 90) % 4
        self._pixel_aspect = pixel_aspect
        self._converters: defaultdict[object, VideoReformatter] = defaultdict(VideoReformatter)

    def shown_size(self, frame: av.VideoFrame) -> tuple[int, int]:
        width = max(1, round(frame.width * self._pixel_aspect))
        return (frame.height, width) if self.turns % 2 else (width, frame.height)

    def scale(self, frame: av.VideoFrame, width: int, height: int, layout: str) -> Bytes:
        if self.turns % 2:
            width, height = height, width
        converter = self._converters[width, height, layout]
        scaled = converter.reformat(frame, width, height, layout, interpolation="AREA", threads=1)
        image = np.asarray(scaled.to_ndarray(), np.uint8)
        return (np.rot90(image, self.turns) if self.turns else image).copy()


@dataclass(slots=True)
class Picture:
    """What is on screen from `start_s` to `end_s`. Pixels are converted only on request."""

    start_s: float
    end_s: float
    _frame: av.VideoFrame
    _scaler: Scaler

    @property
    def size(self) -> tuple[int, int]:
        """Width and height as a player shows them."""
        return self._scaler.shown_size(self._frame)

    def ticks(self, rate: float) -> range:
        return ticks_between(self.start_s, self.end_s, rate)

    def gray(self, width: int, height: int) -> Bytes:
        """Area averages, shape (height, width)."""
        return self._scaler.scale(self._frame, width, height, "gray")

    def rgb(self, width: int, height: int) -> Bytes:
        """Area averages, shape (height, width, 3)."""
        return self._scaler.scale(self._frame, width, height, "rgb24")


class PictureTrack:
    """Gives each frame the time until the next one. The first is shown from `from_s`.

    The pictures' times count from there.
    """

    def __init__(self, frame_s: float, pixel_aspect: float, from_s: int = 0) -> None:
        self._from_s = from_s
        self._frame_s = frame_s
        self._pixel_aspect = pixel_aspect
        self._held: tuple[av.VideoFrame, Scaler] | None = None
        self._emitted_s = float(from_s)
        self.size = (0, 0)
        self.progressive = False
        """Whether there have been frames, and the last was not made of two fields."""
        self.end_s = 0.0

    def push(self, frame: av.VideoFrame, start_s: float) -> Iterator[Picture]:
        if self._held is None:
            scaler = Scaler(frame, self._pixel_aspect)
            self.size = scaler.shown_size(frame)
        else:
            scaler = self._held[1]
            yield from self._show_until(start_s)
        self._held, self.progressive = (frame, scaler), not frame.interlaced_frame
        self.end_s = start_s + self._frame_s

    def finish(self) -> Iterator[Picture]:
        if self._held is not None:
            frame = self._held[0]
            stated_s = float(frame.duration * (frame.time_base or 0))
            if stated_s < 3600:  # the last slide of a show has no successor to end it
                self.end_s += max(0.0, stated_s - self._frame_s)
            yield from self._show_until(self.end_s)

    def _show_until(self, end_s: float) -> Iterator[Picture]:
        while self._held is not None and self._emitted_s < end_s:
            start_s, self._emitted_s = self._emitted_s, min(end_s, self._emitted_s + MAX_PICTURE_S)
            yield Picture(start_s - self._from_s, self._emitted_s - self._from_s, *self._held)
