"""What is claimed of sound and picture together, by search and by the monitor."""

import numpy as np
import pytest
from kit import RATE, inline_index

from cliptrace import synthetic
from cliptrace.media.encode import write_media
from cliptrace.monitor import End, Monitor

FPS, SECONDS = 10, 16
SOUNDS = [synthetic.music(seed, SECONDS, RATE) for seed in range(3)]
FILMS = [np.array(list(synthetic.frames(seed, SECONDS, FPS, (240, 136)))) for seed in range(3)]


def spliced(whole, other, start, end):
    start, end = (len(whole) * t // SECONDS for t in (start, end))
    return np.concatenate([whole[:start], other[start:end], whole[end:]])


def write(path, sound, frames):
    return write_media(path, sound=sound, rate=RATE, frames=frames, fps=FPS)


# Its first 4 s are silent, and its last 3 s black.
BLANKS = spliced(SOUNDS[1], 0 * SOUNDS[1], 0, 4), spliced(FILMS[1], 0 * FILMS[1], 13, 16)


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("both")
    with inline_index(folder / "index") as built:
        built.add([write(folder / "a.mkv", SOUNDS[0], FILMS[0]), write(folder / "b.mkv", *BLANKS)])
        yield built


@pytest.fixture
def search(index, tmp_path):
    def run(sound, frames):
        found = index.search(write(tmp_path / "q.mkv", sound, frames))
        return [(m.media, m.differs, *(round(t) for t in m.query_span)) for m in found]

    return run


def test_a_dubbed_passage_is_a_row_of_its_own(search):
    assert search(spliced(SOUNDS[0], SOUNDS[2], 6, 10), FILMS[0]) == [
        ("audio+video", None, 0, 6),
        ("video", "audio", 6, 10),
        ("audio+video", None, 10, 16),
    ]


def test_a_picture_that_goes_black_differs_from_there_on(search):
    assert search(SOUNDS[0], spliced(FILMS[0], 0 * FILMS[0], 9, 16)) == [
        ("audio+video", None, 0, 9),
        ("audio", "video", 9, 16),
    ]


def test_what_is_blank_in_both_files_is_bridged(search):
    assert search(*BLANKS) == [("audio+video", None, 0, 16)]


def test_silence_in_both_files_neither_matches_nor_differs(search):
    assert search(BLANKS[0][: 4 * RATE], BLANKS[1][: 4 * FPS]) == [("video", None, 0, 4)]


def test_sound_in_place_of_silence_differs(search):
    assert search(spliced(BLANKS[0], SOUNDS[2], 0, 4), BLANKS[1]) == [
        ("video", "audio", 0, 4),
        ("audio+video", None, 4, 16),
    ]


@pytest.mark.parametrize(
    ("sound", "media", "missing"),
    [
        (SOUNDS[0], "audio+video", []),
        (spliced(SOUNDS[0], SOUNDS[2], 6, 10), "video", [("audio", 6, 10)]),
    ],
)
def test_an_airing_is_in_the_media_that_match_throughout(index, tmp_path, sound, media, missing):
    events = Monitor(write(tmp_path / "air.mkv", sound, FILMS[0]), index.path)
    (end,) = (event for event in events if isinstance(event, End))
    assert (end.match.media, end.match.differs, end.whole) == (media, None, not missing)
    told = end.record()["missing"]
    assert [(m["media"], round(m["ref_start"]), round(m["ref_end"])) for m in told] == missing
