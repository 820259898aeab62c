"""Unrelated material, to go around a copy, behind it or over it."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from cliptrace import synthetic
from cliptrace.core.arrays import Bytes, Floats
from cliptrace.core.match import Medium
from cliptrace.media.encode import FPS, RATE
from cliptrace.media.excerpts import cut_frames, cut_sound

LEVEL = 10 ** (-24 / 20)
SILENT = 10 ** (-54 / 20)
# After this many pieces of the user's files, the rest is made up: they may be silent or cut short.
MAX_PIECES = 30


class Source(NamedTuple):
    """A file to cut from."""

    path: str
    media: tuple[Medium, ...]
    seconds: float


def choose(rng: Generator, sources: Sequence[Source]) -> Source:
    """Long files are likelier, but only by the root of their length."""
    weights = np.sqrt([source.seconds for source in sources])
    return sources[rng.choice(len(sources), p=weights / weights.sum())]


def loudness(sound: Floats) -> float:
    return float(np.sqrt(sound @ sound / max(1, len(sound))))


def levelled(sound: Floats, level: float = LEVEL) -> Floats:
    return sound * np.float32(level / max(loudness(sound), SILENT))


class Filler:
    """Cuts from the given files, or makes material up where none of them has the medium."""

    def __init__(
        self, rng: Generator, files: Sequence[Source] = (), voices: Sequence[Source] = ()
    ) -> None:
        self._rng = rng
        self._pictures = [source for source in files if "video" in source.media]
        self._sounds = [source for source in files if "audio" in source.media]
        self._voices = [source for source in voices if "audio" in source.media]

    def frames(self, count: int, size: tuple[int, int]) -> Iterator[Bytes]:
        # Frames are made on demand; their own generator keeps the order of demand from mattering.
        return self._frames(self._rng.spawn(1)[0], count, size)

    def sound(self, count: int) -> Floats:
        return self._samples(count, self._sounds, synthetic.music)

    def speech(self, count: int) -> Floats:
        return self._samples(count, self._voices, synthetic.speech)

    def _frames(self, rng: Generator, count: int, size: tuple[int, int]) -> Iterator[Bytes]:
        for _ in range(MAX_PIECES):
            if count and self._pictures:
                path, first = _place(rng, self._pictures, count, FPS)
                for frame in cut_frames(path, FPS, first, count, size):
                    count -= 1
                    yield frame
        if count:
            yield from synthetic.frames(_fresh_seed(rng), count / FPS, FPS, size)

    def _samples(
        self, count: int, sources: Sequence[Source], make_up: Callable[[int, float], Floats]
    ) -> Floats:
        pieces = []
        for _ in range(MAX_PIECES):
            if count and sources:
                path, first = _place(self._rng, sources, count, RATE)
                if loudness(piece := cut_sound(path, RATE, first, count)) > SILENT:
                    pieces.append(levelled(piece))
                    count -= len(piece)
        return np.concatenate([*pieces, levelled(make_up(_fresh_seed(self._rng), count / RATE))])


def _place(rng: Generator, sources: Sequence[Source], count: int, rate: int) -> tuple[str, int]:
    source = choose(rng, sources)
    return source.path, int(rng.random() * max(0, source.seconds * rate - count))


def _fresh_seed(rng: Generator) -> int:
    """Too large to be a seed with which someone made references."""
    return int(rng.integers(2**61, 2**62))
