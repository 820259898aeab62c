"""Made-up music, speech and footage, for tests, the demo and filler.

A seed fixes the content: another rate, size or length gives the same material, and another seed
gives unrelated material.
"""

import math
import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from cliptrace.core.arrays import Array, Bytes, Floats
from cliptrace.media.encode import FPS, RATE, write_media

SIZE = (320, 180)

_MODES = (0, 2, 4, 5, 7, 9, 11), (0, 2, 3, 5, 7, 8, 10), (0, 2, 3, 5, 7, 9, 10), (0, 2, 4, 7, 9)
_FORMANTS_HZ = (280, 900, 2300, 3300), (800, 2200, 3000, 3900)
# Scenes are painted on a map of this size, of which the camera sees about half the width.
_MAP_WIDTH, _MAP_HEIGHT = 768, 512


def write_clip(
    path: str | os.PathLike[str],
    seed: int,
    seconds: float,
    *,
    sound: bool = True,
    picture: bool = True,
    size: tuple[int, int] = SIZE,
    fps: float = FPS,
) -> Path:
    """Write `music` and `frames` of this seed to a file such as clip.mkv, .mp4, .flac or .wav."""
    return write_media(
        path,
        sound=music(seed, seconds) if sound else None,
        frames=frames(seed, seconds, fps=fps, size=size) if picture else None,
        fps=fps,
    )


def music(seed: int, seconds: float, rate: int = RATE) -> Floats:
    """Bass, accompaniment, melody and drums that never repeat; mono, at about -22 dB."""
    rng = np.random.default_rng([seed, 0])
    step_s = 60 / rng.uniform(76, 150) / 4
    root_hz = 55 * 2 ** rng.random()
    mode = _MODES[rng.integers(len(_MODES))]
    scale_hz = root_hz * 2 ** (np.add.outer(np.arange(0, 72, 12), mode).ravel() / 12)
    out = np.zeros(round(seconds * rate), np.float32)
    for octave, steps in (0, (4, 6, 8)), (1, (2, 3, 4, 6)), (2, (1, 2, 2, 3, 4)):
        voice = np.random.default_rng([seed, 0, 1 + octave])
        orders = np.arange(1, 11, dtype=np.float32)
        timbre = voice.uniform(0.25, 1, len(orders)) / orders ** voice.uniform(0.6, 1.3)
        overtones = orders * np.sqrt(1 + voice.uniform(0, 6e-4) * orders**2)
        decay = voice.uniform(1.5, 5) * (1 + 0.25 * orders)
        pitches_hz = scale_hz[octave * len(mode) : (octave + 2) * len(mode) + 1]
        at_s = 0.0
        while at_s < seconds:
            held_s = step_s * steps[voice.integers(len(steps))]
            hz = pitches_hz[voice.integers(len(pitches_hz))] * overtones
            gains = timbre * voice.uniform(0.6, 1, len(orders)) * voice.uniform(0.05, 0.1)
            time, fade = _envelope(held_s + 0.12, rate, 0.008, 0.12)
            partials = np.sin(np.outer(2 * np.pi * hz, time).astype(np.float32))
            partials *= np.exp(np.outer(-decay.astype(np.float32), time))
            note = (gains * (hz < 0.47 * rate)).astype(np.float32) @ partials
            _mix(out, note * fade, at_s + voice.uniform(0, 0.012), rate)
            at_s += held_s
    time, fade = _envelope(0.2, rate, 0.001, 0.05)
    kick = np.sin(2 * np.pi * rng.uniform(45, 70) * (time - 0.04 * np.exp(-35 * time)))
    drums = [
        kick * np.exp(-16 * time) * fade * 0.14,
        _hiss(rng, len(time), rate, rng.uniform(900, 2200)) * np.exp(-24 * time) * fade * 0.04,
        _hiss(rng, len(time), rate, rng.uniform(3500, 7000)) * np.exp(-70 * time) * fade * 0.02,
    ]
    for step in range(math.ceil(seconds / step_s)):
        chances = (0.8 if step % 8 == 0 else 0.08), (0.8 if step % 8 == 4 else 0.05), 0.5
        for drum, chance in zip(drums, chances, strict=True):
            if rng.random() < chance:
                _mix(out, drum * rng.uniform(0.5, 1), step * step_s, rate)
    out *= 2.2
    return out


