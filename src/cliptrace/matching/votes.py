"""Hough voting: find the cells, such as (reference, offset), on which votes pile up."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from cliptrace.arrays import Array, Floats, Ints
from cliptrace.jit import kernel, prefetch

VOTES_PER_PIECE = 1 << 13
_MIX = 0x9E3779B97F4A7C15


class Proposed(Protocol):
    """Votes came for a fingerprint (-1 if it has been removed) between two ticks of the query."""

    @property
    def print_id(self) -> int: ...

    @property
    def start(self) -> int: ...

    @property
    def stop(self) -> int: ...


P = TypeVar("P", bound=Proposed)


class Piles(NamedTuple):
    """The best cells, strongest first. `first` and `last` index the votes that bound each pile."""

    heights: Floats
    first: Ints
    last: Ints


def strongest(
    cells: Ints,
    ticks: Array,
    weights: Floats,
    decay: float,
    count: int,
    least: int = 2,
    burst: tuple[int, float] = (0, 1.0),
) -> Piles:
    """The `count` highest piles. Cells with fewer than `least` votes, or just one, may be left out.

    A cell's votes must come in order of tick. A pile loses `decay` per tick, down to nothing,
    so a short burst stands out equally in a short and in a long query. With `burst` =
    (ticks, share), a vote that comes no later than that after the last counts only that share.
    """
    kept = _crowded(cells, least)
    times = ticks[kept].astype(np.int32, copy=False)
    heights, first, last = _pile(cells[kept], times, weights[kept], decay, *burst)
    best = np.arange(len(heights))
    if len(best) > count:
        best = np.argpartition(-heights, count)[:count]
    best = best[np.lexsort((last[best], -heights[best]))]
    return Piles(heights[best], kept[first[best]], kept[last[best]])


def varied(
    proposals: Iterable[P],
    source: Callable[[P], Hashable],
    twins: Callable[[P, P], bool],
    most: int,
) -> Iterator[P]:
    """Without twins, and with at `most` so many from one source for any moment of the query.

    A repetitive reference would otherwise take all the first places.
    """
    chosen: dict[Hashable, list[P]] = defaultdict(list)
    for new in proposals:
        alike = chosen[source(new)]
        rivals = [old for old in alike if old.start <= new.stop and new.start <= old.stop]
        if new.print_id >= 0 and len(rivals) < most and not any(twins(o, new) for o in rivals):
            alike.append(new)
            yield new


def effort(postings: int) -> float:
    """How many times more of a large index a query may read than of a small one.

    That grows with the root of the size up to 16, and from there on with the size itself, since
    a still smaller share of the words would find little.
    """
    size = max(1.0, postings / 2e6)
    return max(math.sqrt(size), size / 16)


def rarity(lengths: Ints, postings: int) -> Floats:
    """The weight of a vote from a list of each length: about 1 for a rare word."""
    surprise = np.log(np.float32(max(postings, 1 << 20)) / (lengths + 1).astype(np.float32))
    weights: Floats = np.clip((surprise - 6) / 8, 0.05, 1.2)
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
def _pile(
    cells: Ints, ticks: Array, weights: Floats, decay: float, soon: int, share: float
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
    piles = np.empty(slots, np.int32)
    found = 0
    for part in range(len(ends)):
        tags[:] = 0
        for k in range(ends[part - 1] if part else 0, ends[part]):
            tag, i = dealt[k, 0], int(np.int64(dealt[k, 1]))
            slot = np.int64(tag) * slots >> 32
            while tags[slot] != 0 and tags[slot] != tag:
                slot = (slot + 1) & (slots - 1)
            if tags[slot] == 0:  # most cells get no second vote, and cost no more than this
                tags[slot], latest[slot], piles[slot] = tag, i, -1
                continue
            before, pile = latest[slot], piles[slot]
            if pile < 0:
                pile = piles[slot] = found
                found += 1
                heights[pile], level[pile], since[pile] = 0, weights[before], before
            gap = abs(ticks[i] - ticks[before])
            level[pile] -= decay * gap
            if level[pile] <= 0:
                level[pile], since[pile] = 0, i
            level[pile] += weights[i] * (share if gap <= soon else 1.0)
            if level[pile] >= heights[pile]:
                heights[pile], first[pile], last[pile] = level[pile], since[pile], i
            latest[slot] = i
    return heights[:found], first[:found], last[:found]
