"""`add --replace`, and what it takes over from the old content."""

import shutil

import numpy as np
import pytest
from kit import RATE, excerpt, flip, tune
from typer.testing import CliRunner

from cliptrace import synthetic
from cliptrace.cli import app
from cliptrace.media.encode import write_media

TAGS, EARLY, LATE = {"owner": "Ada"}, (0.5, 2.5), (5, 7.5)
SONG = tune(5, 8)


def annotated(index, path, **options):
    (outcome,) = index.add(path, **options)
    index.annotate([outcome.reference], tags=TAGS, ignored=[EARLY, LATE])
    return path


def rewrite(path, suffix=".wav", **content):
    write_media(path.with_name(f"draft{suffix}"), rate=RATE, fps=10, **content).replace(path)


@pytest.fixture
def song(fresh, tmp_path):
    return annotated(fresh, excerpt(tmp_path / "media/song.wav", 5, 0, 8))


@pytest.mark.parametrize(
    ("sound", "suffix", "kept"),
    [
        (SONG / 3, ".wav", [EARLY, LATE]),
        (SONG, ".m4a", [EARLY, LATE]),
        (np.append(SONG, tune(6, 3)), ".wav", [EARLY, LATE]),
        (np.roll(SONG, RATE // 3), ".wav", []),
        (tune(6, 8), ".wav", []),
        (SONG * 0, ".wav", []),
        (np.insert(SONG, 4 * RATE, tune(6, 1))[: len(SONG)], ".wav", [EARLY]),
        (SONG[: 6 * RATE], ".wav", [EARLY]),
    ],
    ids=["quieter", "aac", "longer", "moved", "other", "silent", "insert", "cut short"],
)
def test_tags_stay_and_ranges_only_on_the_same_sound(fresh, song, sound, suffix, kept):
    rewrite(song, suffix, sound=sound)
    (outcome,) = fresh.add(song, replace=True)
    assert fresh.references() == [outcome.reference]
    assert (outcome.reference.tags, list(outcome.reference.ignored)) == (TAGS, kept)
    told = ["0:00.5-0:02.5" in outcome.reason, "0:05.0-0:07.5" in outcome.reason]
    assert told == [EARLY not in kept, LATE not in kept]


@pytest.mark.parametrize(
    ("turn", "seed", "kept"), [(0, 5, 2), (5, 5, 0), (0, 6, 0)], ids=["same", "moved", "dubbed"]
)
def test_ranges_need_the_same_picture_and_sound(fresh, tmp_path, turn, seed, kept):
    frames, path = list(synthetic.frames(3, 8, 10)), tmp_path / "film.mkv"
    rewrite(path, ".mkv", frames=frames, sound=SONG)
    annotated(fresh, path)
    rewrite(path, ".mp4", frames=frames[turn:] + frames[:turn], sound=tune(seed, 8), crf=33)
    (outcome,) = fresh.add(path, replace=True)
    assert (len(outcome.reference.ignored), bool(outcome.reason)) == (kept, not kept)


def test_content_that_was_added_beside_the_old_takes_over_later(fresh, song):
    rewrite(song, sound=SONG / 2)
    fresh.annotate([fresh.add(song)[0].reference], tags={"owner": "Bo"})
    (outcome,) = fresh.add(song, replace=True)
    assert (outcome.status, outcome.reference.ignored) == ("unchanged", (EARLY, LATE))
    assert outcome.reason == "kept its own tag owner=Bo rather than Ada"


@pytest.mark.parametrize("name", ["a.wav", "z.wav"])
def test_content_that_moved_aside_keeps_what_it_had_and_hands_it_on(fresh, song, name):
    shutil.move(song, song.with_name(name))
    rewrite(song, sound=np.append(SONG, tune(6, 1)))
    fresh.add(song.parent, replace=True)
    assert [(r.tags, r.ignored) for r in fresh.references()] == [(TAGS, (EARLY, LATE))] * 2


def test_fingerprints_that_cannot_be_compared_confirm_nothing(fresh, song):
    flip(next(fresh.path.glob("prints/*.peaks")), 50)
    rewrite(song, sound=SONG / 2)
    (outcome,) = fresh.add(song, replace=True)
    assert (outcome.reference.tags, outcome.reference.ignored) == (TAGS, ())
    assert "dropped the never-match ranges" in outcome.reason


def test_a_paper_s_fingerprints_vouch_for_the_very_same_sound(fresh, tmp_path):
    song = annotated(fresh, excerpt(tmp_path / "song.wav", 5, 0, 8), methods="crim-audio")
    rewrite(song, sound=np.append(SONG[: 4 * RATE], tune(6, 4)))
    (outcome,) = fresh.add(song, methods="crim-audio", replace=True)
    assert outcome.reference.ignored == (EARLY,)


def test_the_command_line_warns_of_a_dropped_range(fresh, song, no_workers):
    rewrite(song, sound=SONG[: 4 * RATE])
    result = CliRunner().invoke(app, ["add", str(song), "--index", str(fresh.path), "--replace"])
    assert result.exit_code == 0
    assert f"warning: {song}: dropped the never-match range 0:05.0-0:07.5," in result.stderr
    assert "skipped" not in result.stderr


def test_a_reference_can_be_hashed_and_its_tags_are_a_dict(fresh, song):
    (reference,) = {*fresh.references(), *fresh.references()}
    assert (type(reference.tags), reference.tags) == (dict, TAGS)
