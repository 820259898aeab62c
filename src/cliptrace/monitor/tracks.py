"""Search the tracks of one connection in small steps."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

from cliptrace.core.intervals import Union
from cliptrace.core.match import Hit, Medium, Span
from cliptrace.jobs.pipeline import Pipeline
from cliptrace.media.feed import Piece
from cliptrace.media.info import Track
from cliptrace.media.picture import Picture
from cliptrace.media.sound import RATE
from cliptrace.protocol import LiveScanner

ABSENT_S = 10.0
"""Silence or black that ends this long before the feed's position only leads up to a new track."""


@dataclass(slots=True)
class _Search:
    """A scanner, the time on the feed at which it started, and its hits at the last window."""

    scanner: LiveScanner
    origin_s: float
    skipped_s: float
    """How much of the track came before it."""
    hits: list[Hit] = field(default_factory=list)

    def finish(self) -> list[Hit]:
        return [_delayed(hit, self.origin_s) for hit in self.scanner.finish()]


class Tracks:
    """Scanners that start as soon as the index has references of their medium."""

    def __init__(self, *, capped: bool = False) -> None:
        self._searches: dict[Track, _Search] = {}
        self._given_s: dict[Track, float] = defaultdict(float)
        self._ended: list[Hit] = []
        """The hits of tracks that have lost their stream."""
        self.media: set[Medium] = set()
        self.capped = capped
        """Whether a scanner has had to leave references out."""

    @property
    def hits(self) -> list[Hit]:
        """The copies so far, on the feed's timeline."""
        return [*self._ended, *(hit for search in self._searches.values() for hit in search.hits)]

    @property
    def activity(self) -> list[tuple[Medium, Union]]:
        """The seconds in which each track is not blank. What was not searched may not be."""
        found = []
        for track, search in self._searches.items():
            unknown = Span(-math.inf, 0.0), Span(search.scanner.searched_s, math.inf)
            spans = *search.scanner.activity, *unknown
            found.append((track.medium, Union(span.shifted(search.origin_s) for span in spans)))
        return found

    def push(self, piece: Piece, pipeline: Pipeline) -> bool:
        """Returns whether a window was searched."""
        ended = piece.resting & self._searches.keys()
        for track in ended:
            self._ended += self._searches.pop(track).finish()
        return self._search(piece, pipeline) or bool(ended)

    def _search(self, piece: Piece, pipeline: Pipeline) -> bool:
        track, block = piece.track, piece.block
        start_s = self._given_s[track]
        end_s = block.end_s if isinstance(block, Picture) else start_s + len(block) / RATE
        self._given_s[track] = end_s
        if track not in self._searches:
            empty = block.absent if isinstance(block, Picture) else not block.any()
            if empty and piece.origin_s + end_s < piece.position_s - ABSENT_S:
                return False
            live = next((d.live for d in pipeline.detectors if d.medium == track.medium), None)
            if live is None:
                return False
            self._searches[track] = _Search(live(pipeline.index), piece.origin_s + start_s, start_s)
            self.media.add(track.medium)
        search = self._searches[track]
        if (skipped_s := search.skipped_s) and isinstance(block, Picture):
            block = replace(block, start_s=block.start_s - skipped_s, end_s=block.end_s - skipped_s)
        scanner, before_s = search.scanner, search.scanner.searched_s
        scanner.index = pipeline.index
        scanner.push(block)
        if scanner.searched_s == before_s:
            return False
        self.capped |= scanner.capped
        search.hits = [_delayed(hit, search.origin_s) for hit in scanner.hits()]
        return True

    def finish(self) -> list[Hit]:
        hits = [*self._ended, *(hit for s in self._searches.values() for hit in s.finish())]
        self.capped |= any(search.scanner.capped for search in self._searches.values())
        return hits

    def forget(self, before_s: float) -> None:
        self._ended = [hit for hit in self._ended if hit.query_span.end >= before_s]
        for search in self._searches.values():
            search.scanner.forget(before_s - search.origin_s)
            search.hits = [hit for hit in search.hits if hit.query_span.end >= before_s]


def _delayed(hit: Hit, delay_s: float) -> Hit:
    evidence = tuple(replace(e, query_span=e.query_span.shifted(delay_s)) for e in hit.evidence)
    return replace(hit, query_span=hit.query_span.shifted(delay_s), evidence=evidence)
