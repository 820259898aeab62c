"""What a search reports. Importing this costs nothing."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cliptrace.core.alignment import Alignment

Medium = Literal["audio", "video"]
MEDIA: tuple[Medium, ...] = "audio", "video"
type Media = Literal["audio", "video", "audio+video"]
type Point = tuple[float, float]


class Span(NamedTuple):
    """A range of seconds, as a player shows them."""

    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def overlap(self, other: Span) -> float:
        """Seconds in common; negative for a gap."""
        return min(self.end, other.end) - max(self.start, other.start)

    def shifted(self, seconds: float) -> Span:
        return Span(self.start + seconds, self.end + seconds)

    def cover(self, other: Span) -> Span:
        """The shortest span that holds both."""
        return Span(min(self.start, other.start), max(self.end, other.end))


@dataclass(frozen=True, slots=True)
class Edits:
    """What was done to a copy. None means that it was not measured."""

    speed: float | None = None
    """Seconds of the reference played per second of the query. None for a still picture."""
    pitch: float | None = None
    """Frequency in the query divided by frequency in the reference."""
    mirrored: bool | None = None
    rotation: float | None = None
    """Degrees clockwise, after any mirroring."""
    corners: tuple[Point, ...] | None = None
    """Where the reference's corners lie in the query, clockwise from its top left.

    (0, 0) is the query's top left and (1, 1) its bottom right; a crop puts them outside.
    """


@dataclass(frozen=True, slots=True)
class Evidence:
    """How strongly one medium supports a match, in even steps across `query_span`."""

    medium: Medium
    query_span: Span
    values: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class Hit:
    """A copy as a method sees it: the reference is still a number in the index."""

    reference: int
    query_span: Span
    reference_span: Span
    score: float
    media: Media
    edits: Edits = Edits()
    evidence: tuple[Evidence, ...] = ()
    alternatives: tuple[float, ...] = ()
    """Shifts of `reference_span` that fit about as well, because the reference repeats itself."""
    undecided: bool = False
    """Whether the other medium neither matches nor differs here, as when both files are silent."""

    @property
    def alignment(self) -> Alignment:
        """In seconds, pivoting on the middles of both spans."""
        middles = sum(self.query_span) / 2, sum(self.reference_span) / 2
        return Alignment(*middles, self.edits.speed or 1.0)


@dataclass(frozen=True, slots=True)
class Match:
    """One occurrence of a reference in a query."""

    query: str
    reference: str
    query_span: Span
    reference_span: Span
    score: float
    media: Media
    edits: Edits = Edits()
    differs: Medium | None = None
    """A medium that both files have but that does not match: `audio` for a dub."""
    weak: bool = False
    """Whether the score is under the threshold."""
    reference_hash: str = ""
    tags: dict[str, str] = field(default_factory=dict, hash=False)
    evidence: tuple[Evidence, ...] = field(default=(), repr=False)
