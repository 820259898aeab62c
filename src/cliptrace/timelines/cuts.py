"""A cut as tracks of clips, and how pieces that may overlap are laid on those."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from cliptrace.core.alignment import Alignment
from cliptrace.core.intervals import Union
from cliptrace.core.match import Medium, Span
from cliptrace.core.records import Reference

RATES = 24000 / 1001, 24.0, 25.0, 30000 / 1001, 30.0, 48.0, 50.0, 60000 / 1001, 60.0
"""The frame rates that have a timecode."""
SOUND_RATE = 24.0
"""For a query without a picture."""
MIN_REST_S = 1.0
"""The ends of matches are inexact, so a shorter overlap or remainder is no clip of its own."""
MAX_TRACKS = 8
"""Of each medium. More references than this for one moment are of no use to an editor."""


@dataclass(frozen=True, slots=True)
class Clip:
    """A stretch of the query, and where it lies in a reference."""

    reference: Reference
    medium: Medium
    span: Span
    alignment: Alignment
    exact: bool = False
    """Whether close comparison placed it, and not just the search."""
    note: str = ""

    @property
    def source(self) -> Span:
        return Span(*map(self.alignment.to_reference, self.span))


class Master(NamedTuple):
    """A reference's file. An offline one has no frame rate or timecode."""

    path: str
    frame_rate: float = 0.0
    timecode: str = ""
    """Of its first frame."""


@dataclass(frozen=True, slots=True)
class Cut:
    """Each medium's first track is the cut. Its others hold further sources of the same moments."""

    query: str
    frame_rate: float
    tracks: dict[Medium, list[list[Clip]]]
    masters: dict[str, Master]
    """By the hash of the reference."""


def standard_rate(rate: float) -> float:
    """The lowest frame rate with a timecode that holds these frames most evenly."""

    def misfit(standard: float) -> float:
        return round(abs(1 - max(1, round(standard / rate)) * rate / standard), 4)

    return min(RATES, key=misfit) if rate else SOUND_RATE


def lay(clips: Iterable[Clip]) -> list[list[Clip]]:
    """Tracks for the clips of one medium. The longest goes first, and then the best master."""

    def merits(clip: Clip) -> tuple[float, ...]:
        master = clip.reference
        return clip.exact, round(clip.span.seconds), master.width * master.height, master.bit_rate

    tracks: list[list[Clip]] = [[] for _ in range(MAX_TRACKS)]
    taken = [Union() for _ in tracks]
    for clip in sorted(clips, key=merits, reverse=True):
        covered_s = taken[0].overlap(clip.span)
        grazed = covered_s < min(MIN_REST_S, clip.span.seconds / 2)
        for gap in taken[0].gaps(clip.span):
            if grazed or gap.seconds >= MIN_REST_S:
                taken[0].add(gap)
                tracks[0].append(replace(clip, span=gap))
        free = (n for n in range(1, MAX_TRACKS) if not taken[n].overlap(clip.span))
        if not grazed and (number := next(free, None)):
            taken[number].add(clip.span)
            tracks[number].append(clip)
    return [sorted(track, key=lambda clip: clip.span) for track in tracks if track]
