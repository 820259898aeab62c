"""Long files are read in parts. Here a file is long from 60 s on, and has two."""

import numpy as np
import pytest
from kit import RATE, inline_index, rows, rows_about, tune

from cliptrace import Index, synthetic
from cliptrace.jobs.views import snapshot
from cliptrace.media import parts
from cliptrace.media.encode import write_media
from cliptrace.methods.default import METHOD
from cliptrace.methods.default.audio.fingerprint import PEAKS
from cliptrace.methods.default.video.fingerprint import KEYPOINTS, THUMBNAILS

SECONDS, SEAM_S, FPS, SIZE = 72, 40, 5, (160, 90)
IN_PARTS = ["fingerprint", "extract", "extract", "assemble", "update_segments"]


def write(path, seed=1, seconds=SECONDS, picture=True):
    fps = 25 if path.suffix == ".ts" else FPS  # a key frame comes every 250
    frames = synthetic.frames(seed, seconds, fps, SIZE) if picture else None
    return write_media(path, sound=tune(seed, seconds), frames=frames, rate=RATE, fps=fps)


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    return write(tmp_path_factory.mktemp("parts") / "film.mkv")


@pytest.fixture
def divide(monkeypatch):
    return lambda: monkeypatch.setattr(parts, "LONG_S", {"audio": 60, "video": 60})


def stored(path, folder):
    """The jobs that added a file, what was learnt of it, and its rows by kind."""
    with inline_index(folder) as index:
        (outcome,) = index.add(path)
        jobs = index._pool.jobs.copy()
        assert not index.verify().problems
        view = snapshot(index.path, METHOD.kinds, ())
        found = {kind: view.rows(kind, i) for kind in METHOD.kinds for i in view.fingerprints(kind)}
    assert not list((folder / "incoming").iterdir())
    return jobs, outcome.info, found


def in_common(a, b):
    ours, theirs = ({row.tobytes() for row in found} for found in (a, b))
    return len(ours & theirs) / len(ours | theirs)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.ts", "a.wav", "a.flac", "a.mp3"])
def test_parts_give_the_fingerprints_of_the_whole(tmp_path, divide, monkeypatch, name):
    path = write(tmp_path / name, picture=name in ("a.mkv", "a.mp4", "a.ts"))
    _, info, whole = stored(path, tmp_path / "whole")
    divide()
    monkeypatch.setattr("cliptrace.jobs.add.WHOLE", None)  # no second reading
    jobs, joined_info, joined = stored(path, tmp_path / "parts")
    assert jobs == IN_PARTS
    assert joined_info.seconds == pytest.approx(info.seconds, abs=0.002)
    assert joined_info.damage == ()
    assert in_common(whole[PEAKS], joined[PEAKS]) > 0.85
    assert (np.diff(joined[PEAKS]["frame"].astype(int)) >= 0).all()
    if THUMBNAILS in whole:
        np.testing.assert_array_equal(whole[THUMBNAILS], joined[THUMBNAILS])
        assert in_common(whole[KEYPOINTS], joined[KEYPOINTS]) > 0.7


def test_a_copy_across_the_seam_is_one_match_with_the_score_of_the_whole(film, fresh, divide):
    fresh.add(film)
    (whole,) = fresh.search(film)
    divide()
    (joined,) = fresh.search(film)
    assert fresh._pool.jobs[-4:] == ["search", "scan_part", "scan_part", "conclude"]
    assert rows([joined]) == rows_about(("film", 0, SECONDS, 0), within=0.1)
    assert joined.media == "audio+video"
    assert joined.score == pytest.approx(whole.score, rel=0.02)


@pytest.mark.parametrize("start", [SEAM_S - 11, SEAM_S - 6, SEAM_S - 4, SEAM_S - 1, SEAM_S + 2])
def test_a_short_copy_near_the_seam_is_reported_once(tmp_path, stocked, divide, start):
    sound = tune(7, SECONDS).copy()
    sound[start * RATE :][: 8 * RATE] = tune(2, 8)
    divide()
    matches = stocked.search(write_media(tmp_path / "query.wav", sound=sound, rate=RATE))
    assert rows(matches) == rows_about(("song", start, start + 8, 0), within=0.2)


@pytest.mark.parametrize("fault", ["spliced", "truncated", "short picture"])
def test_a_file_whose_clock_cannot_be_trusted_is_read_whole(tmp_path, film, divide, fault):
    path = tmp_path / "odd"
    if fault == "spliced":
        halves = write(tmp_path / "a.ts", 2, 50), write(tmp_path / "b.ts", 3, 64)
        path.write_bytes(b"".join(half.read_bytes() for half in halves))
    elif fault == "truncated":
        path.write_bytes(film.read_bytes()[: film.stat().st_size // 3])
    else:
        frames = synthetic.frames(1, 10, FPS, SIZE)
        path = write_media(tmp_path / "a.mkv", sound=tune(1, 72), frames=frames, rate=RATE, fps=FPS)
    _, info, whole = stored(path, tmp_path / "whole")
    divide()
    jobs, joined_info, joined = stored(path, tmp_path / "parts")
    assert (jobs, joined_info.damage) == (IN_PARTS, info.damage)
    assert joined_info.seconds == pytest.approx(info.seconds)
    for kind in whole:
        np.testing.assert_array_equal(whole[kind], joined[kind])


def test_damage_in_a_later_part_is_noted_at_its_time_in_the_file(tmp_path, divide):
    data = bytearray(write(tmp_path / "a.m4a", picture=False).read_bytes())
    at = len(data) * 3 // 4
    data[at : at + 400] = bytes(400)
    (tmp_path / "a.m4a").write_bytes(data)
    damage = stored(tmp_path / "a.m4a", tmp_path / "whole")[1].damage
    divide()
    assert len(damage) == 1
    assert stored(tmp_path / "a.m4a", tmp_path / "parts")[1].damage == damage


def test_real_workers_give_the_same_with_any_number_of_them(tmp_path):
    sound = np.zeros(1200 * RATE, np.float32)
    sound[590 * RATE : 610 * RATE] = tune(1, 20)
    long = write_media(tmp_path / "long.flac", sound=sound, rate=RATE)
    short, found = write(tmp_path / "short.wav", seconds=20, picture=False), []
    for jobs in 1, 2:
        with Index(tmp_path / f"index-{jobs}", jobs=jobs) as index:
            index.add([long, short])
            found.append(index.search(long))
    assert found[0] == found[1]
    expected = ("long.", 590, 610, 590), ("short", 590, 610, 0)
    assert sorted(rows(found[0])) == rows_about(*expected, within=0.5)
