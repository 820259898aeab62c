"""The flattened spectrogram and its peaks: the default fingerprint of sound."""

import numpy as np

from cliptrace.audio.spectra import power_spectra
from cliptrace.core.arrays import Array, Bools, Floats, Ints, Rows
from cliptrace.core.jit import kernel
from cliptrace.media.sound import RATE as SAMPLE_RATE
from cliptrace.methods.default.audio.settings import PICKING

RATE = SAMPLE_RATE / PICKING.hop
"""Frames per second."""
PEAK = np.dtype([("frame", "<u4"), ("frequency", "<u2"), ("tier", "u1")])

_TIER_OF_RANK = np.searchsorted(PICKING.tiers, np.arange(PICKING.tiers[-1]), "right").astype(
    np.uint8
)
_WINDOW = np.hanning(PICKING.fft_size + 1)[:-1].astype(np.float32)
_LOG = tuple(map(np.float32, (0.99949556, -0.49190896, 0.28947478, -0.13606275, 0.03215845)))
_LOG_2 = np.float32(np.log(2))


def spectrogram(samples: Floats) -> Floats:
    """Log power of 8 kHz sound, shape (frames, bins). Steady tones come out as silence."""
    power = power_spectra(samples, _WINDOW, PICKING.hop)
    _take_logs(power, _unchanging(power))
    return power


def flatten(log_power: Floats) -> Floats:
    """Take out the local spectral envelope, and most of whatever stays the same for long.

    What is left does not depend on gain, equalisation or compression.
    """
    return _flatten(log_power)


def find_peaks(flat: Floats, log_power: Floats) -> Rows:
    """The local maxima that are strong enough for a tier, in order of frame and frequency."""
    frames, frequencies, heights = _maxima(flat, log_power)
    kept, ranks = _strongest(frames, heights, PICKING.rank_frames, PICKING.tiers[-1])
    peaks = np.empty(len(kept), PEAK)
    peaks["frame"], peaks["frequency"] = frames[kept], frequencies[kept]
    peaks["tier"] = _TIER_OF_RANK[ranks]
    return peaks


@kernel
def _unchanging(power: Floats) -> Bools:
    steady = np.zeros(len(power), np.bool_)
    for t in range(len(power) - PICKING.tone_frames):
        now, later = power[t, PICKING.low_bin :], power[t + PICKING.tone_frames, PICKING.low_bin :]
        total = common = np.float32(0)
        for f in range(PICKING.high_bin - PICKING.low_bin):
            total += now[f] + later[f]
            common += np.sqrt(now[f] * later[f])
        if total - 2 * common < PICKING.tone_change * total:
            steady[t : t + PICKING.tone_frames + 1] = True
    return steady


@kernel
def _take_logs(power: Floats, silent: Bools) -> None:
    """In place, and right to 2e-5: a float's exponent, and a polynomial of its mantissa."""
    for t in range(len(power)):
        row, gain = power[t], np.float32(0 if silent[t] else 1)
        for f in range(len(row)):
            bits = np.float32(row[f] * gain + np.float32(PICKING.power_floor)).view(np.int32)
            x = np.float32(np.int32(bits & 0x7FFFFF)) * np.float32(2.0**-23)
            rest = _LOG[0] + x * (_LOG[1] + x * (_LOG[2] + x * (_LOG[3] + x * _LOG[4])))
            row[f] = np.float32(np.int32((bits >> 23) - 127)) * _LOG_2 + x * rest


