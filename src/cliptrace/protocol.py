"""The contract between detection methods and the store, which do not import each other."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from cliptrace.core.arrays import Array, Rows
from cliptrace.core.intervals import Union
from cliptrace.core.match import Hit, Medium, Span
from cliptrace.core.options import Options
from cliptrace.core.records import KindKey, Reference
from cliptrace.matching.crowds import Effort
from cliptrace.matching.inverted import InvertedFile
from cliptrace.matching.proposals import Proposal
from cliptrace.matching.segment import Words

type Model = Mapping[str, Array]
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


class WatchfulScanner(Protocol):
    activity: Union
    """The seconds of the track so far that are neither black nor silent."""


class DivisibleScanner(Scanner, Protocol):
    """Can search one part of a track, or join what scanners of consecutive parts found."""

    def findings(self) -> Any:
        """In place of `finish`, what another process needs to go on. It can be pickled."""

    def extend(self, findings: Any, from_s: float) -> None:
        """Take the findings of the next part, whose time 0 is at this moment."""


class LiveScanner(Scanner, WatchfulScanner, Protocol):
    """Searches in short steps, and tells what it has found so far."""

    index: IndexReader
    """May be replaced by a newer snapshot between blocks."""
    searched_s: float
    """The end of the last window searched."""

    def hits(self) -> list[Hit]:
        """The copies so far, those still going on included."""

    def forget(self, before_s: float) -> None:
        """Drop the copies that ended before a moment."""


class StoredScanner(WatchfulScanner, Protocol):
    """Searches one track of a reference by its stored fingerprints."""

    capped: bool

    def run(self) -> list[Hit]: ...


@dataclass(frozen=True, eq=False)
class Kind:
    """A kind of fingerprint: timed rows, stored for every track of its medium.

    Any change to what its rows hold needs a new `version`.
    """

    name: str
    version: int
    medium: Medium
    dtype: np.dtype[np.void]
    """Packed and little-endian, with a field `frame` of type `<u4`."""
    rate: float
    """Frames per second."""
    extractor: Callable[[Model], Extractor]
    settings: Mapping[str, object] = field(default_factory=dict)
    """All the numbers that shape its rows. An index records them, and refuses other values."""
    shipped_model: Callable[[], Model] = dict
    optional: bool = False
    """Whether methods can search a reference that lacks it. Users may have deleted their media,
    so every kind that a method gains must be optional."""

    @property
    def key(self) -> KindKey:
        return self.name, self.version


@dataclass(frozen=True, eq=False)
class WordKind:
    """An inverted file. It is derived from one kind of fingerprint, and again if it changes."""

    name: str
    version: int
    kind: Kind
    key_bits: int
    """At most 24."""
    words: Callable[[Rows], Words]
    """A word may depend on the rows from its own frame to 4 s later."""
    payload_bytes: int = 0
    """0, 2, 4 or 8."""
    settings: Mapping[str, object] = field(default_factory=dict)
    """All the numbers that shape its words. Any other change to them needs a new `version`."""


class Fingerprint(NamedTuple):
    """One kind of fingerprint of one track of one reference."""

    id: int
    reference: int
    frames: int


class IndexReader(Protocol):
    """The index as it stood when a search began."""

    def fingerprints(self, kind: Kind) -> Mapping[int, Fingerprint]:
        """By id, in order of id."""

    def sibling(self, fingerprint_id: int, kind: Kind) -> Fingerprint | None:
        """The fingerprint of this kind that was made from the same track, if there is one."""

    def rows(
        self, kind: Kind, fingerprint_id: int, start: int = 0, stop: int | None = None
    ) -> Rows:
        """The rows with start <= frame < stop. Treat them as read-only."""

    def inverted(self, word_kind: WordKind) -> InvertedFile: ...

    def model(self, kind: Kind) -> Model: ...

    def hours(self) -> float:
        """The length of all references together."""

    def ignored(self, reference: int) -> Sequence[Span]:
        """The parts of a reference that must never match."""


class Proposer[Query, Guess](ABC):
    """Suggests alignments for one window of a query, which its medium's verifier then tests."""

    word_kinds: ClassVar[tuple[WordKind, ...]] = ()
    """The inverted files that it reads. Indexes derive them from their stored fingerprints."""
    failures: float
    """How many of its proposals may fail before the rest are dropped."""

    @abstractmethod
    def __init__(self, query: Query, index: IndexReader) -> None: ...

    @abstractmethod
    def propose(self, effort: Effort) -> Iterable[Proposal[Guess]]:
        """The likeliest first. It is asked again with more effort if the window meets a crowd."""


@dataclass(frozen=True, eq=False)
class Detector:
    """Finds copies in one medium."""

    kinds: tuple[Kind, ...]
    """The first is not optional."""
    word_kinds: tuple[WordKind, ...]
    scanner: Callable[[IndexReader, Options], Scanner]
    live: Callable[[IndexReader], LiveScanner] | None = None
    recall: Callable[[IndexReader, Fingerprint, Reference], StoredScanner] | None = None
    """Takes a fingerprint of the first of `kinds`."""
    activity: Callable[[IndexReader, int, Span], Union] | None = None
    """The seconds within a span in which a reference is not blank. If it is set, the scanners are
    `WatchfulScanner`s."""

    @property
    def medium(self) -> Medium:
        return self.kinds[0].medium


@dataclass(frozen=True, eq=False)
class Method:
    """What users select with `--method`."""

    detectors: tuple[Detector, ...]
    fuse: Callable[[Sequence[Hit], IndexReader, Options], list[Hit]]
    """The hits of all tracks and detectors, to one hit per copy."""
    threshold: Callable[[IndexReader, Options], float]
    divisible: bool = False
    """Whether a long file may be read in parts. Its scanners are then `DivisibleScanner`s."""
    picture_rate: float = 0
    """If set, it looks at pictures only on the frames of this clock."""

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return tuple(dict.fromkeys(kind for d in self.detectors for kind in d.kinds))

    @property
    def word_kinds(self) -> tuple[WordKind, ...]:
        return tuple(dict.fromkeys(word_kind for d in self.detectors for word_kind in d.word_kinds))
