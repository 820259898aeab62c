"""Words made of spectral peaks.

Pairs survive loud noise but fix pitch and tempo. Triplets hold only ratios, of frequency and of
time, so they survive both changes; their payload then says how large the changes were.
"""

from typing import NamedTuple

import numpy as np

from cliptrace.arrays import Array, Ints, Rows
from cliptrace.audio.peaks import SUB_BINS
from cliptrace.jit import kernel
from cliptrace.matching.inverted import Words

PAIR_BITS, TRIPLET_BITS = 21, 21
MIN_GAP, MAX_GAP = 2, 92
PAIR_REACH_BINS = 63
GAP_STEP = 3

STEPS_PER_OCTAVE = 48
"""The unit of pitch in a triplet's payload."""
RATIO_STEPS = 54
"""Per octave. A peak's partners lie within one octave of it."""
TIME_STEPS = 5
BAND_STEPS = 24
MIN_SPAN = 10
BANDS = 255 // BAND_STEPS + 1
MAX_CHANGE = 1.27
"""The largest ratio of pitch or speed that is looked for."""


class Density(NamedTuple):
    """Use this many tiers of peaks, and join each peak with this many that follow it."""

    tiers: int
    partners: int


STORED_PAIRS, QUERY_PAIRS = Density(3, 3), Density(6, 15)
STORED_TRIPLETS, QUERY_TRIPLETS = Density(1, 4), Density(2, 10)


def stored_pairs(peaks: Rows) -> Words:
    return Words(*_pairs(*_sparse(peaks, STORED_PAIRS), False))


def query_pairs(peaks: Rows) -> Words:
    """Many more than are stored, so that a damaged query gets many chances."""
    return Words(*_pairs(*_sparse(peaks, QUERY_PAIRS), True))


def stored_triplets(peaks: Rows) -> Words:
    """The payload is the first peak's pitch times 256 plus the ticks from first to last."""
    return Words(*_triplets(*_sparse(peaks, STORED_TRIPLETS), False))


def query_triplets(peaks: Rows) -> Words:
    return Words(*_triplets(*_sparse(peaks, QUERY_TRIPLETS), True))


def _sparse(peaks: Rows, density: Density) -> tuple[Ints, Ints, int]:
    kept = peaks["tier"] < density.tiers
    ticks, frequencies = (peaks[name][kept].astype(np.int64) for name in ("tick", "frequency"))
    return ticks, frequencies, density.partners


@kernel
def _pairs(ticks: Ints, frequencies: Ints, partners: int, probe: bool) -> tuple[Ints, Ints]:
    bins = (frequencies + SUB_BINS // 2) // SUB_BINS
    keys = np.empty(len(ticks) * partners * 2, np.int64)
    starts = np.empty_like(keys)
    n = 0
    for i in range(len(ticks)):
        found = 0
        for j in range(i + 1, len(ticks)):
            gap, rise = ticks[j] - ticks[i], bins[j] - bins[i]
            if gap > MAX_GAP or found == partners:
                break
            if gap < MIN_GAP or abs(rise) > PAIR_REACH_BINS:
                continue
            found += 1
            keys[n] = bins[i] << 12 | (rise + PAIR_REACH_BINS) << 5 | gap // GAP_STEP
            starts[n] = ticks[i]
            n += 1
            if probe and gap % GAP_STEP != 1:  # one tick off would fall in the next step
                keys[n], starts[n] = keys[n - 1] + (1 if gap % GAP_STEP else -1), ticks[i]
                n += 1
    return keys[:n], starts[:n]


@kernel
def _triplets(
    ticks: Ints, frequencies: Ints, partners: int, probe: bool
) -> tuple[Ints, Ints, Array]:
    octaves = np.log2(frequencies / (10 * SUB_BINS))
    reach = STEPS_PER_OCTAVE * np.log2(MAX_CHANGE) if probe else 0.0
    keys = np.empty(len(ticks) * partners * partners // 2 * (3 if probe else 1), np.int64)
    starts, payload = np.empty_like(keys), np.empty(len(keys), np.uint16)
    steps = 2 * RATIO_STEPS + 1
    near, ratios = np.empty(partners, np.int64), np.empty(partners)
    n = 0
    for i in range(len(ticks)):
        found = 0
        for j in range(i + 1, len(ticks)):
            if ticks[j] - ticks[i] > MAX_GAP or found == partners:
                break
            if ticks[j] - ticks[i] >= MIN_SPAN // 2 and abs(octaves[j] - octaves[i]) < 1:
                near[found] = ticks[j] - ticks[i]
                ratios[found] = (octaves[j] - octaves[i] + 1) * RATIO_STEPS + 0.5
                found += 1
        pitch = min(255, max(0, round(octaves[i] * STEPS_PER_OCTAVE)))
        low, high = int(max(0, pitch - reach)), int(min(255, pitch + reach))
        for b in range(1, found):
            for a in range(b):
                span = max(near[a], near[b])
                if span < MIN_SPAN:
                    continue
                # Partners are ordered by frequency: two that sound together may swap in time.
                lower, upper = (a, b) if ratios[a] < ratios[b] else (b, a)
                timing = int(TIME_STEPS * (1 + (near[upper] - near[lower]) / span) + 0.5)
                shape = (int(ratios[lower]) * steps + int(ratios[upper])) * (2 * TIME_STEPS + 1)
                for band in range(low // BAND_STEPS, high // BAND_STEPS + 1):
                    keys[n], starts[n] = (shape + timing) * BANDS + band, ticks[i]
                    payload[n] = pitch << 8 | span
                    n += 1
    return keys[:n], starts[:n], payload[:n]
