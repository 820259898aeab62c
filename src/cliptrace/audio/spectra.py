"""Short-time power spectra."""

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from cliptrace.arrays import Array, Floats
from cliptrace.jit import kernel

FRAMES_AT_ONCE = 128  # small enough to stay in cache


def power_spectra(samples: Floats, window: Floats, hop: int, size: int | None = None) -> Floats:
    """Shape (ceil(len / hop), size // 2 + 1). Frame k is centred on sample k * hop.

    Silence is assumed outside the signal. `size` pads the window with zeros.
    """
    size = size or len(window)
    padded = np.pad(samples, (len(window) // 2, len(window) - len(window) // 2))
    frames = sliding_window_view(padded, len(window))[: len(samples) : hop]
    power = np.empty((len(frames), size // 2 + 1), np.float32)
    for start in range(0, len(frames), FRAMES_AT_ONCE):
        part = slice(start, start + FRAMES_AT_ONCE)
        _square(scipy.fft.rfft(frames[part] * window, size, overwrite_x=True), power[part])
    return power


@kernel
def _square(spectra: Array, power: Floats) -> None:
    for t in range(spectra.shape[0]):
        for f in range(spectra.shape[1]):
            power[t, f] = spectra[t, f].real ** 2 + spectra[t, f].imag ** 2
