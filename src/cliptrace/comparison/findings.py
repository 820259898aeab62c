"""What comparing one track of each file yields, before it is put into rows."""

from dataclasses import dataclass, field
from typing import NamedTuple

from cliptrace.comparison.results import Region
from cliptrace.core.alignment import Alignment
from cliptrace.core.intervals import Union
from cliptrace.core.match import Span


class Piece(NamedTuple):
    """A stretch that both files have."""

    a: Span
    b: Span

    @property
    def swapped(self) -> Piece:
        return Piece(self.b, self.a)

    def to_a(self, time_s: float) -> float:
        return float(Alignment.through(self.b, self.a).to_reference(time_s))

    def part(self, b: Span) -> Piece:
        return Piece(Span(self.to_a(b.start), self.to_a(b.end)), b)


class Mark(NamedTuple):
    """Where in B a shared stretch is altered, and how."""

    span: Span
    note: str
    region: Region | None = None


@dataclass(slots=True)
class Assets:
    """What A has that B lacks, and the reverse."""

    a: list[str] = field(default_factory=list)
    b: list[str] = field(default_factory=list)

    def __getitem__(self, side: int) -> list[str]:
        return self.b if side else self.a

    def both(self, phrase: str) -> None:
        self.a.append(phrase)
        self.b.append(phrase)

    def extend(self, other: Assets, suffix: str = "") -> None:
        self.a += [phrase + suffix for phrase in other.a]
        self.b += [phrase + suffix for phrase in other.b]


@dataclass(slots=True)
class Findings:
    pieces: list[Piece]
    """In the order of B, where they never overlap."""
    seconds: tuple[float, float]
    """The lengths of the two tracks."""
    blank: tuple[Union, Union]
    """Where each is black or silent."""
    slack_s: float
    """A shorter stretch that only one has is rounding."""
    edge_s: float
    """The same at the start and the end, where codecs pad."""
    marks: list[Mark] = field(default_factory=list)
    assets: Assets = field(default_factory=Assets)

    @property
    def shared_s(self) -> float:
        return sum(piece.b.seconds for piece in self.pieces)

    def mark_all(self, note: str) -> None:
        self.marks.append(Mark(Span(0.0, self.seconds[1]), note))
