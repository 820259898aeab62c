"""Files as they really come, each written here with a landmark whose time is known."""

import socket
import struct
import wave
from pathlib import Path

import av
import numpy as np
import pytest
from media.landmarks import PICTURE, SOUND, joined, near, read, write

from cliptrace import MediaError, synthetic
from cliptrace.core.errors import NotMediaError
from cliptrace.media import reader as reader_module
from cliptrace.media.encode import write_media
from cliptrace.media.info import MAX_HOURS, MAX_TRACKS, Track
from cliptrace.media.reader import Reader
from cliptrace.media.sound import RATE


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("plain.mp4", {}),
        ("fps10.mp4", {"fps": 10}),
        ("fps60.mkv", {"fps": 60}),
        ("variable_rate.mp4", {"keep": lambda number: number < 20 or number % 5 == 0}),
        ("late_clock.ts", {"options": {"output_ts_offset": "50000"}}),
        ("wrapping_clock.ts", {"options": {"output_ts_offset": "95442.5"}}),
        ("late_sound.mp4", {"sound_from": 1}),
        ("ten_bits.mkv", {"pixels": "yuv420p10le"}),
        ("gray.mkv", {"video": "ffv1", "pixels": "gray"}),
        ("odd_size.mp4", {"size": (63, 47), "pixels": "yuv444p"}),
        ("live.webm", {"video": "libvpx", "audio": "libopus", "options": {"live": "1"}}),
        ("reordered.avi", {"audio": "libmp3lame"}),
        ("windows.wmv", {"video": "wmv2", "audio": "wmav2"}),
        ("flash.flv", {"video": "flv", "audio": "libmp3lame", "rate": 22050}),
        ("dvd.mpg", {"video": "mpeg2video", "audio": "mp2"}),
    ],
)
def test_times_are_those_of_a_player(tmp_path, name, settings):
    info, marks = read(write(tmp_path / name, **settings))
    assert marks == {SOUND: near(2), PICTURE: near(2)}
    assert info.seconds == pytest.approx(4, abs=0.2)
    assert (info.width, info.height) == settings.get("size", (64, 48))
    assert (info.media, info.damage) == (("audio", "video"), ())


@pytest.mark.parametrize(
    ("name", "settings"),
    [("raw.h264", {"fps": 30}), ("loop.gif", {"video": "gif", "pixels": "rgb8", "fps": 10})],
)
def test_picture_without_a_container_or_sound(tmp_path, name, settings):
    info, marks = read(write(tmp_path / name, audio=None, **settings))
    assert (info.media, marks) == (("video",), {PICTURE: near(2)})


@pytest.mark.parametrize(
    ("name", "audio", "layout", "gains", "rate"),
    [
        ("opposite_phase.flac", "flac", "stereo", (1, -1), 48000),
        ("right_only.m4a", "aac", "stereo", (0, 1), 44100),
        ("centre_only.ac3", "ac3", "5.1", (0, 0, 1, 0, 0, 0), 48000),
        ("eight_channels.flac", "flac", "7.1", (1, 1, 0, 0, 0, 0, 0, 0), 48000),
        ("telephone.wav", "pcm_mulaw", "mono", (1,), 8000),
        ("studio.wav", "pcm_s24le", "stereo", (1, 1), 96000),
    ],
)
def test_any_layout_of_sound_is_heard(tmp_path, name, audio, layout, gains, rate):
    path = write(tmp_path / name, video=None, audio=audio, layout=layout, gains=[gains], rate=rate)
    assert read(path)[1] == {SOUND: near(2)}


@pytest.mark.parametrize("channels", [1, 2, 3, 8, 9, 12, 16, 32])
def test_channels_without_a_layout_are_heard(tmp_path, channels):
    time = np.arange(4 * RATE) / RATE
    beep = np.sin(2 * np.pi * 700 * time) * ((time >= 2) & (time < 2.4)) * 20000
    with wave.open(str(tmp_path / "recorder.wav"), "wb") as file:
        file.setparams((channels, 2, RATE, 0, "NONE", ""))
        file.writeframes(np.repeat(beep.astype("<i2"), channels).tobytes())
    assert read(tmp_path / "recorder.wav")[1] == {SOUND: near(2)}


def test_every_sound_track_is_read(tmp_path):
    _, marks = read(write(tmp_path / "dubs.mkv", gains=[(0, 0), (1, 1), (1, 1)]), ["audio"])
    assert marks == {SOUND: [], Track("audio", 1): near(2), Track("audio", 2): near(2)}


