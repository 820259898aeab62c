from itertools import pairwise

import numpy as np
import pytest

from cliptrace import MediaError, UsageError, synthetic
from cliptrace.media.encode import write_media
from cliptrace.media.excerpts import cut_frames, cut_sound, measure, shown_size


def correlation(a, b):
    return np.corrcoef(np.ravel(a), np.ravel(b))[0, 1]


@pytest.mark.parametrize("make", [synthetic.music, synthetic.speech])
def test_a_seed_fixes_the_sound_whatever_the_length_and_rate(make):
    sound = make(1, 4, rate=16000)
    assert sound.dtype == np.float32
    assert len(sound) == 64000
    assert sound.std() > 0.02
    assert np.abs(sound).max() < 1
    assert np.array_equal(make(1, 2, rate=16000), sound[:32000])
    assert correlation(make(1, 4, rate=32000)[::2], sound) > 0.9
    assert abs(correlation(make(2, 4, rate=16000), sound)) < 0.1


def test_music_does_not_repeat():
    sound = synthetic.music(3, 20, rate=8000)
    spectrum = np.fft.rfft(sound, 2 * len(sound))
    likeness = np.fft.irfft(np.abs(spectrum) ** 2)[: len(sound)]
    assert likeness[8000:].max() < 0.3 * likeness[0]


def test_footage_moves_cuts_and_depends_on_the_seed_only():
    frames = list(synthetic.frames(1, 8, fps=10, size=(96, 54)))
    assert np.shape(frames) == (80, 54, 96, 3)
    grey = np.mean(frames, axis=3)
    steps = [correlation(a, b) for a, b in pairwise(grey)]
    assert max(steps) < 1
    assert np.median(steps) > 0.8
    assert min(steps) < 0.5
    assert np.array_equal(list(synthetic.frames(1, 1, fps=20, size=(96, 54)))[::2], frames[:10])
    assert abs(correlation(next(synthetic.frames(2, 1, size=(96, 54))).mean(axis=2), grey[0])) < 0.5


@pytest.mark.parametrize("suffix", [".mkv", ".mp4", ".mov"])
def test_a_clip_reads_back_in_step_and_is_reproducible(tmp_path, suffix):
    path = synthetic.write_clip(tmp_path / f"take:1{suffix}", 5, 1, size=(96, 54))
    again = synthetic.write_clip(tmp_path / f"again{suffix}", 5, 1, size=(96, 54))
    assert path.read_bytes() == again.read_bytes()
    assert measure(path) == (("audio", "video"), pytest.approx(1, abs=0.05))
    assert correlation(cut_sound(path, 22050, 0, 22050), synthetic.music(5, 1)) > 0.95
    read = list(cut_frames(path, 25, 0, 99, (96, 54)))
    assert correlation(read, list(synthetic.frames(5, 1, size=(96, 54)))) > 0.95


def test_blocks_grey_frames_and_odd_sizes_are_written(tmp_path):
    frames = [np.full((33, 47), 250, np.uint8)] * 5
    blocks = np.array_split(synthetic.music(1, 0.5), 7)
    path = write_media(tmp_path / "a.mkv", sound=iter(blocks), frames=frames, fps=10)
    assert shown_size(path) == (48, 34)
    assert np.mean(list(cut_frames(path, 10, 0, 5, (8, 8)))) == pytest.approx(250, abs=2)
    assert np.allclose(cut_sound(path, 22050), np.concatenate(blocks), atol=1e-4)


def test_what_cannot_be_written_is_named(tmp_path):
    with pytest.raises(UsageError, match="holds no picture"):
        synthetic.write_clip(tmp_path / "a.wav", 1, 1)
    with pytest.raises(UsageError, match="must end in"):
        synthetic.write_clip(tmp_path / "a.txt", 1, 1)
    with pytest.raises(UsageError, match="no sound or picture"):
        write_media(tmp_path / "a.mkv")
    with pytest.raises(MediaError, match=r"a\.wav: cannot be written"):
        write_media(tmp_path / "missing" / "a.wav", sound=np.zeros(100))
