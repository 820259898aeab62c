"""What is known about a file: as it was read, as it is indexed, and what became of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from cliptrace.core.intervals import Union
from cliptrace.core.match import Match, Medium, Span

type Status = Literal["added", "known", "unchanged", "searched", "skipped", "failed"]
type KindKey = tuple[str, int]
"""The name and version of a kind of fingerprint."""
INCOMPLETE = "incomplete: more references share some of it than the method can list"
BRIEF_S = 3.0
"""A search may miss copies of a shorter file: it takes 2 s just to reach the threshold."""


@dataclass(frozen=True, slots=True)
class MediaInfo:
    """Measured while decoding, since headers are often wrong."""

    seconds: float
    media: tuple[Medium, ...]
    width: int = 0
    height: int = 0
    damage: tuple[str, ...] = ()
    """What could not be read, in words."""

    def joined(self, other: MediaInfo) -> MediaInfo:
        """What two readings of one file, perhaps of different media, found between them."""
        picture = self if self.width else other
        return MediaInfo(
            max(self.seconds, other.seconds),
            tuple(medium for medium in self.media if medium in other.media),
            picture.width,
            picture.height,
            tuple(dict.fromkeys(self.damage + other.damage)),
        )


@dataclass(frozen=True, slots=True)
class Reference:
    """One indexed content. Its paths are only labels."""

    id: int
    sha256: str
    paths: tuple[str, ...]
    size: int
    seconds: float
    media: tuple[Medium, ...]
    width: int
    height: int
    damage: tuple[str, ...]
    methods: tuple[str, ...]
    tags: dict[str, str] = field(hash=False)
    ignored: tuple[Span, ...]
    """Parts that never match, such as a licensed song."""

    @property
    def path(self) -> str:
        """The name that matches are reported under."""
        return self.paths[0]

    @property
    def bit_rate(self) -> float:
        return 8 * self.size / self.seconds if self.seconds else 0.0


class Recalled(NamedTuple):
    """One reference's matches among the others, found from its stored fingerprints."""

    reference: Reference
    activity: Mapping[Medium, Union]
    """The seconds that are neither black nor silent, for each medium that has any."""
    matches: tuple[Match, ...]
    incomplete: str = ""
    digest: str = ""
    """Of its fingerprints, if it is under `BRIEF_S`. A lossless copy has the same."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of one input.

    `known` is content that the index already held; `unchanged`, a file that was not even read.
    """

    path: str
    status: Status
    reason: str = ""
    """Why it was skipped or failed."""
    info: MediaInfo | None = None
    reference: Reference | None = None
    matches: tuple[Match, ...] = ()
    seconds: float = 0.0
    """How long the search of this file took."""
    incomplete: str = ""
    """Why there may be more matches than these, if a limit was met."""

    @property
    def caveats(self) -> tuple[str, ...]:
        """What of the file could not be read, and whether matches may be missing."""
        return *(self.info.damage if self.info else ()), *filter(None, [self.incomplete])
