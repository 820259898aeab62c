import av
import numpy as np
from comparison.editions import RATE, SECONDS, against, differences, film, music, write
from kit import mux

from cliptrace import synthetic
from cliptrace.comparison.job import compare
from cliptrace.media.excerpts import cut_sound


def test_a_wav_made_from_an_mp3_gains_nothing(song, tmp_path):
    mp3 = write(tmp_path / "lossy.mp3", sound=music(), bit_rate=32000)
    wav = write(tmp_path / "large.wav", sound=cut_sound(mp3, RATE))
    for original in song, mp3:
        found = compare(original, wav)
        assert found.only_a
        assert found.only_b == ()


def test_another_container_changes_nothing(mute, song, master, tmp_path):
    found = compare(master, str(mux(tmp_path / "b.mp4", [mute, song])))
    assert (differences(found), found.only_a, found.only_b) == ([], (), ())


def test_a_further_language_is_found_in_any_place(mute, song, master, tmp_path):
    dub = write(tmp_path / "dub.flac", sound=synthetic.speech(1, SECONDS, RATE))
    found = compare(master, str(mux(tmp_path / "b.mkv", [mute, dub, song])))
    assert (found.only_a, found.only_b) == ((), ("sound track 1",))
    assert [(c.kind, c.note) for c in differences(found)] == [("added", "only B has sound track 1")]


def test_a_missing_medium_is_a_row(master, mute):
    found = compare(master, mute)
    assert (found.only_a, found.only_b) == (("sound",), ())
    assert [(c.kind, c.media) for c in differences(found)] == [("removed", "audio")]


def test_subtitles_are_compared_by_their_words(mute, tmp_path):
    def subtitled(name, words):
        (lines := tmp_path / "lines.srt").write_text(f"1\n00:00:01,000 --> 00:00:02,000\n{words}\n")
        return str(mux(tmp_path / f"{name}.mkv", [mute, lines]))

    hello = subtitled("hello", "Hello")
    found = compare(mute, hello)
    assert (found.only_a, found.only_b) == ((), ("subtitles",))
    assert [change.note for change in differences(found)] == ["only B has subtitles"]
    assert compare(hello, subtitled("styled", "<i>Hello</i>")).only_b == ()
    assert compare(hello, subtitled("other", "Goodbye")).only_b == ("subtitles",)


def test_stereo_counts_only_if_the_channels_differ(song, tmp_path):
    def stereo(name, side):
        samples = np.array([music() + side, music() - side], np.float32)
        frame = av.AudioFrame.from_ndarray(samples, "fltp", "stereo")
        frame.sample_rate = RATE
        with av.open(path := str(tmp_path / name), "w") as container:
            stream = container.add_stream("pcm_s16le", RATE, layout="stereo")
            container.mux([*stream.encode(frame), *stream.encode(None)])
        return compare(path, song)

    assert stereo("twice.wav", 0).only_a == ()
    found = stereo("wide.wav", music(2) / 3)
    assert (found.only_a, found.only_b) == (("stereo",), ())
    assert found.changes[0].note == "fewer channels: 1 for 2"


def test_hdr_is_named(tmp_path):
    with av.open(path := str(tmp_path / "hdr.mkv"), "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "ultrafast", "crf": "16"})
        stream.cctx.width, stream.cctx.height, stream.cctx.color_trc = 256, 144, 16
        for image in film()[:25]:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode(None))
    found = against(path, tmp_path, film()[:25])
    assert "HDR (PQ)" in found.only_a
    assert "SDR for HDR (PQ)" in found.changes[0].note
