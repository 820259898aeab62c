"""How the papers' methods turn the hits of windows, features and media into one hit per copy."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import add
from typing import NamedTuple

from cliptrace.core.joining import chain, cut, divide, join
from cliptrace.core.match import MEDIA, Hit
from cliptrace.core.options import Options
from cliptrace.protocol import Detector, IndexReader, Method

MAX_GAP_S = 3.0
EDGE_S = 1.5
"""Sound and picture may see one copy begin or end this far apart: these methods' ends are rough."""
MAX_DRIFT_S = 1.5
"""Hits of one reference are of one copy if their offsets differ by no more than this."""


@dataclass(frozen=True, slots=True)
class Thresholds:
    """A method's least score under each profile."""

    nofa: float
    balanced: float

    def __call__(self, index: IndexReader, options: Options) -> float:
        return self.nofa if options.profile == "nofa" else self.balanced


class Pair(NamedTuple):
    """One copy, with its score in each medium: 0 where that medium did not find it."""

    hit: Hit
    audio: float
    video: float


def pooled(thresholds: Thresholds, *detectors: Detector) -> Method:
    """A method for one medium, in which the best of overlapping hits of a reference stands."""
    return Method(detectors, lambda hits, *_: best_per_reference(hits), thresholds)


def join_fragments(hits: Iterable[Hit], drift_s: float = MAX_DRIFT_S) -> list[Hit]:
    """Join the parts of a copy that lie in successive windows or pieces, and add their scores."""
    return chain(best_per_reference(hits), partial(_aligned, drift_s=drift_s), add)


def best_per_reference(hits: Iterable[Hit]) -> list[Hit]:
    return [hit for group in _by_reference(hits) for hit in best_per_place(group)]


def best_per_place(
    hits: Iterable[Hit], rank: Callable[[Hit], tuple[float, ...]] = lambda hit: (hit.score,)
) -> list[Hit]:
    """Drop each hit that shares most of the shorter query span with one of higher rank."""
    kept: list[Hit] = []
    for hit in sorted(hits, key=rank, reverse=True):
        span = hit.query_span
        others = (other.query_span for other in kept)
        if not any(2 * span.overlap(other) > min(span.seconds, other.seconds) for other in others):
            kept.append(hit)
    return kept


def pair_media(hits: Sequence[Hit]) -> Iterator[Pair]:
    """Unite sound and picture over the seconds in which they match on one alignment."""
    for group in _by_reference(hits):
        waiting = [h for m in MEDIA for h in best_per_place(_in(m, group))]
        while waiting:
            hit = waiting.pop(0)
            other = next((other for other in waiting if _complement(hit, other)), None)
            if other is None:
                yield Pair(hit, *((hit.score, 0.0) if hit.media == "audio" else (0.0, hit.score)))
                continue
            waiting.remove(other)
            sound, picture = (hit, other) if hit.media == "audio" else (other, hit)
            span, rests = divide((sound, picture), EDGE_S)
            waiting += rests
            both = replace(cut(join(sound, picture), span), edits=picture.edits)
            yield Pair(both, sound.score, picture.score)


def _in(medium: str, hits: Iterable[Hit]) -> list[Hit]:
    return [hit for hit in hits if hit.media == medium]


def _complement(a: Hit, b: Hit) -> bool:
    return a.media != b.media and a.query_span.overlap(b.query_span) > 0 and _aligned(a, b)


def _by_reference(hits: Iterable[Hit]) -> Iterable[list[Hit]]:
    groups = defaultdict(list)
    for hit in hits:
        groups[hit.reference].append(hit)
    return groups.values()


def _aligned(a: Hit, b: Hit, drift_s: float = MAX_DRIFT_S) -> bool:
    drift = a.alignment.apart(b.alignment, b.query_span.start)
    return abs(drift) <= drift_s and a.query_span.overlap(b.query_span) >= -MAX_GAP_S
