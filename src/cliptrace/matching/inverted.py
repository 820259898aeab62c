"""Inverted files: from a word to every place where it occurs."""

import copy
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cliptrace.core.arrays import Array, Floats, Ints
from cliptrace.core.jit import kernel, prefetch
from cliptrace.matching.segment import AHEAD, Segment


class Postings(NamedTuple):
    """What a lookup found, ordered by segment and then by `probes`, the index of the key asked."""

    probes: Array
    positions: Ints
    payload: Array
    lengths: Ints
    """Per key asked, the length of its list in the whole index, whether it was read or not."""


@dataclass(frozen=True, slots=True)
class Request[T]:
    """Which lists to read in each segment, and what to make of them there."""

    asked: Ints
    lengths: Ints
    hidden: Sequence[tuple[int, int]]
    sieve: Callable[[Postings], T]

    def answer(self, segment: Segment, base: int, starts: Ints, stops: Ints) -> T:
        """`starts` and `stops` bound the lists of the `asked` keys."""
        segment.check("postings", starts, stops)
        if len(segment.payload):
            segment.check("payload", starts, stops)
        mask = (1 << segment.position_bits) - 1
        probes, positions, payload = _gather(
            segment.postings, segment.payload, self.asked, starts, stops, mask, base
        )
        for start, stop in self.hidden:
            if base <= start < base + segment.bounds[-1]:
                kept = (positions < start) | (positions >= stop)
                probes, positions = probes[kept], positions[kept]
                payload = payload[kept[: len(payload)]]
        return self.sieve(Postings(probes, positions, payload, self.lengths))


class InvertedFile:
    """Segments searched as one, on one axis of positions."""

    def __init__(self, segments: Sequence[Segment], live: Collection[int]) -> None:
        self.segments = segments
        self.bases = np.cumsum([0, *(segment.bounds[-1] for segment in segments)]).tolist()
        """The first position of each segment."""
        starts = [s.bounds[:-1] + base for s, base in zip(segments, self.bases, strict=False)]
        self._starts = np.concatenate([*starts, self.bases[-1:]])
        ids = (i for segment in segments for i in segment.fingerprint_ids.tolist())
        self._ids = np.array([i if i in live else -1 for i in ids], np.int64)
        self.size = sum(len(segment.postings) for segment in segments)
        """The number of postings."""
        self._hidden: list[tuple[int, int]] = []

    def without(self, fingerprint_ids: Collection[int]) -> Self:
        """A view whose lookups leave these fingerprints out."""
        view = copy.copy(self)
        owners = np.flatnonzero(np.isin(self._ids, list(fingerprint_ids)))
        view._hidden = [(self._starts[i], self._starts[i + 1]) for i in owners]
        return view

    def sift[T](
        self,
        keys: Ints,
        budget: int,
        sieve: Callable[[Postings], T],
        penalties: Array | None = None,
    ) -> list[T]:
        """Read the lists of these keys, shortest first, up to `budget` postings in all.

        A key's penalty multiplies its length in that order, so likely probes outlast long shots.
        Each segment that has postings passes them through `sieve`, which a cluster pickles and
        calls where the segment is held.
        """
        ranges = [segment.find(keys) for segment in self.segments]
        lengths = sum((stops - starts for starts, stops in ranges), np.zeros(len(keys), np.int64))
        request = self.request(lengths, budget, sieve, penalties)
        return [
            request.answer(segment, base, starts[request.asked], stops[request.asked])
            for segment, base, (starts, stops) in zip(
                self.segments, self.bases, ranges, strict=False
            )
            if len(segment.postings)
        ]

    def lookup(
        self,
        keys: Ints,
        budget: int,
        penalties: Array | None = None,
        sieve: Callable[[Postings], Postings] = copy.copy,
    ) -> Postings:
        """What `sift` finds, in one piece."""
        if not (found := self.sift(keys, budget, sieve, penalties)):
            none = np.empty(0, np.int64)
            return Postings(none.astype(np.int32), none, none, np.zeros(len(keys), np.int64))
        probes, positions, payload = map(np.concatenate, zip(*(f[:3] for f in found), strict=True))
        return Postings(probes, positions, payload, found[0].lengths)

    def locate(self, positions: Ints) -> tuple[Ints, Ints]:
        """The fingerprint id (-1 if it has been removed) and the frame at each position."""
        owners = np.searchsorted(self._starts, positions, "right") - 1
        return self._ids[owners], positions - self._starts[owners]

    def request[T](
        self, lengths: Ints, budget: int, sieve: Callable[[Postings], T], penalties: Array | None
    ) -> Request[T]:
        """Choose among lists of these lengths, as `sift` does."""
        costs = lengths.astype(np.float32)
        if penalties is not None:
            costs *= penalties
        return Request(_cheapest(lengths, costs, budget), lengths, self._hidden, sieve)


@kernel
def _cheapest(lengths: Ints, costs: Floats, budget: int) -> Ints:
    """The lists that fit the budget in order of cost, to the top 16 bits of that, then of index."""
    grades, totals = costs.view(np.uint32), np.zeros((1 << 16) + 1, np.int64)
    for i in range(len(lengths)):
        totals[grades[i] >> 15] += lengths[i]
    last = 0
    while last < 1 << 16 and totals[last] <= budget:
        budget -= totals[last]
        last += 1
    asked, n = np.empty(len(lengths) + 1, np.int64), 0
    for i in range(len(lengths)):
        grade = grades[i] >> 15
        budget -= lengths[i] * (grade == last)
        asked[n] = i
        n += (lengths[i] > 0) & (grade < last + (budget >= 0))
    return asked[:n]


@kernel
def _gather(
    postings: Array, payload: Array, asked: Ints, starts: Ints, stops: Ints, mask: int, base: int
) -> tuple[Array, Ints, Array]:
    total = (stops - starts).sum()
    probes, positions = np.empty(total, np.int32), np.empty(total, np.int64)
    extras = np.empty(total if len(payload) else 0, payload.dtype)
    n = np.uint64(0)
    for i in range(len(asked)):
        ahead = starts[min(i + AHEAD, len(asked) - 1)]
        prefetch(postings, ahead)
        if len(payload):
            prefetch(payload, ahead)
        for j in range(np.uint64(starts[i]), np.uint64(stops[i])):
            probes[n], positions[n] = asked[i], base + (np.int64(postings[j]) & mask)
            if len(payload):
                extras[n] = payload[j]
            n += np.uint64(1)
    return probes, positions, extras
