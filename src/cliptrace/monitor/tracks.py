"""Search the tracks of one connection in small steps."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from cliptrace.match import Hit, Medium, Span
from cliptrace.media.feed import Piece
from cliptrace.media.info import Track
from cliptrace.media.picture import Picture
from cliptrace.media.sound import RATE
from cliptrace.methods.default import PICTURE, SOUND
from cliptrace.methods.default.picture import PictureScanner
from cliptrace.methods.default.sound import SoundScanner
from cliptrace.protocol import Kind, Library


class Steps(NamedTuple):
    """A window always reaches to the newest block, so `after_s` adds no delay: it is the part
    that the next window may still judge again."""

    step_s: float
    before_s: float
    after_s: float


SCANNERS: dict[Medium, tuple[type[SoundScanner | PictureScanner], Kind, Steps]] = {
    "audio": (SoundScanner, SOUND.kinds[0], Steps(2.0, 4.0, 1.0)),
    "video": (PictureScanner, PICTURE.kinds[0], Steps(2.5, 3.0, 1.0)),
}


ABSENT_S = 10.0
"""Silence or black that ends this long before the feed's position only leads up to a new track."""


@dataclass(slots=True)
class _Search:
    """A scanner, the time on the feed at which it started, and its hits at the last window."""

    scanner: Any
    origin_s: float
    skipped_s: float
    """How much of the track came before it."""
    hits: list[Hit] = field(default_factory=list)

    def finish(self) -> list[Hit]:
        return [_delayed(hit, self.origin_s) for hit in self.scanner.finish()]


class Tracks:
    """Scanners that start as soon as the index has references of their medium."""

    def __init__(self) -> None:
        self._searches: dict[Track, _Search] = {}
        self._given_s: dict[Track, float] = defaultdict(float)
        self._ended: list[Hit] = []
        """The hits of tracks that have lost their stream."""
        self.media: set[Medium] = set()

    @property
    def hits(self) -> list[Hit]:
        """The copies so far, on the feed's timeline."""
        return [*self._ended, *(hit for search in self._searches.values() for hit in search.hits)]

    def push(self, piece: Piece, library: Library) -> bool:
        """Returns whether a window was searched."""
        ended = piece.resting & self._searches.keys()
        for track in ended:
            self._ended += self._searches.pop(track).finish()
        return self._search(piece, library) or bool(ended)

    def _search(self, piece: Piece, library: Library) -> bool:
        track, block = piece.track, piece.block
        start_s = self._given_s[track]
        end_s = block.end_s if isinstance(block, Picture) else start_s + len(block) / RATE
        self._given_s[track] = end_s
        if track not in self._searches:
            kind, stored, steps = SCANNERS[track.medium]
            empty = block.absent if isinstance(block, Picture) else not block.any()
            if empty and piece.origin_s + end_s < piece.position_s - ABSENT_S:
                return False
            if not library.prints(stored):
                return False
            self._searches[track] = _Search(
                kind(library, *steps), piece.origin_s + start_s, start_s
            )
            self.media.add(track.medium)
        search = self._searches[track]
        if (skipped_s := search.skipped_s) and isinstance(block, Picture):
            block = replace(block, start_s=block.start_s - skipped_s, end_s=block.end_s - skipped_s)
        scanner, before_s = search.scanner, search.scanner.searched_s
        scanner.library = library
        scanner.push(block)
        if scanner.searched_s == before_s:
            return False
        search.hits = [_delayed(hit, search.origin_s) for hit in scanner.hits()]
        return True

    def finish(self) -> list[Hit]:
        return [*self._ended, *(hit for s in self._searches.values() for hit in s.finish())]

    def forget(self, before_s: float) -> None:
        self._ended = [hit for hit in self._ended if hit.query_span.end >= before_s]
        for search in self._searches.values():
            search.scanner.tracker.forget(before_s - search.origin_s)
            search.hits = [hit for hit in search.hits if hit.query_span.end >= before_s]


def _delayed(hit: Hit, delay_s: float) -> Hit:
    def later(span: Span) -> Span:
        return Span(span.start + delay_s, span.end + delay_s)

    evidence = tuple(replace(e, query_span=later(e.query_span)) for e in hit.evidence)
    return replace(hit, query_span=later(hit.query_span), evidence=evidence)
