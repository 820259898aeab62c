"""Decoded audio frames in, one gapless mono signal out."""

import math
from collections.abc import Iterator
from typing import Any, cast

import av
import numpy as np

from cliptrace.core.arrays import Floats

RATE = 8000
BLOCK_S = 1.0
# Timestamps jitter by 0.2 s after a change of rate in MPEG-TS, so samples are counted instead.
MAX_DRIFT_S = 0.3
# Left plus right counts as cancelled when it has this share of the power of left minus right.
CANCELLED = 0.05


class SoundTrack:
    """Turns a stream's frames into mono float32 blocks that start at sample `first`."""

    def __init__(self, rate: int, first: int = 0) -> None:
        self.rate = rate
        self._fifo = av.AudioFifo()
        self._converters: tuple[av.AudioResampler, av.AudioResampler] | None = None
        self._in_step = False
        self._emitted = first
        self._surplus = 0
        self._full_s = -math.inf
        self.end_s = 0.0

    def lose_step(self) -> None:
        """Trust the next timestamp over the count of samples, because some were lost."""
        self._in_step, self._full_s = False, -math.inf

    def takes(self, frame: av.AudioFrame, start_s: float) -> bool:
        """A quick `push` for the usual frame, which follows on and does not end a block."""
        end_s = self.end_s
        if end_s < self._full_s and -MAX_DRIFT_S <= start_s - end_s <= MAX_DRIFT_S:
            frame.pts = None
            try:
                self._fifo.write(frame)
            except ValueError:
                return False
            self.end_s = end_s + frame.samples / frame.sample_rate
            return True
        return False

    def push(self, frame: av.AudioFrame, start_s: float) -> Iterator[Floats]:
        if not self._in_step or abs(start_s - self.end_s) > MAX_DRIFT_S:
            yield from self.finish()
            yield from self._seek(start_s)
        frame.pts = None
        try:
            self._fifo.write(frame)
        except ValueError:  # the rate, layout or sample format changed
            yield from self.finish()
            self._fifo.write(frame)
        rate = frame.sample_rate
        self.end_s += frame.samples / rate
        if self._fifo.samples >= rate * BLOCK_S:
            yield from self._drain()
        self._full_s = self.end_s + BLOCK_S - self._fifo.samples / rate

    def push_block(self, frame: av.AudioFrame, start_s: float) -> Iterator[Floats]:
        """For a track that comes in whole blocks, which all follow on in one format."""
        if not self._in_step:
            yield from self._seek(start_s)
        self.end_s += frame.samples / frame.sample_rate
        yield from self._convert(frame)

    def finish(self) -> Iterator[Floats]:
        yield from self._drain()
        if self._converters is not None:
            yield from self._emit(self._converters[1].resample(None))
        self._fifo, self._converters = av.AudioFifo(), None

    def _seek(self, start_s: float) -> Iterator[Floats]:
        """Fill a gap with silence, or arrange to drop what would overlap."""
        self._in_step, self.end_s = True, start_s
        missing = round(start_s * self.rate) - self._emitted
        self._surplus = max(0, -missing)
        for done in range(0, missing, self.rate):
            size = min(self.rate, missing - done)
            self._emitted += size
            yield np.zeros(size, np.float32)

    def _drain(self) -> Iterator[Floats]:
        # One call per block: a call per codec frame would cost more than the decoding.
        if (frame := self._fifo.read()) is not None:
            yield from self._convert(frame)

    def _convert(self, frame: av.AudioFrame) -> Iterator[Floats]:
        if self._converters is None:
            # FFmpeg has no downmix for most larger layouts, so those are averaged here.
            layout = "stereo" if 2 <= frame.layout.nb_channels <= 8 else frame.layout
            options = {"filter_size": "16"}
            self._converters = (
                av.AudioResampler("flt" if layout != "stereo" else "fltp", layout, threads=1),
                av.AudioResampler("fltp", "mono", self.rate, options=options, threads=1),
            )
        to_floats, resampler = self._converters
        for floats in to_floats.resample(frame):
            yield from self._emit(resampler.resample(_mono(floats)))

    def _emit(self, frames: list[av.AudioFrame]) -> Iterator[Floats]:
        for frame in frames:
            (samples,) = _planes(frame)
            dropped = min(self._surplus, len(samples))
            self._surplus -= dropped
            self._emitted += len(samples) - dropped
            if dropped < len(samples):
                yield samples[dropped:].copy()


def _planes(frame: av.AudioFrame) -> list[Floats]:
    count = frame.samples * (1 if frame.format.is_planar else frame.layout.nb_channels)
    return [np.frombuffer(plane, np.float32, count) for plane in cast("Any", frame.planes)]


def _mono(frame: av.AudioFrame) -> av.AudioFrame:
    """Mixing down first halves the cost of resampling."""
    mono = av.AudioFrame("fltp", "mono", frame.samples)
    mono.sample_rate = frame.sample_rate
    (mixed,), planes = _planes(mono), _planes(frame)
    with np.errstate(all="ignore"):
        power = sum(float(plane @ plane) for plane in planes)
    if not power < 1e12:  # damaged float formats hold NaN and worse
        planes = [np.where(np.abs(plane) < 1e6, plane, np.float32(0)) for plane in planes]
        power = sum(float(plane @ plane) for plane in planes)
    if len(planes) == 2:
        np.add(planes[0], planes[1], out=mixed)
        if (both := float(mixed @ mixed)) < CANCELLED * (2 * power - both):
            np.subtract(planes[0], planes[1], out=mixed)
        mixed *= np.float32(0.5)
    elif len(planes[0]) == len(mixed):
        mixed[:] = planes[0]
    else:
        planes[0].reshape(len(mixed), -1).mean(axis=1, out=mixed)
    return mono
