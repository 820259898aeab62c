"""Cut the never-match ranges of references out of the hits of any method."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from cliptrace.core.alignment import Alignment
from cliptrace.core.intervals import Union
from cliptrace.core.joining import cut
from cliptrace.core.match import Hit, Span

MIN_LEFTOVER_S = 2.0
"""The ends of a hit are not exact, so a shorter piece beside a range may be only its spill."""
GRAZE_S = 0.25
"""A hit that loses no more than this was found without the range, and keeps its score."""


def outside_ignored(hits: Iterable[Hit], ignored: Callable[[int], Sequence[Span]]) -> list[Hit]:
    """The parts of these hits that lie in no ignored range, each with its share of the score."""
    return [part for hit in hits for part in _parts(hit, ignored(hit.reference))]


def _parts(hit: Hit, ranges: Sequence[Span]) -> Iterator[Hit]:
    whole = hit.reference_span
    if not any(whole.start < span.end and span.start < whole.end for span in ranges):
        yield hit
        return
    for kept in Union(ranges).gaps(whole):
        grazed = kept.seconds > whole.seconds - GRAZE_S
        if grazed or kept.seconds >= MIN_LEFTOVER_S:
            query_span = Span(*map(Alignment.through(hit.query_span, whole).to_query, kept))
            part = replace(cut(hit, query_span), reference_span=kept, alternatives=())
            yield replace(part, score=hit.score) if grazed else part
