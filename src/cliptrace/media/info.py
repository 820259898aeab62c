"""What is known about a file once it has been read, and the limits on it."""

from dataclasses import dataclass
from typing import NamedTuple

from cliptrace.match import Medium

MAX_PIXELS = 8192 * 8192
MAX_HOURS = 100
MAX_TRACKS = 64


class Track(NamedTuple):
    """One stream of a file; `number` counts the streams of its medium from 0."""

    medium: Medium
    number: int


@dataclass(frozen=True, slots=True)
class MediaInfo:
    """Measured while decoding, since headers are often wrong."""

    seconds: float
    media: tuple[Medium, ...]
    width: int = 0
    height: int = 0
    damage: tuple[str, ...] = ()
    """What could not be read, in words."""

    def joined(self, other: "MediaInfo") -> "MediaInfo":
        """What two readings of one file, perhaps of different media, found between them."""
        picture = self if self.width else other
        return MediaInfo(
            max(self.seconds, other.seconds),
            tuple(medium for medium in self.media if medium in other.media),
            picture.width,
            picture.height,
            tuple(dict.fromkeys(self.damage + other.damage)),
        )
