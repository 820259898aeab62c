"""The library's API, with jobs in this process. `test_pool.py` uses real workers."""

import errno
import os
import shutil
import tempfile
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from kit import RATE, excerpt, files, inline_index, mux, names, tune

import cliptrace
from cliptrace import BatchError, Index, MediaError, StoreError, UsageError, synthetic
from cliptrace.jobs import add, reading, search, views
from cliptrace.media.encode import write_media
from cliptrace.store.fingerprints import FingerprintWriter
from cliptrace.store.schema import FORMAT

FIXTURES = Path(__file__).parent / "fixtures"


def statuses(outcomes):
    return {Path(outcome.path).name: outcome.status for outcome in outcomes}


def times(match):
    return pytest.approx((*match.query_span, *match.reference_span), abs=0.25)


@pytest.fixture
def song(tmp_path):
    return excerpt(tmp_path / "media/song.wav", 5, 0, 5)


@contextmanager
def unprivileged():
    """Mode bits do not bind root."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.fixture
def public():
    """A folder that any user can reach."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


def test_a_copy_is_found_with_both_time_ranges_and_other_material_is_not(stocked, tmp_path):
    (match,) = stocked.search(excerpt(tmp_path / "copy.wav", 2, 3, 8))
    assert (names([match]), match.media, times(match)) == (["song.wav"], "audio", (0, 5, 3, 8))
    assert stocked.search(excerpt(tmp_path / "other.wav", 9, 0, 5)) == []


def test_one_medium_is_enough_on_either_side(stocked, originals, tmp_path):
    (heard,) = stocked.search(excerpt(tmp_path / "soundtrack.wav", 1, 0, 8))
    (seen,) = stocked.search(originals / "film.mkv", media="video")
    assert (names([heard, seen]), heard.media, seen.media) == (["film.mkv"] * 2, "audio", "video")


def test_compare_needs_no_index(no_workers, song, tmp_path):
    (match,) = cliptrace.compare(excerpt(tmp_path / "copy.wav", 5, 1, 5), song)
    assert (match.reference, times(match)) == (str(song), (0, 4, 1, 5))


def test_compare_against_nothing_is_an_error(no_workers, song, tmp_path):
    (tmp_path / "texts").mkdir()
    (tmp_path / "texts/notes.txt").write_text("to do\n")
    with pytest.raises(UsageError, match="no sound or picture to compare with"):
        cliptrace.compare(song, tmp_path / "texts")


def test_a_longer_recording_takes_no_more_memory_and_has_right_times_at_its_end(stocked, tmp_path):
    peaks = []
    stocked.search(excerpt(tmp_path / "warm.wav", 2, 0, 8))
    for lead_s in 120, 480:
        noise = np.random.default_rng(0).standard_normal(lead_s * RATE) / 10
        path = write_media(tmp_path / f"{lead_s}.wav", sound=[noise, tune(2, 8)], rate=RATE)
        tracemalloc.start()
        try:
            (match,) = stocked.search(path)
            add.fingerprint(str(path), stocked.path, tmp_path, ("default",))
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
        assert times(match) == (lead_s, lead_s + 8, 0, 8)
    assert peaks[1] < peaks[0] + 4e6  # the further samples alone take 11.5 MB


def test_info_counts_what_is_held(stocked):
    info = stocked.info()
    assert (info.references, info.methods, info.segments) == (3, ("default",), 3)
    assert (info.audio_hours, info.video_hours) == pytest.approx((16 / 3600, 16 / 3600))
    assert info.size == sum(p.stat().st_size for p in stocked.path.rglob("*") if p.is_file())


def test_any_sound_track_matches_and_twin_tracks_give_one_match(fresh, song, tmp_path):
    other = excerpt(tmp_path / "other.wav", 6, 0, 5)
    dubs = mux(tmp_path / "dubs.mkv", [other, song, song])
    fresh.add(dubs)
    assert [names(fresh.search(query)) for query in (song, other, dubs)] == [["dubs.mkv"]] * 3


