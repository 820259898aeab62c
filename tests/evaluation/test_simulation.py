import shutil

import numpy as np
import pytest
from scipy.signal import correlate

from cliptrace import UsageError, synthetic
from cliptrace.evaluation import read_truth
from cliptrace.evaluation.simulation import TRANSFORMS, simulate
from cliptrace.evaluation.simulation.render import QuerySpec, render
from cliptrace.media.encode import FPS, RATE, write_media
from cliptrace.media.excerpts import cut_frames, cut_sound, measure

SIZE = 96, 54
SMALL = {"seconds": (1, 2), "side": 96, "jobs": 1}
PICTURE = [name for name, t in TRANSFORMS.items() if t.medium == "video" and not t.retimes]
SOUND = [name for name, t in TRANSFORMS.items() if t.medium == "audio"]


def numbered(number):
    """A frame whose 12 bars spell its number, with a marker that filler lacks."""
    bits = [0, 1, 0, *(number >> place & 1 for place in range(9))]
    return np.tile(np.repeat(np.uint8(bits) * 255, 8), (SIZE[1], 1))


def numbers_in(path):
    found = []
    for frame in cut_frames(path, FPS, 0, 10**4, SIZE):
        bars = frame[:, 4::8].mean(axis=(0, 2))
        marked = (np.abs(bars - 128) > 110).all() and list(bars[:3] > 128) == [0, 1, 0]
        found.append(int((bars[3:] > 128) @ 2 ** np.arange(9)) if marked else None)
    return found


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    folder = tmp_path_factory.mktemp("collection")
    write_media(folder / "bars.mkv", sound=synthetic.music(1, 20), frames=map(numbered, range(500)))
    return folder


@pytest.fixture(scope="module")
def scenery(tmp_path_factory):
    path = tmp_path_factory.mktemp("scenery") / "scenery.mkv"
    return str(synthetic.write_clip(path, 2, 1, sound=False, size=SIZE))


@pytest.mark.parametrize("suffix", [".mkv", ".mp4", ".ts", ".mp3"])
def test_an_excerpt_is_what_reading_from_the_start_gives(tmp_path, suffix):
    frames = None if suffix == ".mp3" else map(numbered, range(400))
    path = write_media(tmp_path / f"a{suffix}", sound=synthetic.music(1, 16), frames=frames)
    whole = list(cut_frames(path, FPS, 0, 400, SIZE))
    assert np.array_equal(list(cut_frames(path, FPS, 333, 9, SIZE)), whole[333:342])
    likeness = correlate(cut_sound(path, RATE), cut_sound(path, RATE, 14 * RATE, RATE), "valid")
    assert abs(likeness.argmax() - 14 * RATE) <= RATE / 1000


@pytest.mark.parametrize("transform", ["V0-nothing", "video-speed", "audio-speed"])
def test_the_truth_is_exact_to_the_frame(collection, tmp_path, transform):
    spec = QuerySpec(tmp_path / "q.mkv", ("V0-nothing", transform), (1,), 75, 301, 20, 10)
    seconds, copy = render(str(collection / "bars.mkv"), spec)
    assert copy.reference_span == (12.04, 15.04)
    assert (copy.query_span.seconds == pytest.approx(3)) == (transform == "V0-nothing")
    found = numbers_in(spec.target)
    assert abs(len(found) - seconds * FPS) <= 0.5
    shares = ((np.arange(len(found)) + 0.5) / FPS - copy.query_span.start) / copy.query_span.seconds
    assert found == [301 + int(75 * share) if 0 <= share < 1 else None for share in shares]


@pytest.mark.parametrize("transform", SOUND)
def test_sound_is_where_the_truth_says(tmp_path, transform):
    """Two beeps, near both ends of the copy, stand out from whatever is mixed in."""
    time = np.arange(8 * RATE) / RATE
    beeps = sum(np.exp(-(((time - at) / 0.02) ** 2)) for at in (5.3, 7.7))
    reference = write_media(tmp_path / "r.flac", sound=0.5 * beeps * np.sin(7000 * time))
    spec = QuerySpec(tmp_path / "q.flac", (transform,), (2,), 75, 125, 10, 10)
    seconds, copy = render(str(reference), spec)
    sound = cut_sound(spec.target, RATE)
    assert len(sound) / RATE == pytest.approx(seconds, abs=0.001)
    spectrum = np.fft.rfft(sound)
    spectrum[np.abs(np.fft.rfftfreq(len(sound), 1 / RATE) - 1130) > 290] = 0
    power = np.convolve(np.fft.irfft(spectrum) ** 2, np.hanning(900), "same")
    # Stretching moves pieces of sound by up to a window, and compression and echo reshape them.
    blurs = {"tempo", "pitch", "room", "A3", "A4", "A6", "A7"}
    tolerance = 0.035 if transform.split("-")[0] in blurs else 0.005
    for share in 0.1, 0.9:
        expected = round((copy.query_span.start + share * copy.query_span.seconds) * RATE)
        near = power[expected - 3000 : expected + 3000]
        assert abs(near.argmax() - 3000) / RATE < tolerance


