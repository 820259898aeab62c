import cv2
import numpy as np
import pytest
from comparison.editions import (
    FPS,
    HEIGHT,
    RATE,
    SECONDS,
    WIDTH,
    against,
    differences,
    film,
    music,
    write,
)
from scipy.signal import resample_poly

from cliptrace import synthetic


def with_text(words, frames=slice(50, 100)):
    images = film()
    for image in images[frames]:
        for colour, weight in ((0, 0, 0), 4), ((255, 255, 255), 1):
            cv2.putText(image, words, (80, 125), cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, weight)
    return images


def resized(frames, width, height, way=cv2.INTER_AREA):
    return np.array([cv2.resize(f, (width, height), interpolation=way) for f in frames])


def test_a_coarse_encoding_is_the_same_and_spare(master, tmp_path):
    found = against(master, tmp_path, film(), music(), ".mp4", crf=33, preset="veryfast")
    assert differences(found) == []
    assert found.only_b == ()
    assert "finer picture detail" in found.only_a


@pytest.mark.parametrize("frames", [slice(50, 100), slice(50, 52)])
def test_a_caption_has_its_time_and_place(mute, tmp_path, frames):
    found = against(mute, tmp_path, with_text("NOW 199 EUR", frames))
    (change,) = differences(found)
    assert change.b_span == pytest.approx((frames.start / FPS, frames.stop / FPS), abs=0.001)
    assert change.note.startswith("caption or logo added at x ")
    assert change.regions == (pytest.approx((0.31, 0.78, 0.72, 0.89), abs=0.06),)
    assert found.only_b


def test_one_other_digit_keeps_the_coarser_file(tmp_path):
    a = write(tmp_path / "a.mkv", with_text("NOW 199 EUR"), crf=18)
    found = against(a, tmp_path, with_text("NOW 149 EUR"), crf=28)
    (change,) = differences(found)
    assert change.regions == (pytest.approx((0.5, 0.78, 0.55, 0.89), abs=0.06),)
    assert found.only_b


def test_one_digit_of_small_print_shows_in_a_large_picture(tmp_path):
    def spot(words):
        image = resized(film()[:1], 1280, 720, cv2.INTER_CUBIC)[0]
        image[670:700, 890:1000] = 0
        cv2.putText(image, words, (900, 690), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255))
        return [image] * 20

    a = write(tmp_path / "a.mkv", spot("APR 18.9"), crf=18, preset="veryfast")
    assert differences(against(a, tmp_path, spot("APR 18.9"), crf=30, preset="veryfast")) == []
    assert differences(against(a, tmp_path, spot("APR 16.9"), crf=27, preset="veryfast"))


def test_a_coarser_file_stays_if_it_is_finer_in_places(tmp_path):
    frames = film()
    frames[50:70] = [cv2.GaussianBlur(frame, (0, 0), 0.8) for frame in frames[50:70]]
    found = against(write(tmp_path / "a.mkv", frames, crf=16), tmp_path, film(), crf=28)
    assert found.only_b == ("finer picture detail in places",)


def test_a_beep_above_the_voice_band_is_found(song, tmp_path):
    sound = music()
    sound[2 * RATE : 3 * RATE] += np.sin(np.arange(RATE) * 2 * np.pi * 5000 / RATE) / 12
    (change,) = differences(against(song, tmp_path, sound=sound, suffix=".mp3"))
    assert (change.note, change.b_span) == ("a high sound on top", pytest.approx((2, 3), abs=0.05))


