"""The search that the CRIM methods share: every window of the query against every reference."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from cliptrace.arrays import Ints, Rows
from cliptrace.match import Edits, Hit, Span
from cliptrace.matching.overlays import Frames, Mapping, Run
from cliptrace.matching.windows import Window, Windows
from cliptrace.methods.late_fusion import Thresholds, join_fragments
from cliptrace.options import Device, Options
from cliptrace.protocol import Detector, Extractor, Kind, Lexicon, Library

# A query's last window takes up to `TAIL_S` more, so that none is short: with few frames to
# choose from, a reference frame would often pick the right one by chance.
WINDOW_S, TAIL_S, CONTEXT_S = 32, 16, 2
PIECE_S, SHELF_S = 600, 3600
CACHED_SHELVES = 64
WEAK_PER_WINDOW = 5
MIN_QUERY_FRAMES = 8
SHORTLIST = 16


class Matcher(Protocol):
    """A way to score overlays; see `Mapping`."""

    def best(self, references: Frames, bounds: Ints, query: Frames) -> tuple[Ints, Ints]: ...

    def run(self, reference: Frames, query: Frames, offset: int) -> Run: ...


class Piece(NamedTuple):
    """A range of ticks of one fingerprint."""

    print_id: int
    start: int
    stop: int


class Variant(NamedTuple):
    """The query's frames under one guess at what was done to the copy."""

    frames: Frames
    edits: Edits = Edits()


@dataclass(frozen=True, eq=False)
class Search:
    """One feature and one way to match it. Rows come with one per tick."""

    kind: Kind
    reference: Callable[[Rows], Frames]
    query_extractor: Callable[[], Extractor]
    variants: Callable[[Rows], Iterable[Variant]]
    thresholds: Thresholds
    matcher: Callable[[Device], Matcher] = Mapping
    shortlist: Callable[[Library, Rows], Sequence[Piece]] | None = None
    """Narrows the search of a window to at most `SHORTLIST` pieces."""

    def detector(self, *lexicons: Lexicon) -> Detector:
        return Detector((self.kind,), lexicons, partial(_Scanner, self))


class _Shelf(NamedTuple):
    """The frames of some pieces, end to end."""

    pieces: Sequence[Piece]
    frames: Frames
    bounds: Ints


class _Overlay(NamedTuple):
    score: int
    piece: Piece
    variant: int
    offset: int


class _Scanner:
    def __init__(self, search: Search, library: Library, options: Options) -> None:
        self._search, self._library = search, library
        self._matcher = search.matcher(options.device)
        self._threshold = search.thresholds(library, options)
        self._extractor = search.query_extractor()
        self._windows = Windows(*(_ticks(search, s) for s in (WINDOW_S, CONTEXT_S, TAIL_S)))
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
            Variant(frames.between(window.core.start, window.core.stop), edits)
            for frames, edits in self._search.variants(window.items)
        ]
        kept: list[tuple[_Overlay, _Shelf]] = []
        for shelf in self._shelves(window):
            overlays = self._overlays(shelf, variants)
            kept += [(overlays[i], _single(shelf, i)) for i in self._worthy(overlays)]
            kept = [kept[i] for i in self._worthy([overlay for overlay, _ in kept])]
        if self._search.shortlist:
            found = {o.piece.print_id for o, _ in kept if o.score >= self._threshold}
            self.capped |= len(found) >= SHORTLIST / 2  # each may take two places on the list
        for overlay, shelf in kept:
            self._hits += self._copies(overlay, shelf, variants)

    def _worthy(self, overlays: Sequence[_Overlay]) -> list[int]:
        order = sorted(range(len(overlays)), key=lambda i: -overlays[i].score)
        strong = sum(overlay.score >= self._threshold for overlay in overlays)
        return [i for i in order[: strong + WEAK_PER_WINDOW] if overlays[i].score > 1]

    def _shelves(self, window: Window) -> Iterator[_Shelf]:
        search, library = self._search, self._library
        if search.shortlist is None:
            yield from (_cached_shelf(search, library, group) for group in _plan(search, library))
            return
        core = window.items[window.core.start - window.start : window.core.stop - window.start]
        if pieces := search.shortlist(library, core):
            yield _shelf(search, library, pieces)

    def _overlays(self, shelf: _Shelf, variants: Sequence[Variant]) -> list[_Overlay]:
        """The best of each piece."""
        scores, offsets = np.zeros((2, len(variants), len(shelf.pieces)), np.int64)
        for v, (frames, _) in enumerate(variants):
            if len(frames.ticks) >= MIN_QUERY_FRAMES:
                scores[v], offsets[v] = self._matcher.best(shelf.frames, shelf.bounds, frames)
        return [
            _Overlay(int(scores[v, i]), shelf.pieces[i], int(v), int(offsets[v, i]))
            for i, v in enumerate(scores.argmax(axis=0))
        ]

    def _copies(self, overlay: _Overlay, shelf: _Shelf, variants: list[Variant]) -> Iterator[Hit]:
        """This copy and any more of the same piece.

        A reference frame has one vote, so a second copy shows only once the first is cut out.
        """
        kind = self._search.kind
        reference = self._library.prints(kind)[overlay.piece.print_id].reference
        while overlay.score > 1:
            frames, edits = variants[overlay.variant]
            score, start, stop = self._matcher.run(shelf.frames, frames, overlay.offset)
            first, last = max(0, start - overlay.offset), stop - overlay.offset
            spans = (Span(a / kind.rate, b / kind.rate) for a, b in ((first, last), (start, stop)))
            yield Hit(reference, next(spans), next(spans), score, kind.medium, edits)
            if score < self._threshold:
                return
            variants = [
                Variant(f.take((f.ticks < first - 1) | (f.ticks > last)), e) for f, e in variants
            ]
            (overlay,) = self._overlays(shelf, variants)


def _ticks(search: Search, seconds: float) -> int:
    return round(seconds * search.kind.rate)


def _plan(search: Search, library: Library) -> list[tuple[Piece, ...]]:
    """The whole library in pieces, and those in groups, so that neither strains the memory."""
    step, groups, held = _ticks(search, PIECE_S), list[list[Piece]](), np.inf
    for stored in library.prints(search.kind).values():
        for start in range(0, stored.ticks, step):
            if held >= _ticks(search, SHELF_S):
                groups.append([])
                held = 0
            groups[-1].append(Piece(stored.id, start, min(start + step, stored.ticks)))
            held += min(step, stored.ticks - start)
    return [tuple(group) for group in groups]


def _shelf(search: Search, library: Library, pieces: Sequence[Piece]) -> _Shelf:
    context = _ticks(search, CONTEXT_S)
    parts = [
        search.reference(library.rows(search.kind, i, a - context, b + context)).between(a, b)
        for i, a, b in pieces
    ]
    ticks, values = zip(*parts, strict=True)
    frames = Frames(np.concatenate(ticks), np.ascontiguousarray(np.concatenate(values, axis=1)))
    return _Shelf(pieces, frames, np.cumsum([0, *map(len, ticks)]))


_cached_shelf: Callable[..., _Shelf] = lru_cache(CACHED_SHELVES)(_shelf)


def _single(shelf: _Shelf, i: int) -> _Shelf:
    start, stop = shelf.bounds[i : i + 2]
    frames = shelf.frames.take(slice(start, stop))
    return _Shelf([shelf.pieces[i]], frames, np.array([0, stop - start]))
