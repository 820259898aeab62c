"""Words made of spectral peaks.

Pairs survive loud noise but fix pitch and tempo. Triplets hold only ratios, of frequency and of
time, so they survive both changes; their payload then says how large the changes were.
"""

from typing import NamedTuple

import numpy as np

from cliptrace.core.arrays import Array, Floats, Ints, Rows
from cliptrace.core.jit import kernel
from cliptrace.matching.segment import Words
from cliptrace.methods.default.audio.peaks import PEAK
from cliptrace.methods.default.audio.settings import PAIR, PICKING, PROBING, TRIPLET

PAIR_BITS, TRIPLET_BITS = 23, 22
SPAN_BITS, TOP_PITCH = 7, 511
"""A triplet's payload has nine bits of pitch, and then its span."""
BANDS = TOP_PITCH // TRIPLET.band_steps + 1


class Probes(NamedTuple):
    """A query's words. Each one's penalty is about how many times less likely it is to be among
    a true reference's than the likeliest."""

    keys: Ints
    frames: Ints
    payload: Array
    penalties: Floats


def stored_pairs(peaks: Rows) -> Words:
    return Words(*_pairs(*_sparse(peaks, PAIR.tiers, PAIR.partners), False)[:2])


def query_pairs(peaks: Rows) -> Probes:
    """Many more than are stored, so that a damaged query gets many chances."""
    keys, frames, penalties = _pairs(
        *_sparse(peaks, PROBING.pair_tiers, PROBING.pair_partners), True
    )
    return Probes(keys, frames, np.empty(0, np.uint16), penalties)


def stored_triplets(peaks: Rows) -> Words:
    """The payload is the peaks' mean pitch, and in SPAN_BITS the frames from first to last."""
    return Words(*_triplets(*_sparse(peaks, TRIPLET.tiers, TRIPLET.partners), False)[:3])


def query_triplets(peaks: Rows) -> Probes:
    return Probes(
        *_triplets(*_sparse(peaks, PROBING.triplet_tiers, PROBING.triplet_partners), True)
    )


def _sparse(peaks: Rows, tiers_used: int, partners: int) -> tuple[Ints, Ints, Ints, int]:
    kept = peaks["tier"] < tiers_used
    frames, frequencies, tiers = (peaks[name][kept].astype(np.int64) for name in PEAK.names or ())
    return frames, frequencies, tiers, partners


@kernel
def _scattered(key: int, bits: int) -> int:
    """One to one. Common words are alike, and would crowd a few buckets of the inverted file."""
    return key * 0x9E3779B1 & (1 << bits) - 1


@kernel
def _pairs(
    frames: Ints, frequencies: Ints, tiers: Ints, partners: int, probe: bool
) -> tuple[Ints, Ints, Floats]:
    bins, leans = frequencies // PAIR.frequency_step, frequencies % PAIR.frequency_step * 2 - 1
    keys = np.empty(len(frames) * partners * (4 if probe else 1) + 1, np.int64)
    starts, penalties = np.empty_like(keys), np.empty(len(keys), np.float32)
    n = 0
    for i in range(len(frames)):
        found = 0
        for j in range(i + 1, len(frames)):
            gap, rise = frames[j] - frames[i], bins[j] - bins[i]
            if gap > PAIR.max_gap or found == partners:
                break
            if gap < PAIR.min_gap or abs(rise) > PAIR.reach:
                continue
            found += 1
            key = bins[i] << 13 | (rise + PAIR.reach + 1) << 5 | gap // PAIR.gap_step
            penalty = (
                PROBING.tier_penalties[tiers[i]]
                * PROBING.tier_penalties[tiers[j]]
                * (1 + (found / PROBING.pair_partner_scale) ** 3)
            )
            # The word itself, then those that one frame or one quarter of a bin would make of it.
            steps = 0, gap % PAIR.gap_step - 1, leans[j] << 5, (leans[i] << 13) - (leans[i] << 5)
            for k in range(4 if probe else 1):
                keys[n], starts[n] = _scattered(key + steps[k], PAIR_BITS), frames[i]
                penalties[n] = penalty * PROBING.neighbour_penalties[k]
                n += (penalties[n] <= PROBING.max_pair_penalty) & ((k == 0) | (steps[k] != 0))
    return keys[:n], starts[:n], penalties[:n]


