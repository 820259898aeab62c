"""Decoded video frames in, upright pictures that tile the timeline out."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from cliptrace.core.arrays import Bytes

# A frame that stays up longer comes in pieces, so that no consumer gets unbounded work at once.
MAX_PICTURE_S = 1.0
_PLANAR = frozenset(f"yuv{j}{n}p" for j in ("", "j") for n in (410, 411, 420, 422, 440, 444))


def frames_between(start_s: float, end_s: float, rate: float) -> range:
    """The steps of a clock at `rate` per second whose middles lie between two moments."""
    # The odd offset keeps middles off frame boundaries, where rounding would decide.
    return range(math.ceil(start_s * rate - 0.51), math.ceil(end_s * rate - 0.51))


class Scaler:
    """One track's orientation and shape, and the converters that its pictures share."""

    def __init__(self, frame: av.VideoFrame, pixel_aspect: float) -> None:
        a, b, c, d = 1, 0, 0, 1
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
            a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        # The matrix takes the pixel at (x, y) to (a x + c y, b x + d y).
        self._sideways = abs(b) + abs(c) > abs(a) + abs(d)
        down, across = (b, c) if self._sideways else (d, a)
        self._order = np.s_[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
        self._turned = self._sideways or down < 0 or across < 0
        self.pixel_aspect = pixel_aspect
        self._converters: defaultdict[object, VideoReformatter] = defaultdict(VideoReformatter)

    def shown_size(self, frame: av.VideoFrame) -> tuple[int, int]:
        width = max(1, round(frame.width * self.pixel_aspect))
        return (frame.height, width) if self._sideways else (width, frame.height)

    def scale(self, frame: av.VideoFrame, width: int, height: int, layout: str) -> Bytes:
        if self._sideways:
            width, height = height, width
        converter = self._converters[width, height, layout]
        scaled = converter.reformat(frame, width, height, layout, interpolation="AREA", threads=1)
        return self.upright(np.asarray(scaled.to_ndarray(), np.uint8)).copy()

    def upright(self, image: Bytes) -> Bytes:
        """A view of coded pixels as a player shows them."""
        return (image.swapaxes(0, 1) if self._sideways else image)[self._order]

    def planes(self, frame: av.VideoFrame) -> Planes:
        if (layout := frame.format.name) not in _PLANAR:
            converter = self._converters["planar"]
            frame = converter.reformat(frame, format="yuv420p", dst_color_range="MPEG", threads=1)
        y, u, v = cast("Any", frame.planes)
        return Planes(
            np.ndarray((y.height, y.line_size), np.uint8, y),
            np.ndarray((u.height, u.line_size), np.uint8, u),
            np.ndarray((v.height, v.line_size), np.uint8, v),
            y.width,
            u.width,
            frame.color_range == ColorRange.JPEG or layout.startswith("yuvj"),
            self.upright if self._turned else None,
        )


class Planes(NamedTuple):
    """A frame's own 8-bit luma and chroma, not copied. Rows are padded past their width."""

    y: Bytes
    u: Bytes
    v: Bytes
    width: int
    chroma_width: int
    full_range: bool
    """Whether luma runs from 0 to 255 rather than from 16 to 235."""
    upright: Callable[[Bytes], Bytes] | None
    """Turns an image of this frame as a player would, unless it needs no turning."""


@dataclass(slots=True)
class Picture:
    """What is on screen from `start_s` to `end_s`. Pixels are converted only on request."""

    start_s: float
    end_s: float
    _frame: av.VideoFrame
    _scaler: Scaler
    absent: bool = False
    """Whether it is only the black that stands in while the track has no stream."""

    @property
    def size(self) -> tuple[int, int]:
        """Width and height as a player shows them."""
        return self._scaler.shown_size(self._frame)

    def frames(self, rate: float) -> range:
        return frames_between(self.start_s, self.end_s, rate)

    def planes(self) -> Planes:
        return self._scaler.planes(self._frame)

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

    def __init__(self, from_s: int = 0) -> None:
        self._from_s = from_s
        self._held: tuple[av.VideoFrame, Scaler] | None = None
        self._dark = False
        self._emitted_s = float(from_s)
        self.size = (0, 0)
        self.progressive = False
        """Whether there have been frames, and the last was not made of two fields."""
        self.end_s = 0.0

    def begin(self, frame_s: float, pixel_aspect: float) -> None:
        """The frames of a new stream follow."""
        self._frame_s, self._pixel_aspect, self.progressive = frame_s, pixel_aspect, False
        self._scaler: Scaler | None = None

    def reshape(self, pixel_aspect: float) -> None:
        self._scaler = copy(self._scaler)
        if self._scaler:
            self._scaler.pixel_aspect = pixel_aspect

    def go_dark(self) -> None:
        """Nothing is on screen until the next frame."""
        self._held, self._dark = None, True

    def push(self, frame: av.VideoFrame, start_s: float) -> Iterator[Picture]:
        if (scaler := self._scaler) is None:
            scaler = self._scaler = Scaler(frame, self._pixel_aspect)
            self.size = self.size if any(self.size) else scaler.shown_size(frame)
        if self._dark:
            black = np.zeros((frame.height, frame.width), np.uint8)
            self._held = av.VideoFrame.from_ndarray(black, "gray"), scaler
        yield from self._show_until(start_s)
        self._held, self._dark = (frame, scaler), False
        self.progressive = not frame.interlaced_frame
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
            times = start_s - self._from_s, self._emitted_s - self._from_s
            yield Picture(*times, *self._held, self._dark)
