"""Changes to an index.

Every change takes three steps: write and sync new files in a private folder; move them in and
commit the catalog; delete the files that it no longer names. A crash leaves at most unnamed
files, which the next writer sweeps up.

Fingerprints cannot be derived again, so an unnamed one is deleted only if a writer listed it in its
intent file before a commit. Any other is left for `verify` to report.
"""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from filelock import FileLock, Timeout

from cliptrace.core.errors import CliptraceError, StoreError
from cliptrace.core.records import Reference
from cliptrace.files.durable import delete_unpinned, move_in, reading, writing, written
from cliptrace.store import entries
from cliptrace.store.catalog import Catalog
from cliptrace.store.entries import NewFingerprint, NewReference
from cliptrace.store.schema import FINGERPRINTS, INCOMING, LOCK, SEGMENTS

__all__ = ["NewFingerprint", "NewReference", "Writer", "uncommitted", "writing"]

INTENT = "doubt"
"""The name is part of the format, since a killed writer of any release may have left one."""


class NewSegment(NamedTuple):
    """A finished segment file."""

    path: Path
    word_kind: str
    version: int
    settings: str
    last_fingerprint: int


class Writer:
    """One of possibly several writers. They extract side by side and take turns to commit."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.incoming = catalog.folder / INCOMING / uuid.uuid4().hex
        self._turn = FileLock(catalog.folder / LOCK)
        self._alive = FileLock(self.incoming / LOCK, thread_local=False)
        self._process = os.getpid()

    def __enter__(self) -> Self:
        with self.turn():
            self.catalog.check()
            self.catalog.migrate()
            self._sweep()
            self.incoming.mkdir(parents=True)
            self._alive.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        if os.getpid() != self._process:  # a forked child, whose parent is still writing
            return
        self._alive.release()
        with suppress(OSError):
            if not (self.incoming / INTENT).exists():  # else the next writer settles it
                shutil.rmtree(self.incoming)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Exclude other writers. Readers are not held up."""
        with writing(self.catalog.folder), self._turn:
            if self.catalog.replaced:
                raise StoreError(f"the index at {self.catalog.folder} was replaced; try again")
            yield

    def add(
        self, new: NewReference, *, replace: bool = False, moves: bool = True
    ) -> Reference | None:
        """Commit a file. Returns None if its content, thought known, was removed meanwhile.

        With `moves`, a new path for known content replaces the paths that it has left.
        """
        catalog = self.catalog
        with self.turn():
            with self._committing():
                known = catalog.by_hash(new.sha256)
                if not new.relies_on <= catalog.kinds_held(new.sha256):
                    return None
                if known is None and new.info is None:
                    return None
                if files := [stored.path for stored in entries.unheld(catalog, new)]:
                    self._note_intent(path.name for path in files)
                    move_in(files, catalog.folder / FINGERPRINTS)
                ref = entries.enter(catalog, new)
                if moves and known and new.path not in known.paths:
                    entries.follow_move(catalog, ref, new)
                if replace:
                    sql = "SELECT ref FROM paths WHERE path = ? AND ref != ?"
                    others = catalog.query(sql, os.fsencode(new.path), ref)
                    self._note_intent(
                        entries.unlabel(catalog, [(old, new.path) for (old,) in others])
                    )
            # Those that another writer had stored meanwhile.
            _delete(f.path for f in new.fingerprints if f.path.parent == self.incoming)
            return catalog.references([ref])[0]

    def remove(self, labels: Collection[tuple[int, str]]) -> None:
        """Drop (reference, path) labels, and every reference that is left without one."""
        with self.turn(), self._committing():
            self._note_intent(entries.unlabel(self.catalog, labels))

    def annotate(
        self,
        hashes: Iterable[str],
        tags: Mapping[str, str | None],
        ignored: Sequence[Sequence[float]] | None,
    ) -> None:
        """Set tags, of which None removes one, and replace the never-match ranges if given."""
        sql = (
            "UPDATE refs SET tags = json_patch(tags, ?), ignored = ifnull(?, ignored) "
            "WHERE sha256 = ?"
        )
        values = json.dumps(dict(tags)), None if ignored is None else json.dumps(ignored)
        with self.turn(), self.catalog.transaction(write=True):
            for sha256 in hashes:
                self.catalog.query(sql, *values, sha256)

    def swap_segments(self, old: Collection[str], new: NewSegment | None) -> None:
        """Replace segments by a finished file, or by nothing. Those with readers stay on disk."""
        folder = self.catalog.folder / SEGMENTS
        with self.turn():
            with self.catalog.transaction(write=True):
                for name in old:
                    self.catalog.query("DELETE FROM segments WHERE file = ?", name)
                if new is not None:
                    move_in([new.path], folder)
                    sql = "INSERT INTO segments VALUES (?, ?, ?, ?, ?)"
                    self.catalog.query(sql, new.path.name, *new[1:])
            _delete((folder / name for name in old), delete_unpinned)

    def drop_segments(self, keep: Iterable[str] = ()) -> None:
        """Forget all inverted files but these kinds of word. They derive from the fingerprints."""
        sql = "DELETE FROM segments WHERE word_kind NOT IN (SELECT value FROM json_each(?))"
        with self.turn():
            with self.catalog.transaction(write=True):
                self.catalog.query(sql, json.dumps(list(keep)))
            self._sweep()

    def sweep_segments(self) -> None:
        """Delete the segments that the catalog does not name, and that nobody reads any more."""
        with self.turn():
            named = {name for (name,) in self.catalog.query("SELECT file FROM segments")}
            present = (self.catalog.folder / SEGMENTS).glob("*")
            _delete((path for path in present if path.name not in named), delete_unpinned)

    @contextmanager
    def _committing(self) -> Iterator[None]:
        try:
            with self.catalog.transaction(write=True):
                yield
        finally:
            with suppress(CliptraceError, OSError):  # the list stays for a later sweep
                self._settle(self.incoming)

    def _note_intent(self, names: Iterable[str]) -> None:
        """Note fingerprint files that are wanted only if the catalog names them after this."""
        if lines := [f"{name}\n".encode() for name in names]:
            with written(self.incoming / INTENT, "ab") as file:
                file.writelines(lines)

    def _settle(self, incoming: Path) -> None:
        if names := _listed(incoming):
            sql = "SELECT file FROM fingerprints WHERE file IN (SELECT value FROM json_each(?))"
            named = {name for (name,) in self.catalog.query(sql, json.dumps(list(names)))}
            for name in names - named:
                (self.catalog.folder / FINGERPRINTS / name).unlink(missing_ok=True)
        (incoming / INTENT).unlink(missing_ok=True)

    def _sweep(self) -> None:
        self.sweep_segments()
        for folder in (self.catalog.folder / INCOMING).glob("*"):
            if folder != self.incoming:
                with suppress(Timeout, OSError):
                    with FileLock(folder / LOCK, timeout=0):
                        self._settle(folder)
                    shutil.rmtree(folder)


def uncommitted(folder: Path) -> set[str]:
    """The fingerprint files that running or interrupted writers were adding or removing."""
    return {name for incoming in (folder / INCOMING).glob("*") for name in _listed(incoming)}


def _listed(incoming: Path) -> set[str]:
    try:
        with reading(incoming / INTENT):
            return {Path(name).name for name in (incoming / INTENT).read_text("utf-8").split()}
    except FileNotFoundError, NotADirectoryError:
        return set()


def _delete(paths: Iterable[Path], delete: Callable[[Path], None] = Path.unlink) -> None:
    for path in paths:
        with suppress(OSError):  # it is in use; a later sweep gets it
            delete(path)
