"""Copies of sound, from samples to rows."""

from functools import partial

import numpy as np
import pytest
import scipy.signal
from kit import inline_index, rows, rows_about

from cliptrace import Options, synthetic
from cliptrace.core.intervals import Union
from cliptrace.jobs.views import snapshot
from cliptrace.matching.tracking import SUPPORT
from cliptrace.media.encode import write_media
from cliptrace.methods.default import METHOD, scale
from cliptrace.methods.default.audio import score
from cliptrace.methods.default.audio.settings import SCORING

RATE = 8000
LOOP = np.tile(synthetic.music(50, 8, RATE), 14)
SONGS = {f"song{seed}": synthetic.music(seed, 100 if seed == 0 else 20, RATE) for seed in range(6)}
SONGS["loop"] = LOOP
SONGS["medley"] = np.concatenate([synthetic.music(60, 5, RATE), SONGS["song5"][: 8 * RATE]])
SONGS["tone"] = np.float32(0.3 * np.sin(np.arange(20 * RATE) * 2 * np.pi * 997 / RATE))
SONGS["paused"] = synthetic.music(61, 19, RATE) * np.float32(
    np.repeat([1, 1e-3, 1], [8 * RATE, 3 * RATE, 8 * RATE])
)
SONGS["silence"] = np.zeros(20 * RATE, np.float32)


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    with inline_index(folder / "index") as built:
        built.add([write_media(folder / f"{k}.wav", sound=v, rate=RATE) for k, v in SONGS.items()])
        yield built


@pytest.fixture
def search(index, tmp_path):
    def run(*parts):
        return index.search(write_media(tmp_path / "q.wav", sound=np.concatenate(parts), rate=RATE))

    return run


def part(name, start, end):
    return SONGS[name][round(start * RATE) : round(end * RATE)]


def other(seconds, seed=99):
    return synthetic.music(seed, seconds, RATE)


about = partial(rows_about, within=0.3)


def test_a_copy_between_other_sound(search):
    found = search(other(4.3), part("song1", 5, 11), other(3))
    assert rows(found) == about(("song1", 4.3, 10.3, 5), within=0.15)
    assert (found[0].media, found[0].edits.speed, found[0].edits.pitch) == ("audio", 1, 1)


@pytest.mark.parametrize("speed", [0.8, 0.97, 1.25])
def test_another_speed_under_speech(search, speed):
    copy = scipy.signal.resample(part("song3", 2, 14), round(12 * RATE / speed))
    found = search(copy + synthetic.speech(1, 20, RATE)[: len(copy)] / 2)
    assert rows(found) == about(("song3", 0, 12 / speed, 2), within=0.6)
    assert found[0].edits.speed == pytest.approx(speed, abs=0.005)
    assert found[0].edits.pitch == pytest.approx(speed, abs=0.005)


@pytest.mark.parametrize(
    ("seconds", "per_second", "warped", "copy"),
    [(7.3, 3.8, True, False), (7.3, 3.8, False, True), (3, 13, True, True)],
    ids=["the-same-tune", "a-drowned-copy", "a-short-retimed-copy"],
)
def test_a_tune_played_again_at_another_tempo_is_no_copy(seconds, per_second, warped, copy):
    """The first row's evidence is that of two real pieces that share a theme."""
    cells = np.zeros((round(seconds / 0.064), score.WARPED + 1))
    cells[:, [SUPPORT, score.WARPED]] = per_second * 0.064, warped
    assert (scale.score(SCORING.tail, score.score(cells)) > 2) == copy


def test_music_20_db_under_speech(search):
    found = search(part("song3", 2, 17) / 10 + synthetic.speech(2, 15, RATE))
    assert rows(found) == about(("song3", 0, 15, 2), within=0.6)


def test_a_compilation_gives_a_row_per_clip(search):
    clips = [(f"song{i % 5}", (i * 7) % 16) for i in range(20)]
    found = search(*(part(name, start, start + 3) for name, start in clips))
    assert rows(found) == about(
        *((n, 3 * i, 3 * i + 3, s) for i, (n, s) in enumerate(clips)), within=0.4
    )


