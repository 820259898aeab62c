"""A query in the making, which transforms change step by step."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from cliptrace.core.arrays import Array, Floats
from cliptrace.evaluation.simulation.filler import Filler
from cliptrace.media.encode import FPS, RATE
from cliptrace.media.filters import filter_sound

type Size = tuple[int, int]


@dataclass(slots=True)
class Draft:
    """Sound is held whole. Frames are a stream that is computed as the file is written."""

    rng: Generator
    filler: Filler
    seconds: float
    size: Size
    sound: Floats = field(default_factory=lambda: np.zeros(0, np.float32))
    frames: Iterator[Array] = field(default_factory=lambda: iter(()))
    speed: float = 1.0
    crf: int = 27

    def between(self, low: float, high: float) -> float:
        return self.rng.uniform(low, high)

    def factor(self, low: float, high: float) -> float:
        """A ratio between `low` and `high`, or its inverse."""
        return self.between(low, high) ** self.one_of((-1, 1))

    def one_of[T](self, choices: Sequence[T]) -> T:
        return choices[int(self.rng.integers(len(choices)))]

    def scaled(self, across: float, down: float | None = None) -> Size:
        """A share of the present size, in the even numbers that encoders want."""
        return even(self.size[0] * across), even(self.size[1] * (down or across))

    def other_frames(self, size: Size) -> Iterator[Array]:
        return self.filler.frames(round(self.seconds * FPS) + 1, size)

    def each_frame(self, change: Callable[[Array, float], Array], size: Size | None = None) -> None:
        """Replace each frame by change(frame, seconds), which must leave its argument as it is."""
        self.frames = (change(frame, number / FPS) for number, frame in enumerate(self.frames))
        self.size = size or self.size

    def filter(self, *filters: str) -> None:
        self.sound = filter_sound(self.sound, RATE, *filters)

    def retime(self, speed: float, *, keep_pitch: bool) -> None:
        """Play sound and picture faster, so that they stay together."""
        speed = round(speed * RATE) / RATE
        self.speed *= speed
        self.seconds /= speed
        self.frames = _resampled(self.frames, speed)
        if len(self.sound):
            self.sound = (stretch if keep_pitch else resample)(self.sound, speed)


type Step = Callable[[Draft], None]


def even(pixels: float) -> int:
    return max(2, round(pixels / 2) * 2)


def resample(sound: Floats, speed: float) -> Floats:
    """Faster and higher, like a tape. The speed is rounded to a multiple of 1 / RATE."""
    return filter_sound(sound, RATE, f"asetrate={round(RATE * speed)}")


def stretch(sound: Floats, speed: float) -> Floats:
    """Faster at the same pitch."""
    # The filter swallows its last window, so it gets silence to swallow.
    stretched = filter_sound(np.pad(sound, (0, RATE)), RATE, f"atempo={speed}")
    return stretched[: round(len(sound) / speed)]


def _resampled(frames: Iterator[Array], speed: float) -> Iterator[Array]:
    """Each new frame is the one that was on screen at its middle."""
    made = 0
    for number, frame in enumerate(frames):
        while (made + 0.5) * speed < number + 1:
            made += 1
            yield frame
