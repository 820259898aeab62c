"""Value-position matching: count the equal values of the frames that an overlay pairs up.

Frames have a value from 1 upwards in some positions, and 0 in the rest. A plain count would favour
long overlays and slow fades, which agree under any overlay. So a frame earns only what it has
over the query frames `LAG` before and after, and an overlay scores its best stretch.
"""

import numpy as np

from cliptrace.core.arrays import Array, Bytes, Ints
from cliptrace.core.jit import kernel
from cliptrace.matching.extents import best_run, dense_part
from cliptrace.methods.papers.crim.overlays import Features, Run

LAG = 3
# In half pairs per frame. Without the cap, one cut in each of two films would pass for a copy.
CAP, COST = 20, 1
BLOCK = 1024
_FRAME_BITS = 12


class ValuePosition:
    """Needs features for every frame of a reference, and a query that spans 6 to 4,096 frames."""

    def best(self, references: Features, bounds: Ints, query: Features) -> tuple[Ints, Ints]:
        """See `Mapping.best`."""
        follows = np.ones(len(references.frames) + 1, np.int32)
        follows[bounds] = 0
        keys = _best_stretches(_by_position(references), follows, _dense(query))
        scores, offsets = np.zeros((2, len(bounds) - 1), np.int64)
        _best_ends(keys, bounds, references.frames - query.frames[0], scores, offsets)
        return scores // 2, offsets

    def run(self, reference: Features, query: Features, offset: int) -> Run:
        first, features = query.frames[0] + offset, _dense(query)
        under = reference.between(first, first + len(features))
        evidence = _evidence(_by_position(under), 0, len(under.frames), features)
        earned = (evidence[under.frames - first].diagonal() / 2).astype(np.float32)
        start, stop, score = best_run(earned)
        frames = under.frames[start:stop][dense_part(earned[start:stop])]
        return Run(score, int(frames[0]), int(frames[-1]) + 1)


def _by_position(features: Features) -> Bytes:
    """Shape (channels * dimensions, frames)."""
    return np.ascontiguousarray(np.concatenate(features.values.transpose(0, 2, 1)))


def _dense(query: Features) -> Bytes:
    """Shape (frames, channels * dimensions), with zeros for missing frames."""
    columns = _by_position(query)
    features = np.zeros((query.frames[-1] - query.frames[0] + 1, len(columns)), np.uint8)
    features[query.frames - query.frames[0]] = columns.T
    return features


@kernel
def _evidence(columns: Bytes, start: int, size: int, query: Bytes) -> Array:
    """What each query frame (row) earns over each of `size` reference frames, in half pairs."""
    equal = np.zeros((len(query), size), np.int8)
    for q in range(len(query)):
        row = equal[q]
        for position in range(len(columns)):
            value = query[q, position]
            if value:
                column = columns[position, start : start + size]
                for i in range(size):
                    row[i] += column[i] == value
    evidence = np.empty_like(equal)
    for q in range(len(query)):
        own, out = equal[q], evidence[q]
        before = equal[q - LAG if q >= LAG else q + LAG]
        after = equal[q + LAG if q + LAG < len(query) else q - LAG]
        for i in range(size):
            out[i] = min(np.int8(2 * own[i] - before[i] - after[i]), np.int8(CAP)) - COST
    return evidence


@kernel
def _best_stretches(columns: Bytes, follows: Array, query: Bytes) -> Array:
    """Per reference frame, the best stretch that ends on it: score << _TICK_BITS | query frame."""
    count = columns.shape[1]
    keys, carried = np.zeros(count, np.int32), np.zeros(len(query) + 1, np.int32)
    totals = np.empty((2, BLOCK + 1), np.int32)
    for start in range(0, count, BLOCK):
        size = min(BLOCK, count - start)
        links, best = follows[start : start + size], keys[start : start + size]
        evidence, entering = _evidence(columns, start, size, query), carried.copy()
        totals[0] = 0
        for q in range(len(query)):
            old, new, earned = totals[q % 2], totals[1 - q % 2], evidence[q]
            old[0] = entering[q]
            for i in range(size):
                total = np.int32(max(np.int32(old[i] * links[i] + earned[i]), np.int32(0)))
                new[i + 1] = total
                best[i] = max(best[i], np.int32(total << _FRAME_BITS | q))
            carried[q + 1] = new[size]
    return keys


@kernel
def _best_ends(keys: Array, bounds: Ints, frames: Ints, scores: Ints, offsets: Ints) -> None:
    for r in range(len(scores)):
        for i in range(bounds[r], bounds[r + 1]):
            if keys[i] >> _FRAME_BITS > scores[r]:
                scores[r] = keys[i] >> _FRAME_BITS
                offsets[r] = frames[i] - keys[i] % (1 << _FRAME_BITS)
