"""Read each file once, and keep on disk all that comparing needs."""

from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from cliptrace.comparison.picture.frames import Catcher, Frames, Sampler, Still
from cliptrace.comparison.sound.samples import NARROW_HZ, Samples
from cliptrace.core.pulse import PULSE
from cliptrace.core.records import MediaInfo
from cliptrace.media.closeup import CloseReader, Coding
from cliptrace.media.extras import Extra, read_extras
from cliptrace.media.info import Track
from cliptrace.media.picture import Picture

MAX_RATE = 48000
FRAMES_PER_STILL = 160
MIN_STILLS, MAX_STILLS = 5, 16
FIRST_PICTURE = Track("video", 0)
READING_SHARE = 0.9
"""Of all the work."""


@dataclass(slots=True)
class Sketch:
    path: str
    info: MediaInfo
    codings: dict[Track, Coding]
    frames: Frames | None
    stills: list[Still]
    """Each is likely to show what the other file's still at the same place does."""
    sounds: dict[Track, Samples]
    extras: list[Extra] = field(default_factory=list)

    @property
    def picture_coding(self) -> Coding:
        return self.codings[FIRST_PICTURE]


def sketch_both(stack: ExitStack, paths: tuple[str, str]) -> tuple[Sketch, Sketch]:
    """The shorter file is read first, since the longer one is likelier to hold its stills."""
    lengths, frame_rates, rates = [], [], [NARROW_HZ]
    for path in paths:
        PULSE.waited_s = 0.0
        with CloseReader(path) as header:
            lengths.append(header.stated_s)
            coding = header.codings.get(FIRST_PICTURE)
            frame_rates.append(coding.rate if coding else 0.0)
            rates += [int(c.rate) for t, c in header.codings.items() if t.medium == "audio"]
    rate = min(MAX_RATE, max(rates))
    counts = np.multiply(lengths, frame_rates)
    first = int(counts[1] < counts[0])
    wanted = int(np.clip(counts[first] / FRAMES_PER_STILL, MIN_STILLS, MAX_STILLS))
    middle = READING_SHARE * (lengths[first] + 1) / (sum(lengths) + 2)
    one = _sketch(stack, paths[first], rate, Sampler(wanted, counts[first]), (0, middle))
    frames = one.frames
    sought = [frames.thumbnails.read(n, n + 1)[0] for n, _ in one.stills] if frames else []
    other = _sketch(stack, paths[1 - first], rate, Catcher(sought), (middle, READING_SHARE))
    return (other, one) if first else (one, other)


def _sketch(
    stack: ExitStack, path: str, rate: int, keeper: Sampler | Catcher, shares: tuple[float, float]
) -> Sketch:
    frames, number = Frames(stack), 0
    sounds: dict[Track, Samples] = {}
    with CloseReader(path, rate=rate) as reader:
        extras = read_extras(path) if reader.may_have_extras else []
        for track, block in reader:
            PULSE.waited_s = 0.0
            if not isinstance(block, Picture):
                if track not in sounds:
                    sounds[track] = Samples(stack, rate)
                sounds[track].add(block)
            elif not track.number:
                planes = block.planes()
                keeper.offer(number, planes, frames.add(block, planes))
                if (number := number + 1) % 64:
                    continue
            PULSE.share = shares[0] + reader.share * (shares[1] - shares[0])
        PULSE.waited_s = None
        frames.finish()
        for samples in sounds.values():
            samples.finish()
        sounds = dict(sorted(sounds.items()))
        shown = frames if number else None
        return Sketch(path, reader.info, reader.codings, shown, keeper.stills, sounds, extras)