def test_back_to_back_gives_two_rows(search):
    found = search(part("song1", 0, 6), part("song1", 0, 6))
    assert rows(found) == about(("song1", 0, 6, 0), ("song1", 6, 12, 0))


def test_a_cut_gives_its_pieces(search):
    found = search(part("song1", 0, 7), part("song1", 9, 20))
    assert rows(found) == about(("song1", 0, 7, 0), ("song1", 7, 18, 9))


@pytest.mark.parametrize("seconds", [1.5, 5])
@pytest.mark.parametrize("level", [1, 0], ids=["other-music", "muted"])
def test_a_replaced_passage_is_a_hole(search, seconds, level):
    end = 7 + seconds
    found = search(part("song1", 0, 7), level * other(seconds), part("song1", end, 20))
    assert rows(found) == about(("song1", 0, 7, 0), ("song1", end, 20, end))


def test_a_pause_that_noise_fills_is_no_hole(search):
    noise = np.random.default_rng(0).normal(0, SONGS["paused"].std() / 20, 19 * RATE)
    assert rows(search(np.float32(SONGS["paused"] + noise))) == about(("paused", 0, 19, 0))


def test_evidence_moves_to_no_place_that_holds_other_sound(tmp_path):
    lecture, spot = other(16, 63), other(30, 62)
    sounds = {"twice": [lecture, spot[: 25 * RATE], other(16), spot], "q": [lecture, spot]}
    twice, query = (
        write_media(tmp_path / f"{name}.wav", sound=np.concatenate(parts), rate=RATE)
        for name, parts in sounds.items()
    )
    with inline_index(tmp_path / "index") as built:
        built.add(twice)
        found = built.search(query)
    first, *_ = rows(found)
    assert (first[1], first[3]) == pytest.approx((0, 0), abs=0.3)
    assert Union(m.query_span for m in found).seconds == pytest.approx(46, abs=0.5)


@pytest.mark.parametrize(("name", "seconds"), [("song0", 100), ("loop", 112)])
def test_a_long_copy_is_one_row(search, name, seconds):
    assert rows(search(other(7), SONGS[name])) == about((name, 7, 7 + seconds, 0))


def test_every_reference_with_the_passage_is_reported(search):
    assert sorted(rows(search(part("song5", 1, 7)))) == about(
        ("medley", 0, 6, 6), ("song5", 0, 6, 1)
    )


def test_a_drowned_first_second_still_belongs_to_a_whole_copy(search):
    copy = SONGS["song1"].copy()
    copy[:RATE] += 2.5 * np.random.default_rng(0).normal(0, copy.std(), RATE).astype(np.float32)
    assert rows(search(other(3), copy, other(3))) == about(("song1", 3, 23, 0), within=0.2)


def test_a_moment_in_common_is_no_copy(search):
    assert search(other(4), part("song1", 5, 6.2), other(4, 98)) == []


def test_unrelated_sound_tones_and_silence_match_nothing(search):
    assert search(other(30), SONGS["tone"], SONGS["silence"], synthetic.speech(3, 20, RATE)) == []


@pytest.mark.parametrize("lead", [11.37, 28, 61.5])
def test_the_score_does_not_depend_on_the_place(search, lead):
    (alone,), (inside,) = (
        search(*parts)
        for parts in ([part("song4", 3, 11)], [other(lead), part("song4", 3, 11), other(5)])
    )
    assert inside.score == pytest.approx(alone.score, rel=0.07)


def test_hits_do_not_depend_on_the_blocks(index):
    query = np.concatenate([other(25), part("song0", 10, 40)])
    view, results = snapshot(index.path, METHOD.kinds, METHOD.word_kinds), []
    for blocks in 1, 7, 500:
        scanner = METHOD.detectors[0].scanner(view, Options())
        for block in np.array_split(query, blocks):
            scanner.push(block)
        results.append(scanner.finish())
    assert max(hit.query_span.seconds for hit in results[0]) == pytest.approx(30, abs=0.3)
    assert results[0] == results[1] == results[2]
