"""What is true of a set of queries, and what a detector said about them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from cliptrace.core.match import Span
from cliptrace.core.options import Profile
from cliptrace.core.records import Outcome


class Copy(NamedTuple):
    """A true copy, or one that a detector reported."""

    query: str
    reference: str
    query_span: Span
    reference_span: Span
    score: float = 0.0
    weak: bool = False
    """Whether it is under the detector's own threshold."""


class Query(NamedTuple):
    """What is known of a query apart from its copies."""

    transform: str = ""
    seconds: float | None = None


@dataclass(frozen=True, slots=True)
class Truth:
    """Every copy in a set of queries."""

    copies: list[Copy]
    queries: dict[str, Query] = field(default_factory=dict)
    """Every query, with or without a copy. If empty, as in VSC2022, any query may be scored."""


@dataclass(frozen=True, slots=True)
class Run:
    """One detector's results, with what a TRECVID run file says about them."""

    results: list[Copy]
    processing_s: dict[str, float] = field(default_factory=dict)
    """The time spent on each query."""
    name: str = "cliptrace"
    profile: Profile = "nofa"
    system: str = ""
    cpu: str = ""
    memory: str = ""
    query_s: dict[str, float] = field(default_factory=dict)
    """The length of each query, for truth that does not give it."""

    @classmethod
    def from_outcomes(cls, outcomes: Iterable[Outcome], *, profile: Profile = "nofa") -> Self:
        """From `Index.search_each`. Search with `weak=True`, or no lower threshold can be tried."""
        searched = [outcome for outcome in outcomes if outcome.status == "searched"]
        results = [
            Copy(m.query, m.reference, m.query_span, m.reference_span, m.score, m.weak)
            for outcome in searched
            for m in outcome.matches
        ]
        processing_s = {outcome.path: outcome.seconds for outcome in searched}
        query_s = {outcome.path: outcome.info.seconds for outcome in searched if outcome.info}
        return cls(results, processing_s, profile=profile, query_s=query_s)
