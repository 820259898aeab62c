"""The making of one query, as a worker process does it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from cliptrace.core.arrays import Bytes
from cliptrace.core.errors import MediaError
from cliptrace.core.match import Span
from cliptrace.evaluation.records import Copy
from cliptrace.evaluation.simulation.draft import Draft, Size, even
from cliptrace.evaluation.simulation.filler import SILENT, Filler, Source, levelled, loudness
from cliptrace.evaluation.simulation.transforms import TRANSFORMS, media_of
from cliptrace.media.encode import FPS, RATE, write_media
from cliptrace.media.excerpts import cut_frames, cut_sound, shown_size

SIDE = 480
SAMPLES_PER_FRAME = RATE // FPS


class SilentError(MediaError):
    """The chosen stretch has nothing that could be found."""


class ShortError(MediaError):
    """The file ends before the chosen stretch does, whatever its header says."""


@dataclass(frozen=True, slots=True)
class QuerySpec:
    """One query. Lengths count frames, so that sound, picture and truth agree exactly."""

    target: Path
    transforms: tuple[str, ...]
    seed: tuple[int, ...]
    length: int
    first: int | None = None
    """Where the copy starts in the reference; None for unrelated material in its place."""
    lead: int = 0
    tail: int = 0
    side: int = SIDE
    """The picture's longer side, at most."""
    filler: tuple[Source, ...] = ()
    voices: tuple[Source, ...] = ()


def render(reference: str, spec: QuerySpec) -> tuple[float, Copy | None]:
    """Write the query. Returns its length and the copy in it."""
    media = media_of(spec.transforms)
    rng = np.random.default_rng(spec.seed)
    filler = Filler(rng.spawn(1)[0], spec.filler, spec.voices)
    size = _size(reference, spec.side) if "video" in media else (2, 2)
    draft = Draft(rng, filler, (spec.lead + spec.length + spec.tail) / FPS, size)
    if "audio" in media:
        lead, length, tail = (n * SAMPLES_PER_FRAME for n in (spec.lead, spec.length, spec.tail))
        if spec.first is None:
            sound = filler.sound(length)
        else:
            sound = cut_sound(reference, RATE, spec.first * SAMPLES_PER_FRAME, length)
            if len(sound) < length:
                raise ShortError(reference, "its sound ends early")
            if loudness(sound) < SILENT and "video" not in media:
                raise SilentError(reference, "the stretch that was drawn is silent")
        draft.sound = np.concatenate([filler.sound(lead), levelled(sound), filler.sound(tail)])
    if "video" in media:
        frames = (
            filler.frames(spec.length, size)
            if spec.first is None
            else _frames(reference, spec.first, spec.length, size)
        )
        before, after = (filler.frames(count, size) for count in (spec.lead, spec.tail))
        draft.frames = chain(before, frames, after)
    for name in spec.transforms:
        for step in TRANSFORMS[name].steps:
            step(draft)
    write_media(
        spec.target,
        sound=draft.sound / np.abs(draft.sound).max(initial=1) if "audio" in media else None,
        frames=draft.frames if "video" in media else None,
        crf=draft.crf,
        preset="superfast",
    )
    if spec.first is None:
        return draft.seconds, None
    here = Span(*(n / FPS / draft.speed for n in (spec.lead, spec.lead + spec.length)))
    there = Span(spec.first / FPS, (spec.first + spec.length) / FPS)
    return draft.seconds, Copy(spec.target.stem, reference, here, there)


def _size(reference: str, side: int) -> Size:
    width, height = shown_size(reference)
    if not width:
        raise MediaError(reference, "its picture cannot be decoded")
    scale = min(1, side / max(width, height))
    return even(max(16, width * scale)), even(max(16, height * scale))


def _frames(reference: str, first: int, count: int, size: Size) -> Iterator[Bytes]:
    for frame in cut_frames(reference, FPS, first, count, size):
        count -= 1
        yield frame
    if count:
        raise ShortError(reference, "its picture ends early")
