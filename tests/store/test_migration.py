"""From format 1 to the present one. `test_index.py` reads each format as it is."""

import io
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import count
from pathlib import Path
from zipfile import ZipFile
from zlib import crc32

import numpy as np
import pytest
from kit import excerpt, files, files_limited_to, flip, inline_index, names

from cliptrace import DamageError, StoreError, Verification
from cliptrace.methods.default import METHOD
from cliptrace.store import entries, kinds
from cliptrace.store.catalog import Catalog
from cliptrace.store.schema import FORMAT
from cliptrace.store.snapshot import Snapshot
from cliptrace.store.trailers import read_trailer, write_trailer

FIXTURES = Path(__file__).parents[1] / "fixtures"
QUERY = FIXTURES / "query.mp4"
# With so small a cache, changed pages reach the file before the commit, as in a large catalog.
KILLER = """
import itertools, os, signal, sys
from pathlib import Path
from cliptrace.store.catalog import Catalog
for number, folder in enumerate(sys.argv[1:]):
    if not (child := os.fork()):
        catalog, steps = Catalog(Path(folder)), itertools.count()
        catalog.check()
        catalog._db.execute("PRAGMA cache_size = 1")
        catalog._db.set_trace_callback(
            lambda sql: sql.startswith(("DROP", "\\nCREATE", "INSERT", "PRAGMA", "COMMIT"))
            and next(steps) == 2 * number
            and os.kill(os.getpid(), signal.SIGKILL)
        )
        catalog.migrate()
        os._exit(0)
    if not os.waitpid(child, 0)[1]:
        sys.exit(print(number))
"""


@pytest.fixture
def old(tmp_path):
    with inline_index(shutil.copytree(FIXTURES / "format-1", tmp_path / "old")) as index:
        yield index


def contents(folder):
    with closing(Catalog(folder)) as catalog:
        catalog.check()
        tables = [catalog.query(f"SELECT * FROM {name}") for name in ("fingerprints", "segments")]
        return catalog.references(), kinds.definitions(catalog), tables


def format_of(folder):
    with closing(Catalog(folder)) as catalog:
        return catalog.format


def as_format_1_wrote(folder, table, sql, *parameters):
    """Change the catalog, and its checksum to fit."""
    with closing(sqlite3.connect(folder / "catalog.sqlite")) as db, db:
        db.execute(sql, parameters)
        total = sum(crc32(ascii(row).encode()) for row in db.execute(f"SELECT * FROM {table}"))
        db.execute("UPDATE seals SET total = ? WHERE name = ?", (total, table))


def test_the_first_change_migrates_the_catalog_alone_and_results_stay(old):
    before, matches, held = files(old.path), old.search(QUERY), contents(old.path)
    assert old.info().format == 1
    old.annotate([])
    changed = {path.name for path, data in before.items() if path.read_bytes() != data}
    assert (old.info().format, changed) == (FORMAT, {"catalog.sqlite"})
    assert (contents(old.path), old.search(QUERY), old.verify()) == (held, matches, Verification(2))
    view = Snapshot(old._catalog(), METHOD.kinds, METHOD.word_kinds)
    assert sum(map(len, view.segments.values())) == 3


def test_a_migrated_index_is_added_to_and_removed_from(old, tmp_path):
    song = excerpt(tmp_path / "new.wav", 7, 0, 4)
    old.add(song)
    old.remove("/media/song.flac")
    assert names(old.search([song, QUERY])) == ["film.mkv", "new.wav"]
    assert old.verify() == Verification(2)


def test_the_ids_of_removed_fingerprints_are_not_given_again(old, tmp_path):
    as_format_1_wrote(old.path, "prints", "DELETE FROM prints WHERE ref = 2")
    for table, column in ("paths", "ref"), ("ref_methods", "ref"), ("refs", "id"):
        as_format_1_wrote(old.path, table, f"DELETE FROM {table} WHERE {column} = 2")
    song = excerpt(tmp_path / "new.wav", 7, 0, 4)
    old.add(song)
    assert names(old.search(song)) == ["new.wav"]


