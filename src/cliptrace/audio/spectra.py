"""Short-time power spectra."""

import cv2
import numpy as np

from cliptrace.core.arrays import Floats
from cliptrace.core.jit import kernel

FRAMES_AT_ONCE = 64  # small enough to stay in cache


def power_spectra(samples: Floats, window: Floats, hop: int, size: int | None = None) -> Floats:
    """Shape (ceil(len / hop), size // 2 + 1). Frame k is centred on sample k * hop.

    Silence is assumed outside the signal. `size`, which is even, pads the window with zeros.
    """
    size = size or len(window)
    padded = np.zeros(len(samples) + len(window), np.float32)
    padded[len(window) // 2 :][: len(samples)] = samples
    power = np.empty((-(-len(samples) // hop), size // 2 + 1), np.float32)
    frames = np.empty((FRAMES_AT_ONCE, size), np.float32)
    for start in range(0, len(power), FRAMES_AT_ONCE):
        part = frames[: len(power) - start]
        _cut(padded[start * hop :], window, hop, part)
        cv2.dft(part, part, cv2.DFT_ROWS)  # twice as fast as SciPy's
        _square(part, power[start:])
    return power


@kernel
def _cut(samples: Floats, window: Floats, hop: int, frames: Floats) -> None:
    for t in range(len(frames)):
        source, frame = samples[t * hop :], frames[t]
        for i in range(len(window)):
            frame[i] = source[i] * window[i]
        frame[len(window) :] = 0


@kernel
def _square(packed: Floats, power: Floats) -> None:
    """A packed row has the first and last bin, which are real, around the pairs of the rest."""
    for t in range(len(packed)):
        pairs, out = packed[t, 1:], power[t, 1:]
        for f in range(len(out) - 1):
            out[f] = pairs[2 * f] * pairs[2 * f] + pairs[2 * f + 1] * pairs[2 * f + 1]
        power[t, 0], out[-1] = packed[t, 0] ** 2, packed[t, -1] ** 2