@pytest.mark.parametrize(
    "second",
    [
        {},
        {"options": {"output_ts_offset": "3600"}},
        {"options": {"output_ts_offset": "4"}, "size": (32, 24)},
        {"options": {"output_ts_offset": "4"}, "rate": 22050, "layout": "mono", "gains": [(1,)]},
    ],
    ids=["clock restarts", "clock gains an hour", "size changes", "sound changes"],
)
def test_joined_recordings_play_on(tmp_path, second):
    info, marks = read(joined(tmp_path / "joined.ts", {}, second))
    assert marks == {SOUND: near(2, 6), PICTURE: near(2, 6)}
    assert info.seconds == pytest.approx(8, abs=0.25)


@pytest.mark.parametrize(
    ("matrix", "show"),
    [
        ((1, 0, 0, 1), np.asarray),
        ((0, 1, -1, 0), lambda image: np.rot90(image, -1)),
        ((-1, 0, 0, -1), lambda image: np.rot90(image, 2)),
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), np.transpose),
        ((0, -1, -1, 0), lambda image: np.rot90(image, 2).T),
    ],
)
def test_pictures_are_turned_and_mirrored_as_a_player_does(tmp_path, matrix, show):
    levels = np.array([[0, 50, 100], [150, 200, 250]], np.uint8)
    path = write_media(tmp_path / "phone.mp4", frames=[levels.repeat(16, 0).repeat(16, 1)] * 3)
    data = bytearray(path.read_bytes())
    values = (x << 16 for x in (*matrix[:2], 0, *matrix[2:]))
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, *values)
    path.write_bytes(data)
    height, width = show(levels).shape
    with Reader(path) as reader:
        _, shown = next(iter(reader))
        assert shown.size == (16 * width, 16 * height)
        np.testing.assert_allclose(shown.gray(width, height), show(levels), atol=10)


ANIMATIONS = [
    ("a.gif", "gif", "rgb8", None),
    ("a.png", "apng", "rgb24", "apng"),
    ("a.webp", "libwebp_anim", "yuv420p", None),
    ("a.avif", "libsvtav1", "yuv420p", None),
]


@pytest.mark.parametrize(("name", "codec", "pixels", "format_"), ANIMATIONS)
def test_an_animated_image_is_video_and_a_still_one_is_not(tmp_path, name, codec, pixels, format_):
    settings = {"video": codec, "pixels": pixels, "format_": format_, "size": (64, 64)}
    info, marks = read(write(tmp_path / name, audio=None, fps=5, **settings))
    assert (info.media, info.damage, marks) == (("video",), (), {PICTURE: near(2)})
    assert info.seconds == pytest.approx(4, abs=0.21)
    with pytest.raises(NotMediaError):
        read(write(tmp_path / name, audio=None, seconds=1, fps=1, **settings))


@pytest.mark.parametrize("hours", [0.01, 5, MAX_HOURS + 1])
def test_an_avi_with_a_false_length_is_read_without_a_note(tmp_path, hours):
    path = write(tmp_path / "old.avi", video="mpeg4", audio="libmp3lame")
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"strh") + 40, round(hours * 3600 * 25))
    path.write_bytes(data)
    info, marks = read(path)
    assert (marks, info.damage) == ({SOUND: near(2), PICTURE: near(2)}, ())


def test_a_length_past_the_limit_is_believed_only_if_the_media_reaches_it(tmp_path, monkeypatch):
    path = write(tmp_path / "a.mkv")
    data = bytearray(path.read_bytes())
    struct.pack_into(">d", data, data.index(b"\x44\x89\x88") + 3, (MAX_HOURS + 1) * 3.6e6)
    path.write_bytes(data)
    info, marks = read(path)
    assert (marks, info.damage) == ({SOUND: near(2), PICTURE: near(2)}, ())
    monkeypatch.setattr(reader_module, "MAX_HOURS", 3 / 3600)
    for name, video in ("b.avi", "mpeg4"), ("b.mp4", "libx264"), ("b.mp3", None):
        with pytest.raises(MediaError, match="longer than the limit"):
            Reader(write(tmp_path / name, video=video, audio="libmp3lame"))


