"""One index under releases whose default method stores different kinds of fingerprint."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from kit import RATE, excerpt, files, fingerprint_of, flip, inline_index, mux, names, tune
from typer.testing import CliRunner

from cliptrace import (
    DamageError,
    IncompleteWarning,
    KindInfo,
    MediaError,
    StoreError,
    UsageError,
    Verification,
    methods,
)
from cliptrace.cli import app
from cliptrace.jobs import views
from cliptrace.media.encode import write_media
from cliptrace.methods import default
from cliptrace.methods.default import audio, video
from cliptrace.methods.default.audio.fingerprint import PEAKS, TRIPLETS
from cliptrace.methods.default.audio.propose import PairProposer, TripletProposer

EXTRA = replace(PEAKS, name="extra", optional=True, shipped_model=lambda: {"table": np.arange(5)})
"""Releases without it have no triplets here, so that it alone finds a faster copy."""


@pytest.fixture
def release(monkeypatch):
    """Call it with a kind, or with none, to become the release that stores that besides."""

    def become(kind=None):
        proposers = [PairProposer]
        if kind:
            words = replace(TRIPLETS, name="extra-triplets", kind=kind)
            proposers.append(type("Extra", (TripletProposer,), {"word_kinds": (words,)}))
        detectors = audio.detector(*proposers), video.detector(*video.PROPOSERS)
        monkeypatch.setattr(default, "METHOD", default.method(*detectors))

    become()
    yield become
    views.forget()


@pytest.fixture
def songs(tmp_path):
    return [excerpt(tmp_path / f"{name}.wav", seed, 0, 6) for name, seed in [("a", 5), ("b", 6)]]


@pytest.fixture
def mixed(fresh, release, songs):
    """a.wav was added before the extra kind came, and b.wav after."""
    fresh.add(songs[0])
    release(EXTRA)
    fresh.add(songs[1])
    return fresh


def faster(folder, seed):
    sound = tune(seed, 6)
    sound = np.interp(np.arange(0, len(sound), 1.1), np.arange(len(sound)), sound)
    return write_media(folder / f"faster{seed}.wav", sound=sound, rate=RATE)


def extras(index):
    """By version, how many references have the extra kind and which ones lack it."""
    listed = (kind for kind in index.info().kinds if kind.name == "extra")
    return {k.version: (k.references, [p.rpartition("/")[2] for p in k.missing]) for k in listed}


def run(index, *arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--index", str(index.path)])


def test_search_uses_what_each_reference_has_and_adding_again_fills_in(mixed, songs, tmp_path):
    queries = [faster(tmp_path, seed) for seed in (5, 6)]
    assert names(mixed.search(songs)) == ["a.wav", "b.wav"]
    assert names(mixed.search(queries)) == ["b.wav"]
    assert mixed.info().kinds[0] == KindInfo("extra", 1, True, 1, ("default",), (str(songs[0]),))
    assert mixed.verify() == Verification(2)

    mixed.annotate(mixed.references(), tags={"owner": "Ada"})
    references, before = mixed.references(), files(mixed.path / "prints")
    assert [outcome.status for outcome in mixed.add(songs)] == ["added", "unchanged"]
    assert [path.suffix for path in files(mixed.path / "prints").keys() - before] == [".extra"]
    assert (mixed.references(), extras(mixed)) == (references, {1: (2, [])})
    assert names(mixed.search(queries)) == ["a.wav", "b.wav"]
    assert [outcome.status for outcome in mixed.add(songs)] == ["unchanged"] * 2


def test_a_kind_that_no_reference_has_changes_no_result(stocked, release, originals):
    expected = stocked.search(originals / "film.mkv")
    release(EXTRA)
    assert stocked.search(originals / "film.mkv") == expected != []
    assert extras(stocked) == {1: (0, ["film.mkv", "song.wav"])}


def test_a_kind_that_comes_later_finds_its_own_track(fresh, release, songs, tmp_path):
    dubs = mux(tmp_path / "dubs.mkv", songs)
    fresh.add([dubs, excerpt(tmp_path / "later.wav", 7, 0, 2)])
    release(EXTRA)
    fresh.add(shutil.copy(dubs, tmp_path / "copy.mkv"))
    assert [names(fresh.search(faster(tmp_path, seed))) for seed in (5, 6)] == [["dubs.mkv"]] * 2


def test_the_commands_say_what_is_missing(no_workers, mixed, songs, tmp_path):
    told = f"{songs[0]} lacks the optional extra fingerprints of version 1; add the media again"
    assert told in run(mixed, "info").stdout
    listed = json.loads(run(mixed, "info", "--format", "json").stdout)["kinds"]
    assert [(kind["name"], kind["missing"]) for kind in listed] == [
        ("extra", [str(songs[0])]),
        ("peaks", []),
    ]
    assert run(mixed, "verify").exit_code == 0
    with inline_index(tmp_path / "backup") as backup:
        assert backup.merge(mixed.path).missing == (told,)


@pytest.mark.parametrize("optional", [True, False])
@pytest.mark.parametrize("harm", ["stray file", "lost catalog"])
def test_repair_keeps_a_reference_that_lacks_a_kind(mixed, release, harm, optional):
    release(replace(EXTRA, optional=optional))
    if harm == "stray file":
        (mixed.path / "prints/stray").write_text("rubbish")
    else:
        (mixed.path / "catalog.sqlite").unlink()
    report = mixed.verify(repair=True)
    assert (report.references, report.lost, len(report.unsearchable)) == (2, (), 1 - optional)
    assert extras(mixed) == {1: (1, ["a.wav"])}


@pytest.mark.parametrize("later", [None, replace(EXTRA, version=2)], ids=["kind", "version"])
def test_what_a_release_does_not_know_outlasts_its_work(mixed, release, songs, tmp_path, later):
    release(later)
    assert names(mixed.search(songs)) == ["a.wav", "b.wav"]
    assert KindInfo("extra", 1, True, 1) in mixed.info().kinds
    (mixed.path / "prints/stray").write_text("rubbish")
    assert mixed.verify(repair=True).lost == ()
    with inline_index(tmp_path / "backup") as backup:
        backup.merge(mixed.path)
        release(EXTRA)
        for index in mixed, backup:
            assert names(index.search(faster(tmp_path, 6))) == ["b.wav"]
            assert index.verify() == Verification(2)


def test_an_unknown_kind_outlasts_its_catalog_and_gets_its_model_back(mixed, release, tmp_path):
    release()
    (mixed.path / "catalog.sqlite").unlink()
    assert (mixed.verify(repair=True).lost, mixed.verify()) == ((), Verification(2))
    release(EXTRA)
    with pytest.raises(DamageError, match="lacks the model of its extra fingerprints"):
        mixed.search(faster(tmp_path, 6))
    assert mixed.verify(repair=True).lost == ()
    assert names(mixed.search(faster(tmp_path, 6))) == ["b.wav"]


def test_an_unknown_method_outlasts_adding_repairing_and_merging(fresh, songs, monkeypatch):
    fresh.add(songs[0], methods=["default", "crim-audio"])
    with monkeypatch.context() as patch, inline_index(fresh.path.with_name("backup")) as backup:
        patch.delitem(methods.METHODS, "crim-audio")
        fresh.add(songs[1])
        assert names(fresh.search(songs)) == ["a.wav", "b.wav"]
        (fresh.path / "catalog.sqlite").unlink()
        assert fresh.verify(repair=True).lost == ()
        backup.merge(fresh.path)
        backup.remove(songs[1])
        patch.undo()
        assert names(backup.search(songs[0], method="crim-audio")) == ["a.wav"]


@pytest.mark.parametrize("known", [EXTRA, None], ids=["known", "unknown"])
@pytest.mark.parametrize("catalog", ["kept", "lost"])
def test_damage_to_an_optional_kind_costs_that_kind_alone(mixed, release, songs, known, catalog):
    release(known)
    flip(fingerprint_of(mixed, "b.wav", "extra"), 50)
    if catalog == "lost":
        (mixed.path / "catalog.sqlite").unlink()
    report = mixed.verify(repair=True)
    assert report.lost == (f"{songs[1]} (for its extra fingerprints of version 1)",)
    assert (names(mixed.search(songs)), mixed.verify()) == (["a.wav", "b.wav"], Verification(2))
    (mixed.path / "prints/stray").write_text("rubbish")
    assert mixed.verify(repair=True).lost == ()  # told once


def test_a_merge_fills_in_from_an_index_that_has_the_kind(mixed, songs, tmp_path):
    with inline_index(tmp_path / "other") as other:
        other.add(songs[0])
    merged = mixed.merge(other.path)
    assert (merged.added, merged.known, merged.missing, extras(mixed)) == (0, 1, (), {1: (2, [])})
    assert names(mixed.search(faster(tmp_path, 5))) == ["a.wav"]


def test_two_versions_of_a_kind_are_never_mixed(mixed, release, songs, tmp_path):
    queries = [faster(tmp_path, seed) for seed in (5, 6)]
    release(replace(EXTRA, version=2, settings={**EXTRA.settings, "hop": 64}))
    assert (mixed.search(queries), extras(mixed)) == ([], {1: (1, []), 2: (0, ["a.wav", "b.wav"])})
    mixed.add(songs[0])
    assert names(mixed.search(queries)) == ["a.wav"]
    release(EXTRA)
    assert names(mixed.search(queries)) == ["b.wav"]


def test_a_needed_kind_of_another_version_is_told_by_every_command(
    no_workers, mixed, release, songs
):
    release(replace(EXTRA, version=2, optional=False))
    mixed.add(songs[1])
    with pytest.warns(IncompleteWarning, match=r"1 of the references, such as .*a\.wav, lack"):
        assert "b.wav" in names(mixed.search(songs[1]))
    with pytest.raises(UsageError, match=r"a\.wav, lack"):
        mixed.duplicates()
    told = (f"{songs[0]} lacks the extra fingerprints of version 2; add the media again",)
    assert mixed.verify() == mixed.verify(repair=True) == Verification(2, told, unsearchable=told)
    assert [run(mixed, "verify", *more).exit_code for more in ([], ["--repair"])] == [1, 1]
    mixed.add(songs)
    assert (names(mixed.search(songs)), mixed.verify()) == (["a.wav", "b.wav"], Verification(2))


def test_a_medium_that_cannot_be_searched_is_not_said_to_differ(stocked, originals, monkeypatch):
    heard, seen = default.METHOD.detectors
    kinds = replace(heard.kinds[0], version=2), *heard.kinds
    blind = replace(seen, kinds=(*seen.kinds, replace(seen.kinds[0], version=2)))
    monkeypatch.setattr(default, "METHOD", default.method(replace(heard, kinds=kinds), seen))
    with pytest.raises(MediaError, match="lack the fingerprints of method default"):
        stocked.search(originals / "song.wav")
    monkeypatch.setattr(default, "METHOD", default.method(heard, blind))
    parts = [originals / "mute.mkv", excerpt(stocked.path.with_name("sound.wav"), 1, 0, 8)]
    with pytest.warns(IncompleteWarning):
        matches = stocked.search(mux(stocked.path.with_name("dubbed.mkv"), parts))
    assert [match.differs for match in matches if match.media == "audio"] == [None]


def test_other_settings_under_one_version_are_named_and_cost_nothing(mixed, release, songs):
    release(replace(EXTRA, settings={**EXTRA.settings, "hop": 64}))
    told = "extra fingerprints of version 1 were made with hop = 128 rather than 64"
    for use in mixed.search, mixed.add:
        with pytest.raises(StoreError, match=told):
            use(songs[0])
    assert told in mixed.info().kinds[0].mismatch
    assert told in mixed.verify().problems[0]
    with inline_index(mixed.path.with_name("other")) as other:
        other.add(songs[0])
        with pytest.raises(UsageError, match=r"different settings \(hop = 64 rather than 128"):
            other.merge(mixed.path)
    (mixed.path / "catalog.sqlite").unlink()
    report = mixed.verify(repair=True)
    assert (report.lost, told in report.unsearchable[0]) == ((), True)
    release(EXTRA)
    assert (extras(mixed), mixed.verify()) == ({1: (1, ["a.wav"])}, Verification(2))
