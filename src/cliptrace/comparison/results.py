"""What a close comparison reports. Importing this costs nothing."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from cliptrace.core.match import Media, Span

type Kind = Literal["same", "removed", "added", "replaced", "moved", "altered"]

JOB = "cliptrace.comparison.job:compare"
"""For a pool: `submit(JOB, path_a, path_b)` gives a `Comparison`, or raises `MediaError`."""


class Region(NamedTuple):
    """A rectangle of a picture, in shares of its width and height from the top left."""

    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True, slots=True)
class Change:
    """What became of a stretch of A in B. A side that lacks it has the point where it would be."""

    kind: Kind
    a_span: Span
    b_span: Span
    media: Media
    note: str = ""
    regions: tuple[Region, ...] = ()
    """Where B's picture is altered, if only parts of it are."""


@dataclass(frozen=True, slots=True)
class Figures:
    """One file's measures, for showing beside the other's. A medium that it lacks is ""."""

    path: str
    size: int
    """In bytes."""
    seconds: float
    picture: str = ""
    """Such as "1920x1080, 25 fps, h264"."""
    sound: str = ""
    """Such as "stereo, 48 kHz, aac"."""
    tracks: tuple[str, ...] = ()
    """Those besides the first picture and the first sound, such as "subtitles (eng)"."""
    damage: tuple[str, ...] = ()
    """What could not be read, in words."""


@dataclass(frozen=True, slots=True)
class Comparison:
    """How B differs from A.

    Each phrase of `only_a` is one thing that A has and B lacks, or in which A is truly better,
    such as "12.0 s of picture" or "colour". What cannot be decided counts as something that the
    file has. So B is spare beside A exactly when `only_b` is empty. If both are empty, either
    file stands in for the other.
    """

    changes: tuple[Change, ...]
    """In the order of B."""
    only_a: tuple[str, ...]
    only_b: tuple[str, ...]
    figures: tuple[Figures, Figures]
    """Of A and of B."""
    common: tuple[Region, Region] | None = None
    """The part of A's picture and of B's that both show, unless they simply cover each other."""
