import numpy as np
import pytest
from comparison.editions import (
    FPS,
    RATE,
    SAMPLES,
    about,
    against,
    differences,
    film,
    music,
    rows,
    write,
)

from cliptrace.comparison.job import compare
from cliptrace.comparison.picture.frames import _shrink


def recut(*parts):
    """Each part is a seed, and the first and last frame of its film."""
    frames = np.concatenate([film(seed)[first:last] for seed, first, last in parts])
    sound = [music(seed)[first * SAMPLES : last * SAMPLES] for seed, first, last in parts]
    return frames, np.concatenate(sound)


def test_each_kind_of_cut_is_placed_to_the_frame(master, tmp_path):
    parts = (1, 0, 20), (1, 25, 50), (2, 0, 10), (1, 50, 100), (2, 50, 65), (1, 110, 150)
    found = against(master, tmp_path, *recut(*parts), suffix=".mp4", crf=30)
    assert rows(found) == about(
        ("same", 0, 0.8, 0, 0.8),
        ("removed", 0.8, 1, 0.8, 0.8),
        ("same", 1, 2, 0.8, 1.8),
        ("added", 2, 2, 1.8, 2.2),
        ("same", 2, 4, 2.2, 4.2),
        ("replaced", 4, 4.4, 4.2, 4.8),
        ("same", 4.4, 6, 4.8, 6.4),
        within=0.002,
    )
    assert {change.media for change in found.changes} == {"audio+video"}
    assert "0.6 s of picture" in found.only_a
    assert "1.0 s of picture" in found.only_b


def test_a_moved_scene_makes_an_edit_of_its_own(mute, tmp_path):
    frames, _ = recut((1, 0, 30), (1, 100, 120), (1, 30, 100), (1, 120, 150))
    found = against(mute, tmp_path, frames)
    assert rows(found)[1] == about(("moved", 4, 4.8, 1.2, 2), within=0.002)[0]
    assert len(differences(found)) == 1
    assert "its own cut" in found.only_b


@pytest.mark.parametrize("seed", range(4))
def test_cuts_in_sound_are_placed_to_20_ms(song, tmp_path, seed):
    start, end = np.random.default_rng(seed).uniform((1, 3), (2.5, 5))
    sound = np.delete(music(), np.s_[round(start * RATE) : round(end * RATE)])
    found = against(song, tmp_path, sound=sound, suffix=".mp3", bit_rate=64000)
    assert rows(found)[1:-1] == about(("removed", start, end, start, start), within=0.02)


def test_a_cut_shows_where_only_a_small_figure_moves(tmp_path):
    frames = np.repeat(film()[:1], 150, axis=0)
    for number, frame in enumerate(frames):
        frame[60:72, 20 + number : 26 + number] = 0
    a = write(tmp_path / "a.mkv", frames, crf=18)
    found = against(a, tmp_path, np.delete(frames, np.s_[60:80], axis=0), crf=28)
    assert rows(found)[1:-1] == about(("removed", 2.4, 3.2, 2.4, 2.4), within=0.002)


def test_a_still_picture_is_cut_where_its_sound_is(tmp_path):
    frames = np.repeat(film()[:1], 150, axis=0)
    a = write(tmp_path / "a.mkv", frames, music())
    found = against(a, tmp_path, frames[:125], np.delete(music(), np.s_[2 * RATE : 3 * RATE]))
    assert rows(found)[1:-1] == about(("removed", 2, 3, 2, 2), within=0.02)
    assert found.changes[1].media == "audio+video"


def test_an_excerpt_is_spare_and_its_source_is_not(master, tmp_path):
    found = against(master, tmp_path, *recut((1, 40, 110)), suffix=".mp4", crf=30)
    assert [change.kind for change in found.changes] == ["removed", "same", "removed"]
    assert found.only_b == ()
    assert compare(found.figures[1].path, master).only_b == found.only_a != ()


def test_unrelated_files_share_nothing(master, tmp_path):
    found = against(master, tmp_path, film(2), music(2))
    assert rows(found) == about(("replaced", 0, 6, 0, 6), within=0.002)


@pytest.mark.parametrize("count", [1, 3])
def test_files_of_a_few_frames_are_compared(tmp_path, count):
    a = write(tmp_path / "a.mkv", *recut((1, 0, count)))
    assert rows(compare(a, a)) == about(("same", 0, count / FPS, 0, count / FPS), within=0.011)


def test_black_and_silence_equal_themselves(tmp_path):
    a = write(tmp_path / "a.mkv", 0 * film()[:50], np.zeros(2 * RATE))
    found = compare(a, a)
    assert (differences(found), found.only_a, found.only_b) == ([], (), ())


@pytest.mark.parametrize("seed", range(8))
def test_thumbnails_are_area_averages(seed):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(20, 300, 2).tolist()
    plane = rng.integers(0, 256, (height, width + 7), np.uint8)
    out = np.empty((18, 32), np.uint8)
    _shrink(plane, width, 1.0, 0.0, out)
    cells = plane[:, :width].repeat(18, axis=0).reshape(18, height, width).mean(axis=1)
    exact = cells.repeat(32, axis=1).reshape(18, 32, width).mean(axis=2)
    assert np.abs(out - exact).mean() < 1


def test_a_picture_is_cut_at_its_own_frame_when_the_sound_is_cut_one_before(master, tmp_path):
    frames, _ = recut((1, 0, 50), (2, 50, 76), (1, 76, 150))
    _, sound = recut((1, 0, 50), (2, 50, 75), (1, 75, 150))
    found = against(master, tmp_path, frames, sound, suffix=".mp4", crf=23)
    assert [row[0] for row in rows(found)] == ["same", "replaced", "same"]
    assert rows(found)[1] == about(("replaced", 2, 3.04, 2, 3.04), within=0.002)[0]
