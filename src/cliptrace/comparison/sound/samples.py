"""What is kept of a sound track: its mono mix, in full and in a narrow band."""

from array import array
from contextlib import ExitStack
from functools import cached_property

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cliptrace.comparison.spool import Spool
from cliptrace.core.arrays import Array, Floats, stretches
from cliptrace.core.intervals import Union
from cliptrace.core.jit import kernel

NARROW_HZ = 8000
"""The narrow band's rate is the nearest that divides the full one."""
FULL_SCALE = 2**14
"""Leaves room for a lossy codec's overshoot."""
STEP = 80
"""Narrow samples: about a hundredth of a second."""
TAPS = 12
"""Of the filter that narrows the band, per narrow sample."""
EMPHASIS = 0.9
"""Takes the bass down, which sounds alike at many offsets."""
SILENCE = 10 ** (-72 / 10) * FULL_SCALE**2
"""The power of the full band under which nothing is heard."""
FEATURE_WINDOW, FEATURE_HOP, FEATURE_BANDS = 512, 256, 12
BATCH_S = 8


class Samples:
    """Filled by `add`, and read after `finish`."""

    def __init__(self, stack: ExitStack, rate: int) -> None:
        self.rate, self.factor = rate, max(1, round(rate / NARROW_HZ))
        self.narrow_rate = rate / self.factor
        self.full, self.narrow = Spool(stack, np.int16), Spool(stack, np.float32)
        self.treble = Spool(stack, np.float32)
        """For each step, the power of the full band's differences from sample to sample."""
        self._stack = stack
        half = TAPS * self.factor // 2
        places = np.arange(-half, half + 1)
        taps = np.sinc(0.8 * places / self.factor) * np.kaiser(len(places), 6)
        taps = np.pad(taps / taps.sum(), (self.factor, 0))
        self._taps = (taps - EMPHASIS * np.roll(taps, -self.factor)).astype(np.float32)
        self._waiting = [np.zeros(half + self.factor, np.float32)]
        self._loud, self._energy = array("b"), 0.0

    def add(self, block: Floats) -> None:
        self.full.append(_quantise(block))
        self._waiting.append(block)
        if len(self._waiting) > BATCH_S:
            self._flush()

    def finish(self) -> None:
        self._waiting.append(np.zeros(len(self._taps) + STEP * self.factor, np.float32))
        self._flush()

    @property
    def seconds(self) -> float:
        return len(self.full) / self.rate

    @property
    def power(self) -> float:
        """Of the narrow band, on average."""
        return self._energy / max(1, len(self.narrow))

    @property
    def blank(self) -> Union:
        step_s = STEP / self.narrow_rate
        quiet = stretches(~np.frombuffer(self._loud, np.bool_))
        return Union((first * step_s, last * step_s) for first, last in quiet)

    @cached_property
    def features(self) -> Spool:
        """How the level of each band changes from one moment to the next."""
        spool = Spool(self._stack, np.float32, FEATURE_BANDS)
        edges = np.geomspace(10, 200, FEATURE_BANDS + 1)
        bins = np.arange(FEATURE_WINDOW)[:, None] / 2
        bands = ((bins >= edges[:-1]) & (bins < edges[1:])).astype(np.float32)
        floor = FEATURE_WINDOW**2 * (1e-5 * self.power + 1e-3)
        count = len(self.narrow) // FEATURE_HOP
        for first in range(0, count, 512):
            last = min(count, first + 512)
            signal = self.narrow.read((first - 2) * FEATURE_HOP, (last + 1) * FEATURE_HOP)
            levels = np.log(spectra(signal, FEATURE_WINDOW, FEATURE_HOP) ** 2 @ bands + floor)
            spool.append(np.clip(levels[2:] - levels[:-2], -2, 2))
        return spool

    def _flush(self) -> None:
        signal = np.concatenate(self._waiting)
        steps = max(0, len(signal) - len(self._taps)) // (STEP * self.factor)
        narrow, (powers, treble) = _narrow(signal, self._taps, self.factor, steps)
        self.narrow.append(narrow)
        self.treble.append(treble)
        self._energy += float(narrow @ narrow)
        self._loud.frombytes((powers > SILENCE).tobytes())
        self._waiting = [signal[steps * STEP * self.factor :]]


def spectra(signal: Floats, window: int, hop: int) -> Floats:
    """Rows in OpenCV's packing: the mean, then each bin's real and imaginary part."""
    frames = sliding_window_view(signal, window)[::hop] * np.hanning(window).astype(np.float32)
    return np.asarray(cv2.dft(frames, frames, cv2.DFT_ROWS), np.float32)


@kernel
def _quantise(block: Floats) -> Array:
    out = np.empty(len(block), np.int16)
    for n in range(len(block)):
        value = min(max(block[n] * np.float32(FULL_SCALE), np.float32(-32767)), np.float32(32767))
        out[n] = np.int32(np.rint(value))
    return out


@kernel
def _narrow(signal: Floats, taps: Floats, factor: int, steps: int) -> tuple[Floats, Floats]:
    """The narrow band, and the full band's power and treble in each step."""
    narrow, powers = np.zeros(steps * STEP, np.float32), np.empty((2, steps), np.float32)
    phase = np.empty(STEP * 16 + len(taps), np.float32)
    for first in range(0, len(narrow), STEP * 16):
        out = narrow[first : first + STEP * 16]
        for start in range(factor):  # one phase at a time, so that the inner loop has no stride
            own, source = taps[start::factor], signal[first * factor + start :: factor]
            for n in range(len(out) + len(own) - 1):
                phase[n] = source[n]
            for lag in range(len(own)):
                tap, shifted = own[lag] * np.float32(FULL_SCALE), phase[lag:]
                for n in range(len(out)):
                    out[n] += tap * shifted[n]
    for step in range(steps):
        part, total = signal[len(taps) // 2 + step * STEP * factor :], np.float32(0)
        ahead, treble = part[1:], np.float32(0)
        for n in range(STEP * factor):
            total += part[n] * part[n]
            treble += (ahead[n] - part[n]) * (ahead[n] - part[n])
        powers[0, step] = total * FULL_SCALE**2 / (STEP * factor)
        powers[1, step] = treble * FULL_SCALE**2 / (STEP * factor)
    return narrow, powers
