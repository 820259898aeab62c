"""A consistent, read-only view of an index: the `Library` that methods search."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial

import numpy as np

from cliptrace.arrays import Rows
from cliptrace.errors import DamageError, StoreError
from cliptrace.match import Span
from cliptrace.matching.inverted import InvertedFile
from cliptrace.matching.segment import Segment, Words, build_segment
from cliptrace.protocol import Kind, Lexicon, Model, Print
from cliptrace.store.catalog import PRINTS, SEGMENTS, Catalog
from cliptrace.store.files import StaleError
from cliptrace.store.kinds import recorded_model
from cliptrace.store.prints import PrintFile, between
from cliptrace.store.segments import open_segment

CACHED_CHUNKS = 1024
WORDS_SPAN_S, WORDS_CONTEXT_S = 600, 4


class Snapshot:
    """What the index held at one moment, for some kinds and lexicons.

    Fingerprints that no segment covers yet, after an interrupted or a running `add`, are
    inverted in memory, so a committed reference is always found.
    """

    def __init__(
        self, catalog: Catalog, kinds: Iterable[Kind], lexicons: Iterable[Lexicon] = ()
    ) -> None:
        self.catalog = catalog
        self.segments: dict[Lexicon, dict[str, Segment]] = defaultdict(dict)
        """Segments by file name, oldest first."""
        self._prints: dict[Kind, dict[int, Print]] = {}
        self._names: dict[int, str] = {}
        self._covered: dict[Lexicon, int] = defaultdict(int)
        self._inverted: dict[Lexicon, InvertedFile] = {}
        self._models: dict[Kind, Model] = {}
        # No cache refers to the snapshot, so that its segments are let go as soon as it is.
        names, cached = self._names, lru_cache(CACHED_CHUNKS)
        self._file = file = cached(lambda i: PrintFile(catalog.folder / PRINTS / names[i]))
        self._chunk = cached(lambda kind, i, number: file(i).chunk(number, kind.dtype))
        self.lacking = lru_cache(None)(partial(_lacking, catalog))
        # Writers delete files only after a commit, which waits for this transaction.
        with catalog.transaction():
            catalog.check()
            self.methods = catalog.methods()
            self._hours: float = catalog.query("SELECT total(seconds) / 3600 FROM refs")[0][0]
            self._ignored = {
                ref: [Span(*span) for span in json.loads(spans)]
                for ref, spans in catalog.query(
                    "SELECT id, ignored FROM refs WHERE ignored != '[]'"
                )
            }
            for kind in kinds:
                self._load_prints(kind)
            for lexicon in lexicons:
                self._map_segments(lexicon)

    def prints(self, kind: Kind) -> Mapping[int, Print]:
        return self._prints[kind]

    def model(self, kind: Kind) -> Model:
        return self._models[kind]

    def hours(self) -> float:
        return self._hours

    def ignored(self, reference: int) -> Sequence[Span]:
        return self._ignored.get(reference, ())

    def rows(self, kind: Kind, print_id: int, start: int = 0, stop: int | None = None) -> Rows:
        try:
            return self._rows(kind, print_id, start, stop)
        except StaleError:  # opened anew, the file proves to be either unchanged or removed
            return self._rows(kind, print_id, start, stop)

    def _rows(self, kind: Kind, print_id: int, start: int, stop: int | None) -> Rows:
        try:
            file = self._file(print_id)
            stop = file.chunks * file.chunk_ticks if stop is None else stop
            chunks = [self._chunk(kind, print_id, number) for number in file.holding(start, stop)]
        except FileNotFoundError as error:
            if self.catalog.query("SELECT 1 FROM prints WHERE id = ?", print_id):
                raise _missing(error) from error
            chunks = []  # removed since the snapshot was taken
        except PermissionError as error:
            raise StoreError(f"cannot read {error.filename}: {error.strerror}") from error
        return between(chunks, kind, start, stop or 0)

    def inverted(self, lexicon: Lexicon) -> InvertedFile:
        if lexicon not in self._inverted:
            segments = list(self.segments[lexicon].values())
            if pending := self.pending(lexicon):
                segments.append(self.invert(lexicon, pending))
            self._inverted[lexicon] = self._inverted_file(lexicon, segments)
        return self._inverted[lexicon]

    def pending(self, lexicon: Lexicon) -> list[Print]:
        """The fingerprints that no segment covers."""
        return [p for p in self.prints(lexicon.kind).values() if p.id > self._covered[lexicon]]

    def invert(self, lexicon: Lexicon, prints: Sequence[Print]) -> Segment:
        """Derive a segment from stored fingerprints."""
        kind = lexicon.kind
        span, context = round(WORDS_SPAN_S * kind.rate), round(WORDS_CONTEXT_S * kind.rate)
        bounds = np.cumsum([0, *(p.ticks for p in prints)])
        pieces = []
        for stored, base in zip(prints, bounds, strict=False):
            for start in range(0, stored.ticks, span):
                rows = self.rows(kind, stored.id, start, start + span + context)
                keys, ticks, payload = lexicon.words(rows)
                own = ticks < start + span
                positions = (ticks[own] + base).astype(np.uint32)
                keys = keys[own].astype(np.uint32)
                pieces.append(Words(keys, positions, payload[own[: len(payload)]]))
        ids = np.array([p.id for p in prints], np.int64)
        return build_segment(lexicon.key_bits, lexicon.payload_bytes, ids, bounds, lambda: pieces)

    def _inverted_file(self, lexicon: Lexicon, segments: Sequence[Segment]) -> InvertedFile:
        return InvertedFile(segments, self.prints(lexicon.kind))

    def _load_prints(self, kind: Kind) -> None:
        model = recorded_model(self.catalog, kind)
        self._models[kind] = kind.shipped_model() if model is None else model
        sql = "SELECT id, ref, ticks, file FROM prints WHERE kind = ? ORDER BY id"
        rows = self.catalog.query(sql, kind.name)
        self._prints[kind] = {row[0]: Print(*row[:3]) for row in rows}
        self._names.update((row[0], row[3]) for row in rows)

    def _map_segments(self, lexicon: Lexicon) -> None:
        sql = (
            "SELECT file, last_print FROM segments WHERE lexicon = ? AND version = ? "
            "ORDER BY last_print"
        )
        for name, last_print in self.catalog.query(sql, lexicon.name, lexicon.version):
            try:
                self.segments[lexicon][name] = open_segment(self.catalog.folder / SEGMENTS / name)
            except FileNotFoundError as error:
                raise _missing(error) from error
            self._covered[lexicon] = last_print


def _lacking(catalog: Catalog, kind: Kind, methods: tuple[str, ...]) -> list[int]:
    """The references with this kind's medium that were added with none of these methods."""
    sql = (
        "SELECT id FROM refs WHERE instr(media, ?) AND id NOT IN "
        "(SELECT ref FROM ref_methods WHERE method IN (SELECT value FROM json_each(?)))"
    )
    return [ref for (ref,) in catalog.query(sql, kind.medium, json.dumps(methods))]


def _missing(error: FileNotFoundError) -> DamageError:
    return DamageError(error.filename, "is missing")
