"""Changes to an index.

Every change takes three steps: write and sync new files in a private folder; move them in and
commit the catalog; delete the files that it no longer names. A crash leaves at most unnamed
files, which the next writer sweeps up.
"""

import json
import os
import shutil
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from filelock import FileLock, Timeout

from cliptrace.errors import StoreError
from cliptrace.media.info import MediaInfo
from cliptrace.store.catalog import INCOMING, LOCK, PRINTS, SEGMENTS, Catalog, Reference
from cliptrace.store.files import move_in


class NewPrint(NamedTuple):
    """A finished fingerprint file in a writer's private folder."""

    kind: str
    version: int
    ticks: int
    path: Path


@dataclass(frozen=True, slots=True)
class NewReference:
    """A file as it was read. `info` is None when its content was known and nothing was decoded."""

    path: str
    stamp: str
    sha256: str
    size: int
    methods: tuple[str, ...]
    info: MediaInfo | None = None
    prints: tuple[NewPrint, ...] = ()


class Writer:
    """One of possibly several writers. They extract side by side and take turns to commit."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.incoming = catalog.folder / INCOMING / uuid.uuid4().hex
        self._turn = FileLock(catalog.folder / LOCK)
        self._alive = FileLock(self.incoming / LOCK, thread_local=False)

    def __enter__(self) -> Self:
        with self.turn():
            self.incoming.mkdir(parents=True)
            self._alive.acquire()
            self._sweep()
        return self

    def __exit__(self, *_: object) -> None:
        self._alive.release()
        shutil.rmtree(self.incoming, ignore_errors=True)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Exclude other writers. Readers are not held up."""
        with writing(self.catalog.folder), self._turn:
            yield

    def add(self, new: NewReference, *, replace: bool = False) -> Reference | None:
        """Commit a file. Returns None if its content, thought known, was removed meanwhile."""
        catalog = self.catalog
        with self.turn():
            with catalog.transaction(write=True):
                known = catalog.by_hash(new.sha256)
                if known is not None:
                    ref = known.id
                elif new.info is not None:
                    ref = self._insert(new, new.info)
                else:
                    return None
                self._insert_prints(ref, new.prints)
                for method in new.methods:
                    catalog.query("INSERT OR IGNORE INTO ref_methods VALUES (?, ?)", ref, method)
                self._label(ref, new, known.paths if known else ())
                sql = "SELECT ref FROM paths WHERE path = ? AND ref != ?"
                others = catalog.query(sql, os.fsencode(new.path), ref) if replace else []
                dropped = self._unlabel([(other, new.path) for (other,) in others])
            self._delete_prints(dropped)
            return catalog.references([ref])[0]

    def remove(self, labels: Collection[tuple[int, str]]) -> None:
        """Drop (reference, path) labels, and every reference that is left without one."""
        with self.turn():
            with self.catalog.transaction(write=True):
                dropped = self._unlabel(labels)
            self._delete_prints(dropped)

    def swap_segments(
        self, old: Collection[str], new: Path | None, lexicon: str, version: int, last_print: int
    ) -> None:
        """Replace segments by a finished file, or by nothing."""
        folder = self.catalog.folder / SEGMENTS
        with self.turn():
            with self.catalog.transaction(write=True):
                for name in old:
                    self.catalog.query("DELETE FROM segments WHERE file = ?", name)
                if new is not None:
                    move_in([new], folder)
                    values = new.name, lexicon, version, last_print
                    self.catalog.query("INSERT INTO segments VALUES (?, ?, ?, ?)", *values)
            _delete([folder / name for name in old])

    def drop_segments(self) -> None:
        """Forget all inverted files; they are derived again from the fingerprints."""
        with self.turn():
            self.catalog.query("DELETE FROM segments")
            self._sweep()

    def _insert(self, new: NewReference, info: MediaInfo) -> int:
        rows = self.catalog.query(
            "INSERT INTO refs (sha256, size, seconds, media, width, height, damage) "
            "VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id",
            *(new.sha256, new.size, info.seconds, "+".join(info.media)),
            *(info.width, info.height, json.dumps(info.damage)),
        )
        return int(rows[0][0])

    def _insert_prints(self, ref: int, prints: Sequence[NewPrint]) -> None:
        held = {k for (k,) in self.catalog.query("SELECT kind FROM prints WHERE ref = ?", ref)}
        fresh = [new for new in prints if new.kind not in held]
        if fresh:
            move_in([new.path for new in fresh], self.catalog.folder / PRINTS)
        for new in fresh:
            sql = "INSERT INTO prints (ref, kind, version, ticks, file) VALUES (?, ?, ?, ?, ?)"
            self.catalog.query(sql, ref, new.kind, new.version, new.ticks, new.path.name)

    def _label(self, ref: int, new: NewReference, old_paths: Sequence[str]) -> None:
        sql = "INSERT INTO paths VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET stamp = excluded.stamp"
        self.catalog.query(sql, os.fsencode(new.path), ref, new.stamp)
        if new.path in old_paths:
            return
        # A path that has gone may be on an offline disk. It stays, behind those that exist.
        for path in old_paths:
            if not os.path.exists(path):  # noqa: PTH110 - never raises
                sql = "DELETE FROM paths WHERE path = ? AND ref = ? RETURNING *"
                row = self.catalog.query(sql, os.fsencode(path), ref)[0]
                self.catalog.query("INSERT INTO paths VALUES (?, ?, ?)", *row)

    def _unlabel(self, labels: Collection[tuple[int, str]]) -> list[str]:
        """Returns the fingerprint files to delete after the commit."""
        dropped = []
        for ref, path in labels:
            sql = "DELETE FROM paths WHERE ref = ? AND path = ?"
            self.catalog.query(sql, ref, os.fsencode(path))
            if not self.catalog.query("SELECT 1 FROM paths WHERE ref = ?", ref):
                dropped += self.catalog.query("SELECT file FROM prints WHERE ref = ?", ref)
                self.catalog.query("DELETE FROM refs WHERE id = ?", ref)
        return [name for (name,) in dropped]

    def _delete_prints(self, names: Sequence[str]) -> None:
        _delete([self.catalog.folder / PRINTS / name for name in names])

    def _sweep(self) -> None:
        for table in PRINTS, SEGMENTS:
            named = {name for (name,) in self.catalog.query(f"SELECT file FROM {table}")}
            _delete([p for p in (self.catalog.folder / table).glob("*") if p.name not in named])
        for folder in self.incoming.parent.iterdir():
            if folder != self.incoming:
                with suppress(Timeout, OSError):
                    with FileLock(folder / LOCK, timeout=0):
                        pass
                    shutil.rmtree(folder)


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Report a full disk or a read-only folder as the index's fault."""
    try:
        yield
    except OSError as error:
        raise StoreError(f"cannot write to {folder}: {error.strerror or error}") from error


def _delete(paths: Sequence[Path]) -> None:
    for path in paths:
        with suppress(OSError):  # Windows keeps a mapped file; a later sweep gets it
            path.unlink()
