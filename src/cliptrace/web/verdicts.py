"""What a reviewer decided about matches, in a file of its own."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from cliptrace.core.errors import StoreError
from cliptrace.core.match import Match, Span
from cliptrace.files.durable import DURABLE, sync_commit
from cliptrace.files.formats import MATCH_COLUMNS, Record, match_record

type Verdict = Literal["confirmed", "dismissed"]

COLUMNS = (*MATCH_COLUMNS, "query_sha256", "verdict", "decided")
SAME_SHARE = 0.75
"""Matches of the same two contents are one if this much of their ranges is common to both."""

_SCHEMA = """
CREATE TABLE IF NOT EXISTS verdicts (
    id INTEGER PRIMARY KEY, query_sha256 TEXT NOT NULL, record TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS verdicts_of_query ON verdicts (query_sha256);
"""


class Verdicts:
    """A verdict goes by content, so it is there again when a file comes back under any name."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._opened() as db:
            db.executescript(_SCHEMA)

    def of(self, query_sha256: str, matches: Sequence[Match]) -> list[Verdict | None]:
        with self._opened() as db:
            records = _records(db, query_sha256).values()
        return [next((r["verdict"] for r in records if _same(r, m)), None) for m in matches]

    def set(self, query_sha256: str, match: Match, verdict: Verdict | None) -> None:
        """None takes a verdict back."""
        with self._opened() as db:
            db.execute("BEGIN IMMEDIATE")
            old = [(id_,) for id_, r in _records(db, query_sha256).items() if _same(r, match)]
            db.executemany("DELETE FROM verdicts WHERE id = ?", old)
            if verdict:
                now = datetime.now(UTC).isoformat(timespec="seconds")
                extra = {"query_sha256": query_sha256, "verdict": verdict, "decided": now}
                record = json.dumps({**match_record(match), **extra})
                db.execute("INSERT INTO verdicts VALUES (NULL, ?, ?)", (query_sha256, record))

    def all(self) -> list[Record]:
        """Oldest first, with the keys of `COLUMNS`."""
        with self._opened() as db:
            rows = db.execute("SELECT record FROM verdicts ORDER BY id")
            return [dict.fromkeys(COLUMNS) | json.loads(record) for (record,) in rows]

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path, timeout=60)) as db:
                for pragma in DURABLE:
                    db.execute(pragma)
                with db:
                    yield db
                if db.total_changes:
                    sync_commit(self._path)
        except sqlite3.Error as error:
            raise StoreError(f"cannot use the verdicts in {self._path}: {error}") from error


def _records(db: sqlite3.Connection, query_sha256: str) -> dict[int, dict[str, Any]]:
    sql = "SELECT id, record FROM verdicts WHERE query_sha256 = ? ORDER BY id DESC"
    return {id_: json.loads(record) for id_, record in db.execute(sql, (query_sha256,))}


def _same(record: dict[str, Any], match: Match) -> bool:
    pairs = (
        (Span(record["query_start"], record["query_end"]), match.query_span),
        (Span(record["ref_start"], record["ref_end"]), match.reference_span),
    )
    return record["ref_sha256"] == match.reference_hash and all(
        a.overlap(b) >= SAME_SHARE * a.cover(b).seconds for a, b in pairs
    )