@pytest.mark.parametrize("transform", PICTURE[1:])
def test_each_picture_transform_changes_the_picture_but_not_the_length(
    scenery, tmp_path, transform
):
    read = []
    for name in PICTURE[0], transform:
        render(scenery, QuerySpec(tmp_path / f"{name}.mkv", (name,), (3,), 10, 5))
        read.append(np.float32(list(cut_frames(tmp_path / f"{name}.mkv", FPS, 0, 99, SIZE))))
    assert len(read[1]) == 10
    assert read[1].std() > 10
    assert np.abs(read[0] - read[1]).mean() > 3


def test_a_seed_fixes_every_byte_and_a_third_has_no_copy(collection, tmp_path):
    wanted = {"transforms": ["v5", "mirror+A5"], "each": 3, **SMALL}
    made = simulate(collection, tmp_path / "a", **wanted)
    simulate(collection, tmp_path / "b", **wanted | {"jobs": 2})
    a, b = ({p.name: p.read_bytes() for p in (tmp_path / n).rglob("*.*")} for n in "ab")
    assert a == b
    assert made.problems == []
    truth = read_truth(tmp_path / "a" / "truth.csv")
    assert truth.queries == made.truth.queries
    assert sorted(copy.query_span.start > 0 for copy in truth.copies) == [False, False, True, True]
    assert {copy.reference for copy in truth.copies} == {str(collection / "bars.mkv")}
    for name, query in truth.queries.items():
        media = ("video",) if query.transform == "V5-gamma" else ("audio", "video")
        found = measure(tmp_path / "a" / "queries" / f"{name}.mkv")
        assert found == (media, pytest.approx(query.seconds, abs=0.002))


def test_filler_is_the_users_but_never_from_the_collection(collection, tmp_path):
    (tmp_path / "filler").mkdir()
    shutil.copy(collection / "bars.mkv", tmp_path / "filler" / "renamed.mkv")
    write_media(tmp_path / "filler" / "still.mkv", frames=[numbered(511)] * 20)
    made = simulate(
        collection, tmp_path / "out", transforms="V0", each=3, filler=tmp_path / "filler", **SMALL
    )
    assert [(p.status, p.path[-11:]) for p in made.problems] == [("skipped", "renamed.mkv")]
    (innocent,) = made.truth.queries.keys() - {copy.query for copy in made.truth.copies}
    assert set(numbers_in(tmp_path / "out" / "queries" / f"{innocent}.mkv")) == {511}


def test_bad_silent_and_cut_off_files_do_not_stop_the_rest(tmp_path):
    (folder := tmp_path / "in").mkdir()
    (folder / "broken.mp3").write_text("not sound")
    write_media(folder / "silent.flac", sound=np.zeros(10 * RATE))
    cut = write_media(folder / "cut.flac", sound=synthetic.music(1, 40))
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 8])
    made = simulate(folder, tmp_path / "out", transforms="A1", **SMALL)
    assert [(p.status, p.path) for p in made.problems] == [("failed", str(folder / "broken.mp3"))]
    assert [copy.reference for copy in made.truth.copies] == [str(cut)] * 4
    assert max(copy.reference_span.end for copy in made.truth.copies) < 5.5
    assert len(list((tmp_path / "out" / "queries").iterdir())) == 6


def test_wrong_calls_write_nothing(collection, scenery, tmp_path):
    (tmp_path / "mine.txt").write_text("keep")
    for paths, folder, options, message in [
        (collection, tmp_path, {}, "nothing is ever overwritten"),
        (collection, collection / "out", {}, "would pass for references"),
        (collection, tmp_path / "out", {"transforms": "V99"}, "unknown transform 'V99'"),
        (collection, tmp_path / "out", {"transforms": "A2", "media": "video"}, "does not go with"),
        (collection, tmp_path / "out", {"seconds": (9, 3)}, "shortest length"),
        (collection, tmp_path / "out", {"filler": collection}, "not in the collection"),
        (scenery, tmp_path / "out", {"transforms": "A2"}, "no readable file .* with audio"),
    ]:
        with pytest.raises(UsageError, match=message):
            simulate(paths, folder, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
