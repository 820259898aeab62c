"""Make one hit of the pieces of a copy that windows, tracks or media found."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from operator import attrgetter

from cliptrace.core.match import Hit, Span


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
