"""Slide a query over references, and score each overlay by the frames that it maps right."""

from typing import NamedTuple

import numpy as np

from cliptrace.arrays import Array, Bytes, Floats, Ints
from cliptrace.jit import kernel
from cliptrace.matching.extents import best_run
from cliptrace.matching.mapping import nearest
from cliptrace.options import Device

SLACK = 1
"""Votes this many ticks off an offset count for it: frames fall between those of the other side."""


class Frames(NamedTuple):
    """Rising ticks, and values of shape (channels, frames, dimensions)."""

    ticks: Ints
    values: Bytes

    def take(self, chosen: slice | Array) -> "Frames":
        return Frames(self.ticks[chosen], self.values[:, chosen])

    def between(self, start: int, stop: int) -> "Frames":
        return self.take(slice(*self.ticks.searchsorted([start, stop])))


class Run(NamedTuple):
    """A score, and the reference's ticks that earn it."""

    score: float
    start: int
    stop: int


class Mapping:
    """Each reference frame votes, per channel, for the offset to its nearest query frame."""

    def __init__(self, device: Device) -> None:
        self._device = device

    def best(self, references: Frames, bounds: Ints, query: Frames) -> tuple[Ints, Ints]:
        """The highest score of each reference, and its offset: reference tick minus query tick.

        The references lie end to end, and `bounds` holds each one's first frame and then the end.
        """
        mapped = nearest(references.values, query.values, self._device)
        return _count(references.ticks, bounds, query.ticks, mapped)

    def run(self, reference: Frames, query: Frames, offset: int) -> Run:
        """The part of one overlay in which the votes are dense, leaving out strays."""
        ticks, values = reference.between(
            query.ticks[0] + offset - SLACK, query.ticks[-1] + offset + SLACK + 1
        )
        mapped = query.ticks[nearest(values, query.values, self._device)]
        votes = (np.abs(ticks - mapped - offset) <= SLACK).sum(axis=0, dtype=np.float32)
        part = dense_part(votes)
        return Run(float(votes[part].sum()), int(ticks[part][0]), int(ticks[part][-1]) + 1)


def dense_part(evidence: Floats, share: float = 0.3) -> slice:
    """Leave out the ends, as far as they have less than this share of the mean evidence."""
    return slice(*best_run(evidence - share * evidence.mean())[:2])


@kernel
def _count(ticks: Ints, bounds: Ints, query_ticks: Ints, mapped: Array) -> tuple[Ints, Ints]:
    scores, offsets = np.zeros(len(bounds) - 1, np.int64), np.zeros(len(bounds) - 1, np.int64)
    for r in range(len(scores)):
        start, stop = bounds[r], bounds[r + 1]
        if start == stop:
            continue
        lowest = ticks[start] - query_ticks[-1] - SLACK
        counts = np.zeros(ticks[stop - 1] - query_ticks[0] - lowest + SLACK + 1, np.int32)
        for channel in range(len(mapped)):
            for i in range(start, stop):
                counts[ticks[i] - query_ticks[mapped[channel, i]] - lowest] += 1
        # The centre's own count breaks ties, or a clean copy would be placed a tick early.
        best = np.int64(0)
        for o in range(SLACK, len(counts) - SLACK):
            total = np.int64(0)
            for near in range(-SLACK, SLACK + 1):
                total += counts[o + near]
            key = (total << 24) + counts[o]
            if key > best:
                best, scores[r], offsets[r] = key, total, o + lowest
    return scores, offsets
