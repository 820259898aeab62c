"""The search that the CRIM methods share: every window of the query against every reference."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from cliptrace.core.arrays import Ints, Rows
from cliptrace.core.match import Edits, Hit, Span
from cliptrace.core.options import Device, Options
from cliptrace.matching.windows import Window, Windows
from cliptrace.methods.papers.crim.overlays import Features, Mapping, Run
from cliptrace.methods.papers.late_fusion import Thresholds, join_fragments
from cliptrace.protocol import Detector, Extractor, IndexReader, Kind, WordKind

# A query's last window takes up to `TAIL_S` more, so that none is short: with few frames to
# choose from, a reference frame would often pick the right one by chance.
WINDOW_S, TAIL_S, CONTEXT_S = 32, 16, 2
PIECE_S, SHARD_S = 600, 3600
CACHED_SHARDS = 64
WEAK_PER_WINDOW = 5
MIN_QUERY_FRAMES = 8
SHORTLIST = 16


class Matcher(Protocol):
    """A way to score overlays; see `Mapping`."""

    def best(self, references: Features, bounds: Ints, query: Features) -> tuple[Ints, Ints]: ...

    def run(self, reference: Features, query: Features, offset: int) -> Run: ...


class Piece(NamedTuple):
    """A range of frames of one fingerprint."""

    fingerprint_id: int
    start: int
    stop: int


class Variant(NamedTuple):
    """The query's frames under one guess at what was done to the copy."""

    features: Features
    edits: Edits = Edits()


@dataclass(frozen=True, eq=False)
class Search:
    """One feature and one way to match it. Rows come with one per frame."""

    kind: Kind
    reference: Callable[[Rows], Features]
    query_extractor: Callable[[], Extractor]
    variants: Callable[[Rows], Iterable[Variant]]
    thresholds: Thresholds
    matcher: Callable[[Device], Matcher] = Mapping
    shortlist: Callable[[IndexReader, Rows], Sequence[Piece]] | None = None
    """Narrows the search of a window to at most `SHORTLIST` pieces."""

    def detector(self, *word_kinds: WordKind) -> Detector:
        return Detector((self.kind,), word_kinds, partial(_Scanner, self))


class _Shard(NamedTuple):
    """The frames of some pieces, end to end."""

    pieces: Sequence[Piece]
    features: Features
    bounds: Ints


class _Overlay(NamedTuple):
    score: int
    piece: Piece
    variant: int
    offset: int