def test_a_saved_hls_stream_fails_once_and_says_what_to_do(tmp_path, stocked):
    (folder := tmp_path / "saved").mkdir()
    write(folder / "v.m3u8", options={"hls_time": "1", "hls_segment_type": "fmp4"})
    outcomes = {Path(o.path).name: o for o in stocked.search_each(folder)}
    statuses = {name: outcome.status for name, outcome in outcomes.items()}
    assert statuses == {"init.mp4": "skipped", "v.m3u8": "skipped", "v0.m4s": "failed"}
    assert "3 more in its folder" in outcomes["v0.m4s"].reason
    for name in outcomes:
        (named,) = stocked.search_each(folder / name)
        assert named.status == "failed"
        assert "-c copy" in named.reason
        assert "-c copy" in outcomes[name].reason


@pytest.mark.parametrize("rate", [8000, 22050, 44100])
@pytest.mark.parametrize("suffix", [".mp3", ".m4a", ".mp4", ".flac", ".mkv", ".mov", ".wav"])
def test_written_sound_is_on_time_to_the_sample(tmp_path, suffix, rate):
    sound = np.random.default_rng(0).normal(0, 0.2, rate // 4).astype(np.float32)
    with Reader(write_media(tmp_path / f"a{suffix}", sound=sound, rate=rate), rate=rate) as reader:
        heard = np.concatenate([block for _, block in reader])
    assert np.correlate(heard, sound[300:1300]).argmax() == 300
    assert len(heard) == len(sound)


def write_still(path, codec, pixels, format_=None):
    return write(path, video=codec, audio=None, seconds=1, fps=1, pixels=pixels, format_=format_)


def test_a_cover_is_not_a_video(tmp_path):
    cover = write_still(tmp_path / "cover", "mjpeg", "yuvj420p", "mjpeg").read_bytes()
    song = write(
        tmp_path / "song.mp3", video=None, audio="libmp3lame", options={"id3v2_version": "0"}
    )
    body = b"\0image/jpeg\0\3\0" + cover
    frame = b"APIC" + struct.pack(">IH", len(body), 0) + body
    size = bytes(len(frame) >> shift & 127 for shift in (21, 14, 7, 0))
    song.write_bytes(b"ID3\3\0\0" + size + frame + song.read_bytes())
    with av.open(song) as container:
        assert len(container.streams.video) == 1
    info, marks = read(song)
    assert (info.media, marks) == (("audio",), {SOUND: near(2)})


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "format_"),
    [
        ("photo.jpg", "mjpeg", "yuvj420p", "mjpeg"),
        ("photo.png", "png", "rgb24", "image2pipe"),
        ("icon.gif", "gif", "rgb8", None),
    ],
)
def test_a_still_picture_is_not_media(tmp_path, name, codec, pixels, format_):
    with pytest.raises(NotMediaError):
        read(write_still(tmp_path / name, codec, pixels, format_))


def test_a_phone_photo_is_not_media_although_its_container_is_that_of_a_video(tmp_path):
    path = write(tmp_path / "photo.heic", audio=None, format_="mp4", options={"brand": "heic"})
    with pytest.raises(NotMediaError, match="a still picture"):
        read(path)


@pytest.mark.parametrize(
    "name", ["take:2.mp4", "100% %03d.mp4", "-dash", "🎬 é.AVI", "caf\udce9.mp4", "pipe:0", "a\nb"]
)
def test_a_name_is_only_a_name(tmp_path, monkeypatch, name):
    write(tmp_path / "clip.mp4", audio=None).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert read(name)[1] == {PICTURE: near(2)}


def test_a_tag_that_is_not_utf8(tmp_path):
    path = write(tmp_path / "tag.mkv")
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"La\xe9f"))
    assert read(path)[1] == {SOUND: near(2), PICTURE: near(2)}


