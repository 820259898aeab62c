"""A consistent, read-only view of an index: the `IndexReader` that methods search."""

import copy
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Self

import numpy as np

from cliptrace.core.arrays import Rows
from cliptrace.core.errors import DamageError, StoreError
from cliptrace.core.match import Span
from cliptrace.files.durable import StaleError
from cliptrace.matching.inverted import InvertedFile
from cliptrace.matching.segment import Segment, Words, build_segment
from cliptrace.protocol import Fingerprint, Kind, Model, WordKind
from cliptrace.store.catalog import Catalog
from cliptrace.store.fingerprints import FingerprintFile, between
from cliptrace.store.inventory import lacking
from cliptrace.store.kinds import recorded_model, word_settings_of
from cliptrace.store.schema import FINGERPRINTS, SEGMENTS
from cliptrace.store.segments import open_segment

CACHED_CHUNKS = 1024
WORDS_SPAN_S, WORDS_CONTEXT_S = 600, 4


class Snapshot:
    """What the index held at one moment, for some kinds and kinds of word.

    Fingerprints that no segment covers yet, after an interrupted or a running `add`, are
    inverted in memory, so a committed reference is always found.
    """

    def __init__(
        self, catalog: Catalog, kinds: Iterable[Kind], word_kinds: Iterable[WordKind] = ()
    ) -> None:
        self.catalog = catalog
        self.segments: dict[WordKind, dict[str, Segment]] = defaultdict(dict)
        """Segments by file name, oldest first."""
        self._fingerprints: dict[Kind, dict[int, Fingerprint]] = {}
        self._names: dict[int, str] = {}
        self._covered: dict[WordKind, int] = defaultdict(int)
        self._inverted: dict[WordKind, InvertedFile] = {}
        self._models: dict[Kind, Model] = {}
        self._places: dict[int, tuple[int, int]] = {}
        """By fingerprint: its reference, and which of that one's tracks it is of."""
        self._tracks: dict[Kind, dict[int, dict[int, Fingerprint]]] = {}
        """By reference, then by track."""
        self._hidden: list[int] = []
        # No cache refers to the snapshot, so that its segments are let go as soon as it is.
        names, cached = self._names, lru_cache(CACHED_CHUNKS)
        self._file = file = cached(
            lambda i: FingerprintFile(catalog.folder / FINGERPRINTS / names[i])
        )
        self._chunk = cached(lambda kind, i, number: file(i).chunk(number, kind.dtype))
        self.lacking = lru_cache(None)(partial(lacking, catalog))
        # Writers delete files only after a commit, which waits for this transaction.
        with catalog.transaction():
            catalog.check()
            self.methods = catalog.methods()
            self._hours: float = catalog.hours()
            self._ignored = {
                ref: [Span(*span) for span in json.loads(spans)]
                for ref, spans in catalog.query(
                    "SELECT id, ignored FROM refs WHERE ignored != '[]'"
                )
            }
            for kind in kinds:
                self._load_fingerprints(kind)
            for word_kind in word_kinds:
                self._map_segments(word_kind)

    def fingerprints(self, kind: Kind) -> Mapping[int, Fingerprint]:
        return self._fingerprints[kind]

    def sibling(self, fingerprint_id: int, kind: Kind) -> Fingerprint | None:
        reference, track = self._places[fingerprint_id]
        return self._tracks[kind].get(reference, {}).get(track)

    def without(self, reference: int) -> Self:
        """A view whose inverted files leave one reference out."""
        view = copy.copy(self)
        own = (tracks.get(reference, {}) for tracks in self._tracks.values())
        view._hidden = [stored.id for tracks in own for stored in tracks.values()]
        return view

    def model(self, kind: Kind) -> Model:
        return self._models[kind]

    def hours(self) -> float:
        return self._hours

    def ignored(self, reference: int) -> Sequence[Span]:
        return self._ignored.get(reference, ())

    def rows(
        self, kind: Kind, fingerprint_id: int, start: int = 0, stop: int | None = None
    ) -> Rows:
        try:
            return self._rows(kind, fingerprint_id, start, stop)
        except StaleError:  # opened anew, the file proves to be either unchanged or removed
            return self._rows(kind, fingerprint_id, start, stop)

    def _rows(self, kind: Kind, fingerprint_id: int, start: int, stop: int | None) -> Rows:
        try:
            file = self._file(fingerprint_id)
            stop = file.chunks * file.chunk_frames if stop is None else stop
            chunks = [
                self._chunk(kind, fingerprint_id, number) for number in file.holding(start, stop)
            ]
        except FileNotFoundError as error:
            if self.catalog.query("SELECT 1 FROM fingerprints WHERE id = ?", fingerprint_id):
                raise _missing(error) from error
            chunks = []  # removed since the snapshot was taken
        except PermissionError as error:
            raise StoreError(f"cannot read {error.filename}: {error.strerror}") from error
        return between(chunks, kind, start, stop or 0)

    def inverted(self, word_kind: WordKind) -> InvertedFile:
        if word_kind not in self._inverted:
            segments = list(self.segments[word_kind].values())
            if pending := self.pending(word_kind):
                segments.append(self.invert(word_kind, pending))
            self._inverted[word_kind] = self.inverted_file(word_kind, segments)
        inverted = self._inverted[word_kind]
        return inverted.without(self._hidden) if self._hidden else inverted

    def pending(self, word_kind: WordKind) -> list[Fingerprint]:
        """The fingerprints that no segment covers."""
        covered = self._covered[word_kind]
        return [f for f in self.fingerprints(word_kind.kind).values() if f.id > covered]

    def invert(self, word_kind: WordKind, fingerprints: Sequence[Fingerprint]) -> Segment:
        """Derive a segment from stored fingerprints."""
        kind = word_kind.kind
        span, context = round(WORDS_SPAN_S * kind.rate), round(WORDS_CONTEXT_S * kind.rate)
        bounds = np.cumsum([0, *(f.frames for f in fingerprints)])
        pieces = []
        for stored, base in zip(fingerprints, bounds, strict=False):
            for start in range(0, stored.frames, span):
                rows = self.rows(kind, stored.id, start, start + span + context)
                keys, frames, payload = word_kind.words(rows)
                own = frames < start + span
                positions = (frames[own] + base).astype(np.uint32)
                keys = keys[own].astype(np.uint32)
                pieces.append(Words(keys, positions, payload[own[: len(payload)]]))
        ids = np.array([f.id for f in fingerprints], np.int64)
        return build_segment(
            word_kind.key_bits, word_kind.payload_bytes, ids, bounds, lambda: pieces
        )

    def inverted_file(self, word_kind: WordKind, segments: Sequence[Segment]) -> InvertedFile:
        """A cluster overrides this, to spread the lookups over its workers."""
        return InvertedFile(segments, self.fingerprints(word_kind.kind))

    def _load_fingerprints(self, kind: Kind) -> None:
        model = recorded_model(self.catalog, kind)
        self._models[kind] = kind.shipped_model() if model is None else model
        sql = (
            "SELECT id, ref, frames, file, track FROM fingerprints WHERE kind = ? AND version = ? "
            "ORDER BY id"
        )
        self._fingerprints[kind], self._tracks[kind] = {}, {}
        for number, reference, frames, name, track in self.catalog.query(sql, *kind.key):
            stored = self._fingerprints[kind][number] = Fingerprint(number, reference, frames)
            self._tracks[kind].setdefault(reference, {})[track] = stored
            self._names[number], self._places[number] = name, (reference, track)

    def _map_segments(self, word_kind: WordKind) -> None:
        """Those of another version or other settings are passed over, as if they were not there."""
        sql = (
            "SELECT file, last_fingerprint FROM segments "
            "WHERE word_kind = ? AND version = ? AND settings = ? ORDER BY last_fingerprint"
        )
        identity = word_kind.name, word_kind.version, word_settings_of(word_kind)
        for name, last_fingerprint in self.catalog.query(sql, *identity):
            try:
                self.segments[word_kind][name] = open_segment(self.catalog.folder / SEGMENTS / name)
            except FileNotFoundError as error:
                raise _missing(error) from error
            self._covered[word_kind] = last_fingerprint


def _missing(error: FileNotFoundError) -> DamageError:
    return DamageError(error.filename, "is missing")