@kernel
def _triplets(
    frames: Ints, frequencies: Ints, tiers: Ints, partners: int, probe: bool
) -> tuple[Ints, Ints, Array, Floats]:
    octaves = np.log2(frequencies / (TRIPLET.base_bin * PICKING.sub_bins))
    reach = TRIPLET.pitch_steps * np.log2(PROBING.max_change) if probe else 0.0
    keys = np.empty(len(frames) * partners * partners // 2 * (12 if probe else 1), np.int64)
    starts, payload = np.empty_like(keys), np.empty(len(keys), np.uint16)
    penalties, weak = np.empty(len(keys), np.float32), np.empty(partners, np.int64)
    near, ratios = np.empty(partners, np.int64), np.empty(partners)
    timings = 2 * TRIPLET.time_steps + 1
    strides = (2 * TRIPLET.ratio_steps + 1) * timings, timings, 1
    n = 0
    for i in range(len(frames)):
        found = 0
        for j in range(i + 1, len(frames)):
            if frames[j] - frames[i] > TRIPLET.max_span or found == partners:
                break
            if frames[j] - frames[i] >= TRIPLET.min_span // 2 and abs(octaves[j] - octaves[i]) < 1:
                near[found], weak[found] = frames[j] - frames[i], tiers[j]
                ratios[found] = octaves[j] - octaves[i]
                found += 1
        for b in range(1, found):
            for a in range(b):
                span = max(near[a], near[b])
                doublings = PROBING.tier_doublings * (tiers[i] + weak[a] + weak[b])
                penalty = (1 << doublings) * (1 + b * b / PROBING.triplet_partner_scale)
                if span < TRIPLET.min_span or penalty > PROBING.max_triplet_penalty:
                    continue
                # Partners are ordered by frequency: two that sound together may swap in time.
                lower, upper = (a, b) if ratios[a] < ratios[b] else (b, a)
                measures = (
                    TRIPLET.ratio_steps * (1 + ratios[lower]),
                    TRIPLET.ratio_steps * (1 + ratios[upper]),
                    TRIPLET.time_steps * (1 + (near[upper] - near[lower]) / span),
                )
                shape = 0
                for k in range(3):
                    shape += int(measures[k] + 0.5) * strides[k]
                mean = octaves[i] + (ratios[a] + ratios[b]) / 3
                pitch = min(TOP_PITCH, max(0, int(mean * TRIPLET.pitch_steps + 0.5)))
                low, high = int(max(0, pitch - reach)), int(min(TOP_PITCH, pitch + reach))
                # The word itself, then those with one measure rounded the other way.
                for k in range(-1, 3 if probe else 0):
                    word, word_penalty = shape, penalty
                    if k >= 0:
                        rest = measures[k] - int(measures[k] + 0.5)
                        word += strides[k] if rest > 0 else -strides[k]
                        errors = (0.5 - abs(rest)) / PROBING.rounding_error
                        word_penalty *= PROBING.rounding_penalty + errors**2
                    if word_penalty > PROBING.max_triplet_penalty:
                        continue
                    for band in range(low // TRIPLET.band_steps, high // TRIPLET.band_steps + 1):
                        off = abs((band + 0.5) * TRIPLET.band_steps - pitch)
                        away = max(0, off - PROBING.band_slack) / PROBING.band_scale
                        keys[n], starts[n] = (
                            _scattered(word * BANDS + band, TRIPLET_BITS),
                            frames[i],
                        )
                        payload[n] = pitch << SPAN_BITS | span
                        penalties[n] = word_penalty * (1 + away * away)
                        n += penalties[n] <= PROBING.max_triplet_penalty
    return keys[:n], starts[:n], payload[:n], penalties[:n]