def speech(seed: int, seconds: float, rate: int = RATE) -> Floats:
    """One voice: syllables with gliding pitch and formants, consonants and pauses."""
    rng = np.random.default_rng([seed, 1])
    voice_hz, tract = rng.uniform(95, 230), rng.uniform(0.9, 1.15)
    out = np.zeros(round(seconds * rate), np.float32)
    at_s = 0.0
    while at_s < seconds:
        for fall in np.linspace(1.15, 0.88, rng.integers(4, 14)):
            if rng.random() < 0.5:
                hiss_s = rng.uniform(0.04, 0.1)
                _, fade = _envelope(hiss_s, rate, 0.015, 0.02)
                hiss = _hiss(rng, len(fade), rate, rng.uniform(1800, 6000))
                _mix(out, hiss * fade * rng.uniform(0.01, 0.03), at_s, rate)
                at_s += hiss_s * 0.8
            vowel_s = rng.uniform(0.1, 0.26)
            time, fade = _envelope(vowel_s, rate, 0.025, 0.05)
            from_hz, to_hz = (voice_hz * fall * rng.uniform(0.88, 1.14, 2)).tolist()
            glide = time / vowel_s
            phase = 2 * np.pi * time * (from_hz + (to_hz - from_hz) * glide / 2)
            orders = np.arange(1, 4200 // from_hz, dtype=np.float32)
            hz = orders * (from_hz + to_hz) / 2
            formants_hz = tract * rng.uniform(*_FORMANTS_HZ, (2, 4))[..., None]
            gains = (1 / (1 + ((hz - formants_hz) / 90) ** 2)).sum(axis=1) / np.sqrt(orders)
            gains *= (hz < 0.44 * rate) / np.linalg.norm(gains, axis=1, keepdims=True)
            onset, coda = gains.astype(np.float32) @ np.sin(np.outer(orders, phase))
            _mix(out, (onset + (coda - onset) * glide) * fade * rng.uniform(0.1, 0.22), at_s, rate)
            at_s += vowel_s + rng.uniform(-0.02, 0.04)
        at_s += rng.uniform(0.15, 0.5)
    return out


def frames(
    seed: int, seconds: float, fps: float = FPS, size: tuple[int, int] = SIZE
) -> Iterator[Bytes]:
    """Flights over islands with drifting kites, cut every few seconds.

    `size` is (width, height); frames are RGB with shape (height, width, 3).
    """
    scenes = (_Scene(np.random.default_rng([seed, 2, number]), size) for number in count())
    scene, cut_s = next(scenes), 0.0
    for number in range(round(seconds * fps)):
        while number / fps >= cut_s + scene.seconds:
            cut_s += scene.seconds
            scene = next(scenes)
        yield scene.at((number / fps - cut_s) / scene.seconds)


def _envelope(seconds: float, rate: int, rise_s: float, fall_s: float) -> tuple[Array, Array]:
    """The time of each sample, and a gain that fades in and out."""
    time = np.arange(round(seconds * rate), dtype=np.float32) / rate
    return time, np.minimum(np.minimum(time / rise_s, (seconds - time) / fall_s), 1)


def _hiss(rng: Generator, samples: int, rate: int, centre_hz: float) -> Array:
    """Noise around a frequency. It takes one number from `rng`, whatever the rate."""
    hz = np.fft.rfftfreq(samples, 1 / rate)
    phases = np.random.default_rng(rng.integers(2**62)).uniform(0, 2 * np.pi, len(hz))
    spectrum = np.exp(1j * phases - 4 * (hz / centre_hz - 1) ** 2)
    return np.fft.irfft(spectrum, samples) * math.sqrt(samples * rate / centre_hz / 1.25)


def _mix(out: Floats, sound: Array, at_s: float, rate: int) -> None:
    place = out[round(at_s * rate) :][: len(sound)]
    place += sound[: len(place)]


class _Scene:
    """One shot: a painted map, a camera that pans, zooms and turns, and things that drift."""

    def __init__(self, rng: Generator, size: tuple[int, int]) -> None:
        self.seconds = rng.uniform(2.5, 6)
        self._size = size
        # At both ends of the shot: the centre, the length of the longer side, and the angle.
        self._camera = rng.uniform((270, 190, 300, -0.15), (500, 320, 420, 0.15), (2, 4))
        self._paths = rng.uniform(-0.05, 1.05, (rng.integers(2, 6), 2, 2)) * size
        # Each kite is a fan of four triangles with corners of its own, as complex numbers.
        shape = len(self._paths), 4
        turns = (np.arange(4) + rng.uniform(0, 0.6, shape)) / 4
        tips = rng.uniform(0.02, 0.09, shape) * max(size) * np.exp(2j * np.pi * turns)
        self._fans = np.stack([0 * tips, tips, np.roll(tips, 1, axis=1)], axis=2)
        self._spins = rng.uniform(-4, 4, (len(self._paths), 2))
        hues = (rng.random((len(self._paths), 1)) + rng.uniform(0, 0.2, shape)).ravel()
        self._colours = _colours(hues, rng.uniform(0.1, 0.9, len(hues)), 0.97).tolist()
        self._zoom = min(1.0, max(size) / 300)  # shrinking the map first avoids aliasing
        painted = cv2.resize(
            _paint(rng), None, fx=self._zoom, fy=self._zoom, interpolation=cv2.INTER_AREA
        )
        self._map = cv2.cvtColor(painted, cv2.COLOR_RGB2RGBA)  # four channels warp twice as fast

    def at(self, share: float) -> Bytes:
        x, y, side, angle = self._camera[0] + share * (self._camera[1] - self._camera[0])
        cos, sin = (
            side / max(self._size) * math.cos(angle),
            side / max(self._size) * math.sin(angle),
        )
        dx, dy = self._size[0] / 2, self._size[1] / 2
        view = np.array([[cos, -sin, x - cos * dx + sin * dy], [sin, cos, y - sin * dx - cos * dy]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        image = cv2.warpAffine(
            self._map, view * self._zoom, self._size, flags=flags, borderMode=cv2.BORDER_REFLECT
        )
        image = cv2.cvtColor(image, cv2.COLOR_RGBA2RGB)
        places = self._paths[:, 0] + share * (self._paths[:, 1] - self._paths[:, 0])
        spins = np.exp(1j * (self._spins[:, 0] + share * self._spins[:, 1]))
        fans = self._fans * spins[:, None, None] + (places @ (1, 1j))[:, None, None]
        sixteenths = (fans.view(np.float64) * 16).astype(np.int32).reshape(-1, 3, 2)
        for corners, colour in zip(sixteenths, self._colours, strict=True):
            cv2.fillConvexPoly(image, corners, colour, cv2.LINE_AA, 4)
        return np.asarray(image, np.uint8)


def _paint(rng: Generator) -> Array:
    """Shaded relief with coasts, woods and houses."""
    height: Array = np.zeros((2, 3), np.float32)
    for level in range(1, 8):
        height = cv2.resize(height, (3 << level, 2 << level), interpolation=cv2.INTER_CUBIC)
        height = height + rng.standard_normal(height.shape, np.float32) * 0.56 ** max(level, 2)
    height = (height - height.mean()) / height.std()
    height = cv2.resize(height, (_MAP_WIDTH, _MAP_HEIGHT), interpolation=cv2.INTER_CUBIC)
    levels = cv2.convertScaleAbs(np.maximum(height + rng.uniform(2.4, 3.1), 0), alpha=48)
    sea, land = rng.uniform(0.46, 0.66), rng.uniform(0.02, 0.42)
    # Deep and shallow water, beach, lowland, upland, rock and snow.
    stops = 0, 112, 118, 130, 175, 215, 255
    colours = _colours(
        np.array([sea + 0.04, sea - 0.03, 0.12, land, land + 0.05, 0.07, 0.1]),
        np.array([0.85, 0.6, 0.3, 0.55, 0.65, 0.35, 0.03]),
        np.array([0.25, 0.8, 0.95, 0.72, 0.42, 0.55, 1]) * rng.uniform(0.8, 1),
    )
    table = np.stack([np.interp(np.arange(256), stops, channel) for channel in colours.T], axis=1)
    image = cv2.applyColorMap(levels, table.astype(np.uint8)[:, None])
    slope = cv2.Sobel(height, cv2.CV_32F, *((1, 0) if rng.random() < 0.5 else (0, 1)))
    light = cv2.convertScaleAbs(slope * np.where(levels > 116, 70, 22).astype(np.float32) + 128)
    image = cv2.multiply(image, cv2.cvtColor(light, cv2.COLOR_GRAY2RGB), scale=1 / 128)
    things = rng.integers((0, 0, 3, 3, 0), (_MAP_WIDTH, _MAP_HEIGHT, 16, 16, 90), (420, 5))
    paints = _colours(rng.normal(0.05, 0.05, len(things)), rng.uniform(0, 0.8, len(things)), 0.95)
    wood = (colours[4] * 0.6).tolist()
    for (x, y, across, along, angle), paint in zip(things.tolist(), paints.tolist(), strict=True):
        if levels[y, x] > 160:
            cv2.circle(image, (x, y), across // 3 + 1, wood, -1, cv2.LINE_AA)
        elif levels[y, x] > 118 or angle < 12:  # a house, or now and then a boat
            corners = cv2.boxPoints(((x, y), (across, along), angle)).astype(np.int32)
            cv2.fillConvexPoly(image, corners + 2, (35, 35, 45), cv2.LINE_AA)
            cv2.fillConvexPoly(image, corners, paint, cv2.LINE_AA)
    return image


def _colours(hue: Array, saturation: Array | float, value: Array | float) -> Array:
    """RGB from 0 to 255, shape (n, 3), from shares."""
    hsv = np.stack(np.broadcast_arrays(hue % 1 * 360, saturation, value), axis=1)
    return np.asarray(cv2.cvtColor(hsv.astype(np.float32)[None], cv2.COLOR_HSV2RGB)[0] * 255.0)
