"""Find the stretches of one file that many others match, so that each is dealt with once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from cliptrace.core.alignment import Alignment
from cliptrace.core.intervals import Union
from cliptrace.core.match import Match, Media, Span


class Sighting(NamedTuple):
    """A match as one of its files sees it."""

    other: str
    """The hash of the other file."""
    here: Span
    there: Span
    media: Media

    @classmethod
    def of(cls, match: Match) -> Sighting:
        return cls(match.reference_hash, match.query_span, match.reference_span, match.media)

    def within(self, span: Span) -> Sighting:
        here = Span(max(self.here.start, span.start), min(self.here.end, span.end))
        there = Span(*map(Alignment.through(self.here, self.there).to_reference, here))
        return self._replace(here=here, there=there)


def crowded(
    sightings: Sequence[Sighting], least_files: int, known: Iterable[Span] = ()
) -> Iterator[tuple[Span, list[Sighting]]]:
    """Each stretch that so many files share, this one included, with the sightings inside it.

    The most shared comes first. It reaches as far as half of its files do, so that an intro and
    the recap after it stay apart. `known` stretches are passed over.
    """
    spans: dict[str, Union] = defaultdict(Union)
    for sighting in sightings:
        spans[sighting.other].add(sighting.here)
    if len(spans) + 1 < least_files:
        return
    steps = _counts(span for own in spans.values() for span in own)
    taken = Union(known)
    free = [not taken.overlap(span) > span.seconds / 2 for span, _ in steps]
    for peak in sorted(range(len(steps)), key=lambda place: -steps[place][1]):
        if (count := steps[peak][1]) + 1 < least_files:
            return
        if not free[peak]:
            continue
        first = last = peak
        while first > 0 and free[first - 1] and 2 * steps[first - 1][1] > count:
            first -= 1
        while last + 1 < len(steps) and free[last + 1] and 2 * steps[last + 1][1] > count:
            last += 1
        free[first : last + 1] = [False] * (last + 1 - first)
        stretch = steps[first][0].cover(steps[last][0])
        yield stretch, [s.within(stretch) for s in sightings if s.here.overlap(stretch) > 0]


def _counts(spans: Iterable[Span]) -> list[tuple[Span, int]]:
    """Consecutive stretches, and how many of the spans cover each."""
    edges = sorted(edge for span in spans for edge in ((span.start, 1), (span.end, -1)))
    changes = {time: sum(c for _, c in same) for time, same in groupby(edges, lambda e: e[0])}
    times = list(changes)
    return list(
        zip(map(Span, times, times[1:], strict=False), accumulate(changes.values()), strict=False)
    )
