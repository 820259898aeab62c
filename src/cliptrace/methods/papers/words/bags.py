"""What the bag-of-words methods share: from pairs of similar frames to copies, by 2D Hough."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cliptrace.core.arrays import Array, Floats, Rows
from cliptrace.core.match import Hit, Span
from cliptrace.core.options import Options
from cliptrace.matching.extents import dense_part
from cliptrace.matching.votes import strongest
from cliptrace.methods.papers.late_fusion import Thresholds, join_fragments
from cliptrace.protocol import Detector, Extractor, IndexReader, Kind, Model, WordKind

WINDOW_S = 60
WEAK_PER_WINDOW = 5
MAX_DRIFT_BINS = 1.2

PAIR = np.dtype(
    [("query_s", "f8"), ("fingerprint", "i8"), ("reference_s", "f8"), ("similarity", "f4")]
)
"""A frame of the query and a similar one of a reference, each timed by its middle."""
CROWDED = -2
"""In place of a fingerprint's id: more frames are like this one of the query than are taken."""
CROWDED_S = 2.0
"""A search with this much of such frames in a window is incomplete."""


class Training(NamedTuple):
    """How the model of one kind is learned from users' files."""

    kind: Kind
    sampler: Callable[[], Extractor]
    """Its rows have a field `vector`."""
    fit: Callable[[Floats], Model]
    least: int
    """The fewest vectors that `fit` needs."""


@dataclass(frozen=True, eq=False)
class BagSearch:
    word_kind: WordKind
    query_extractor: Callable[[Model], Extractor]
    """Yields whole frames."""
    pairs: Callable[[IndexReader, Rows], Array]
    """Rows of `PAIR`, in order of query time."""
    frame_s: float
    """The time from one query frame to the next."""
    bin_s: float
    """The width of a bin of offsets. Adjacent bins are merged, since a copy falls between two."""
    decay: float
    """The similarity per second under which a stretch does not belong to a copy."""
    thresholds: Thresholds
    trim: float = 0.0
    """A copy's ends are cut back to where frames have this share of its mean similarity."""

    def detector(self) -> Detector:
        return Detector(
            (self.word_kind.kind,), (self.word_kind,), lambda *call: _Scanner(self, *call)
        )


class _Scanner:
    def __init__(self, search: BagSearch, index: IndexReader, options: Options) -> None:
        self._search, self._index = search, index
        self._threshold = search.thresholds(index, options)
        self._extractor = search.query_extractor(index.model(search.word_kind.kind))
        self._pairs = np.empty(0, PAIR)
        self._hits: list[Hit] = []
        self._crowded_s = 0.0
        self.capped = False

    def push(self, block: Any) -> None:
        self._take(self._extractor.push(block))

    def finish(self) -> list[Hit]:
        self._take(self._extractor.finish())
        hits = [*self._hits, *self._copies(self._pairs)]
        return join_fragments(hits, MAX_DRIFT_BINS * self._search.bin_s)

    def _take(self, batches: Iterable[Rows]) -> None:
        for rows in filter(len, batches):
            pairs = np.concatenate([self._pairs, self._search.pairs(self._index, rows)])
            self._pairs = pairs[pairs["fingerprint"] >= 0]
            self._crowded_s += (
                np.count_nonzero(pairs["fingerprint"] == CROWDED) * self._search.frame_s
            )
            self.capped |= bool(self._crowded_s >= CROWDED_S)
            times = self._pairs["query_s"]
            if len(times) and times[-1] - times[0] > WINDOW_S:
                self._hits += self._copies(self._pairs)
                self._pairs, self._crowded_s = pairs[:0], 0.0

    def _copies(self, pairs: Array) -> Iterator[Hit]:
        """Take the highest peak, drop the pairs that it explains, and go on."""
        search, weak = self._search, 0
        kind, half_s = search.word_kind.kind, search.frame_s / 2
        while weak < WEAK_PER_WINDOW and len(peak := _peak(pairs, search)):
            stored = self._index.fingerprints(kind)[int(peak["fingerprint"][0])]
            times, weights = peak["query_s"], peak["similarity"]
            offset = float(np.average(peak["reference_s"] - times, weights=weights))
            start = max(0.0, float(times[0]) - half_s, min(-offset, float(times[0])))
            query = Span(start, float(times[-1]) + half_s)
            reference = Span(max(0.0, query.start + offset), query.end + offset)
            score = float(weights.sum() - search.decay * (times[-1] - times[0]))
            yield Hit(stored.reference, query, reference, score, kind.medium)
            weak += score < self._threshold
            inside = (pairs["query_s"] >= times[0]) & (pairs["query_s"] <= times[-1])
            pairs = pairs[~inside | (pairs["fingerprint"] != stored.id)]


def _peak(pairs: Array, search: BagSearch) -> Array:
    """The pairs on the best stretch of any (reference, offset), at most one per query frame."""
    bins = np.floor((pairs["reference_s"] - pairs["query_s"]) / search.bin_s).astype(np.int64)
    cells = ((pairs["fingerprint"] << 32) + bins + np.array([[0], [1]])).ravel()
    votes = np.tile(pairs, 2)
    frames = (votes["query_s"] // search.frame_s).astype(np.int64)
    # A still scene matches several frames of a bin. Only the most similar one counts.
    order = np.lexsort((-votes["similarity"], frames, cells))
    order = order[(np.diff(cells[order], prepend=-1) | np.diff(frames[order], prepend=-1)) != 0]
    weights, decay = votes["similarity"][order], search.decay * search.frame_s
    _, first, last = strongest(cells[order], frames[order], weights, decay, 1)
    if not len(first):
        return pairs[:0]
    members = order[first[0] : last[0] + 1]
    places = frames[members] - frames[members[0]]
    profile = np.bincount(places, votes["similarity"][members]).astype(np.float32)
    part = dense_part(profile, search.trim)
    peak: Array = votes[members[(places >= part.start) & (places < part.stop)]]
    return peak
