"""Transport streams whose tracks change. Each part lasts 4 s, with its landmark at 2 s."""

from fractions import Fraction

import numpy as np
import pytest
from kit import RATE, rows, rows_about, tune
from media.landmarks import PICTURE, SOUND, joined, landmarks, near, read, write
from media.serving import server

from cliptrace.media import parts
from cliptrace.media.encode import write_media
from cliptrace.media.feed import Feed, Piece
from cliptrace.media.info import MAX_TRACKS, Track
from cliptrace.media.reader import UNREAD, Reader
from cliptrace.monitor import End, Monitor

MPEG2 = {"video": "mpeg2video", "audio": "mp2"}
MONO = {"rate": 22050, "layout": "mono", "gains": [(1,)]}


def part(at_s=None, pid=0x100, pmt=0x1000, programme=1, options=(), **settings):
    """Without `at_s`, its clock starts again."""
    own = {"mpegts_start_pid": pid, "mpegts_pmt_start_pid": pmt, "mpegts_service_id": programme}
    return {"options": {"output_ts_offset": 10 + (at_s or 0), **own, **dict(options)}, **settings}


def about(*times):
    return pytest.approx(list(times), abs=0.21)


@pytest.mark.parametrize("clock", [4, None, 5000], ids=["runs on", "restarts", "leaps"])
@pytest.mark.parametrize(
    "second",
    [
        MPEG2,
        {"audio": "ac3"},
        {"audio": "libopus", "video": "libx265"},
        {"pid": 0x200},
        {"pid": 0x101, **MPEG2},
        {"pid": 0x200, "pmt": 0x300, "programme": 7, "size": (32, 32), "fps": 50, **MONO},
    ],
    ids=["codecs", "sound's codec", "private codec", "PIDs", "PID of sound to picture", "all"],
)
def test_a_change_is_followed_on_the_same_track(tmp_path, second, clock):
    path = joined(tmp_path / "a.ts", part(), part(clock, **second), part(clock and clock + 4))
    info, marks = read(path)
    assert marks == {SOUND: about(2, 6, 10), PICTURE: about(2, 6, 10)}
    assert (info.seconds, info.damage) == (pytest.approx(12, abs=0.3), ())


def test_blu_ray_packets_and_a_cut_within_a_packet(tmp_path):
    path = joined(tmp_path / "a.m2ts", part(audio="ac3"), part(4, video="mpeg2video", audio="ac3"))
    assert read(path)[1] == {SOUND: near(2, 6), PICTURE: near(2, 6)}
    first, second = (write(tmp_path / "a.ts", **p).read_bytes() for p in (part(), part(4, **MPEG2)))
    path.write_bytes(bytes(3000) + first[:-100] + second)
    assert read(path)[1] == {SOUND: near(2, 6), PICTURE: near(2, 6)}


def test_the_clock_may_wrap_before_a_change(tmp_path):
    at_s = 2**33 / 90_000 - 112
    slow = {"audio": None, "fps": 5, "seconds": 200}
    path = joined(tmp_path / "a.ts", part(at_s, **slow), part(at_s + 202, audio=None, pid=0x200))
    assert read(path)[1] == {PICTURE: near(2, 204)}


@pytest.mark.parametrize("media", [("audio", "video"), ("audio",), ("video",)])
def test_media_that_come_and_go_keep_their_times(tmp_path, media):
    mute, blind = {"audio": None, "seconds": 16}, {"video": None, "seconds": 16, "pid": 0x200}
    path = joined(tmp_path / "a.ts", part(0, **mute), part(16, **blind), part(32, **mute), part(48))
    info, marks = read(path, media)
    expected = {SOUND: near(18, 50), PICTURE: near(2, 34, 50)}
    assert marks == {track: times for track, times in expected.items() if track.medium in media}
    assert (info.media, info.damage) == (("audio", "video"), ())


