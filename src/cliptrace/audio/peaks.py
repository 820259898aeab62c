"""The flattened spectrogram and its peaks: the default fingerprint of sound."""

import numpy as np

from cliptrace.arrays import Array, Floats, Rows
from cliptrace.audio.spectra import power_spectra
from cliptrace.jit import kernel

SIZE, HOP = 1024, 128
RATE = 8000 / HOP
"""Ticks per second."""
LOW_BIN, HIGH_BIN = 12, 496
SUB_BINS = 4
"""Frequencies are stored in quarters of a bin."""
BAND_BINS = 8
STEADY_TICKS, STEADY_SHARE = 47, 0.7
RANK_TICKS = 31
CONTEXT_TICKS = 96
"""A peak depends on no sound further away than this."""
# Just above the rounding noise of 16-bit samples, so that dither and silence look alike.
POWER_FLOOR = 1e-7
REACH_TICKS, REACH_BINS = 3, 3
MIN_HEIGHT = 0.5
TIERS = np.array([18, 28, 38, 60, 90, 112])
"""A peak is in tier i if fewer than TIERS[i] stronger ones lie in the second around it."""

PEAK = np.dtype([("tick", "<u4"), ("frequency", "<u2"), ("tier", "u1")])

_WINDOW = np.hanning(SIZE + 1)[:-1].astype(np.float32)


def spectrogram(samples: Floats) -> Floats:
    """Log power of 8 kHz sound, shape (ticks, bins)."""
    power = power_spectra(samples, _WINDOW, HOP)
    power += np.float32(POWER_FLOOR)
    return np.log(power, out=power)


def flatten(log_power: Floats) -> Floats:
    """Take out the local spectral envelope, and most of whatever stays the same for long.

    What is left does not depend on gain, equalisation or compression.
    """
    return _flatten(log_power, BAND_BINS, STEADY_TICKS, STEADY_SHARE)


def find_peaks(flat: Floats, log_power: Floats, tiers: int) -> Rows:
    """The local maxima in the strongest `tiers` tiers, in order of tick and frequency."""
    ticks, frequencies, heights = _maxima(flat, log_power, REACH_TICKS, REACH_BINS, MIN_HEIGHT)
    tier = TIERS.searchsorted(_ranks(ticks, heights, RANK_TICKS), "right")
    kept = tier < tiers
    peaks = np.empty(kept.sum(), PEAK)
    peaks["tick"], peaks["frequency"], peaks["tier"] = ticks[kept], frequencies[kept], tier[kept]
    return peaks


@kernel
def _flatten(log_power: Floats, band: int, steady: int, share: float) -> Floats:
    ticks, bins = log_power.shape
    inner = bins - 2 * band
    relief = np.zeros((ticks, bins), np.float32)
    for t in range(ticks):
        row, out = log_power[t], relief[t, band : bins - band]
        for d in range(2 * band + 1):
            shifted = row[d:]
            for f in range(inner):
                out[f] += shifted[f]
        centre = row[band:]
        for f in range(inner):
            out[f] = centre[f] - out[f] * np.float32(1 / (2 * band + 1))
    flat = np.empty_like(relief)
    total = np.zeros(bins, np.float32)
    for t in range(-steady, ticks):
        if t + steady < ticks:
            total += relief[t + steady]
        if t - steady > 0:
            total -= relief[t - steady - 1]
        if t >= 0:
            scale = np.float32(share / (min(ticks, t + steady + 1) - max(0, t - steady)))
            for f in range(bins):
                flat[t, f] = relief[t, f] - scale * total[f]
    return flat


@kernel
def _maxima(
    flat: Floats, log_power: Floats, reach_ticks: int, reach_bins: int, least: float
) -> tuple[Array, Array, Floats]:
    count, bins = flat.shape
    room = (count // (reach_ticks + 1) + 1) * (bins // (reach_bins + 1) + 1)
    ticks, frequencies = np.empty(room, np.int32), np.empty(room, np.int32)
    heights = np.empty(room, np.float32)
    width = HIGH_BIN - LOW_BIN
    column, best = np.empty(bins, np.float32), np.empty(width, np.float32)
    n = 0
    for t in range(count):
        column[:] = least
        for u in range(max(0, t - reach_ticks), min(count, t + reach_ticks + 1)):
            other = flat[u]
            for f in range(bins):
                column[f] = other[f] if other[f] > column[f] else column[f]
        best[:] = least
        for d in range(-reach_bins, reach_bins + 1):
            other = column[LOW_BIN + d :]
            for f in range(width):
                best[f] = other[f] if other[f] > best[f] else best[f]
        row = flat[t, LOW_BIN:]
        for i in range(width):
            if row[i] == best[i] and n < room:
                f = LOW_BIN + i
                left, top, right = log_power[t, f - 1], log_power[t, f], log_power[t, f + 1]
                shift = 0.5 * (right - left) / max(2 * top - left - right, 1e-3)
                ticks[n], heights[n] = t, row[i]
                frequencies[n] = round(SUB_BINS * (f + min(0.7, max(-0.7, shift))))
                n += 1
    return ticks[:n], frequencies[:n], heights[:n]


@kernel
def _ranks(ticks: Array, heights: Floats, reach: int) -> Array:
    ranks = np.empty(len(ticks), np.int32)
    low = high = 0
    for i in range(len(ticks)):
        while ticks[low] < ticks[i] - reach:
            low += 1
        while high < len(ticks) and ticks[high] <= ticks[i] + reach:
            high += 1
        near, own, stronger = heights[low:high], heights[i], np.int32(0)
        for j in range(len(near)):
            stronger = np.int32(stronger + np.int32(near[j] > own))
        ranks[i] = stronger
    return ranks
