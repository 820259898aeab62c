"""What happens to the sound of a copy."""

import tempfile
from pathlib import Path

import numpy as np

from cliptrace.core.arrays import Array
from cliptrace.evaluation.simulation.draft import Draft, Step, resample, stretch
from cliptrace.evaluation.simulation.filler import levelled, loudness
from cliptrace.media.encode import RATE, write_media
from cliptrace.media.excerpts import cut_sound


def mp3(draft: Draft) -> None:
    _through_codec(draft, ".mp3", None, draft.one_of((24_000, 32_000, 48_000)))


def telephone(draft: Draft) -> None:
    draft.filter(*["highpass=300", "lowpass=3400"] * 3, "aresample=8000")
    _through_codec(draft, ".wav", "pcm_mulaw", None)


def multiband(draft: Draft) -> None:
    band = "0.005,0.1 6 -70/-55,-45/-25,-20/-14,0/-9"
    draft.filter("mcompand=" + " | ".join(f"{band} {top_hz}" for top_hz in (200, 800, 2500, 10000)))


def compand(draft: Draft) -> None:
    draft.filter("compand=attacks=0.01:decays=0.2:points=-80/-70|-50/-28|-20/-14|0/-8")


def bandpass(draft: Draft) -> None:
    draft.filter(*["highpass=500", "lowpass=3000"] * 2)


def speech(low_db: float, high_db: float) -> Step:
    """Talk over the copy, which stays from `low_db` to `high_db` above the voice."""
    return lambda draft: _add(draft, draft.filler.speech(len(draft.sound)), low_db, high_db)


def noise(draft: Draft) -> None:
    _add(draft, _pink_noise(draft), 0, 10)


def room(draft: Draft) -> None:
    """A loudspeaker heard by a phone: a reverberant tail, a narrow band and hiss."""
    time = np.arange(round(0.4 * RATE)) / RATE
    response = draft.rng.uniform(-0.08, 0.08, len(time)) * np.exp(-draft.between(12, 25) * time)
    response[0] = 1
    size = 1 << (len(draft.sound) + len(time)).bit_length()
    heard = np.fft.irfft(np.fft.rfft(draft.sound, size) * np.fft.rfft(response, size))
    draft.sound = levelled(heard[: len(draft.sound)].astype(np.float32))
    draft.filter("highpass=200", "lowpass=6000")
    _add(draft, _pink_noise(draft), 10, 20)


def speed(draft: Draft) -> None:
    draft.retime(draft.factor(1.02, 1.25), keep_pitch=False)


def tempo(draft: Draft) -> None:
    draft.retime(draft.factor(1.04, 1.25), keep_pitch=True)


def pitch(low: float, high: float) -> Step:
    """Higher or lower by a ratio from `low` to `high`, at the same tempo."""

    def shift(draft: Draft) -> None:
        ratio = round(draft.factor(low, high) * RATE) / RATE
        draft.sound = stretch(resample(draft.sound, ratio), 1 / ratio)

    return shift


def _add(draft: Draft, other: Array, low_db: float, high_db: float) -> None:
    level = loudness(draft.sound) / 10 ** (draft.between(low_db, high_db) / 20)
    draft.sound = draft.sound + levelled(other.astype(np.float32), level)


def _pink_noise(draft: Draft) -> Array:
    size = 1 << len(draft.sound).bit_length()
    slope = np.sqrt(1000 / np.maximum(np.fft.rfftfreq(size, 1 / RATE), 50))
    return np.fft.irfft(np.fft.rfft(draft.rng.standard_normal(size)) * slope)[: len(draft.sound)]


def _through_codec(draft: Draft, suffix: str, codec: str | None, bit_rate: int | None) -> None:
    """Encode and decode, so that the loss stays while the codec's delay does not."""
    with tempfile.TemporaryDirectory(prefix="cliptrace-") as folder:
        path = Path(folder, f"lossy{suffix}")
        write_media(path, sound=draft.sound, sound_codec=codec, bit_rate=bit_rate)
        draft.sound = cut_sound(path, RATE, 0, len(draft.sound))
