"""Join the hits of different tracks and media over the seconds in which they are one copy."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter
from statistics import fmean

from cliptrace.core.joining import cut, divide, join
from cliptrace.core.match import Hit, Span
from cliptrace.matching.settings import TRACKING
from cliptrace.methods.default.audio.settings import SCORING
from cliptrace.methods.default.settings import FUSION

_SCORE = attrgetter("score")


@dataclass(frozen=True, slots=True)
class Fusion:
    """A second medium adds what it scores above `chance`. `sure` is the threshold."""

    chance: float
    sure: float
    recurs: Callable[[Hit, float], bool]
    """Whether the reference shows a hit's pictures again so many seconds later."""

    def __call__(self, hits: Iterable[Hit]) -> list[Hit]:
        """A hit is in both media where both match on one alignment, and splits where one stops."""
        by_reference: dict[int, list[Hit]] = defaultdict(list)
        for hit in sorted(hits, key=_SCORE, reverse=True):
            self._add_track(by_reference[hit.reference], hit)
        return [row for own in by_reference.values() for row in self._rows(own)]

    def _add_track(self, kept: list[Hit], hit: Hit) -> None:
        """Another track of the query with the same copy can only make it longer."""
        for place, other in enumerate(kept):
            if other.media == hit.media and _overlap(other, hit):
                apart = _apart(other, hit)
                if abs(apart) < FUSION.sync_s or _fits_too(hit, apart):
                    if hit.score >= self.sure:
                        kept[place] = join(other, _moved(hit, apart))
                    return
        kept.append(hit)

    def _rows(self, waiting: list[Hit]) -> Iterator[Hit]:
        while waiting:
            hit = waiting.pop(0)
            for other in waiting:
                if other.media == hit.media or not _overlap(hit, other):
                    continue
                if not (aligned := self._aligned(hit, other)):
                    # A still picture fits at many places, and the sound's may not have been tried.
                    if other.edits.speed is None:
                        hit = replace(hit, undecided=True)
                    continue
                span, rests = divide((_drowned(*aligned), aligned[1]), TRACKING.edge_s)
                splits = any(rest.media == hit.media for rest in rests)
                if splits and other.score < self.sure <= hit.score and span.seconds < FUSION.weak_s:
                    hit = replace(hit, undecided=True)
                    continue
                waiting.remove(other)
                waiting += [self._part(h, rest) for h in (hit, other) for rest in _of(h, rests)]
                waiting.sort(key=_SCORE, reverse=True)
                hit = self._both(*aligned, span)
                break
            yield hit

    def _aligned(self, a: Hit, b: Hit) -> tuple[Hit, Hit] | None:
        """Sound and picture on one alignment, if both have been verified on it."""
        sound, picture = sorted((a, b), key=attrgetter("media"))
        apart = _apart(sound, picture)
        if abs(apart) < FUSION.sync_s:
            return sound, picture
        if _fits_too(sound, -apart):
            return _moved(sound, -apart), picture
        if _fits_too(picture, apart) or self.recurs(cut(picture, _shared(a, b)), apart):
            return sound, _moved(picture, apart)
        return None

    def _both(self, sound: Hit, picture: Hit, span: Span) -> Hit:
        parts = self._part(sound, span), self._part(picture, span)
        weaker, stronger = sorted(parts, key=_SCORE)
        return replace(
            parts[0] if sound.score >= self.sure else stronger,  # sound fixes time more exactly
            score=stronger.score + max(0.0, weaker.score - self.chance),
            media="audio+video",
            edits=replace(picture.edits, speed=sound.edits.speed, pitch=sound.edits.pitch),
            evidence=(*parts[0].evidence, *parts[1].evidence),
            undecided=False,
        )

    def _part(self, hit: Hit, span: Span) -> Hit:
        """Its seconds were verified as those of the whole were, so a sure hit's part stays sure."""
        part = cut(hit, span)
        return replace(part, score=max(part.score, min(hit.score, self.sure)), undecided=False)


def _drowned(sound: Hit, picture: Hit) -> Hit:
    """Faint sound drops out at the ends of a copy too, which says nothing either way."""
    support = [value for evidence in sound.evidence for value in evidence.values if value]
    clarity = max(0.0, fmean(support or [1.0]) / SCORING.holes.clear)
    most_s = min(FUSION.drowned_s, sound.query_span.seconds / 2)
    span, outer = sound.query_span, sound.query_span.cover(picture.query_span)
    start, end = (
        far if (gap := abs(far - own)) <= most_s and gap * clarity**2 < TRACKING.hole_s else own
        for own, far in zip(span, outer, strict=True)
    )
    return cut(sound, Span(start, end))


def _of(hit: Hit, rests: Iterable[Hit]) -> list[Span]:
    return [rest.query_span for rest in rests if rest.media == hit.media]


def _shared(a: Hit, b: Hit) -> Span:
    starts, ends = zip(a.query_span, b.query_span, strict=True)
    return Span(max(starts), min(ends))


def _overlap(a: Hit, b: Hit) -> bool:
    shorter = min(a.query_span.seconds, b.query_span.seconds)
    return _shared(a, b).seconds >= min(shorter * FUSION.overlap_share, FUSION.overlap_s)


def _apart(a: Hit, b: Hit) -> float:
    """How much later in the reference `a` is, in the middle of their shared seconds."""
    return a.alignment.apart(b.alignment, sum(_shared(a, b)) / 2)


def _fits_too(hit: Hit, shift: float) -> bool:
    return any(abs(alternative - shift) < FUSION.sync_s for alternative in hit.alternatives)


def _moved(hit: Hit, shift: float) -> Hit:
    return replace(hit, reference_span=hit.reference_span.shifted(shift), alternatives=())
