"""Where both files are black, or both silent, that medium neither matches nor differs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from cliptrace.core.intervals import Union
from cliptrace.core.joining import chain
from cliptrace.core.match import Hit, Medium, Span
from cliptrace.matching.settings import TRACKING

OTHER: dict[str, Medium] = {"audio": "video", "video": "audio"}


def bridged(
    hits: Iterable[Hit],
    query: Mapping[Medium, Union],
    reference: Callable[[Medium, int, Span], Union],
) -> list[Hit]:
    """Mark the hits whose other medium is blank, and join them to their neighbours in both media.

    `query` and `reference` give the seconds that are not blank.
    """

    def is_blank(hit: Hit) -> bool:
        medium, slack_s = OTHER.get(hit.media), min(TRACKING.edge_s, hit.query_span.seconds / 2)
        return (
            medium is not None
            and medium in query
            and query[medium].overlap(hit.query_span) <= slack_s
            and reference(medium, hit.reference, hit.reference_span).seconds <= slack_s
        )

    kept: list[Hit] = []
    joinable: list[Hit] = []
    for hit in hits:
        if is_blank(hit):
            joinable.append(replace(hit, undecided=True))
        else:
            (kept if hit.media in OTHER else joinable).append(hit)
    return [*kept, *chain(joinable, _continues)]


def _continues(first: Hit, second: Hit) -> bool:
    """Only the pieces into which fusion cut one hit meet exactly."""
    meet = first.query_span.end == second.query_span.start
    apart_s = first.reference_span.end - second.reference_span.start
    return meet and abs(apart_s) <= TRACKING.edge_s