@kernel
def _flatten(log_power: Floats) -> Floats:
    frames, bins = log_power.shape
    inner, kept = bins - 2 * PICKING.band_bins, 2 * PICKING.steady_frames + 2
    recent, total = np.zeros((kept, inner), np.float32), np.zeros(inner, np.float32)
    flat, fours = np.empty_like(log_power), np.empty(bins - 3, np.float32)
    for ahead in range(frames + PICKING.steady_frames):
        new, old = recent[ahead % kept], recent[(ahead + 1) % kept]
        if ahead < frames:
            row = log_power[ahead]
            for f in range(len(fours)):
                fours[f] = row[f] + row[f + 1] + row[f + 2] + row[f + 3]
            for f in range(inner):
                band = row[f + 2 * PICKING.band_bins]
                for d in range(PICKING.band_bins // 2):
                    band += fours[f + 4 * d]
                new[f] = row[f + PICKING.band_bins] - band * np.float32(
                    1 / (2 * PICKING.band_bins + 1)
                )
        else:
            new[:] = 0
        for f in range(inner):
            total[f] += new[f] - old[f]
        if ahead >= PICKING.steady_frames:
            t = ahead - PICKING.steady_frames
            share = np.float32(
                PICKING.steady_share / (min(frames, ahead + 1) - max(0, t - PICKING.steady_frames))
            )
            relief, out = recent[t % kept], flat[t, PICKING.band_bins :]
            for f in range(inner):
                out[f] = relief[f] - share * total[f]
            for f in range(PICKING.band_bins):
                flat[t, f] = out[inner + f] = 0
    return flat


@kernel
def _maxima(flat: Floats, log_power: Floats) -> tuple[Array, Array, Floats]:
    count, bins = flat.shape
    room = (count // (PICKING.reach_frames + 1) + 1) * (bins // (PICKING.reach_bins + 1) + 1)
    frames, frequencies = np.empty(room, np.int32), np.empty(room, np.int32)
    heights = np.empty(room, np.float32)
    width, most_shift = PICKING.high_bin - PICKING.low_bin, PICKING.max_shift_bins
    column, tops = np.empty(bins, np.float32), np.zeros(width + -width % 4, np.uint8)
    places, around = np.empty(width + 1, np.int64), column[PICKING.low_bin - PICKING.reach_bins :]
    fours, values = tops.view(np.uint32), flat.ravel()
    n = 0
    for t in range(count):
        for f in range(bins):
            best = np.float32(PICKING.min_height)
            for d in range(-PICKING.reach_frames, PICKING.reach_frames + 1):
                best = _larger(best, values[np.uint64(min(count - 1, max(0, t + d)) * bins + f)])
            column[f] = best
        row = flat[t, PICKING.low_bin :]
        for i in range(width):
            best = around[i]
            for d in range(1, 2 * PICKING.reach_bins + 1):
                best = _larger(best, around[i + d])
            tops[i] = row[i] == best
        found = 0
        for i in range(len(fours)):  # maxima are further apart, so four bins hold one at most
            places[np.uint64(found)] = i
            found += fours[i] != 0
        for k in range(min(found, room - n)):
            four = fours[places[k]]
            f = (
                PICKING.low_bin
                + 4 * places[k]
                + (four >> 8 > 0)
                + (four >> 16 > 0)
                + (four >> 24 > 0)
            )
            left, top, right = log_power[t, f - 1], log_power[t, f], log_power[t, f + 1]
            shift = 0.5 * (right - left) / max(2 * top - left - right, 1e-3)
            frames[n], heights[n] = t, flat[t, f] + PICKING.loudness_share * top
            frequencies[n] = int(
                PICKING.sub_bins * (f + min(most_shift, max(-most_shift, shift))) + 0.5
            )
            n += 1
    return frames[:n], frequencies[:n], heights[:n]


@kernel
def _larger(a: np.float32, b: np.float32) -> np.float32:
    """Unlike max, this has no rule for NaN, and so vectorises."""
    return a if a > b else b


@kernel
def _strongest(frames: Array, heights: Floats, reach: int, most: int) -> tuple[Ints, Ints]:
    """The maxima with fewer than `most` stronger ones within `reach`, and how many each has."""
    kept, ranks = np.empty(len(frames), np.int64), np.empty(len(frames), np.int64)
    low = high = n = 0
    for i in range(len(frames)):
        while frames[low] < frames[i] - reach:
            low += 1
        while high < len(frames) and frames[high] <= frames[i] + reach:
            high += 1
        near, own, stronger = heights[low:high], heights[i], np.float32(0)
        for j in range(len(near)):
            stronger += np.float32(1) if near[j] > own else np.float32(0)
        kept[n], ranks[n] = i, stronger
        n += int(stronger < most)
    return kept[:n], ranks[:n]
