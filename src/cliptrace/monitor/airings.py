"""Follow airings from their first sign to their end, so that each is told once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal

from cliptrace.core.match import Match, Span
from cliptrace.monitor.rivals import EDGE_S, HOLD_S, Claim, winners

SETTLE_S = 7.0
"""By this long after a copy, every track has been searched past it."""
MEMORY_S = 10.0
"""Claims are kept this long after their end, and longer while an airing needs them."""
ENDED_S = 300.0
"""An airing that has ended keeps other claims off its seconds for this much longer."""

type Change = Literal["start", "end", "cancel"]


@dataclass(slots=True, eq=False)
class Airing:
    number: int
    claim: Claim
    also: tuple[Claim, ...] = ()
    match: Match | None = None
    """As it was last told."""


class Airings:
    """The recent airings of one feed."""

    def __init__(self) -> None:
        self.gaps: list[Span] = [Span(-math.inf, 0.0)]
        """The recent stretches that were not seen."""
        self.told_s = 0.0
        """What ends before this has been told already."""
        self._running: list[Airing] = []
        self._ended: list[Claim] = []
        self._numbers = count(1)

    def update(
        self, claims: Sequence[Claim], now_s: float, *, final: bool = False
    ) -> Iterator[tuple[Change, Airing]]:
        """Take all claims that are still remembered. With `final`, every airing ends."""
        # Once a copy is forgotten, another place in a reference that loops may claim its seconds.
        best = [c for c in winners(claims) if c.covered_s(self._ended) <= c.span.seconds / 2]
        unclaimed = list(self._running)
        for same_reference in True, False:
            for claim in list(best):
                heirs = [a for a in unclaimed if _coincide(claim, a.claim, same_reference)]
                if heirs:
                    best.remove(claim)
                    unclaimed.remove(heirs[0])
                    heirs[0].claim = claim
        for claim in best:
            if claim.span.end > self.told_s and not any(
                _coincide(claim, c, True) for c in self._ended
            ):
                self._running.append(Airing(next(self._numbers), claim))
                yield "start", self._running[-1]
        for airing in list(self._running):
            claim = airing.claim
            if final or now_s > claim.span.end + min(claim.missing_s[1], HOLD_S) + SETTLE_S:
                self._running.remove(airing)
                if airing in unclaimed:
                    yield "cancel", airing
                    continue
                self._ended.append(claim)
                airing.also = tuple(c for c in claims if _coincide(c, claim, same_reference=False))
                yield "end", airing

    def forget(self, now_s: float) -> float:
        """Drop what is old. Returns the time before which no claim is needed any more."""
        before_s = min([now_s - MEMORY_S, *(airing.claim.span.start for airing in self._running)])
        self.told_s = max(self.told_s, before_s - ENDED_S)
        self._ended = [claim for claim in self._ended if claim.span.end >= before_s - ENDED_S]
        self.gaps = [gap for gap in self.gaps if gap.end >= before_s - ENDED_S]
        return before_s

    def flaws(self, claim: Claim) -> tuple[bool, bool]:
        """Whether an airing was cut short, and whether some of it could not be seen."""
        start_s, end_s = claim.span
        hidden = [
            any(gap.overlap(edge) > 0 for gap in self.gaps)
            for edge in (Span(start_s - EDGE_S, start_s), Span(end_s, end_s + EDGE_S))
        ]
        lacking = [
            h for h, missing_s in zip(hidden, claim.missing_s, strict=True) if missing_s > EDGE_S
        ]
        holed = any(gap.overlap(claim.span) > 0.1 for gap in self.gaps)
        return not all(lacking), holed or any(lacking)


def _coincide(new: Claim, old: Claim, same_reference: bool) -> bool:
    shorter_s = min(new.span.seconds, old.span.seconds)
    same = new.reference.id == old.reference.id
    return same == same_reference and new.span.overlap(old.span) > shorter_s / 2
