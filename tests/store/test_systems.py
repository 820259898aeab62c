"""What macOS, NFS, a full disk and other processes do to the store, by mocks where need be."""

import errno
import fcntl
import io
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from kit import InlinePool, excerpt, files_limited_to, flip, names, wait_until

from cliptrace import DamageError, StoreError
from cliptrace.files import durable
from cliptrace.jobs import search, views
from cliptrace.store import recent
from cliptrace.store.catalog import Catalog
from cliptrace.web.verdicts import Verdicts

FULLFSYNC = 51
READER = """
import sys
from pathlib import Path
from cliptrace.store.segments import open_segment
segment = open_segment(Path(sys.argv[1]))
print(flush=True)
input()
"""


def unnamed(index):
    named = {name for (name,) in index._catalog().query("SELECT file FROM segments")}
    return {path for path in index.path.glob("segments/*") if path.name not in named}


@pytest.fixture
def mac(monkeypatch):
    """The inodes that reached the drive."""
    flushed = []

    def control(descriptor, command):
        assert command == FULLFSYNC
        flushed.append(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", FULLFSYNC, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    return flushed


def test_on_macos_files_folders_and_commits_reach_the_drive(fresh, originals, mac):
    fresh.add(originals / "song.wav")
    made = [*fresh.path.glob("*/*"), fresh.path / "prints", fresh.path / "segments"]
    assert len(made) == 5
    assert {path.stat().st_ino for path in (*made, fresh.path.parent)} <= set(mac)
    assert fresh._catalog().query("PRAGMA fullfsync") == [(1,)]
    mac.clear()
    fresh.annotate(fresh.references(), tags={"owner": "Ada"})
    assert mac == [fresh.path.stat().st_ino]


def test_on_macos_a_verdict_reaches_the_drive(stocked, originals, tmp_path, mac):
    verdicts = Verdicts(tmp_path / "verdicts.sqlite")
    verdicts.set("hash", stocked.search(originals / "song.wav")[0], "confirmed")
    assert mac[-1] == tmp_path.stat().st_ino
    with verdicts._opened() as db:
        assert db.execute("PRAGMA fullfsync").fetchall() == [(1,)]


@pytest.mark.parametrize("code", [errno.ENOTSUP, errno.EIO])
def test_only_a_share_without_full_sync_gets_the_plain_one(tmp_path, mac, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "fcntl", refuse)
    monkeypatch.setattr(os, "fsync", mac.append)
    if code == errno.EIO:
        with pytest.raises(StoreError, match=f"cannot write to {tmp_path}: Input/output"):
            durable.sync_folder(tmp_path)
    else:
        durable.sync_folder(tmp_path)
    assert len(mac) == (code == errno.ENOTSUP)


@pytest.fixture
def windows(monkeypatch):
    """A file that this process has open cannot be replaced."""
    real = os.replace

    def replace(source, target, **keywords):
        if str(target) in {file.path for file in psutil.Process().open_files()}:
            raise PermissionError(errno.EACCES, "Access is denied", str(source), None, str(target))
        real(source, target, **keywords)

    monkeypatch.setattr(os, "replace", replace)


def test_on_windows_a_repair_closes_the_catalog_to_replace_it(stocked, originals, windows):
    stocked._hire = InlinePool
    stocked.search(originals / "song.wav")
    flip(next(stocked.path.glob("prints/*.keypoints")))
    assert len(stocked.verify(repair=True).lost) == 1
    assert names(stocked.search(originals / "song.wav")) == ["song.wav"]
    assert (stocked.verify().problems, len(list(stocked.path.glob("damaged/*")))) == ((), 1)


def test_on_windows_a_repair_that_another_program_blocks_changes_nothing(stocked, windows):
    stocked._hire = InlinePool
    flip(next(stocked.path.glob("prints/*.keypoints")))
    before, other = stocked.verify(), Catalog(stocked.path)
    with pytest.raises(StoreError, match=r"catalog\.sqlite: Access is denied.*close the other"):
        stocked.verify(repair=True)
    assert (stocked.verify(), list(stocked.path.glob("damaged/*"))) == (before, [])
    other.close()
    assert stocked.verify(repair=True).lost == before.lost


class Failing(io.FileIO):
    """Like the real thing, its errors carry no name."""

    code = errno.ENOSPC

    def fail(self, *_):
        raise OSError(self.code, os.strerror(self.code))

    read = write = fail


def fail(monkeypatch, pattern, code, modes, times=10**9):
    """Make files fail in use. Returns those that did."""
    real, failed = Path.open, []

    def opened(path, mode="r", *args, **keywords):
        if not (path.match(pattern) and mode in modes and len(failed) < times):
            return real(path, mode, *args, **keywords)
        failed.append(path)
        file = Failing(path, mode)
        file.code = code
        return file

    monkeypatch.setattr(Path, "open", opened)
    return failed


@pytest.mark.parametrize(
    ("work", "pattern"),
    [
        ("add", "*.peaks"),
        ("add", "doubt"),
        ("add", "*.pairs"),
        ("merge", "*.thumbnails"),
        ("repair", "catalog.sqlite"),
    ],
)
def test_a_full_disk_names_the_file(stocked, fresh, originals, monkeypatch, work, pattern):
    if work == "repair":
        flip(next(stocked.path.glob("prints/*.peaks")))
    failed = fail(monkeypatch, pattern, errno.ENOSPC, ("wb", "ab", "w+b"))
    works = {
        "add": lambda: fresh.add(originals / "song.wav"),
        "merge": lambda: fresh.merge(stocked.path),
        "repair": lambda: stocked.verify(repair=True),
    }
    with pytest.raises(StoreError) as caught:
        works[work]()
    assert str(caught.value) == f"cannot write to {failed[-1]}: No space left on device"


def test_a_catalog_that_cannot_grow_is_named(stocked):
    path, references = stocked.path / "catalog.sqlite", stocked.references()
    with (
        pytest.raises(StoreError, match=f"cannot write to {path}"),
        files_limited_to(path.stat().st_size),
    ):
        stocked.annotate(references, tags={"note": "x" * 100_000})
    assert stocked.references() == references


def test_a_segment_stays_while_another_process_has_it_mapped_and_goes_when_that_dies(
    stocked, tmp_path
):
    (segment,) = stocked.path.glob("segments/*.pairs")
    segment.chmod(0o444)
    command, pipe = [sys.executable, "-c", READER, segment], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as reader:
        assert reader.stdout.readline()
        for seed in 7, 8:
            stocked.add(excerpt(tmp_path / f"{seed}.wav", seed, 0, 2))
            assert unnamed(stocked) == {segment}
        assert stocked.verify().problems == ()
        reader.kill()
    stocked.annotate([])
    assert unnamed(stocked) == set()


def test_an_earlier_search_keeps_no_segment_from_its_own_process(stocked, originals, tmp_path):
    stocked.search(originals / "film.mkv")
    stocked.add(excerpt(tmp_path / "7.wav", 7, 0, 2))
    assert unnamed(stocked) == set()


def test_an_idle_reader_lets_go(stocked, originals, monkeypatch):
    monkeypatch.setattr(recent, "IDLE_S", 0.01)
    monkeypatch.setattr(views, "_snapshots", recent.Recent())
    stocked.search(originals / "song.wav")
    mapped = psutil.Process().memory_maps
    wait_until(lambda: not any(m.path.startswith(str(stocked.path)) for m in mapped()))


def stale_on_opening(monkeypatch, pattern):
    real, once = Path.open, [True]

    def opened(path, *args, **keywords):
        if path.match(pattern) and once and once.pop():
            raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
        return real(path, *args, **keywords)

    monkeypatch.setattr(Path, "open", opened)
    return once


@pytest.mark.parametrize("pattern", ["*.peaks", "*.pairs"])
@pytest.mark.parametrize("work", ["search", "verify"])
def test_a_stale_handle_is_tried_again(stocked, originals, monkeypatch, pattern, work):
    left = stale_on_opening(monkeypatch, pattern)
    if work == "search":
        assert names(stocked.search(originals / "song.wav")) == ["song.wav"]
    else:
        assert stocked.verify().problems == ()
    assert not left


def test_a_job_is_repeated_on_a_fresh_snapshot(stocked, originals, monkeypatch):
    taken, real = [], views.take_snapshot
    monkeypatch.setattr(views, "take_snapshot", lambda *key: taken.append(key[0]) or real(*key))
    monkeypatch.setattr(search, "search", views.retrying(search.search))
    fail(monkeypatch, "*.peaks", errno.ESTALE, ("rb",), times=2)
    assert names(stocked.search(originals / "song.wav")) == ["song.wav"]
    assert len(set(taken)) == 2


def test_a_handle_that_stays_stale_is_no_damage(stocked, fresh, originals, monkeypatch):
    fail(monkeypatch, "*.peaks", errno.ESTALE, ("rb",))
    for work in (
        lambda: stocked.search(originals / "song.wav"),
        lambda: stocked.verify(repair=True),
        lambda: fresh.merge(stocked.path),
    ):
        with pytest.raises(StoreError, match=r"\.peaks: Stale .*file handle") as caught:
            work()
        assert not isinstance(caught.value, DamageError)
    assert len(stocked.references()) == 3
