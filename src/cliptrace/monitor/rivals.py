"""Decide what aired: a broadcast shows one spot at a time, but several references may match it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cliptrace.core.arrays import Array
from cliptrace.core.intervals import Union
from cliptrace.core.joining import chain
from cliptrace.core.match import MEDIA, Evidence, Hit, Medium, Span
from cliptrace.core.records import Reference

EDGE_S = 1.0
"""Ends this close together count as the same."""
HOLD_S = 30.0
"""A copy that is drowned out, or lost in a gap, may come back within this time."""
GAP_SLACK_S = 10.0
"""How wrong the length of a gap may be, where only the wall clock tells it."""
DRIFT_S = 2.5
"""Pieces this far out of step are of one airing: a slow scene fixes time no better."""
FAIR_FIT = 0.7
"""A longer claim must fit a whole spot's seconds this share as well to take them."""


@dataclass(frozen=True, slots=True)
class Claim:
    """A reference's claim to a stretch of the feed."""

    hit: Hit
    reference: Reference
    pieces: tuple[Hit, ...] = ()
    """The verified stretches that `hit` joins."""

    @property
    def span(self) -> Span:
        return self.hit.query_span

    @property
    def missing_s(self) -> tuple[float, float]:
        """The seconds of the reference before and after the match, less those that never match."""
        start, end = self.hit.reference_span
        ignored = Union(self.reference.ignored)
        head, tail = Span(0.0, start), Span(end, self.reference.seconds)
        return head.seconds - ignored.overlap(head), tail.seconds - ignored.overlap(tail)

    @property
    def whole(self) -> bool:
        return max(self.missing_s) <= EDGE_S

    @property
    def verified(self) -> Hit:
        """The hit, in only those media that match in all its pieces, or else in most of them."""
        spans = {medium: self._spans(medium) for medium in MEDIA if medium in self.hit.media}
        if len(spans) == 1 or all(len(own) == len(self.pieces) for own in spans.values()):
            return self.hit
        medium = max(spans, key=lambda medium: Union(spans[medium]).seconds)
        return replace(self.hit, media=medium, undecided=True)

    def unverified(self, searched: Collection[Medium]) -> tuple[tuple[Medium, Span], ...]:
        """The stretches of the reference that were not found, in each medium that was searched."""
        found = []
        for medium in (medium for medium in self.reference.media if medium in searched):
            blank = (piece.reference_span for piece in self.pieces if piece.undecided)
            known = Union([*self._spans(medium), *blank, *self.reference.ignored])
            gaps = known.gaps(Span(0.0, self.reference.seconds))
            found += [(medium, gap) for gap in gaps if gap.seconds > EDGE_S]
        return tuple(found)

    def _spans(self, medium: Medium) -> list[Span]:
        return [piece.reference_span for piece in self.pieces if medium in piece.media]

    def covered_s(self, others: Iterable[Claim]) -> float:
        """How many of its seconds the others claim, in all of its media."""
        return Union(o.span for o in others if _media(o) >= _media(self)).overlap(self.span)

    def within(self, other: Claim) -> bool:
        shared = max(0.0, self.span.overlap(other.span))
        return self.span.seconds - shared <= min(EDGE_S, self.span.seconds / 2)


def claims(
    hits: Sequence[Hit], references: Mapping[int, Reference], gaps: Sequence[Span]
) -> list[Claim]:
    """One claim per airing of each reference: pieces that lie on one line are joined."""
    joined = chain(hits, lambda a, b: _continues(a, b, references[a.reference].seconds, gaps))
    own = defaultdict(list)
    for hit in hits:
        own[hit.reference].append(hit)
    return [
        Claim(hit, references[hit.reference], tuple(_pieces(hit, own[hit.reference])))
        for hit in joined
    ]


def _pieces(whole: Hit, hits: Iterable[Hit]) -> Iterator[Hit]:
    """Joining keeps each piece's evidence."""
    return (hit for hit in hits if any(e in whole.evidence for e in hit.evidence))


def winners(contest: Sequence[Claim]) -> list[Claim]:
    """The claims that no others explain better."""
    standing = sorted(contest, key=lambda claim: claim.hit.score)
    for claim in list(standing):
        # A song that plays under several spots in a row is longer than each of them.
        covered_s = claim.covered_s(c for c in standing if c is not claim and c.whole)
        if not claim.whole and covered_s > max(claim.span.seconds - EDGE_S, claim.span.seconds / 2):
            standing.remove(claim)
    for claim in list(standing):
        if any(_beats(other, claim) for other in standing if other is not claim):
            standing.remove(claim)
    return sorted(standing, key=lambda claim: claim.span)


def _beats(claim: Claim, other: Claim) -> bool:
    shared = _media(claim) & _media(other)
    if not shared or not (other.within(claim) or claim.within(other)):
        return False
    if _outlasts(claim, other, shared):
        # A spot that merely uses part of a longer reference fits its own seconds far better.
        fair = _support(claim, shared, other.span) >= FAIR_FIT * _support(other, shared, other.span)
        return not other.whole or (fair and shared == _media(other))

    def merit(c: Claim) -> tuple[bool, int, float]:
        return c.whole, len(_media(c)), _support(c, shared, c.span)

    return not _outlasts(other, claim, shared) and merit(claim) >= merit(other)


def _outlasts(claim: Claim, other: Claim, media: set[str]) -> bool:
    """Whether it reaches further on real evidence: by chance, a match can overshoot a little."""
    inside = _support(claim, media, other.span)
    outside = _support(claim, media, claim.span) - inside
    return not claim.within(other) and outside > EDGE_S * inside / other.span.seconds


def _media(claim: Claim) -> set[str]:
    return set(claim.hit.media.split("+"))


def _support(claim: Claim, media: set[str], span: Span) -> float:
    """The evidence within a span, from the best track of each of these media."""
    total = 0.0
    for medium in media:
        own = [evidence for evidence in claim.hit.evidence if evidence.medium == medium]
        grid = np.arange(span.start, span.end, 0.02)
        total += 0.02 * np.max([_sampled(evidence, grid) for evidence in own], axis=0).sum()
    return total


def _sampled(evidence: Evidence, times: Array) -> Array:
    edges = np.linspace(*evidence.query_span, len(evidence.values) + 1)
    return np.pad(evidence.values, 1)[edges.searchsorted(times)]


def _continues(first: Hit, second: Hit, reference_s: float, gaps: Sequence[Span]) -> bool:
    between = Span(first.query_span.end, second.query_span.start)
    if between.seconds > HOLD_S:
        return False
    dropped = between.seconds > 0 and any(gap.overlap(between) > 0 for gap in gaps)
    slack_s = min(GAP_SLACK_S, reference_s / 2) if dropped else DRIFT_S
    apart_s = first.alignment.to_reference(between.end) - second.reference_span.start
    # A sender that stalled may go on from where it stopped. Both halves may reach into the gap.
    around = Span(min(between) - EDGE_S, max(between) + EDGE_S)
    paused_s = sum(gap.seconds for gap in gaps if gap.overlap(around) > 0 and gap.start > 0)
    return abs(apart_s) < slack_s or (paused_s > 0 and abs(apart_s - paused_s) < EDGE_S)