def test_a_track_that_goes_on_through_a_change_loses_nothing(tmp_path):
    def packets(**settings):
        data = write(tmp_path / "a.ts", **settings).read_bytes()
        return [data[at : at + 188] for at in range(0, len(data), 188)]

    def pid(packet):
        return int.from_bytes(packet[1:3]) & 0x1FFF

    def pictures(packets):
        (tmp_path / "a.ts").write_bytes(b"".join(packets))
        with Reader(tmp_path / "a.ts", ["video"]) as reader:
            return [(p.end_s, p.gray(64, 48).tobytes()) for _, p in reader], reader.info.damage

    plain = packets()
    other_pmt = next(packet for packet in packets(audio="mp2") if pid(packet) == 0x1000)
    within_frames = [at for at, p in enumerate(plain) if pid(p) == 0x100 and not p[1] & 0x40]
    at = within_frames[len(within_frames) * 3 // 7]
    rest = [packet for packet in plain[at:] if pid(packet) == 0x100]
    assert pictures([*plain[:at], other_pmt, *rest]) == pictures(plain)


def test_a_second_language_that_no_table_announces(tmp_path):
    two = write(tmp_path / "a.ts", **part(8, gains=[(0, 0), (1, 1)])).read_bytes()
    untabled = (two[at : at + 188] for at in range(0, len(two), 188) if two[at + 1] & 0x1F == 1)
    first = write(tmp_path / "a.ts", **part(seconds=8)).read_bytes()
    (tmp_path / "a.ts").write_bytes(first + b"".join(untabled))
    marks = read(tmp_path / "a.ts")[1]
    assert marks == {SOUND: near(2), Track("audio", 1): near(10), PICTURE: near(2, 10)}


def test_hundreds_of_switches_use_two_tracks(tmp_path):
    count, cheap = 2 * MAX_TRACKS, {"fps": 5, "size": (16, 16), "seconds": 3, **MONO}
    each = [part(3 * n, 0x100 + 2 * n, audio=("mp2", "aac")[n % 2], **cheap) for n in range(count)]
    info, marks = read(joined(tmp_path / "day.ts", *each))
    times = near(*range(2, 3 * count, 3))
    assert (marks, info.damage) == ({SOUND: times, PICTURE: times}, ())


def test_a_change_of_the_pixels_shape_is_followed(tmp_path):
    path = joined(tmp_path / "a.ts", part(aspect=Fraction(1)), part(4, aspect=Fraction(3, 2)))
    with Reader(path, ["video"]) as reader:
        sizes = {(round(p.start_s, 1) >= 4, p.size) for _, p in reader if abs(p.start_s - 4) > 0.2}
    assert sizes == {(False, (64, 48)), (True, (96, 48))}


def test_what_cannot_be_followed_is_noted(tmp_path):
    # The pictures are large, which puts the sound beyond what is probed on opening.
    mute = {"audio": None, "format_": "vob", "size": (160, 120)}
    late = {"audio": "mp2", "format_": "vob", "options": {"output_ts_offset": 12}}
    first, last = (
        {**mute, "seconds": 12},
        {**mute, "seconds": 12, "options": {"output_ts_offset": 16}},
    )
    info, marks = read(joined(tmp_path / "a.mpg", first, late, last))
    assert (list(marks), info.damage) == ([PICTURE], (UNREAD,))


def test_a_codec_that_changes_behind_the_tables_back_is_noted_for_its_whole_length(tmp_path):
    first = write(tmp_path / "a.ts", **part(video=None, seconds=8)).read_bytes()
    second = write(tmp_path / "a.ts", **part(8, video=None, audio="mp2", seconds=30)).read_bytes()
    untabled = (second[at : at + 188] for at in range(0, len(second), 188) if second[at + 1] & 1)
    (tmp_path / "a.ts").write_bytes(first + b"".join(untabled))
    (note,) = read(tmp_path / "a.ts")[0].damage
    assert [float(word) for word in note.split()[2::3]] == pytest.approx([8, 38], abs=1.5)


def test_a_url_is_followed_like_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    data = joined(tmp_path / "a.ts", part(), part(4, 0x200, **MPEG2), part(8)).read_bytes()
    with server(lambda request, _: request.send(data, len(data))) as host:
        items = [item for item in Feed(f"http://{host}/", ["audio", "video"]) if item]
    assert all(isinstance(item, Piece) for item in items)
    assert landmarks(items) == {SOUND: near(2, 6, 10), PICTURE: near(2, 6, 10)}


@pytest.fixture
def day(tmp_path):
    """Three programmes of 24 s in other codecs. The song of `stocked` ends each of them."""
    data = b""
    for seed, codec in enumerate(["aac", "libmp3lame", "aac"]):
        sound = np.concatenate([tune(20 + seed, 16), tune(2, 8)])
        path = write_media(tmp_path / "day.ts", sound=sound, rate=RATE, sound_codec=codec)
        data += path.read_bytes()
    path.write_bytes(data)
    return path


def test_search_and_monitor_find_the_copy_in_every_programme(stocked, day):
    expected = rows_about(*(("song", at + 16, at + 24, 0) for at in (0, 24.3, 48.6)), within=0.4)
    assert rows(stocked.search(day)) == expected
    assert rows(e.match for e in Monitor(day, stocked.path) if isinstance(e, End)) == expected


def test_a_long_file_with_a_change_between_its_ends_is_read_whole(tmp_path, fresh, monkeypatch):
    codecs = {0: "aac", 30: "mp2", 60: "aac"}
    each = [part(at, video=None, audio=codec, seconds=30, **MONO) for at, codec in codecs.items()]
    monkeypatch.setattr(parts, "LONG_S", {"audio": 60, "video": 60})
    (outcome,) = fresh.add(joined(tmp_path / "a.ts", *each))
    assert fresh._pool.jobs.count("extract") == 2
    assert (outcome.info.seconds, outcome.info.damage) == (pytest.approx(90, abs=0.2), ())


def test_the_monitor_ends_a_track_that_stops_and_finds_it_again(tmp_path, stocked):
    song = write_media(tmp_path / "a.ts", sound=tune(2, 8), rate=RATE).read_bytes()
    mute = write(
        tmp_path / "a.ts", **part(99, audio=None, seconds=60, fps=5, pid=0x200)
    ).read_bytes()
    (tmp_path / "a.ts").write_bytes(song + mute + song)
    ends = [event for event in Monitor(tmp_path / "a.ts", stocked.path) if isinstance(event, End)]
    expected = ("song", 0, 8, 0), ("song", 68.3, 76.3, 0)
    assert rows(end.match for end in ends) == rows_about(*expected, within=0.4)