def test_content_never_opens_another_file_or_a_connection(tmp_path):
    write(tmp_path / "other.ts")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/other.ts"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{}\n#EXT-X-ENDLIST\n"
        scripts = {
            "local.m3u8": playlist.format("other.ts"),
            "remote.m3u8": playlist.format(url),
            "concat.mp4": "ffconcat version 1.0\nfile other.ts\n",
        }
        for name, text in scripts.items():
            (tmp_path / name).write_text(text)
            with pytest.raises(NotMediaError):
                read(tmp_path / name)
        with pytest.raises(MediaError, match="No such file"):
            read(url)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: b"Not a video.\n" * 200, "not audio or video"),
        (lambda data: data[: data.rindex(b"moov") - 4], "header is damaged"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_name_and_cause(tmp_path, spoil, cause):
    path = write(tmp_path / "bad.mp4")
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(NotMediaError, match=f"bad.mp4: .*{cause}"):
        read(path)


def packets(path, medium):
    with av.open(path) as container:
        found = container.demux(**{medium: 0})
        return [(float(p.pts * p.time_base), p.pos, p.size) for p in found if p.size]


def test_a_truncated_file_gives_its_start_and_says_so(tmp_path, capfd):
    path = write(tmp_path / "cut.mp4", seconds=6, options={"movflags": "faststart"})
    at = next(position + 9 for time, position, _ in packets(path, "video") if time >= 3)
    path.write_bytes(path.read_bytes()[:at])
    info, marks = read(path)
    assert marks == {SOUND: near(2), PICTURE: near(2)}
    assert info.seconds == pytest.approx(3, abs=0.3)
    assert "of the 6.0 s in its header" in info.damage[-1]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("medium", ["audio", "video"])
def test_after_damage_the_rest_is_read_in_time(tmp_path, capfd, medium):
    path = write(tmp_path / "noisy.mp4")
    data = bytearray(path.read_bytes())
    for time, position, size in packets(path, medium):
        if 1 <= time < 1.2:
            data[position : position + size] = np.random.default_rng(position).bytes(size)
    path.write_bytes(data)
    info, marks = read(path)
    assert marks[Track(medium, 0)][-1:] == near(2)
    assert info.seconds == pytest.approx(4, abs=0.1)
    assert float(info.damage[0].removeprefix("unreadable from ").split()[0]) == pytest.approx(
        1, abs=0.25
    )
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("medium", ["audio", "video"])
def test_one_wild_timestamp_does_not_stretch_the_file(tmp_path, medium):
    path = write(tmp_path / "wild.flv", video="flv", audio="libmp3lame", rate=22050)
    data = bytearray(path.read_bytes())
    data[next(position for time, position, _ in packets(path, medium) if time >= 1) + 4] = 9
    path.write_bytes(data)
    assert max(time for time, *_ in packets(path, medium)) > 500
    info, marks = read(path)
    assert marks == {SOUND: near(2), PICTURE: near(2)}
    assert info.seconds == pytest.approx(4, abs=0.2)
    assert info.damage[0].startswith("unreadable from")


def test_a_slide_stays_up_until_the_next(tmp_path):
    path = write(
        tmp_path / "slides.mp4", audio=None, seconds=41, fps=5, keep={0, 10, 200}.__contains__
    )
    with Reader(path) as reader:
        lit = [p.end_s for _, p in reader if p.gray(2, 2)[0, 0] > 128]
        assert (lit[-1], reader.info.damage) == (40, ())


def test_a_track_in_an_unknown_codec_leaves_the_others(tmp_path):
    path = write(tmp_path / "odd.mkv")
    path.write_bytes(path.read_bytes().replace(b"A_AAC", b"A_XYZ"))
    info, marks = read(path)
    assert (marks, info.damage) == ({PICTURE: near(2)}, ("audio track 1 has an unknown codec",))


def test_limits_are_above_8k_and_48_hours_and_refuse_from_the_header(tmp_path):
    assert reader_module.MAX_PIXELS >= 8192 * 4320
    assert MAX_HOURS >= 48
    (tmp_path / "huge.y4m").write_bytes(b"YUV4MPEG2 W9000 H9000 F25:1 Cmono\nFRAME\n")
    last = (MAX_HOURS + 1) * 3600
    write(tmp_path / "long.mkv", audio=None, seconds=last + 1, fps=1, keep={0, last}.__contains__)
    many = [(1,)] * (MAX_TRACKS + 1)
    write(
        tmp_path / "many.mkv",
        video=None,
        audio="flac",
        seconds=1,
        rate=8000,
        layout="mono",
        gains=many,
    )
    for name, limit in ("huge.y4m", "pixels"), ("long.mkv", "hours"), ("many.mkv", "tracks"):
        with pytest.raises(MediaError, match=f"{name}: .* limit of .* {limit}"):
            Reader(tmp_path / name)


@pytest.mark.parametrize(("fps", "name"), [(25, "a.mp4"), (30000 / 1001, "a.mkv"), (60, "a.ts")])
def test_skipping_frames_leaves_the_pictures_at_the_ticks_the_same(tmp_path, fps, name):
    frames = synthetic.frames(1, 3, fps, (160, 90))
    path = write_media(tmp_path / name, frames=frames, fps=fps, preset="fast")

    def sample(**options):
        with Reader(path, **options) as reader:
            pictures = [picture for _, picture in reader]
            return len(pictures), [p.gray(160, 90) for p in pictures for _ in p.frames(10)]

    (count, expected), (fewer, seen) = sample(), sample(picture_rate=10)
    assert fewer < 0.9 * count
    np.testing.assert_array_equal(seen, expected)
