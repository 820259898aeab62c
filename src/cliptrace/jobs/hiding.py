"""A view of an index whose lookups pass over some stretches of its references."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np

from cliptrace.core.arrays import Array, Ints
from cliptrace.core.match import Medium
from cliptrace.matching.inverted import InvertedFile, Postings
from cliptrace.protocol import IndexReader, Kind, WordKind
from cliptrace.store.snapshot import Snapshot

_last_edges: WeakKeyDictionary[InvertedFile, tuple[bytes, Ints]] = WeakKeyDictionary()


def hiding(index: Snapshot, reference: int, stretches: Mapping[Medium, bytes]) -> IndexReader:
    """Leave out one reference, and these stretches of the others.

    They are packed as doubles: a reference's id, a start and an end in seconds, with no overlaps.
    They propose nothing, but an alignment that is proposed elsewhere is verified there too.
    """
    return cast("IndexReader", _View(index, reference, stretches))


class _View:
    def __init__(self, index: Snapshot, reference: int, stretches: Mapping[Medium, bytes]) -> None:
        self._index, self._others, self._stretches = index, index.without(reference), stretches

    def __getattr__(self, name: str) -> Any:
        return getattr(self._others, name)

    def inverted(self, word_kind: WordKind) -> InvertedFile:
        others = self._others.inverted(word_kind)
        if not (packed := self._stretches.get(word_kind.kind.medium)):
            return others
        whole = self._index.inverted(word_kind)
        if whole not in _last_edges or _last_edges[whole][0] != packed:
            _last_edges[whole] = packed, _edges(self._index, word_kind.kind, whole, packed)
        return _Thinned(others, _last_edges[whole][1])


class _Thinned(InvertedFile):
    def __init__(self, whole: InvertedFile, edges: Ints) -> None:
        vars(self).update(vars(whole))
        self._whole, self._edges = whole, edges

    def sift[T](
        self,
        keys: Ints,
        budget: int,
        sieve: Callable[[Postings], T],
        penalties: Array | None = None,
    ) -> list[T]:
        return self._whole.sift(keys, budget, partial(_outside, self._edges, sieve), penalties)


def _edges(index: Snapshot, kind: Kind, inverted: InvertedFile, packed: bytes) -> Ints:
    """The positions where stretches start and stop in turn."""
    stretches: dict[float, list[float]] = defaultdict(list)
    for reference, *span in np.frombuffer(packed).reshape(-1, 3).tolist():
        stretches[reference] += span
    live, edges = index.fingerprints(kind), [np.empty(0)]
    for segment, base in zip(inverted.segments, inverted.bases, strict=False):
        for id_, first in zip(segment.fingerprint_ids.tolist(), segment.bounds, strict=False):
            if (stored := live.get(id_)) and (times := stretches.get(stored.reference)):
                edges.append(base + first + np.multiply(times, kind.rate).clip(0, stored.frames))
    return np.concatenate(edges).astype(np.int64)


def _outside[T](edges: Ints, sieve: Callable[[Postings], T], found: Postings) -> T:
    kept = edges.searchsorted(found.positions, "right") % 2 == 0
    payload = found.payload[kept[: len(found.payload)]]
    return sieve(Postings(found.probes[kept], found.positions[kept], payload, found.lengths))