def test_tracks_get_their_numbers_from_their_files(old, fresh):
    for path in old.path.glob("prints/*.peaks"):  # as if each file's first track had been empty
        write_trailer(path, {**read_trailer(path), "track": 1})
    assert old.verify() == Verification(2)
    fresh.merge(old.path)
    old.annotate([])
    for index in old, fresh:
        stored = (f for entry in entries.read(index._catalog()) for f in entry.fingerprints)
        assert {(f.kind, f.track) for f in stored} == {
            ("peaks", 1),
            ("thumbnails", 0),
            ("keypoints", 0),
        }
        assert index.verify() == Verification(2)


def test_a_reader_follows_a_migration_by_another(old):
    with closing(Catalog(old.path)) as asking, closing(Catalog(old.path)) as writing:
        expected = asking.query("SELECT * FROM fingerprints")
        old.annotate(old.references(), tags={"year": "1999"})
        assert (asking.query("SELECT * FROM fingerprints"), asking.format) == (expected, FORMAT)
        with writing.transaction(write=True):
            writing.query("UPDATE refs SET tags = '{}'")
    assert [reference.tags for reference in old.references()] == [{}, {}]


def test_a_kill_during_the_migration_leaves_format_1_whole(old, tmp_path):
    held = contents(old.path)
    copies = [shutil.copytree(old.path, tmp_path / str(number)) for number in range(40)]
    killed = copies[: int(subprocess.check_output([sys.executable, "-c", KILLER, *copies]))]
    sound = (old.path / "catalog.sqlite").read_bytes()
    assert sum((copy / "catalog.sqlite").read_bytes() != sound for copy in killed) > 5
    for copy in killed:
        assert (contents(copy), format_of(copy)) == (held, 1)
        with inline_index(copy) as index:
            index.annotate([])
        assert (contents(copy), format_of(copy)) == (held, FORMAT)


def test_a_full_disk_during_the_migration_leaves_format_1_whole(old):
    held = contents(old.path)
    for pages in count(1, 4):
        try:
            with files_limited_to(pages * 4096):
                old.annotate([])
            break
        except StoreError:
            assert (contents(old.path), old.info().format) == (held, 1)
    assert (pages > 1, contents(old.path), old.info().format) == (True, held, FORMAT)


def test_damage_is_not_migrated_but_repaired(old):
    path, references = old.path / "catalog.sqlite", old.references()
    flip(path, path.read_bytes().rindex(b".keypoints") - 1)
    with inline_index(old.path) as index:
        with pytest.raises(DamageError, match="checksum of its fingerprints"):
            index.annotate([])
        assert format_of(old.path) == 1
        assert index.verify(repair=True).lost == ()
        assert (index.references(), index.verify()) == (references, Verification(2))
        assert [match.media for match in index.search(QUERY)] == ["audio+video"]


def test_the_files_of_format_1_still_tell_what_is_lost(old):
    for path in old.path / "catalog.sqlite", *old.path.glob("prints/*.keypoints"):
        path.unlink()
    report = old.verify(repair=True)
    assert (report.lost, report.recovered) == (("/media/film.mkv",), ("/media/song.flac",))


def test_an_index_that_was_made_under_numpy_2_1_is_like_any_other(old, stocked):
    """That version took a keyword of `savez` for an array, which so got into models and digests."""
    packed = io.BytesIO()
    with ZipFile(packed, "w") as archive, archive.open("allow_pickle.npy", "w") as file:
        np.save(file, False)
    sql = "UPDATE kinds SET model = ? WHERE name = 'peaks'"
    as_format_1_wrote(old.path, "kinds", sql, packed.getvalue())
    for path in old.path.glob("prints/*.peaks"):
        write_trailer(path, {**read_trailer(path), "recipe": "c953d09d39336bf9"})
    assert stocked.merge(old.path).added == 2
    (old.path / "catalog.sqlite").unlink()
    assert old.verify(repair=True).lost == ()


def test_a_merge_reads_format_1_and_leaves_it_so(old, stocked):
    before = files(old.path)
    assert stocked.merge(old.path).added == 2
    assert files(old.path) == before
    assert "/media/film.mkv" in {match.reference for match in stocked.search(QUERY)}
    (stocked.path / "catalog.sqlite").unlink()
    report = stocked.verify(repair=True)
    assert (report.references, report.lost) == (5, ())
