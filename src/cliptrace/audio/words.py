"""Words made of spectral peaks.

Pairs survive loud noise but fix pitch and tempo. Triplets hold only ratios, of frequency and of
time, so they survive both changes; their payload then says how large the changes were.
"""

from typing import NamedTuple

import numpy as np

from cliptrace.arrays import Array, Floats, Ints, Rows
from cliptrace.audio.peaks import PEAK, SUB_BINS
from cliptrace.jit import kernel
from cliptrace.matching.segment import Words

PAIR_BITS, TRIPLET_BITS = 23, 22
MIN_GAP, MAX_GAP = 2, 92
PAIR_STEP, PAIR_REACH = SUB_BINS // 2, 126
"""Pairs tell half bins apart, and reach over this many. Peaks that survive noise hardly move."""
GAP_STEP = 3
TIER_HANDICAPS = (1, 1, 1, 2, 7)
NEIGHBOUR_HANDICAPS = (1, 2, 5, 5)
ROUNDING = 0.1
"""The usual error of a triplet's measures, in their steps."""
MAX_PAIR_HANDICAP, MAX_TRIPLET_HANDICAP = 40, 60
"""Longer shots are not asked. Handicaps are fitted to how often words hit in damaged copies."""

STEPS_PER_OCTAVE = 90
"""The unit of pitch in a triplet's payload."""
RATIO_STEPS = 64
"""Per octave. A peak's partners lie within one octave of it."""
TIME_STEPS = 5
BAND_STEPS = 45
MIN_SPAN = 10
SPAN_BITS, TOP_PITCH = 7, 511
BANDS = TOP_PITCH // BAND_STEPS + 1
MAX_CHANGE = 1.27
"""The largest ratio of pitch or speed that is looked for."""


class Density(NamedTuple):
    """Use this many tiers of peaks, and join each peak with this many that follow it."""

    tiers: int
    partners: int


class Probes(NamedTuple):
    """A query's words. Each one's handicap is about how many times less likely it is to be among
    a true reference's than the likeliest."""

    keys: Ints
    ticks: Ints
    payload: Array
    handicaps: Floats


STORED_PAIRS, QUERY_PAIRS = Density(3, 3), Density(5, 14)
STORED_TRIPLETS, QUERY_TRIPLETS = Density(1, 4), Density(2, 12)


def stored_pairs(peaks: Rows) -> Words:
    return Words(*_pairs(*_sparse(peaks, STORED_PAIRS), False)[:2])


def query_pairs(peaks: Rows) -> Probes:
    """Many more than are stored, so that a damaged query gets many chances."""
    keys, ticks, handicaps = _pairs(*_sparse(peaks, QUERY_PAIRS), True)
    return Probes(keys, ticks, np.empty(0, np.uint16), handicaps)


def stored_triplets(peaks: Rows) -> Words:
    """The payload is the peaks' mean pitch, and in SPAN_BITS the ticks from first to last."""
    return Words(*_triplets(*_sparse(peaks, STORED_TRIPLETS), False)[:3])


def query_triplets(peaks: Rows) -> Probes:
    return Probes(*_triplets(*_sparse(peaks, QUERY_TRIPLETS), True))


def _sparse(peaks: Rows, density: Density) -> tuple[Ints, Ints, Ints, int]:
    kept = peaks["tier"] < density.tiers
    ticks, frequencies, tiers = (peaks[name][kept].astype(np.int64) for name in PEAK.names or ())
    return ticks, frequencies, tiers, density.partners


@kernel
def _scattered(key: int, bits: int) -> int:
    """One to one. Common words are alike, and would crowd a few buckets of the inverted file."""
    return key * 0x9E3779B1 & (1 << bits) - 1