def test_an_unchanged_folder_is_not_even_opened(fresh, song, monkeypatch):
    fresh.add(song.parent)
    monkeypatch.setattr(reading, "Reader", None)
    assert statuses(fresh.add(song.parent)) == {"song.wav": "unchanged"}


def test_identical_files_are_stored_once_and_leave_with_the_last_path(fresh, song):
    twin = shutil.copy(song, song.with_name("twin.wav"))
    assert statuses(fresh.add(song.parent)) == {"song.wav": "added", "twin.wav": "known"}
    assert [reference.paths for reference in fresh.references()] == [(str(song), str(twin))]
    assert len(list(fresh.path.glob("prints/*"))) == 1
    fresh.remove(song)
    assert names(fresh.search(song)) == ["twin.wav"]
    fresh.remove(twin)
    assert (fresh.search(song), list(fresh.path.glob("*/*"))) == ([], [])


@pytest.mark.parametrize("what", ["file", "folder"])
def test_a_moved_file_is_recognised_without_decoding_and_removed_by_its_new_name(
    fresh, song, monkeypatch, what
):
    fresh.add(song)
    if what == "file":
        moved = song.rename(song.with_name("new.wav"))
    else:
        moved = song.parent.rename(song.parent.with_name("new")) / song.name
    monkeypatch.setattr(add, "FingerprintWriter", None)
    assert [outcome.status for outcome in fresh.add(moved)] == ["known"]
    assert [reference.paths for reference in fresh.references()] == [(str(moved),)]
    fresh.remove(moved)
    assert fresh.references() == []


def test_a_moved_file_can_be_removed_before_the_index_has_seen_it_move(fresh, song):
    fresh.add(song)
    moved = shutil.copy(song, song.with_name("new.wav"))
    with pytest.raises(MediaError, match=r"its copy .*song.wav"):
        fresh.remove(moved)
    song.unlink()
    assert (names(fresh.remove(moved)), fresh.references()) == (["song.wav"], [])


def test_a_path_on_an_offline_disk_is_kept_behind_the_others(fresh, song, tmp_path):
    os.utime(song, (1e9, 1e9))
    fresh.add(song)
    copy = shutil.copy(song, tmp_path / "copy.wav")
    shutil.rmtree(song.parent)
    assert fresh.add(copy)[0].reference.paths == (str(copy), str(song))


