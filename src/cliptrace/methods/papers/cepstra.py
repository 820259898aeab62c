"""Mel cepstra, and the ways to make them indifferent to the channel. Frames are rows."""

import numpy as np
import scipy.fft
import scipy.ndimage
import scipy.special

from cliptrace.core.arrays import Array, Floats
from cliptrace.core.jit import kernel

POWER_FLOOR = 1e-10
PRE_EMPHASIS = 0.97


def settings(window: Floats, fft_size: int, mel: tuple[int, int, int]) -> dict[str, object]:
    """The numbers that shape cepstra, for an index to record."""
    shared = {"power_floor": POWER_FLOOR, "pre_emphasis": PRE_EMPHASIS}
    return {"window": len(window), "fft_size": fft_size, "mel": mel, **shared}


def pre_emphasise(samples: Floats) -> Floats:
    return np.append(samples[:1], samples[1:] - PRE_EMPHASIS * samples[:-1])


def mel_filters(frequencies: Array, bands: int, low_hz: float, high_hz: float) -> Floats:
    """Triangles of height 1 on HTK's mel scale, shape (frequencies, bands)."""
    edges = np.geomspace(700 + low_hz, 700 + high_hz, bands + 2) - 700
    triangles = [np.interp(frequencies, edges[i : i + 3], (0, 1, 0)) for i in range(bands)]
    return np.stack(triangles, axis=1, dtype=np.float32)


def mfcc(power: Floats, filters: Floats, count: int = 13) -> Floats:
    """The first `count` terms of the cosine transform of the bands' natural logarithms."""
    bands = np.log(np.maximum(power @ filters, POWER_FLOOR))
    return np.asarray(scipy.fft.dct(bands, norm="ortho")[:, :count], np.float32)


def deltas(features: Floats) -> Floats:
    """The slope per frame of a line through five frames. The edge frames are repeated."""
    weights = np.arange(-2, 3) / 10
    return scipy.ndimage.correlate1d(features, weights, axis=0, mode="nearest")


def gaussianise(features: Floats, width: int) -> Floats:
    """Feature warping: each value becomes the normal quantile of its rank among `width` frames.

    The window is centred, except near the ends, where it stays inside. Ties share their rank.
    """
    width = min(width, len(features))
    quantiles = scipy.special.ndtri(np.arange(2 * width) / (2 * width)).astype(np.float32)
    warped: Floats = quantiles[_double_ranks(np.ascontiguousarray(features.T), width)].T
    return warped


def energy_differences(power: Floats, filters: Floats) -> Array:
    """One word per frame, with a bit for each band that is louder than the next."""
    bands = power @ filters
    words: Array = (bands[:, :-1] > bands[:, 1:]) @ (1 << np.arange(filters.shape[1] - 1))
    return words


@kernel
def _double_ranks(columns: Floats, width: int) -> Array:
    """2 * rank - 1, where the least value of a window has rank 1."""
    ranks = np.empty(columns.shape, np.int32)
    for c in range(len(columns)):
        for t in range(columns.shape[1]):
            start = min(max(0, t - width // 2), columns.shape[1] - width)
            window, value, total = columns[c, start : start + width], columns[c, t], np.int32(0)
            for i in range(width):
                total = np.int32(total + (window[i] < value) + (window[i] <= value))
            ranks[c, t] = total
    return ranks
