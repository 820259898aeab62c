"""Decoded audio frames in, one gapless mono signal out."""

from collections.abc import Iterator

import av
import numpy as np

from cliptrace.arrays import Floats

RATE = 8000
BLOCK_S = 1.0
# Timestamps jitter by 0.2 s after a change of rate in MPEG-TS, so samples are counted instead.
MAX_DRIFT_S = 0.3
# Left plus right counts as cancelled when it has this share of the power of left minus right.
CANCELLED = 0.05


class SoundTrack:
    """Turns a stream's frames into mono float32 blocks that start at `from_s` and leave no gap."""

    def __init__(self, rate: int, from_s: int = 0) -> None:
        self._rate = rate
        self._fifo = av.AudioFifo()
        self._resampler: av.AudioResampler | None = None
        self._in_step = False
        self._emitted = from_s * rate
        self._surplus = 0
        self.end_s = 0.0

    def lose_step(self) -> None:
        """Trust the next timestamp over the count of samples, because some were lost."""
        self._in_step = False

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

    def finish(self) -> Iterator[Floats]:
        yield from self._drain()
        if self._resampler is not None:
            yield from self._emit(self._resampler.resample(None))
        self._fifo, self._resampler = av.AudioFifo(), None

    def _seek(self, start_s: float) -> Iterator[Floats]:
        """Fill a gap with silence, or arrange to drop what would overlap."""
        self._in_step, self.end_s = True, start_s
        missing = round(start_s * self._rate) - self._emitted
        self._surplus = max(0, -missing)
        for done in range(0, missing, self._rate):
            size = min(self._rate, missing - done)
            self._emitted += size
            yield np.zeros(size, np.float32)

    def _drain(self) -> Iterator[Floats]:
        # One call per block: a call per codec frame would cost more than the decoding.
        if (frame := self._fifo.read()) is None:
            return
        if self._resampler is None:
            # FFmpeg has no downmix for most larger layouts, so those are averaged here.
            layout = "stereo" if 2 <= frame.layout.nb_channels <= 8 else frame.layout
            options = {"filter_size": "16"}
            self._resampler = av.AudioResampler(
                "flt", layout, self._rate, options=options, threads=1
            )
        yield from self._emit(self._resampler.resample(frame))

    def _emit(self, frames: list[av.AudioFrame]) -> Iterator[Floats]:
        for frame in frames:
            interleaved = np.asarray(frame.to_ndarray(), np.float32)
            samples = _mono(interleaved.reshape(-1, frame.layout.nb_channels).T)
            dropped = min(self._surplus, len(samples))
            self._surplus -= dropped
            self._emitted += len(samples) - dropped
            if dropped < len(samples):
                yield samples[dropped:]


def _mono(channels: Floats) -> Floats:
    if not np.abs(channels).max(initial=0) < 1e6:  # damaged float formats hold NaN and worse
        channels = np.where(np.abs(channels) < 1e6, channels, np.float32(0))
    if len(channels) != 2:
        return np.asarray(channels.mean(axis=0), np.float32)
    mid: Floats = (channels[0] + channels[1]) / 2
    side: Floats = channels[0] - mid
    return side if mid @ mid < CANCELLED * (side @ side) else mid
