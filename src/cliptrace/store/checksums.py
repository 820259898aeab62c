"""Checksums of the catalog's tables, since SQLite does not notice a changed value.

A table's checksum is the sum of its rows' CRCs. Triggers move it in the same transaction as the
rows, so a commit costs no more in a large catalog than in a small one.
"""

import sqlite3
import zlib

TABLES = ("refs", "paths", "ref_methods", "kinds", "fingerprints", "segments")
_SCHEMA = "SELECT name, sql FROM main.sqlite_schema WHERE name NOT LIKE 'sqlite%'"


def create(db: sqlite3.Connection) -> None:
    db.execute("CREATE TABLE checksums (name TEXT PRIMARY KEY, total INTEGER NOT NULL)")
    totals = [(name, _total(db, name)) for name in (*TABLES, "schema")]
    db.executemany("INSERT INTO checksums VALUES (?, ?)", totals)


def maintain(db: sqlite3.Connection) -> None:
    """Make every change through this connection update the checksums."""
    db.create_function("crc", -1, lambda *row: _crc(row), deterministic=True)
    for table in TABLES:
        names = [name for name, *_ in db.execute(f"SELECT * FROM {table} LIMIT 0").description]
        old, new = (f"crc({', '.join(f'{age}.{n}' for n in names)})" for age in ("old", "new"))
        for event, change in ("INSERT", new), ("DELETE", f"-{old}"), ("UPDATE", f"{new} - {old}"):
            db.execute(
                f"CREATE TEMP TRIGGER {table}_{event} AFTER {event} ON {table} BEGIN "
                f"UPDATE checksums SET total = total + ({change}) WHERE name = '{table}'; END"
            )


def intact(db: sqlite3.Connection, name: str) -> bool:
    recorded = db.execute("SELECT total FROM checksums WHERE name = ?", (name,)).fetchone()
    return bool(recorded == (_total(db, name),))


def _total(db: sqlite3.Connection, name: str) -> int:
    rows = db.execute(_SCHEMA if name == "schema" else f"SELECT * FROM main.{name}")
    return sum(map(_crc, rows))


def _crc(row: tuple[object, ...]) -> int:
    return zlib.crc32(ascii(row).encode())
