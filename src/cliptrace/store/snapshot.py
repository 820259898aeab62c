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
from cliptrace.store.catalog import FINGERPRINTS, SEGMENTS, Catalog
from cliptrace.store.fingerprints import FingerprintFile, between
from cliptrace.store.kinds import recorded_model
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
        self._tracks: dict[Kind, dict[int, list[Fingerprint]]] = {}
        self._hidden: list[int] = []
        # No cache refers to the snapshot, so that its segments are let go as soon as it is.
        names, cached = self._names, lru_cache(CACHED_CHUNKS)
        self._file = file = cached(
            lambda i: FingerprintFile(catalog.folder / FINGERPRINTS / names[i])
        )
        self._chunk = cached(lambda kind, i, number: file(i).chunk(number, kind.dtype))
        self.lacking = lru_cache(None)(partial(_lacking, catalog))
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
        tracks = self._tracks[kind].get(reference, ())
        return tracks[track] if track < len(tracks) else None

    def without(self, reference: int) -> Self:
        """A view whose inverted files leave one reference out."""
        view = copy.copy(self)
        view._hidden = [p.id for tracks in self._tracks.values() for p in tracks.get(reference, ())]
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
            if self.catalog.query("SELECT 1 FROM prints WHERE id = ?", fingerprint_id):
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
        return [
            p for p in self.fingerprints(word_kind.kind).values() if p.id > self._covered[word_kind]
        ]

    def invert(self, word_kind: WordKind, fingerprints: Sequence[Fingerprint]) -> Segment:
        """Derive a segment from stored fingerprints."""
        kind = word_kind.kind
        span, context = round(WORDS_SPAN_S * kind.rate), round(WORDS_CONTEXT_S * kind.rate)
        bounds = np.cumsum([0, *(p.frames for p in fingerprints)])
        pieces = []
        for stored, base in zip(fingerprints, bounds, strict=False):
            for start in range(0, stored.frames, span):
                rows = self.rows(kind, stored.id, start, start + span + context)
                keys, frames, payload = word_kind.words(rows)
                own = frames < start + span
                positions = (frames[own] + base).astype(np.uint32)
                keys = keys[own].astype(np.uint32)
                pieces.append(Words(keys, positions, payload[own[: len(payload)]]))
        ids = np.array([p.id for p in fingerprints], np.int64)
        return build_segment(
            word_kind.key_bits, word_kind.payload_bytes, ids, bounds, lambda: pieces
        )

    def inverted_file(self, word_kind: WordKind, segments: Sequence[Segment]) -> InvertedFile:
        """A cluster overrides this, to spread the lookups over its workers."""
        return InvertedFile(segments, self.fingerprints(word_kind.kind))

    def _load_fingerprints(self, kind: Kind) -> None:
        model = recorded_model(self.catalog, kind)
        self._models[kind] = kind.shipped_model() if model is None else model
        sql = "SELECT id, ref, ticks, file FROM prints WHERE kind = ? ORDER BY id"
        rows = self.catalog.query(sql, kind.name)
        self._fingerprints[kind] = {row[0]: Fingerprint(*row[:3]) for row in rows}
        self._names.update((row[0], row[3]) for row in rows)
        tracks = self._tracks[kind] = {}
        for stored in self._fingerprints[kind].values():
            own = tracks.setdefault(stored.reference, [])
            self._places[stored.id] = stored.reference, len(own)
            own.append(stored)

    def _map_segments(self, word_kind: WordKind) -> None:
        sql = (
            "SELECT file, last_print FROM segments WHERE lexicon = ? AND version = ? "
            "ORDER BY last_print"
        )
        for name, last_fingerprint in self.catalog.query(sql, word_kind.name, word_kind.version):
            try:
                self.segments[word_kind][name] = open_segment(self.catalog.folder / SEGMENTS / name)
            except FileNotFoundError as error:
                raise _missing(error) from error
            self._covered[word_kind] = last_fingerprint


def _lacking(catalog: Catalog, kind: Kind, methods: tuple[str, ...]) -> list[int]:
    """The references with this kind's medium that were added with none of these methods."""
    sql = (
        "SELECT id FROM refs WHERE instr(media, ?) AND id NOT IN "
        "(SELECT ref FROM ref_methods WHERE method IN (SELECT value FROM json_each(?)))"
    )
    return [ref for (ref,) in catalog.query(sql, kind.medium, json.dumps(methods))]


def _missing(error: FileNotFoundError) -> DamageError:
    return DamageError(error.filename, "is missing")
