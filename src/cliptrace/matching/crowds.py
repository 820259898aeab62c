"""Material that many references share, such as a jingle in every episode of a series.

An ordinary search is built to pass over it: the lists of its words are the longest and are read
last, its votes weigh least, and only so many Hough peaks are kept. So each window also scouts
for a crowd, and once it has verified one, searches again with an effort that fits its size.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from cliptrace.arrays import Array, Floats, Ints
from cliptrace.match import Span
from cliptrace.matching.inverted import InvertedFile

MIN_CROWD = 8
"""So many references verified at one moment suggest that there are more."""
MAX_CROWD = 20_000
"""The effort stops growing here, which bounds the memory of a window."""
COMMON_POSTINGS = 32
"""A word with a shorter list is left to the ordinary search."""
SURE_PENALTY = 1.5
"""Only the likeliest probes are sampled."""
SCOUTED_LISTS, SCOUTED_POSTINGS = 48, 30_000
"""Scouting samples at least this many lists, and more while they fit this many postings."""
POSTINGS_PER_MEMBER, PEAKS_PER_MEMBER = 200, 24
"""What a search adds to its limits for each reference of a crowd."""


class Effort(NamedTuple):
    """How one round of proposals departs from the ordinary one."""

    crowd: int = 0
    """The most references that have been verified at one moment."""
    scouting: bool = False
    """Whether to read nothing but a sample of the long lists."""

    def peaks(self, ordinary: int) -> int:
        return ordinary + PEAKS_PER_MEMBER * self.crowd

    def discounted(self, counts: Array) -> Array:
        """How often words occur, if a crowd counts as one reference."""
        if self == ORDINARY:
            return counts
        size = COMMON_POSTINGS if self.scouting else self.crowd
        return np.where(2 * counts >= size, 0 if self.scouting else counts // size, counts)

    def lookup(
        self, index: InvertedFile, keys: Ints, penalties: Array, budget: int
    ) -> tuple[Floats | None, int]:
        """The penalties and the budget for these keys. None if nothing is to be read."""
        if self == ORDINARY:
            return penalties, budget
        sure = np.flatnonzero(penalties <= SURE_PENALTY)
        lengths = index.lookup(keys[sure], 0).lengths
        common, lengths = (array[lengths >= COMMON_POSTINGS] for array in (sure, lengths))
        if self.scouting and len(common) < MIN_CROWD:
            return None, 0
        # Evenly over the query, since taking the shortest lists first could starve one crowd.
        extra = POSTINGS_PER_MEMBER * self.crowd
        wanted = max(SCOUTED_POSTINGS, extra) / max(1, lengths.sum()) * len(common)
        count = min(len(common), max(SCOUTED_LISTS, int(wanted)))
        sample = np.linspace(0, len(common), count, endpoint=False).astype(np.int64)
        first = penalties.astype(np.float32)
        first[common[sample]] = 0
        return first, int(lengths[sample].sum()) + (0 if self.scouting else budget + extra)


ORDINARY, SCOUTING = Effort(), Effort(scouting=True)


class Verified:
    """Which fingerprints have been found where in one window, in ticks of the query."""

    def __init__(self) -> None:
        self._spans: dict[int, list[Span]] = defaultdict(list)

    def __len__(self) -> int:
        return sum(map(len, self._spans.values()))

    def add(self, print_id: int, start: float, stop: float) -> None:
        if not self.covers(print_id, start, stop):
            self._spans[print_id].append(Span(start, stop))

    def covers(self, print_id: int, start: float, stop: float) -> bool:
        asked = Span(start, stop)
        spans: Iterable[Span] = self._spans.get(print_id, ())
        return any(span.overlap(asked) >= min(span.seconds, asked.seconds) / 4 for span in spans)

    def crowd(self) -> int:
        """The most that share one moment."""
        spans = [span for own in self._spans.values() for span in own]
        starts, stops = np.sort(np.reshape(spans, (-1, 2)), axis=0).T
        return int((np.arange(1, len(spans) + 1) - stops.searchsorted(starts)).max(initial=0))


def search_rounds(verified: Verified, search: Callable[[Effort], None]) -> bool:
    """Search one window until a round finds nothing new. False if a crowd is past the limit."""
    search(ORDINARY)
    search(SCOUTING)
    before = 0
    while (crowd := verified.crowd()) >= MIN_CROWD and len(verified) > before:
        before = len(verified)
        search(Effort(min(crowd, MAX_CROWD)))
    return crowd < MAX_CROWD