def test_a_dropout_keeps_the_coarser_file(tmp_path):
    sound = music()
    sound[2 * RATE : 2 * RATE + RATE // 20] = 0
    a = write(tmp_path / "a.flac", sound=sound)
    found = against(a, tmp_path, sound=music(), suffix=".mp3", bit_rate=48000)
    assert found.only_b == ("sound where the other drops out",)


def test_a_mosaic_is_told_from_a_caption(mute, tmp_path):
    frames = film()
    tiles = resized(frames[25:75, 48:96, 96:160], 4, 3)
    frames[25:75, 48:96, 96:160] = tiles.repeat(16, axis=1).repeat(16, axis=2)
    (change,) = differences(against(mute, tmp_path, frames))
    assert change.note.startswith("mosaic")
    assert change.b_span == pytest.approx((1, 3), abs=0.05)
    assert change.regions == (pytest.approx((0.375, 0.333, 0.625, 0.667), abs=0.06),)


def tinted(frames):
    for frame in frames:
        luma, red, blue = cv2.split(cv2.cvtColor(frame, cv2.COLOR_RGB2YCrCb))
        paler = (channel // 2 + 64 for channel in (red, blue))
        frame[:] = cv2.cvtColor(cv2.merge([luma, *paler]), cv2.COLOR_YCrCb2RGB)
    return frames


def matted(frames):
    frames[:, :18] = frames[:, -18:] = 0
    return frames


@pytest.mark.parametrize(
    ("alter", "note", "only_a"),
    [
        (lambda f: f[:, :, 32:-32], "cropped: 25% of A's", "picture beyond the other's edges"),
        (matted, "cropped: 25% of A's", "picture beyond the other's edges"),
        (
            lambda f: np.pad(f, ((0, 0), (24, 24), (0, 0), (0, 0))),
            "bars added",
            "a picture with less of bars",
        ),
        (lambda f: f[:, :, ::-1], "mirrored", "its own orientation"),
        (lambda f: [cv2.cvtColor(i, cv2.COLOR_RGB2GRAY) for i in f], "colour lost", "colour"),
        (tinted, "other colours", "its own grading"),
        (lambda f: f // 4 * 3 + 50, "other brightness", "its own grading"),
        (lambda f: f[::3].repeat(3, axis=0), "lower frame rate: 8 for 25", "25 frames per second"),
    ],
)
def test_a_change_to_the_whole_picture_is_named(mute, tmp_path, alter, note, only_a):
    found = against(mute, tmp_path, map(np.ascontiguousarray, alter(film())))
    (change,) = found.changes
    assert (change.kind, change.regions) == ("altered", ())
    assert note in change.note
    assert only_a in found.only_a


def test_repeated_frames_are_no_higher_frame_rate(mute, tmp_path):
    found = against(mute, tmp_path, film()[np.arange(180) * 25 // 30], fps=30, crf=30)
    assert (differences(found), found.only_b) == ([], ())


def test_a_film_played_faster_is_altered_in_both_media(master, tmp_path):
    found = against(master, tmp_path, film(), music(), fps=26, rate=RATE * 26 // 25)
    (change,) = found.changes
    assert change.note.startswith("speed x1.040; other speed or pitch")


def test_an_upscale_gains_nothing(mute, tmp_path):
    frames = resized(
        resized(film(), WIDTH // 2, HEIGHT // 2), 2 * WIDTH, 2 * HEIGHT, cv2.INTER_CUBIC
    )
    found = against(mute, tmp_path, frames, crf=18)
    assert (found.only_a, found.only_b) == (("finer picture detail",), ())


def speech(seed, start, end):
    sound = np.zeros(SECONDS * RATE, np.float32)
    sound[start * RATE : end * RATE] = synthetic.speech(seed, end - start, RATE)
    return sound


def test_a_voice_on_top_has_its_time(song, tmp_path):
    found = against(song, tmp_path, sound=music() + speech(1, 2, 4) / 2, suffix=".mp3")
    (change,) = differences(found)
    assert change.note == "a voice or other sound on top"
    assert change.b_span == pytest.approx((2, 4), abs=0.3)


def test_other_words_over_the_same_music_are_an_alteration(tmp_path):
    a = write(tmp_path / "a.flac", sound=music() / 4 + speech(1, 2, 4))
    found = against(a, tmp_path, sound=music() / 4 + speech(2, 2, 4), suffix=".flac")
    (change,) = differences(found)
    assert (change.kind, change.note) == ("altered", "other words or sounds")
    assert change.b_span == pytest.approx((2, 4), abs=0.3)


def test_a_lower_bandwidth_is_named(song, tmp_path):
    narrow = resample_poly(resample_poly(music(), 1, 3), 3, 1)
    found = against(song, tmp_path, sound=narrow, suffix=".wav")
    assert found.changes[0].note.startswith("lower bandwidth")
    assert found.only_b == ()


def test_sound_that_is_late_for_the_picture_is_named(master, tmp_path):
    late = np.pad(music(), (RATE * 3 // 10, 0))[: SECONDS * RATE]
    notes = [change.note for change in against(master, tmp_path, film(), late).changes]
    assert "0.30 s late for the picture" in notes
