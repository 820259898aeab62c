"""Slide a query over references, and score each overlay by the frames that it maps right."""

from typing import NamedTuple

import numpy as np

from cliptrace.core.arrays import Array, Bytes, Ints
from cliptrace.core.jit import kernel
from cliptrace.core.options import Device
from cliptrace.matching.extents import dense_part
from cliptrace.methods.papers.crim.mapping import nearest

SLACK = 1
"""Votes this many frames off an offset count for it, since the two clocks are out of step."""


class Features(NamedTuple):
    """Rising frame numbers, and values of shape (channels, frames, dimensions)."""

    frames: Ints
    values: Bytes

    def take(self, chosen: slice | Array) -> Features:
        return Features(self.frames[chosen], self.values[:, chosen])

    def between(self, start: int, stop: int) -> Features:
        return self.take(slice(*self.frames.searchsorted([start, stop])))


class Run(NamedTuple):
    """A score, and the reference's frames that earn it."""

    score: float
    start: int
    stop: int


class Mapping:
    """Each reference frame votes, per channel, for the offset to its nearest query frame."""

    def __init__(self, device: Device) -> None:
        self._device = device

    def best(self, references: Features, bounds: Ints, query: Features) -> tuple[Ints, Ints]:
        """The highest score of each reference, and its offset: reference frame minus query frame.

        The references lie end to end, and `bounds` holds each one's first frame and then the end.
        """
        mapped = nearest(references.values, query.values, self._device)
        return _count(references.frames, bounds, query.frames, mapped)

    def run(self, reference: Features, query: Features, offset: int) -> Run:
        """The part of one overlay in which the votes are dense, leaving out strays."""
        frames, values = reference.between(
            query.frames[0] + offset - SLACK, query.frames[-1] + offset + SLACK + 1
        )
        mapped = query.frames[nearest(values, query.values, self._device)]
        votes = (np.abs(frames - mapped - offset) <= SLACK).sum(axis=0, dtype=np.float32)
        part = dense_part(votes)
        return Run(float(votes[part].sum()), int(frames[part][0]), int(frames[part][-1]) + 1)


@kernel
def _count(frames: Ints, bounds: Ints, query_frames: Ints, mapped: Array) -> tuple[Ints, Ints]:
    scores, offsets = np.zeros(len(bounds) - 1, np.int64), np.zeros(len(bounds) - 1, np.int64)
    for r in range(len(scores)):
        start, stop = bounds[r], bounds[r + 1]
        if start == stop:
            continue
        lowest = frames[start] - query_frames[-1] - SLACK
        counts = np.zeros(frames[stop - 1] - query_frames[0] - lowest + SLACK + 1, np.int32)
        for channel in range(len(mapped)):
            for i in range(start, stop):
                counts[frames[i] - query_frames[mapped[channel, i]] - lowest] += 1
        # The centre's own count breaks ties, or a clean copy would be placed a frame early.
        best = np.int64(0)
        for o in range(SLACK, len(counts) - SLACK):
            total = np.int64(0)
            for near in range(-SLACK, SLACK + 1):
                total += counts[o + near]
            key = (total << 24) + counts[o]
            if key > best:
                best, scores[r], offsets[r] = key, total, o + lowest
    return scores, offsets
