"""The SQLite catalog: what the index holds. Committing here makes files visible."""

import errno
import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal

from cliptrace.core.errors import DamageError, StoreError, UsageError
from cliptrace.core.match import Span
from cliptrace.core.records import KindKey, Reference
from cliptrace.files.durable import DURABLE, StaleError, sync_commit, sync_folder, writing
from cliptrace.store import checksums, format1, schema
from cliptrace.store.connection import Connection
from cliptrace.store.schema import (
    APPLICATION_ID,
    FINGERPRINTS,
    FORMAT,
    INCOMING,
    LOCK,
    NAME,
    SEGMENTS,
)

__all__ = ["NAME", "Catalog"]

BUSY_S = 60
# The failures that say nothing about the catalog's content.
_CIRCUMSTANCES = {
    getattr(sqlite3, f"SQLITE_{name}")
    for name in ("BUSY", "LOCKED", "FULL", "IOERR", "READONLY", "CANTOPEN", "PERM", "NOMEM")
}
_UNWRITTEN = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_FSYNC}


class Catalog:
    """A connection to one index, safe to share between threads."""

    def __init__(self, folder: Path, *, create: bool = False) -> None:
        self.folder = folder
        self._checked: tuple[int, ...] | None = None
        self._closed = False
        path = folder / NAME
        self._connection = Connection(partial(_connect, path))
        self._lock = self._connection.lock
        self._prepared = 0
        self.format = FORMAT
        """That of the file when it was last read. An older one is migrated by the first write."""
        if not os.path.exists(path):  # noqa: PTH110 - never raises
            self._expect_new(create)
        if create and not folder.is_dir():
            with writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
            with suppress(StoreError):  # the parent may be closed to reading
                sync_folder(folder.parent)
        try:
            with self._lock, self._translating():
                db = self._connection.db
                self._file, self._prepared = path.stat(), self._connection.number
                self._create_if_blank(db)
                self._prepare(db)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._connection.close()

    @property
    def _db(self) -> sqlite3.Connection:
        db = self._connection.db
        if self._prepared != self._connection.number:  # the first use after a fork or a migration
            if self.replaced:
                raise StaleError(f"the index at {self.folder} was replaced; try again")
            self._prepare(db)
            self._prepared = self._connection.number
        return db

    @property
    def replaced(self) -> bool:
        """Whether the file behind this connection is no longer the catalog, as after a repair."""
        try:
            return not os.path.samestat(self._file, (self.folder / NAME).stat())
        except OSError:
            return True

    def check(self) -> None:
        """Raise if any row is not as it was written. Free until someone else commits."""
        with self.transaction():
            if (version := self.generation()[:2]) == self._checked:
                return
            if self.query("PRAGMA main.integrity_check(1)") != [("ok",)]:
                raise self._damaged("its pages do not fit together")
            for table in "schema", *checksums.TABLES:
                if not self.intact(table):
                    raise self._damaged(f"the checksum of its {table} is wrong")
            # With a counter set back, new fingerprints would pass for ones that a segment covers.
            counter = "SELECT total(seq) FROM sqlite_sequence WHERE name = ?"
            sql = f"SELECT 1 FROM segments WHERE last_fingerprint > ({counter})"
            if self.query(sql, self._stored_name("fingerprints")):
                raise self._damaged("its counter of fingerprints is wrong")
            self._checked = version

    def intact(self, table: str) -> bool:
        with self.transaction():
            return checksums.intact(self._db, self._stored_name(table))

    def query(self, sql: str, *parameters: object) -> list[Any]:
        # Only a transaction notices that another process has migrated the catalog.
        guard = self._translating if self.format == FORMAT else self.transaction
        with self._lock, guard():
            return self._db.execute(sql, parameters).fetchall()

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[None]:
        """One consistent view; with `write`, all changes or none. Inner ones join the outer."""
        with self._lock, self._translating():
            if self._db.in_transaction:
                yield
                return
            while not self._begin(write):
                self._connection.close()
            with self._db:
                yield
            if write:
                sync_commit(self.folder / NAME)

    def migrate(self) -> None:
        """Bring a catalog of an older format to the present one, wholly or not at all."""
        if self.format != FORMAT:
            with self.transaction(write=True):
                pass

    def generation(self) -> tuple[int, int, int]:
        """Changes whenever anyone commits."""
        with self._lock:
            version = self.query("PRAGMA data_version")[0][0]
            return self._connection.number, version, self._db.total_changes

    def references(self, ids: Sequence[int] | None = None) -> list[Reference]:
        """All references, or those of `ids` that exist, oldest first."""
        chosen = "IN (SELECT value FROM json_each(?))" if ids is not None else "IS NOT ?"
        argument = None if ids is None else json.dumps(list(ids))
        paths, methods = defaultdict(list), defaultdict(list)
        with self.transaction():
            sql = f"SELECT ref, path FROM paths WHERE ref {chosen} ORDER BY rowid"
            for ref, path in self.query(sql, argument):
                paths[ref].append(os.fsdecode(path))
            sql = f"SELECT ref, method FROM ref_methods WHERE ref {chosen}"
            for ref, method in self.query(sql, argument):
                methods[ref].append(method)
            columns = "id, sha256, size, seconds, media, width, height, damage, tags, ignored"
            rows = self.query(f"SELECT {columns} FROM refs WHERE id {chosen} ORDER BY id", argument)
        return [
            Reference(
                ref,
                sha256,
                tuple(paths[ref]),
                size,
                seconds,
                tuple(media.split("+")),
                width,
                height,
                tuple(json.loads(damage)),
                tuple(methods[ref]),
                json.loads(tags),
                tuple(Span(*span) for span in json.loads(ignored)),
            )
            for ref, sha256, size, seconds, media, width, height, damage, tags, ignored in rows
        ]

    def by_hash(self, sha256: str) -> Reference | None:
        return self._first("SELECT id FROM refs WHERE sha256 = ?", sha256)

    def by_stamp(self, path: str, stamp: str) -> Reference | None:
        """The reference that was at this path when it last had this size and these times."""
        sql = "SELECT ref FROM paths WHERE path = ? AND stamp = ?"
        return self._first(sql, os.fsencode(path), stamp)

    def by_path(self, path: str) -> list[Reference]:
        """The contents that were added under this path, oldest first."""
        with self.transaction():
            rows = self.query("SELECT ref FROM paths WHERE path = ?", os.fsencode(path))
            return self.references([ref for (ref,) in rows])

    def kinds_held(self, sha256: str) -> set[KindKey]:
        """The kinds of fingerprint that the index has of this content."""
        sql = "SELECT kind, version FROM fingerprints JOIN refs ON ref = refs.id WHERE sha256 = ?"
        return set(self.query(sql, sha256))

    def names_fingerprint(self, file: str) -> bool:
        return bool(self.query("SELECT 1 FROM fingerprints WHERE file = ?", file))

    def methods(self) -> list[str]:
        return [name for (name,) in self.query("SELECT DISTINCT method FROM ref_methods")]

    def hours(self, medium: str = "") -> float:
        """The length of all references, or of those with one medium."""
        sql = "SELECT total(seconds) / 3600 FROM refs WHERE instr(media, ?)"
        return float(self.query(sql, medium)[0][0])

    def count(self, table: Literal["refs", "segments"]) -> int:
        return int(self.query(f"SELECT count(*) FROM {table}")[0][0])

    def size(self) -> int:
        """Bytes in the whole folder."""
        total = 0
        for folder, _, names in os.walk(self.folder):
            for name in names:
                with suppress(FileNotFoundError):  # a writer is at work
                    total += Path(folder, name).stat().st_size
        return total

    def _first(self, sql: str, *parameters: object) -> Reference | None:
        with self.transaction():
            return next(iter(self.references([i for (i,) in self.query(sql, *parameters)])), None)

    def _expect_new(self, create: bool) -> None:
        with self._translating():
            names = {path.name for path in self.folder.iterdir()} if self.folder.is_dir() else set()
        if NAME in names:  # another writer has just begun
            return
        if FINGERPRINTS in names and names & {SEGMENTS, INCOMING, LOCK}:
            raise DamageError(self.folder / NAME, "is missing")
        if not create:
            raise UsageError(f"there is no index at {self.folder}; `cliptrace add` makes one")
        if names or self.folder.is_file():
            raise UsageError(f"{self.folder} is neither an index nor an empty folder")

    def _create_if_blank(self, db: sqlite3.Connection) -> None:
        def blank() -> bool:
            return not db.execute("SELECT 1 FROM sqlite_schema").fetchall()

        if blank() and not (self.folder / FINGERPRINTS).exists():
            with db:
                db.execute("BEGIN IMMEDIATE")
                if blank():
                    schema.create(db)
            sync_commit(self.folder / NAME)

    def _prepare(self, db: sqlite3.Connection) -> None:
        """Fit a new connection to the catalog's format."""
        self.format = _pragma(db, "user_version")
        if _pragma(db, "application_id") != APPLICATION_ID or self.format < 1:
            raise self._damaged("it is not a cliptrace catalog")
        if self.format > FORMAT:
            raise StoreError(
                f"the index at {self.folder} has format {self.format}, and this cliptrace reads "
                f"up to format {FORMAT}; upgrade cliptrace"
            )
        if self.format == 1:
            format1.present(db)
        else:
            checksums.maintain(db)

    def _begin(self, write: bool) -> bool:
        """False if the format has changed, by another's migration or by this one's."""
        db = self._db
        try:
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            if _pragma(db, "user_version") != self.format:
                return False
            if not write or self.format == FORMAT:
                return True
            self.check()  # new checksums must not cover up old damage
            format1.migrate(db, self.folder)
            db.commit()
        except BaseException:
            db.rollback()
            raise
        sync_commit(self.folder / NAME)
        return False

    def _stored_name(self, table: str) -> str:
        return format1.TABLES.get(table, table) if self.format == 1 else table

    def _damaged(self, cause: str) -> DamageError:
        return DamageError(self.folder / NAME, f"is damaged ({cause})")

    @contextmanager
    def _translating(self) -> Iterator[None]:
        if self._closed:
            raise UsageError(f"the index at {self.folder} was closed")
        try:
            yield
        except OSError as error:
            kind = StaleError if error.errno == errno.ESTALE else StoreError
            raise kind(f"cannot use the index at {self.folder}: {error}") from error
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            code, path = getattr(error, "sqlite_errorcode", 0), self.folder / NAME
            if code in _UNWRITTEN:
                raise StoreError(f"cannot write to {path}: {error}") from error
            if code & 0xFF in _CIRCUMSTANCES:
                # SQLite does not tell a stale handle from other failures to read.
                kind = StaleError if code & 0xFF == sqlite3.SQLITE_IOERR else StoreError
                raise kind(f"cannot use {path}: {error}") from error
            raise self._damaged(str(error)) from error


def _pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchall()[0][0])


def _connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=BUSY_S, isolation_level=None, check_same_thread=False)
    own = "foreign_keys = ON", "cell_size_check = ON", "temp_store = MEMORY"
    try:
        for pragma in *DURABLE, *(f"PRAGMA {setting}" for setting in own):
            db.execute(pragma)
    except BaseException:
        db.close()
        raise
    return db
