"""Value-position matching: count the equal values of the frames that an overlay pairs up.

Frames have a value from 1 upwards in some positions, and 0 in the rest.
"""

import numpy as np

from cliptrace.arrays import Array, Bytes, Ints
from cliptrace.jit import kernel
from cliptrace.matching.extents import best_run
from cliptrace.matching.overlays import Frames, Run

BLOCK = 4096
_TICK_BITS = 12


class ValuePosition:
    """Scores the best stretch of an overlay by its equal values, less `chance` per frame.

    A plain count would favour long overlays, since unrelated frames agree in a few values too.
    There must be a frame for every tick of a reference, and a query spans at most 4,096 ticks.
    """

    def __init__(self, chance: int) -> None:
        self._chance = chance

    def best(self, references: Frames, bounds: Ints, query: Frames) -> tuple[Ints, Ints]:
        """See `Mapping.best`."""
        follows = np.ones(len(references.ticks) + 1, np.int32)
        follows[bounds] = 0
        keys = _best_stretches(_by_position(references), follows, _dense(query), self._chance)
        scores, offsets = np.zeros((2, len(bounds) - 1), np.int64)
        _best_ends(keys, bounds, references.ticks - query.ticks[0], scores, offsets)
        return scores, offsets

    def run(self, reference: Frames, query: Frames, offset: int) -> Run:
        first, frames = query.ticks[0] + offset, _dense(query)
        under = reference.between(first, first + len(frames))
        over = frames[under.ticks - first]
        equal = ((over == _by_position(under).T) & (over > 0)).sum(axis=1)
        start, stop, score = best_run((equal - self._chance).astype(np.float32))
        return Run(score, int(under.ticks[start]), int(under.ticks[stop - 1]) + 1)


def _by_position(frames: Frames) -> Bytes:
    """Shape (channels * dimensions, frames)."""
    channels, count, dimensions = frames.values.shape
    return np.ascontiguousarray(frames.values.transpose(0, 2, 1)).reshape(
        channels * dimensions, count
    )


def _dense(query: Frames) -> Bytes:
    """Shape (ticks, channels * dimensions), with zeros for missing frames."""
    columns = _by_position(query)
    frames = np.zeros((query.ticks[-1] - query.ticks[0] + 1, len(columns)), np.uint8)
    frames[query.ticks - query.ticks[0]] = columns.T
    return frames


@kernel
def _best_stretches(columns: Bytes, follows: Array, query: Bytes, chance: int) -> Array:
    """Per reference frame, the best stretch that ends on it: score << _TICK_BITS | query frame."""
    count = columns.shape[1]
    keys = np.zeros(count, np.int32)
    equal, carried = np.empty(BLOCK, np.uint8), np.zeros(len(query) + 1, np.int32)
    totals = np.empty((2, BLOCK + 1), np.int32)
    for start in range(0, count, BLOCK):
        size = min(BLOCK, count - start)
        links, best = follows[start : start + size], keys[start : start + size]
        entering = carried.copy()
        totals[0] = 0
        for q in range(len(query)):
            equal[:] = 0
            for position in range(len(columns)):
                value = query[q, position]
                if value:
                    column = columns[position, start : start + size]
                    for i in range(size):
                        equal[i] += column[i] == value
            old, new = totals[q % 2], totals[1 - q % 2]
            old[0] = entering[q]
            for i in range(size):
                total = np.int32(max(np.int32(old[i] * links[i] + equal[i] - chance), np.int32(0)))
                new[i + 1] = total
                best[i] = max(best[i], np.int32(total << _TICK_BITS | q))
            carried[q + 1] = new[size]
    return keys


@kernel
def _best_ends(keys: Array, bounds: Ints, ticks: Ints, scores: Ints, offsets: Ints) -> None:
    for r in range(len(scores)):
        for i in range(bounds[r], bounds[r + 1]):
            if keys[i] >> _TICK_BITS > scores[r]:
                scores[r] = keys[i] >> _TICK_BITS
                offsets[r] = ticks[i] - keys[i] % (1 << _TICK_BITS)