def test_new_content_under_an_old_name_is_added_beside_unless_it_replaces(fresh, song, tmp_path):
    old = shutil.copy(song, tmp_path / "old.wav")
    fresh.add(song)
    before = song.stat()
    excerpt(song, 6, 0, 5)
    os.utime(song, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert statuses(fresh.add(song)) == {"song.wav": "added"}
    assert [names(fresh.search(query)) for query in (old, song)] == [["song.wav"]] * 2
    fresh.add(song, replace=True)
    assert [names(fresh.search(query)) for query in (old, song)] == [[], ["song.wav"]]


@pytest.mark.parametrize("replace", [False, True])
def test_content_that_moved_aside_for_new_content_goes_by_its_new_name(fresh, song, replace):
    fresh.add(song)
    moved = song.rename(song.with_name("v1.wav"))
    excerpt(song, 6, 0, 4)
    fresh.add(song.parent, replace=replace)
    assert {reference.paths for reference in fresh.references()} == {(str(song),), (str(moved),)}
    assert names(fresh.search(moved)) == ["v1.wav"]


def test_a_reference_removed_while_it_gains_a_method_is_stored_whole(fresh, song):
    first = excerpt(song.with_name("first.wav"), 6, 0, 2)
    fresh.add(song)
    adding = fresh.add_each([first, song], methods=["default", "crim-audio"])
    next(adding)
    fresh.remove(song)
    assert statuses(adding) == {"song.wav": "added"}
    assert names(fresh.search(song)) == ["song.wav"]


def test_remove_by_hash_or_folder_after_the_files_are_gone(fresh, song):
    excerpt(song.with_name("other.wav"), 6, 0, 2)
    other, _ = (outcome.reference for outcome in fresh.add(song.parent))
    shutil.rmtree(song.parent)
    for wrong in other.sha256[:7], str(song.parent)[:-1], "":
        with pytest.raises(MediaError, match="not in the index"):
            fresh.remove([song, wrong])
    assert fresh.remove(other.sha256[:8]) == [other]
    assert (names(fresh.remove(song.parent)), fresh.references()) == (["song.wav"], [])


def test_a_reference_first_read_for_sound_alone_gets_its_picture_right(fresh, tmp_path):
    picture = synthetic.write_clip(tmp_path / "p.mkv", 4, 5, sound=False, fps=10, size=(160, 96))
    film = mux(tmp_path / "film.mkv", [picture, excerpt(tmp_path / "s.wav", 4, 0, 2)])
    heard = fresh.add(film, methods=["crim-audio"])[0].reference
    assert (heard.width, heard.height, heard.media) == (160, 96, ("audio", "video"))
    with pytest.raises(UsageError, match="--method default"):
        fresh.search(film)
    whole = fresh.add(film)[0].reference
    assert (whole.seconds, whole.width, whole.height) == pytest.approx((5, 160, 96))


def test_a_folder_of_all_sorts_says_what_was_skipped_and_why(fresh, song):
    folder = song.parent
    (folder / "song.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nLa la\n")
    (folder / "._song.wav").write_bytes(b"\0\5\26\7" + bytes(99))
    (folder / "cut.mp4").write_bytes(bytes(500))
    (folder / "dangling.mp4").symlink_to("gone")
    (folder / "knot").symlink_to("knot")
    (folder / "loop").symlink_to(".")
    os.mkfifo(folder / "pipe.wav")
    with pytest.raises(BatchError, match=r"cut.mp4: .*damaged") as caught:
        fresh.add(folder)
    told = {Path(o.path).name: f"{o.status}: {o.reason}"[:22] for o in caught.value.results}
    assert told == {
        "._song.wav": "skipped: not audio or ",
        "cut.mp4": "failed: not audio or v",
        "dangling.mp4": "skipped: a broken link",
        "knot": "skipped: a broken link",
        "loop": "skipped: a folder that",
        "pipe.wav": "skipped: not a regular",
        "song.srt": "skipped: not audio or ",
        "song.wav": "added: ",
    }


def test_a_bad_query_is_an_error_that_carries_the_other_matches(stocked, originals, tmp_path):
    (tmp_path / "empty").mkdir()
    bad = [tmp_path / "missing.mp4", tmp_path / "empty", stocked.path, "nul\0"]
    with pytest.raises(BatchError) as caught:
        stocked.search([*bad, originals / "song.wav"])
    assert [error.path for error in caught.value.errors] == list(map(str, bad))
    assert names(caught.value.results) == ["song.wav"]


def test_wrong_calls(fresh, song):
    for use in lambda: fresh.search(song), fresh.references, fresh.info, fresh.verify:
        with pytest.raises(UsageError, match="there is no index"):
            use()
    with pytest.raises(UsageError, match="unknown method"):
        fresh.add(song, methods=["typo"])
    with pytest.raises(BatchError):
        fresh.add(song.with_name("missing.wav"))
    assert not fresh.path.exists()
    for taken in song, song.parent:
        with Index(taken) as index, pytest.raises(UsageError, match="neither an index nor"):
            index.add(song)
    with pytest.raises(UsageError, match="was closed"):
        index.info()


def test_names_that_are_not_utf8_may_be_given_as_bytes(song, tmp_path):
    name = os.fsencode(song.parent) + b"/caf\xe9.wav"
    song.rename(os.fsdecode(name))
    with inline_index(os.fsencode(tmp_path) + b"/\xff") as index:
        index.add(name)
        (match,) = index.search([name])
        assert os.fsencode(match.query) == os.fsencode(match.reference) == name
        index.remove(name)
        assert index.references() == []


def test_a_file_that_changes_while_it_is_read_is_not_stored(fresh, song, monkeypatch):
    def grow(*args):
        with song.open("ab") as file:
            file.write(bytes(2))
        return FingerprintWriter(*args)

    monkeypatch.setattr(add, "FingerprintWriter", grow)
    with pytest.raises(BatchError, match="changed while"):
        fresh.add(song)
    assert fresh.references() == []


@pytest.mark.parametrize("order", ["generator first", "index first"])
def test_an_abandoned_add_keeps_what_it_reported_and_blocks_nobody(fresh, song, order):
    excerpt(song.with_name("zebra.wav"), 6, 0, 2)
    adding = fresh.add_each(song.parent)
    assert next(adding).status == "added"
    with inline_index(fresh.path) as other:
        assert names(other.search(song)) == ["song.wav"]
        other.annotate(other.references(), tags={"seen": "yes"})
        for thing in (adding, fresh) if order == "generator first" else (fresh, adding):
            thing.close()
        assert list(fresh.path.glob("incoming/*")) == []
        assert statuses(other.add(song.parent)) == {"song.wav": "unchanged", "zebra.wav": "added"}


def test_a_full_disk_is_blamed_on_the_index_and_not_on_the_file(stocked, song, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(StoreError, match=r"stocked/incoming/.*\.peaks: No space left"):
            stocked.add(song)
    assert statuses(stocked.add(song)) == {"song.wav": "added"}


def test_a_search_survives_the_removal_of_what_it_is_finding(stocked, originals, monkeypatch):
    read = search.read_blocks

    def remove_then_read(*args):
        stocked.remove(originals / "film.mkv")
        return read(*args)

    monkeypatch.setattr(search, "read_blocks", remove_then_read)
    assert stocked.search(originals / "film.mkv") == []


def test_a_moved_read_only_index_is_searched_but_not_changed(stocked, originals, public):
    query = shutil.copy(originals / "song.wav", public)
    expected = stocked.search(query), stocked.verify()  # also loads all the code
    moved = Path(shutil.move(stocked.path, public))
    for path in moved, *moved.rglob("*"):
        path.chmod(0o555)
    with unprivileged(), inline_index(moved) as index:
        assert (index.search(query), index.verify()) == expected
        for change in lambda: index.add(query), lambda: index.remove(originals):
            with pytest.raises(StoreError, match=r"cannot write to .*Permission denied"):
                change()


def test_an_unreadable_file_or_folder_fails_alone(stocked, originals, public):
    stocked.search(shutil.copy(originals / "song.wav", public))
    Path(shutil.copy(originals / "song.wav", public / "private.wav")).chmod(0)
    (public / "locked").mkdir(0)
    with inline_index(shutil.move(stocked.path, public)) as index, unprivileged():
        reasons = {Path(o.path).name: o.reason for o in index.search_each(public)}
    assert reasons == {
        "locked": "Permission denied",
        "private.wav": "Permission denied",
        "song.wav": "",
        "stocked": "an index, not media",
    }


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_the_committed_index_of_each_format_opens_whole_and_read_only(public, number):
    query = shutil.copy(FIXTURES / "query.mp4", public)
    folder = shutil.copytree(FIXTURES / f"format-{number}", public / "index")
    before = files(folder)

    def read():
        views.forget()
        with inline_index(folder) as index:
            assert (index.verify(), index.info().format) == (cliptrace.Verification(2), number)
            assert index.duplicates().groups == ()
            return index.references(), index.search(query)

    (film, song), (match,) = expected = read()  # also loads all the code
    assert (film.paths, song.ignored) == (("/media/film.mkv",), ((0, 1),))
    assert (match.reference, match.media) == ("/media/film.mkv", "audio+video")
    assert (times(match), match.tags) == ((0, 5, 2, 7), {"owner": "Ada"})
    assert files(folder) == before
    for path in folder, *folder.rglob("*"):
        path.chmod(0o555)
    with unprivileged():
        assert read() == expected
