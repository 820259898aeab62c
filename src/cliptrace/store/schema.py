"""The names in an index folder, and the tables of its catalog."""

import sqlite3

from cliptrace.files.heads import CATALOG
from cliptrace.store import checksums

FORMAT = 2
APPLICATION_ID = 0x436C5472
NAME = CATALOG
FINGERPRINTS, SEGMENTS, INCOMING, ASIDE, LOCK = "prints", "segments", "incoming", "damaged", "lock"

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS refs (
    id INTEGER PRIMARY KEY AUTOINCREMENT, sha256 TEXT NOT NULL UNIQUE, size INTEGER NOT NULL,
    seconds REAL NOT NULL, media TEXT NOT NULL, width INTEGER NOT NULL, height INTEGER NOT NULL,
    damage TEXT NOT NULL, tags TEXT NOT NULL DEFAULT '{{}}', ignored TEXT NOT NULL DEFAULT '[]');
CREATE TABLE IF NOT EXISTS paths (
    path BLOB NOT NULL, ref INTEGER NOT NULL REFERENCES refs ON DELETE CASCADE,
    stamp TEXT NOT NULL, UNIQUE (path, ref));
CREATE TABLE IF NOT EXISTS ref_methods (
    ref INTEGER NOT NULL REFERENCES refs ON DELETE CASCADE, method TEXT NOT NULL,
    PRIMARY KEY (ref, method)) WITHOUT ROWID;
CREATE TABLE kinds (
    name TEXT NOT NULL, version INTEGER NOT NULL, optional INTEGER NOT NULL,
    settings TEXT NOT NULL, model BLOB NOT NULL, PRIMARY KEY (name, version));
CREATE TABLE fingerprints (
    id INTEGER PRIMARY KEY AUTOINCREMENT, ref INTEGER NOT NULL REFERENCES refs ON DELETE CASCADE,
    kind TEXT NOT NULL, version INTEGER NOT NULL, frames INTEGER NOT NULL, file TEXT NOT NULL,
    track INTEGER NOT NULL);
CREATE TABLE segments (
    file TEXT PRIMARY KEY, word_kind TEXT NOT NULL, version INTEGER NOT NULL,
    settings TEXT NOT NULL, last_fingerprint INTEGER NOT NULL);
CREATE INDEX IF NOT EXISTS paths_of_ref ON paths (ref);
CREATE INDEX fingerprints_of_ref ON fingerprints (ref);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
"""


def create(db: sqlite3.Connection) -> None:
    """Make the tables, apart from those that a migration keeps. They then get their checksums."""
    for statement in _SCHEMA.split(";"):
        db.execute(statement)
    checksums.create(db)
