"""Join the pieces of a copy that windows, tracks or media found, and cut a copy into pieces."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from operator import attrgetter

from cliptrace.core.alignment import Alignment
from cliptrace.core.match import Evidence, Hit, Span


def join(*hits: Hit) -> Hit:
    """One hit from the first piece's start to the last one's end, with the best one's score."""
    first = min(hits, key=lambda hit: hit.query_span.start)
    last = max(hits, key=lambda hit: hit.query_span.end)
    return replace(
        max(hits, key=attrgetter("score")),
        query_span=Span(first.query_span.start, last.query_span.end),
        reference_span=Span(first.reference_span.start, last.reference_span.end),
        media=first.media if all(hit.media == first.media for hit in hits) else "audio+video",
        evidence=tuple(evidence for hit in hits for evidence in hit.evidence),
        undecided=all(hit.undecided for hit in hits),
    )


def chain(
    hits: Iterable[Hit],
    continues: Callable[[Hit, Hit], bool],
    score: Callable[[float, float], float] = max,
) -> list[Hit]:
    """In order of time, join each hit to the first of its reference that it continues."""
    chains: dict[int, list[Hit]] = {}
    for hit in sorted(hits, key=attrgetter("query_span")):
        own = chains.setdefault(hit.reference, [])
        for place, earlier in enumerate(own):
            if continues(earlier, hit):
                own[place] = replace(join(earlier, hit), score=score(earlier.score, hit.score))
                break
        else:
            own.append(hit)
    return [hit for own in chains.values() for hit in own]


def cut(hit: Hit, span: Span) -> Hit:
    """The hit over these seconds of the query, with their share of its score."""
    line = Alignment.through(hit.query_span, hit.reference_span)
    return replace(
        hit,
        query_span=span,
        reference_span=Span(max(0.0, line.to_reference(span.start)), line.to_reference(span.end)),
        score=min(hit.score, hit.score * span.seconds / hit.query_span.seconds),
        evidence=tuple(_within(hit.evidence, span)),
    )


def divide(both: Iterable[Hit], edge_s: float) -> tuple[Span, list[Hit]]:
    """The seconds that overlapping hits share, and what each has beyond them.

    No two media see a copy end at quite the same moment, so up to `edge_s` more count as shared.
    """
    hits = list(both)
    starts, ends = zip(*(hit.query_span for hit in hits), strict=True)
    start = min(starts) if max(starts) - min(starts) <= edge_s else max(starts)
    end = max(ends) if max(ends) - min(ends) <= edge_s else min(ends)
    rests = [
        cut(hit, rest)
        for hit in hits
        for rest in (Span(hit.query_span.start, start), Span(end, hit.query_span.end))
        if rest.seconds > 0
    ]
    return Span(start, end), rests


def _within(evidence: Iterable[Evidence], span: Span) -> Iterator[Evidence]:
    for whole in evidence:
        start, step = whole.query_span.start, whole.query_span.seconds / len(whole.values)
        first, stop = (min(len(whole.values), max(0, round((t - start) / step))) for t in span)
        if first < stop:
            kept = Span(start + first * step, start + stop * step)
            yield Evidence(whole.medium, kept, whole.values[first:stop])
