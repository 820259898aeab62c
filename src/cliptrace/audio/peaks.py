"""The flattened spectrogram and its peaks: the default fingerprint of sound."""

import numpy as np

from cliptrace.arrays import Array, Bools, Floats, Ints, Rows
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
TONE_TICKS, TONE_CHANGE = 8, 1e-4
"""In a tone, less than this share of the power changes in this time. Its faint ripples and
rounding errors are the same in every file that holds it, and would match."""
REACH_TICKS, REACH_BINS = 3, 3
MIN_HEIGHT = 0.5
LOUDNESS_SHARE = 0.2
"""Peaks rank by their height plus this share of their log power: loud ones outlast noise."""
TIERS = np.array([12, 28, 35, 60, 90])
"""A peak is in tier i if fewer than TIERS[i] stronger ones lie in the second around it."""

PEAK = np.dtype([("tick", "<u4"), ("frequency", "<u2"), ("tier", "u1")])

_TIER_OF_RANK = TIERS.searchsorted(np.arange(TIERS[-1]), "right").astype(np.uint8)
_WINDOW = np.hanning(SIZE + 1)[:-1].astype(np.float32)
_LOG = tuple(map(np.float32, (0.99949556, -0.49190896, 0.28947478, -0.13606275, 0.03215845)))
_LOG_2 = np.float32(np.log(2))


def spectrogram(samples: Floats) -> Floats:
    """Log power of 8 kHz sound, shape (ticks, bins). Steady tones come out as silence."""
    power = power_spectra(samples, _WINDOW, HOP)
    _take_logs(power, _unchanging(power))
    return power


def flatten(log_power: Floats) -> Floats:
    """Take out the local spectral envelope, and most of whatever stays the same for long.

    What is left does not depend on gain, equalisation or compression.
    """
    return _flatten(log_power)


def find_peaks(flat: Floats, log_power: Floats) -> Rows:
    """The local maxima that are strong enough for a tier, in order of tick and frequency."""
    ticks, frequencies, heights = _maxima(flat, log_power)
    kept, ranks = _strongest(ticks, heights, RANK_TICKS, TIERS[-1])
    peaks = np.empty(len(kept), PEAK)
    peaks["tick"], peaks["frequency"] = ticks[kept], frequencies[kept]
    peaks["tier"] = _TIER_OF_RANK[ranks]
    return peaks


@kernel
def _unchanging(power: Floats) -> Bools:
    steady = np.zeros(len(power), np.bool_)
    for t in range(len(power) - TONE_TICKS):
        now, later = power[t, LOW_BIN:], power[t + TONE_TICKS, LOW_BIN:]
        total = common = np.float32(0)
        for f in range(HIGH_BIN - LOW_BIN):
            total += now[f] + later[f]
            common += np.sqrt(now[f] * later[f])
        if total - 2 * common < TONE_CHANGE * total:
            steady[t : t + TONE_TICKS + 1] = True
    return steady


@kernel
def _take_logs(power: Floats, silent: Bools) -> None:
    """In place, and right to 2e-5: a float's exponent, and a polynomial of its mantissa."""
    for t in range(len(power)):
        row, gain = power[t], np.float32(0 if silent[t] else 1)
        for f in range(len(row)):
            bits = np.float32(row[f] * gain + np.float32(POWER_FLOOR)).view(np.int32)
            x = np.float32(np.int32(bits & 0x7FFFFF)) * np.float32(2.0**-23)
            rest = _LOG[0] + x * (_LOG[1] + x * (_LOG[2] + x * (_LOG[3] + x * _LOG[4])))
            row[f] = np.float32(np.int32((bits >> 23) - 127)) * _LOG_2 + x * rest