@kernel
def _pairs(
    ticks: Ints, frequencies: Ints, tiers: Ints, partners: int, probe: bool
) -> tuple[Ints, Ints, Floats]:
    bins, leans = frequencies // PAIR_STEP, frequencies % PAIR_STEP * 2 - 1
    keys = np.empty(len(ticks) * partners * (4 if probe else 1) + 1, np.int64)
    starts, handicaps = np.empty_like(keys), np.empty(len(keys), np.float32)
    n = 0
    for i in range(len(ticks)):
        found = 0
        for j in range(i + 1, len(ticks)):
            gap, rise = ticks[j] - ticks[i], bins[j] - bins[i]
            if gap > MAX_GAP or found == partners:
                break
            if gap < MIN_GAP or abs(rise) > PAIR_REACH:
                continue
            found += 1
            key = bins[i] << 13 | (rise + PAIR_REACH + 1) << 5 | gap // GAP_STEP
            handicap = TIER_HANDICAPS[tiers[i]] * TIER_HANDICAPS[tiers[j]] * (1 + (found / 7) ** 3)
            # The word itself, then those that one tick or one quarter of a bin would make of it.
            steps = 0, gap % GAP_STEP - 1, leans[j] << 5, (leans[i] << 13) - (leans[i] << 5)
            for k in range(4 if probe else 1):
                keys[n], starts[n] = _scattered(key + steps[k], PAIR_BITS), ticks[i]
                handicaps[n] = handicap * NEIGHBOUR_HANDICAPS[k]
                n += (handicaps[n] <= MAX_PAIR_HANDICAP) & ((k == 0) | (steps[k] != 0))
    return keys[:n], starts[:n], handicaps[:n]


@kernel
def _triplets(
    ticks: Ints, frequencies: Ints, tiers: Ints, partners: int, probe: bool
) -> tuple[Ints, Ints, Array, Floats]:
    octaves = np.log2(frequencies / (10 * SUB_BINS))
    reach = STEPS_PER_OCTAVE * np.log2(MAX_CHANGE) if probe else 0.0
    keys = np.empty(len(ticks) * partners * partners // 2 * (12 if probe else 1), np.int64)
    starts, payload = np.empty_like(keys), np.empty(len(keys), np.uint16)
    handicaps, weak = np.empty(len(keys), np.float32), np.empty(partners, np.int64)
    near, ratios = np.empty(partners, np.int64), np.empty(partners)
    timings = 2 * TIME_STEPS + 1
    strides = (2 * RATIO_STEPS + 1) * timings, timings, 1
    n = 0
    for i in range(len(ticks)):
        found = 0
        for j in range(i + 1, len(ticks)):
            if ticks[j] - ticks[i] > MAX_GAP or found == partners:
                break
            if ticks[j] - ticks[i] >= MIN_SPAN // 2 and abs(octaves[j] - octaves[i]) < 1:
                near[found], weak[found] = ticks[j] - ticks[i], tiers[j]
                ratios[found] = octaves[j] - octaves[i]
                found += 1
        for b in range(1, found):
            for a in range(b):
                span = max(near[a], near[b])
                handicap = (1 << 2 * (tiers[i] + weak[a] + weak[b])) * (1 + b * b / 50)
                if span < MIN_SPAN or handicap > MAX_TRIPLET_HANDICAP:
                    continue
                # Partners are ordered by frequency: two that sound together may swap in time.
                lower, upper = (a, b) if ratios[a] < ratios[b] else (b, a)
                measures = (
                    RATIO_STEPS * (1 + ratios[lower]),
                    RATIO_STEPS * (1 + ratios[upper]),
                    TIME_STEPS * (1 + (near[upper] - near[lower]) / span),
                )
                shape = 0
                for k in range(3):
                    shape += int(measures[k] + 0.5) * strides[k]
                mean = octaves[i] + (ratios[a] + ratios[b]) / 3
                pitch = min(TOP_PITCH, max(0, int(mean * STEPS_PER_OCTAVE + 0.5)))
                low, high = int(max(0, pitch - reach)), int(min(TOP_PITCH, pitch + reach))
                # The word itself, then those with one measure rounded the other way.
                for k in range(-1, 3 if probe else 0):
                    word, doubt = shape, handicap
                    if k >= 0:
                        rest = measures[k] - int(measures[k] + 0.5)
                        word += strides[k] if rest > 0 else -strides[k]
                        doubt *= 1.5 + ((0.5 - abs(rest)) / ROUNDING) ** 2
                    if doubt > MAX_TRIPLET_HANDICAP:
                        continue
                    for band in range(low // BAND_STEPS, high // BAND_STEPS + 1):
                        away = max(0, abs((band + 0.5) * BAND_STEPS - pitch) - 10) / 16
                        keys[n], starts[n] = _scattered(word * BANDS + band, TRIPLET_BITS), ticks[i]
                        payload[n] = pitch << SPAN_BITS | span
                        handicaps[n] = doubt * (1 + away * away)
                        n += handicaps[n] <= MAX_TRIPLET_HANDICAP
    return keys[:n], starts[:n], payload[:n], handicaps[:n]
