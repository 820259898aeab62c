"""Catalogs of format 1: read as they are through views, and migrated by their first writer.

That format recorded only some settings, in words, which its fingerprint files' digests cover.
`format1.json` holds those words, and all the settings that went with them. It never changes.
"""

import json
import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from cliptrace.core.errors import DamageError
from cliptrace.store import checksums, schema
from cliptrace.store.trailers import read_trailer

TABLES = {"fingerprints": "prints"}
"""Format 1's names for today's tables, where they differ."""

# A track's number is not in this catalog. Its rank pairs the kinds of one track just as well.
_VIEWS = {
    "kinds": "SELECT name, version, 0 AS optional, settings('kinds', name) AS settings, model "
    "FROM main.kinds",
    "fingerprints": "SELECT id, ref, kind, version, ticks AS frames, file, (SELECT count(*) "
    "FROM prints AS p WHERE p.ref = own.ref AND p.kind = own.kind AND p.id < own.id) AS track "
    "FROM prints AS own",
    "segments": "SELECT file, lexicon AS word_kind, version, settings('word_kinds', lexicon) "
    "AS settings, last_print AS last_fingerprint FROM main.segments",
    "checksums": "SELECT * FROM seals",
}


@cache
def constants() -> Mapping[str, Mapping[str, Any]]:
    """By name, the settings of `kinds` and of `word_kinds`, and the kinds' `parameters`."""
    return dict(json.loads(Path(__file__).with_suffix(".json").read_text("utf-8")))


def present(db: sqlite3.Connection) -> None:
    """Let this connection read the catalog as one of today's format. The file is not changed."""

    def settings(group: str, name: str) -> str:
        return json.dumps(constants()[group].get(name, {}), sort_keys=True)

    db.create_function("settings", 2, settings, deterministic=True)
    for name, rows in _VIEWS.items():
        db.execute(f"CREATE TEMP VIEW {name} AS {rows}")


def migrate(db: sqlite3.Connection, folder: Path) -> None:
    """Rewrite a sound catalog within the caller's transaction. No other file changes."""
    tables = {
        name: db.execute(f"SELECT * FROM {name}").fetchall() for name in ("kinds", "segments")
    }
    tables["fingerprints"] = [
        (*row, file, _track(folder / schema.FINGERPRINTS / file, rank))
        for *row, file, rank in db.execute("SELECT * FROM fingerprints")
    ]
    # Segments may still hold the ids of removed fingerprints, which must never be given again.
    counter = db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'prints'").fetchall()
    for name in _VIEWS:
        db.execute(f"DROP VIEW temp.{name}")
    for name in "kinds", "prints", "segments", "seals":
        db.execute(f"DROP TABLE {name}")
    schema.create(db)
    checksums.maintain(db)
    db.executemany("INSERT INTO sqlite_sequence VALUES ('fingerprints', ?)", counter)
    for name, rows in tables.items():
        for row in rows:
            db.execute(f"INSERT INTO {name} VALUES ({', '.join('?' * len(row))})", row)


def _track(path: Path, rank: int) -> int:
    with suppress(DamageError, FileNotFoundError):  # left for `verify` to report
        return int(read_trailer(path).get("track", rank))
    return rank
