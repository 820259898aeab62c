"""Hough voting: find the cells, such as (reference, offset), that gather the most votes."""

import math
from typing import NamedTuple

import numpy as np

from cliptrace.core.arrays import Array, Floats, Ints
from cliptrace.core.jit import kernel, prefetch
from cliptrace.matching.settings import LOOKUP

VOTES_PER_PIECE = 1 << 13
_MIX = 0x9E3779B97F4A7C15


class HoughPeaks(NamedTuple):
    """The best cells, strongest first. `first` and `last` index the votes that bound each."""

    heights: Floats
    first: Ints
    last: Ints


def strongest(
    cells: Ints,
    frames: Array,
    weights: Floats,
    decay: float,
    count: int,
    least: int = 2,
    burst: tuple[int, float] = (0, 1.0),
) -> HoughPeaks:
    """The `count` highest Hough peaks. Cells with one vote, or under `least`, may be left out.

    A cell's votes must come in order of frame. A cell loses `decay` per frame, down to nothing,
    so a short burst stands out equally in a short and in a long query. With `burst` =
    (frames, share), a vote that comes no later than that after the last counts only that share.
    """
    kept = _crowded(cells, least)
    times = frames[kept].astype(np.int32, copy=False)
    heights, first, last = _accumulate(cells[kept], times, weights[kept], decay, *burst)
    best = np.arange(len(heights))
    if len(best) > count:
        best = np.argpartition(-heights, count)[:count]
    best = best[np.lexsort((last[best], -heights[best]))]
    return HoughPeaks(heights[best], kept[first[best]], kept[last[best]])


def growth(postings: int) -> float:
    """How many times more of an index of this size a query may read than of a small one."""
    size = max(1.0, postings / LOOKUP.small_index_postings)
    return max(math.sqrt(size), size / LOOKUP.root_growth)


def idf(lengths: Ints, postings: int) -> Floats:
    """The weight of a vote from a list of each length: about 1 for a rare word."""
    total = np.float32(max(postings, LOOKUP.least_postings))
    surprise = np.log(total / (lengths + 1).astype(np.float32))
    weights: Floats = np.clip((surprise - LOOKUP.idf_origin) / LOOKUP.idf_unit, *LOOKUP.idf_range)
    return weights


@kernel
def _crowded(cells: Ints, least: int) -> Ints:
    """The votes whose cells may have `least` votes. Most have not, and leave at this small cost."""
    bits = 10
    while 1 << bits < 3 * len(cells):
        bits += 1
    slots = (cells.view(np.uint64) * np.uint64(_MIX) >> np.uint64(64 - bits)).astype(np.uint32)
    counts, last = np.zeros(1 << bits, np.uint8), len(slots) - 1
    for i in range(len(slots)):
        prefetch(counts, slots[min(i + 24, last)])
        counts[slots[i]] = min(255, counts[slots[i]] + 1)
    kept = np.empty(len(slots) + 1, np.int64)
    n = 0
    for i in range(len(slots)):
        kept[n] = i
        n += counts[slots[i]] >= least
    return kept[:n]


@kernel
def _accumulate(
    cells: Ints, frames: Array, weights: Floats, decay: float, soon: int, share: float
) -> tuple[Floats, Array, Array]:
    # Votes are first dealt by hash into pieces whose tables fit the cache.
    n, bits = len(cells), 0
    while n >> bits > VOTES_PER_PIECE:
        bits += 1
    mix, top = np.uint64(_MIX), np.uint64(63 - bits)
    ends = np.zeros((1 << bits) + 1, np.int64)
    for i in range(n):
        ends[np.int64(np.uint64(cells[i]) * mix >> top >> np.uint64(1)) + 1] += 1
    slots = 16
    while slots < 2 * ends.max():
        slots *= 2
    cursors = np.cumsum(ends)
    ends = cursors[1:].copy()
    dealt = np.empty((n, 2), np.uint32)
    for i in range(n):
        mixed = np.uint64(cells[i]) * mix
        piece = np.int64(mixed >> top >> np.uint64(1))
        dealt[cursors[piece], 0] = mixed << np.uint64(bits) >> np.uint64(32) | np.uint64(1)
        dealt[cursors[piece], 1] = i
        cursors[piece] += 1

    heights, first = np.empty(n // 2, np.float32), np.empty(n // 2, np.int32)
    last, level = np.empty(n // 2, np.int32), np.empty(n // 2, np.float32)
    since = np.empty(n // 2, np.int32)
    tags, latest = np.empty(slots, np.uint32), np.empty(slots, np.int32)
    hough_peaks = np.empty(slots, np.int32)
    found = 0
    for part in range(len(ends)):
        tags[:] = 0
        for k in range(ends[part - 1] if part else 0, ends[part]):
            tag, i = dealt[k, 0], int(np.int64(dealt[k, 1]))
            slot = np.int64(tag) * slots >> 32
            while tags[slot] != 0 and tags[slot] != tag:
                slot = (slot + 1) & (slots - 1)
            if tags[slot] == 0:  # most cells get no second vote, and cost no more than this
                tags[slot], latest[slot], hough_peaks[slot] = tag, i, -1
                continue
            before, peak = latest[slot], hough_peaks[slot]
            if peak < 0:
                peak = hough_peaks[slot] = found
                found += 1
                heights[peak], level[peak], since[peak] = 0, weights[before], before
            gap = abs(frames[i] - frames[before])
            level[peak] -= decay * gap
            if level[peak] <= 0:
                level[peak], since[peak] = 0, i
            level[peak] += weights[i] * (share if gap <= soon else 1.0)
            if level[peak] >= heights[peak]:
                heights[peak], first[peak], last[peak] = level[peak], since[peak], i
            latest[slot] = i
    return heights[:found], first[:found], last[:found]
