"""What a monitor tells. Times are seconds since it began to read, gaps included."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from cliptrace.core.match import Match, Medium, Span
from cliptrace.files.formats import Record, match_record


@dataclass(frozen=True, slots=True)
class _Report:
    airing: int
    """Counts from 1. Every `Start` is followed by one `End` or `Cancel` with its number."""
    match: Match
    position: float
    """How far the source had been read."""
    zero: datetime | None
    """The clock time of second 0, if known."""

    def record(self) -> Record:
        return {
            "event": type(self).__name__.lower(),
            "airing": self.airing,
            **match_record(self.match),
            **_clock_times(self.zero, self.match.query_span),
            "position": round(self.position, 3),
        }


class Start(_Report):
    """A copy has begun. `match` is the best reading so far."""


class Cancel(_Report):
    """What began was no airing of its own after all, such as a part of a longer spot."""


@dataclass(frozen=True, slots=True)
class End(_Report):
    """The final word on an airing. It may name another version than its `Start` did."""

    cut_short: bool
    """The start or the end of the reference did not air."""
    interrupted: bool
    """Some of it fell into a gap, or before or after what was read."""
    also: tuple[str, ...]
    """Other references that match the same seconds."""
    missing: tuple[tuple[Medium, Span], ...] = ()
    """The seconds of the reference that were not found in this airing, by medium."""

    @property
    def whole(self) -> bool:
        return not self.missing

    def record(self) -> Record:
        marks = {"cut_short": self.cut_short, "interrupted": self.interrupted, "also": self.also}
        missing = [
            {"media": medium, "ref_start": round(start, 3), "ref_end": round(end, 3)}
            for medium, (start, end) in self.missing
        ]
        return {**_Report.record(self), **marks, "whole": self.whole, "missing": missing}


@dataclass(frozen=True, slots=True)
class Gap:
    """Media that was lost. `span` is empty after a drop that cost nothing."""

    source: str
    span: Span
    cause: str
    zero: datetime | None

    def record(self) -> Record:
        return {
            "event": "gap",
            "query_id": self.source,
            "query_start": round(self.span.start, 3),
            "query_end": round(self.span.end, 3),
            **_clock_times(self.zero, self.span),
            "seconds": round(self.span.seconds, 3),
            "cause": self.cause,
        }


@dataclass(frozen=True, slots=True)
class Total:
    """The airings of one reference."""

    reference: str
    reference_hash: str
    tags: dict[str, str]
    airings: int = 0
    seconds: float = 0.0
    cut_short: int = 0
    interrupted: int = 0

    def plus(self, end: End) -> Total:
        return Total(
            end.match.reference,
            self.reference_hash,
            end.match.tags,
            self.airings + 1,
            self.seconds + end.match.query_span.seconds,
            self.cut_short + end.cut_short,
            self.interrupted + end.interrupted,
        )

    def record(self) -> Record:
        return {
            "ref_id": self.reference,
            "airings": self.airings,
            "seconds": round(self.seconds, 3),
            "cut_short": self.cut_short,
            "interrupted": self.interrupted,
            "ref_sha256": self.reference_hash,
            "tags": self.tags,
        }


@dataclass(frozen=True, slots=True)
class Summary:
    """The last event of a run."""

    source: str
    seconds: float
    zero: datetime | None
    gaps: int
    gap_seconds: float
    totals: tuple[Total, ...]
    incomplete: bool = False
    """Whether more references matched at one moment than a search can list."""

    @property
    def airings(self) -> int:
        return sum(total.airings for total in self.totals)

    def record(self) -> Record:
        return {
            "event": "summary",
            "query_id": self.source,
            **_clock_times(self.zero, Span(0, self.seconds)),
            "seconds": round(self.seconds, 3),
            "gaps": self.gaps,
            "gap_seconds": round(self.gap_seconds, 3),
            "airings": self.airings,
            "references": [total.record() for total in self.totals],
            "incomplete": self.incomplete,
        }


Event = Start | End | Cancel | Gap | Summary


def _clock_times(zero: datetime | None, span: Span) -> Record:
    def at(seconds: float) -> str | None:
        return (zero + timedelta(0, seconds)).isoformat("T", "milliseconds") if zero else None

    return {"clock_start": at(span.start), "clock_end": at(span.end)}