@kernel
def _flatten(log_power: Floats) -> Floats:
    ticks, bins = log_power.shape
    inner, kept = bins - 2 * BAND_BINS, 2 * STEADY_TICKS + 2
    recent, total = np.zeros((kept, inner), np.float32), np.zeros(inner, np.float32)
    flat, fours = np.empty_like(log_power), np.empty(bins - 3, np.float32)
    for ahead in range(ticks + STEADY_TICKS):
        new, old = recent[ahead % kept], recent[(ahead + 1) % kept]
        if ahead < ticks:
            row = log_power[ahead]
            for f in range(len(fours)):
                fours[f] = row[f] + row[f + 1] + row[f + 2] + row[f + 3]
            for f in range(inner):
                band = row[f + 2 * BAND_BINS]
                for d in range(BAND_BINS // 2):
                    band += fours[f + 4 * d]
                new[f] = row[f + BAND_BINS] - band * np.float32(1 / (2 * BAND_BINS + 1))
        else:
            new[:] = 0
        for f in range(inner):
            total[f] += new[f] - old[f]
        if ahead >= STEADY_TICKS:
            t = ahead - STEADY_TICKS
            share = np.float32(STEADY_SHARE / (min(ticks, ahead + 1) - max(0, t - STEADY_TICKS)))
            relief, out = recent[t % kept], flat[t, BAND_BINS:]
            for f in range(inner):
                out[f] = relief[f] - share * total[f]
            for f in range(BAND_BINS):
                flat[t, f] = out[inner + f] = 0
    return flat


@kernel
def _maxima(flat: Floats, log_power: Floats) -> tuple[Array, Array, Floats]:
    count, bins = flat.shape
    room = (count // (REACH_TICKS + 1) + 1) * (bins // (REACH_BINS + 1) + 1)
    ticks, frequencies = np.empty(room, np.int32), np.empty(room, np.int32)
    heights = np.empty(room, np.float32)
    width = HIGH_BIN - LOW_BIN
    column, tops = np.empty(bins, np.float32), np.zeros(width + -width % 4, np.uint8)
    places, around = np.empty(width + 1, np.int64), column[LOW_BIN - REACH_BINS :]
    fours, values = tops.view(np.uint32), flat.ravel()
    n = 0
    for t in range(count):
        for f in range(bins):
            best = np.float32(MIN_HEIGHT)
            for d in range(-REACH_TICKS, REACH_TICKS + 1):
                best = _larger(best, values[np.uint64(min(count - 1, max(0, t + d)) * bins + f)])
            column[f] = best
        row = flat[t, LOW_BIN:]
        for i in range(width):
            best = around[i]
            for d in range(1, 2 * REACH_BINS + 1):
                best = _larger(best, around[i + d])
            tops[i] = row[i] == best
        found = 0
        for i in range(len(fours)):  # maxima are further apart, so four bins hold one at most
            places[np.uint64(found)] = i
            found += fours[i] != 0
        for k in range(min(found, room - n)):
            four = fours[places[k]]
            f = LOW_BIN + 4 * places[k] + (four >> 8 > 0) + (four >> 16 > 0) + (four >> 24 > 0)
            left, top, right = log_power[t, f - 1], log_power[t, f], log_power[t, f + 1]
            shift = 0.5 * (right - left) / max(2 * top - left - right, 1e-3)
            ticks[n], heights[n] = t, flat[t, f] + LOUDNESS_SHARE * top
            frequencies[n] = int(SUB_BINS * (f + min(0.7, max(-0.7, shift))) + 0.5)
            n += 1
    return ticks[:n], frequencies[:n], heights[:n]


@kernel
def _larger(a: np.float32, b: np.float32) -> np.float32:
    """Unlike max, this has no rule for NaN, and so vectorises."""
    return a if a > b else b


@kernel
def _strongest(ticks: Array, heights: Floats, reach: int, most: int) -> tuple[Ints, Ints]:
    """The maxima with fewer than `most` stronger ones within `reach`, and how many each has."""
    kept, ranks = np.empty(len(ticks), np.int64), np.empty(len(ticks), np.int64)
    low = high = n = 0
    for i in range(len(ticks)):
        while ticks[low] < ticks[i] - reach:
            low += 1
        while high < len(ticks) and ticks[high] <= ticks[i] + reach:
            high += 1
        near, own, stronger = heights[low:high], heights[i], np.float32(0)
        for j in range(len(near)):
            stronger += np.float32(1) if near[j] > own else np.float32(0)
        kept[n], ranks[n] = i, stronger
        n += int(stronger < most)
    return kept[:n], ranks[:n]