class _Scanner:
    def __init__(self, search: Search, index: IndexReader, options: Options) -> None:
        self._search, self._index = search, index
        self._matcher = search.matcher(options.device)
        self._threshold = search.thresholds(index, options)
        self._extractor = search.query_extractor()
        self._windows = Windows(*(_frames(search, s) for s in (WINDOW_S, CONTEXT_S, TAIL_S)))
        self._hits: list[Hit] = []
        self.capped = False

    def push(self, block: Any) -> None:
        self._take(self._extractor.push(block))

    def finish(self) -> list[Hit]:
        self._take(self._extractor.finish())
        for window in self._windows.finish():
            self._scan(window)
        return join_fragments(self._hits)

    def _take(self, batches: Iterable[Rows]) -> None:
        for rows in batches:
            for window in self._windows.push(rows):
                self._scan(window)

    def _scan(self, window: Window) -> None:
        variants = [
            Variant(features.between(window.core.start, window.core.stop), edits)
            for features, edits in self._search.variants(window.items)
        ]
        kept: list[tuple[_Overlay, _Shard]] = []
        for shard in self._shards(window):
            overlays = self._overlays(shard, variants)
            kept += [(overlays[i], _single(shard, i)) for i in self._worthy(overlays)]
            kept = [kept[i] for i in self._worthy([overlay for overlay, _ in kept])]
        if self._search.shortlist:
            found = {o.piece.fingerprint_id for o, _ in kept if o.score >= self._threshold}
            self.capped |= len(found) >= SHORTLIST / 2  # each may take two places on the list
        for overlay, shard in kept:
            self._hits += self._copies(overlay, shard, variants)

    def _worthy(self, overlays: Sequence[_Overlay]) -> list[int]:
        order = sorted(range(len(overlays)), key=lambda i: -overlays[i].score)
        strong = sum(overlay.score >= self._threshold for overlay in overlays)
        return [i for i in order[: strong + WEAK_PER_WINDOW] if overlays[i].score > 1]

    def _shards(self, window: Window) -> Iterator[_Shard]:
        search, index = self._search, self._index
        if search.shortlist is None:
            yield from (_cached_shard(search, index, group) for group in _plan(search, index))
            return
        core = window.items[window.core.start - window.start : window.core.stop - window.start]
        if pieces := search.shortlist(index, core):
            yield _shard(search, index, pieces)

    def _overlays(self, shard: _Shard, variants: Sequence[Variant]) -> list[_Overlay]:
        """The best of each piece."""
        scores, offsets = np.zeros((2, len(variants), len(shard.pieces)), np.int64)
        for v, (features, _) in enumerate(variants):
            if len(features.frames) >= MIN_QUERY_FRAMES:
                scores[v], offsets[v] = self._matcher.best(shard.features, shard.bounds, features)
        return [
            _Overlay(int(scores[v, i]), shard.pieces[i], int(v), int(offsets[v, i]))
            for i, v in enumerate(scores.argmax(axis=0))
        ]

    def _copies(self, overlay: _Overlay, shard: _Shard, variants: list[Variant]) -> Iterator[Hit]:
        """This copy and any more of the same piece.

        A reference frame has one vote, so a second copy shows only once the first is cut out.
        """
        kind = self._search.kind
        reference = self._index.fingerprints(kind)[overlay.piece.fingerprint_id].reference
        while overlay.score > 1:
            features, edits = variants[overlay.variant]
            score, start, stop = self._matcher.run(shard.features, features, overlay.offset)
            first, last = max(0, start - overlay.offset), stop - overlay.offset
            spans = (Span(a / kind.rate, b / kind.rate) for a, b in ((first, last), (start, stop)))
            yield Hit(reference, next(spans), next(spans), score, kind.medium, edits)
            if score < self._threshold:
                return
            variants = [
                Variant(f.take((f.frames < first - 1) | (f.frames > last)), e) for f, e in variants
            ]
            (overlay,) = self._overlays(shard, variants)


def _frames(search: Search, seconds: float) -> int:
    return round(seconds * search.kind.rate)


def _plan(search: Search, index: IndexReader) -> list[tuple[Piece, ...]]:
    """The whole index in pieces, and those in groups, so that neither strains the memory."""
    step, groups, held = _frames(search, PIECE_S), list[list[Piece]](), np.inf
    for stored in index.fingerprints(search.kind).values():
        for start in range(0, stored.frames, step):
            if held >= _frames(search, SHARD_S):
                groups.append([])
                held = 0
            groups[-1].append(Piece(stored.id, start, min(start + step, stored.frames)))
            held += min(step, stored.frames - start)
    return [tuple(group) for group in groups]


def _shard(search: Search, index: IndexReader, pieces: Sequence[Piece]) -> _Shard:
    context = _frames(search, CONTEXT_S)
    parts = [
        search.reference(index.rows(search.kind, i, a - context, b + context)).between(a, b)
        for i, a, b in pieces
    ]
    frames, values = zip(*parts, strict=True)
    features = Features(
        np.concatenate(frames), np.ascontiguousarray(np.concatenate(values, axis=1))
    )
    return _Shard(pieces, features, np.cumsum([0, *map(len, frames)]))


_cached_shard: Callable[..., _Shard] = lru_cache(CACHED_SHARDS)(_shard)


def _single(shard: _Shard, i: int) -> _Shard:
    start, stop = shard.bounds[i : i + 2]
    features = shard.features.take(slice(start, stop))
    return _Shard([shard.pieces[i]], features, np.array([0, stop - start]))
