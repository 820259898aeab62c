"""Material that many references share, such as a jingle in every episode of a series.

An ordinary search is built to pass over it: the lists of its words are the longest and are read
last, its votes weigh least, and only so many Hough peaks are kept. So each window also scouts
for a crowd, and once it has verified one, searches again with an effort that fits its size.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from cliptrace.core.arrays import Array, Floats, Ints
from cliptrace.core.match import Span
from cliptrace.matching.inverted import InvertedFile
from cliptrace.matching.settings import CROWDS


class Effort(NamedTuple):
    """How one round of proposals departs from the ordinary one."""

    crowd: int = 0
    """The most references that have been verified at one moment."""
    scouting: bool = False
    """Whether to read nothing but a sample of the long lists."""

    def peaks(self, ordinary: int) -> int:
        return ordinary + CROWDS.peaks_per_member * self.crowd

    def failures(self, ordinary: float) -> float:
        usual = CROWDS.scouting_failures if self.scouting else ordinary
        return usual + CROWDS.failures_per_member * self.crowd

    def discounted(self, counts: Array) -> Array:
        """How often words occur, if a crowd counts as one reference."""
        if self == ORDINARY:
            return counts
        size = CROWDS.common_postings if self.scouting else self.crowd
        return np.where(2 * counts >= size, 0 if self.scouting else counts // size, counts)

    def lookup(
        self, index: InvertedFile, keys: Ints, penalties: Array, budget: int
    ) -> tuple[Floats | None, int]:
        """The penalties and the budget for these keys. None if nothing is to be read."""
        if self == ORDINARY:
            return penalties, budget
        sure = np.flatnonzero(penalties <= CROWDS.sure_penalty)
        lengths = index.lookup(keys[sure], 0).lengths
        common, lengths = (array[lengths >= CROWDS.common_postings] for array in (sure, lengths))
        if self.scouting and len(common) < CROWDS.least:
            return None, 0
        # Evenly over the query, since taking the shortest lists first could starve one crowd.
        extra = CROWDS.postings_per_member * self.crowd
        wanted = max(CROWDS.sampled_postings, extra) / max(1, int(lengths.sum())) * len(common)
        count = min(len(common), max(CROWDS.sampled_lists, int(wanted)))
        sample = np.linspace(0, len(common), count, endpoint=False).astype(np.int64)
        first = penalties.astype(np.float32)
        first[common[sample]] = 0
        return first, int(lengths[sample].sum()) + (0 if self.scouting else budget + extra)


ORDINARY, SCOUTING = Effort(), Effort(scouting=True)


class Verified:
    """Which fingerprints have been found where in one window, in frames of the query."""

    def __init__(self) -> None:
        self._spans: dict[int, list[Span]] = defaultdict(list)

    def __len__(self) -> int:
        return sum(map(len, self._spans.values()))

    def add(self, fingerprint_id: int, start: float, stop: float) -> None:
        if not self.covers(fingerprint_id, start, stop):
            self._spans[fingerprint_id].append(Span(start, stop))

    def covers(self, fingerprint_id: int, start: float, stop: float) -> bool:
        asked = Span(start, stop)
        spans: Iterable[Span] = self._spans.get(fingerprint_id, ())
        share = CROWDS.covered_share
        return any(s.overlap(asked) >= share * min(s.seconds, asked.seconds) for s in spans)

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
    while (crowd := verified.crowd()) >= CROWDS.least and len(verified) > before:
        before = len(verified)
        search(Effort(min(crowd, CROWDS.most)))
    return crowd < CROWDS.most
