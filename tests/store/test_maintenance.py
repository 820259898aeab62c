"""Verifying, repairing and merging real indexes."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from kit import excerpt, files, fingerprint_of, flip, inline_index, mux, names

from cliptrace import DamageError, Merged, StoreError, UsageError, Verification, synthetic
from cliptrace.media.encode import write_media
from cliptrace.methods.default.video.fingerprint import KEYPOINTS, THUMBNAILS
from cliptrace.store.catalog import Catalog
from cliptrace.store.kinds import record, recorded_model
from cliptrace.store.schema import FORMAT
from cliptrace.store.snapshot import Snapshot
from cliptrace.store.trailers import read_trailer

ALL = ["film.mkv", "mute.mkv", "song.wav"]


def described(index):
    return sorted((replace(r, id=0) for r in index.references()), key=lambda r: r.sha256)


def assert_keypoints_know_their_thumbnails(index):
    catalog = index._catalog()
    view, places = Snapshot(catalog, [THUMBNAILS, KEYPOINTS]), {}
    for number, name in catalog.query("SELECT id, file FROM fingerprints"):
        trailer = read_trailer(index.path / "prints" / name)
        places[number] = trailer["sha256"], trailer["track"]
    assert (keypoints := view.fingerprints(KEYPOINTS))
    assert all(places[view.sibling(i, THUMBNAILS).id] == places[i] for i in keypoints)


def own_model(folder):
    """An empty index with a codebook that is not the shipped one."""
    model = {name: array[::-1] for name, array in KEYPOINTS.shipped_model().items()}
    with closing(Catalog(folder, create=True)) as catalog:
        record(catalog, KEYPOINTS, model)
    return {name: array.tolist() for name, array in model.items()}


def model_of(index):
    return {n: array.tolist() for n, array in recorded_model(index._catalog(), KEYPOINTS).items()}


def test_a_sound_index_is_left_alone(stocked):
    before = files(stocked.path)
    assert stocked.verify() == stocked.verify(repair=True) == Verification(3)
    assert files(stocked.path) == before


@pytest.mark.parametrize("harm", [flip, lambda p: p.write_bytes(b""), lambda p: p.unlink()])
def test_a_harmed_segment_is_an_error_until_it_is_derived_again(stocked, originals, harm):
    (segment,) = stocked.path.glob("segments/*.pairs")
    harm(segment)
    with pytest.raises(DamageError, match=segment.name):
        stocked.search(originals / "song.wav")
    (problem,) = stocked.verify().problems
    assert segment.name in problem
    assert stocked.verify(repair=True) == Verification(3, (problem,))
    assert stocked.verify() == Verification(3)
    assert names(stocked.search(originals / "song.wav")) == ["song.wav"]


@pytest.mark.parametrize("harm", [lambda p: flip(p, 50), lambda p: p.unlink()])
def test_a_harmed_fingerprint_loses_one_reference_by_name(stocked, originals, harm):
    stocked.annotate(stocked.references(), tags={"owner": "Ada"})
    survivor = fingerprint_of(stocked, "film.mkv", "keypoints")
    harm(fingerprint_of(stocked, "film.mkv", "peaks"))
    with pytest.raises(DamageError):
        stocked.search(originals / "film.mkv", media="audio")
    before = files(stocked.path)
    assert stocked.verify().lost == (str(originals / "film.mkv"),)
    assert files(stocked.path) == before

    report = stocked.verify(repair=True)
    assert (report.lost, report.recovered) == ((str(originals / "film.mkv"),), ())
    assert files(stocked.path)[stocked.path / report.kept_at / survivor.name] == before[survivor]
    assert stocked.verify() == Verification(2)
    assert [reference.tags for reference in stocked.references()] == [{"owner": "Ada"}] * 2
    assert [outcome.status for outcome in stocked.add(originals)] == ["added", *["unchanged"] * 2]
    assert_keypoints_know_their_thumbnails(stocked)


def test_swapped_fingerprint_files_are_put_right(stocked, originals):
    film, song = (fingerprint_of(stocked, name, "peaks") for name in ("film.mkv", "song.wav"))
    spare = film.rename(film.with_name("spare"))
    song.rename(film), spare.rename(song)
    before = described(stocked)
    report = stocked.verify(repair=True)
    assert (len(report.problems), report.lost, described(stocked)) == (2, (), before)
    assert names(stocked.search(originals / "song.wav")) == ["song.wav"]


def test_damage_to_one_method_leaves_the_others(stocked, originals):
    stocked.add(originals / "song.wav", methods=["crim-audio"])
    flip(fingerprint_of(stocked, "song.wav", "crim-cepstra"))
    assert stocked.verify(repair=True).lost == (f"{originals / 'song.wav'} (for crim-audio)",)
    assert names(stocked.search(originals / "song.wav")) == ["song.wav"]


@pytest.mark.parametrize(
    "harm",
    [lambda p: p.unlink(), lambda p: p.write_bytes(b""), lambda p: p.write_bytes(b"rubbish" * 999)],
)
def test_a_lost_catalog_is_rebuilt_from_the_fingerprints(stocked, originals, harm):
    expected = described(stocked)
    harm(stocked.path / "catalog.sqlite")
    before = files(stocked.path)
    with inline_index(stocked.path) as index:
        for use in index.search, index.add, index.remove:
            with pytest.raises(DamageError, match="verify --repair"):
                use(originals / "film.mkv")
        assert files(index.path) == before

        report = index.verify(repair=True)
        assert sorted(report.recovered) == [str(originals / name) for name in ALL]
        kept = files(index.path).get(index.path / report.kept_at / "catalog.sqlite")
        assert kept == before.get(index.path / "catalog.sqlite")
        assert described(index) == expected
        assert_keypoints_know_their_thumbnails(index)
        assert [match.media for match in index.search(originals / "film.mkv")] == ["audio+video"]


def test_a_lost_catalog_and_a_lost_fingerprint_name_the_reference(stocked, originals):
    fingerprint_of(stocked, "mute.mkv", "thumbnails").unlink()
    (stocked.path / "catalog.sqlite").unlink()
    assert stocked.verify(repair=True).lost == (str(originals / "mute.mkv"),)
    assert names(stocked.references()) == ["film.mkv", "song.wav"]


def test_tags_ranges_and_a_trained_model_survive_a_flip_in_the_catalog(fresh, originals):
    model = own_model(fresh.path)
    fresh.add(originals / "mute.mkv")
    fresh.annotate(fresh.references(), tags={"owner": "Ada"}, ignored=[(1, 2)])
    expected, path = described(fresh), fresh.path / "catalog.sqlite"
    flip(path, path.read_bytes().rindex(b"thumbnails", 0, path.read_bytes().rindex(b".thumbnails")))
    with inline_index(fresh.path) as index:
        with pytest.raises(DamageError):
            index.references()
        report = index.verify(repair=True)
        assert (len(report.problems), report.lost, report.recovered) == (1, (), ())
        assert (described(index), model_of(index)) == (expected, model)


def test_fingerprints_are_not_paired_with_a_model_that_did_not_make_them(fresh, originals):
    own_model(fresh.path)
    fresh.add(originals / "mute.mkv")
    (fresh.path / "catalog.sqlite").unlink()
    assert fresh.verify(repair=True).lost == (str(originals / "mute.mkv"),)


def test_an_old_catalog_put_back_costs_no_fingerprint(stocked, tmp_path):
    old = shutil.copy(stocked.path / "catalog.sqlite", tmp_path / "old")
    stocked.add(excerpt(tmp_path / "later.wav", 7, 0, 4))
    old.replace(stocked.path / "catalog.sqlite")
    with pytest.raises(DamageError):
        stocked.add(excerpt(tmp_path / "last.wav", 8, 0, 4))
    assert stocked.verify(repair=True).recovered == (str(tmp_path / "later.wav"),)


def test_a_writer_stops_when_a_repair_replaces_its_catalog(stocked, tmp_path):
    songs = [excerpt(tmp_path / f"{seed}.wav", seed, 0, 2) for seed in (7, 8)]
    adding = stocked.add_each(songs)
    next(adding)
    fingerprint_of(stocked, "mute.mkv", "keypoints").unlink()
    stocked.verify(repair=True)
    with pytest.raises(StoreError, match="replaced; try again"):
        next(adding)
    assert [outcome.status for outcome in stocked.add(songs)] == ["unchanged", "added"]
    assert stocked.verify() == Verification(4)


def test_a_newer_format_is_refused_by_name_and_never_repaired(stocked, fresh):
    with closing(sqlite3.connect(stocked.path / "catalog.sqlite")) as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = files(stocked.path)
    for use in stocked.info, lambda: stocked.verify(repair=True), lambda: fresh.merge(stocked.path):
        with pytest.raises(StoreError, match=f"format {FORMAT + 1}.*upgrade"):
            use()
    assert files(stocked.path) == before


def test_repair_does_not_touch_a_folder_that_is_no_index(tmp_path):
    with inline_index(tmp_path) as index, pytest.raises(UsageError, match="no index"):
        index.verify(repair=True)
    assert list(tmp_path.iterdir()) == []


def test_a_merge_into_nothing_is_a_backup(stocked, fresh, originals):
    stocked.add(originals / "song.wav", methods=["crim-audio"])
    stocked.annotate(stocked.references(), tags={"owner": "Ada"}, ignored=[(0, 1)])
    before = files(stocked.path)
    assert fresh.merge(stocked.path) == Merged(3, 0)
    assert files(stocked.path) == before
    assert fresh.references() == stocked.references()
    assert fresh.search(originals / "film.mkv") == stocked.search(originals / "film.mkv") != []
    assert fresh.merge(stocked.path) == Merged(0, 3)
    assert fresh.verify() == Verification(3)


def test_a_merge_unites_what_two_indexes_know_of_one_content(stocked, fresh, originals, tmp_path):
    copy = shutil.copy(originals / "film.mkv", tmp_path / "copy.mkv")
    fresh.add(copy, methods=["crim-audio"])
    copy.unlink()
    fresh.annotate(fresh.references(), tags={"owner": "Ada"}, ignored=[(0, 1)])
    stocked.annotate(stocked.references(), tags={"owner": "Bo", "year": "1999"}, ignored=[(2, 3)])
    assert fresh.merge(stocked.path) == Merged(2, 1, (f"{copy}: kept owner=Ada rather than Bo",))
    (film,) = fresh.references(copy)
    assert film.paths == (str(copy), str(originals / "film.mkv"))
    assert (film.methods, film.ignored) == (("crim-audio", "default"), ((0, 1), (2, 3)))
    assert film.tags == {"owner": "Ada", "year": "1999"}
    assert_keypoints_know_their_thumbnails(fresh)
    spans = [match.reference_span for match in fresh.search(originals / "mute.mkv")]
    assert spans == [pytest.approx(span, abs=0.25) for span in [(0, 2), (3, 8)]]


def test_a_merge_carries_a_model_and_refuses_a_clash_before_writing(stocked, fresh, tmp_path):
    model = own_model(tmp_path / "trained")
    with pytest.raises(UsageError, match="keypoints fingerprints with different models"):
        fresh.merge([stocked.path, tmp_path / "trained"])
    assert not fresh.path.exists()
    fresh.merge(tmp_path / "trained")
    assert model_of(fresh) == model
    with pytest.raises(UsageError, match="different models"):
        fresh.merge(stocked.path)
    assert fresh.references() == []


def test_a_merge_refuses_itself_a_mistyped_source_and_damage(stocked, fresh, tmp_path):
    with pytest.raises(UsageError, match="into itself"):
        stocked.merge(stocked.path)
    with pytest.raises(UsageError, match="no index"):
        fresh.merge(tmp_path / "typo")
    flip(fingerprint_of(stocked, "song.wav", "peaks"), 50)
    with pytest.raises(DamageError, match="peaks is damaged"):
        fresh.merge(stocked.path)
    assert fresh.verify().problems == ()


def test_several_picture_tracks_keep_their_pairs(fresh, tmp_path):
    parts = [
        write_media(tmp_path / f"{seed}.mkv", frames=synthetic.frames(seed, 3, 10), fps=10)
        for seed in (4, 5)
    ]
    fresh.add(mux(tmp_path / "angles.mkv", parts))
    (fresh.path / "catalog.sqlite").unlink()
    fresh.verify(repair=True)
    with inline_index(tmp_path / "merged") as merged:
        merged.merge(fresh.path)
        for index in fresh, merged:
            assert_keypoints_know_their_thumbnails(index)
        assert names(merged.search(parts)) == ["angles.mkv"] * 2
