"""The contract between detection methods and the store, which do not import each other."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from cliptrace.arrays import Array, Rows
from cliptrace.match import Hit, Medium, Span
from cliptrace.matching.inverted import InvertedFile
from cliptrace.matching.segment import Words
from cliptrace.options import Options

Model: TypeAlias = Mapping[str, Array]
"""Learned arrays, such as codebooks. An index keeps the one that made its fingerprints."""


class Extractor(Protocol):
    """Turns one track into fingerprint rows. Blocks are samples at 8 kHz, or `Picture`s."""

    def push(self, block: Any) -> Iterable[Rows]: ...

    def finish(self) -> Iterable[Rows]: ...


class Scanner(Protocol):
    """Searches one track of a query, block by block."""

    capped: bool
    """Whether so many references matched at one moment that some may have been left out."""

    def push(self, block: Any) -> None: ...

    def finish(self) -> list[Hit]:
        """All hits, those under the threshold included."""


class DivisibleScanner(Scanner, Protocol):
    """Can search one part of a track, or join what scanners of consecutive parts found."""

    def findings(self) -> Any:
        """In place of `finish`, what another process needs to go on. It can be pickled."""

    def extend(self, findings: Any, from_s: float) -> None:
        """Take the findings of the next part, whose time 0 is at this moment."""


@dataclass(frozen=True, eq=False)
class Kind:
    """A kind of fingerprint: timed rows, stored for every track of its medium."""

    name: str
    version: int
    medium: Medium
    dtype: np.dtype[np.void]
    """Packed and little-endian, with a field `tick` of type `<u4`."""
    rate: float
    """Ticks per second."""
    extractor: Callable[[Model], Extractor]
    parameters: Mapping[str, float | str] = field(default_factory=dict)
    """Recorded in the index, which refuses to mix fingerprints made with different ones."""
    shipped_model: Callable[[], Model] = dict


@dataclass(frozen=True, eq=False)
class Lexicon:
    """An inverted file, derived from one kind of fingerprint and rebuilt when `version` changes."""

    name: str
    version: int
    kind: Kind
    key_bits: int
    """At most 24."""
    words: Callable[[Rows], Words]
    """A word may depend on the rows from its own tick to 4 s later."""
    payload_bytes: int = 0
    """0, 2, 4 or 8."""


class Print(NamedTuple):
    """One kind of fingerprint of one track of one reference."""

    id: int
    reference: int
    ticks: int


class Library(Protocol):
    """The index as it stood when a search began."""

    def prints(self, kind: Kind) -> Mapping[int, Print]:
        """By id, in order of id."""

    def rows(self, kind: Kind, print_id: int, start: int = 0, stop: int | None = None) -> Rows:
        """The rows with start <= tick < stop. Treat them as read-only."""

    def inverted(self, lexicon: Lexicon) -> InvertedFile: ...

    def model(self, kind: Kind) -> Model: ...

    def hours(self) -> float:
        """The length of all references together."""

    def ignored(self, reference: int) -> Sequence[Span]:
        """The parts of a reference that must never match."""


@dataclass(frozen=True, eq=False)
class Detector:
    """Finds copies in one medium."""

    kinds: tuple[Kind, ...]
    lexicons: tuple[Lexicon, ...]
    scanner: Callable[[Library, Options], Scanner]

    @property
    def medium(self) -> Medium:
        return self.kinds[0].medium


@dataclass(frozen=True, eq=False)
class Method:
    """What users select with `--method`."""

    detectors: tuple[Detector, ...]
    fuse: Callable[[Sequence[Hit], Library, Options], list[Hit]]
    """The hits of all tracks and detectors, to one hit per copy."""
    threshold: Callable[[Library, Options], float]
    divisible: bool = False
    """Whether a long file may be read in parts. Its scanners are then `DivisibleScanner`s."""
    picture_rate: float = 0
    """If set, it looks at pictures only on the ticks of this clock."""

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return tuple(dict.fromkeys(kind for d in self.detectors for kind in d.kinds))

    @property
    def lexicons(self) -> tuple[Lexicon, ...]:
        return tuple(dict.fromkeys(lexicon for d in self.detectors for lexicon in d.lexicons))
