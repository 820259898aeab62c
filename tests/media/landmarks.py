"""Write and read media with a landmark whose time is known.

The landmark is a beep, and a bright top left quarter, from 2.0 s to 2.4 s of a clip.
"""

from collections import defaultdict
from fractions import Fraction

import av
import numpy as np
import pytest

from cliptrace.media.info import Track
from cliptrace.media.reader import Reader
from cliptrace.media.sound import RATE

SOUND, PICTURE = Track("audio", 0), Track("video", 0)
STEP = 20


def write(
    path,
    *,
    video="libx264",
    audio="aac",
    seconds=4,
    fps=25,
    size=(64, 48),
    pixels="yuv420p",
    keep=lambda number: True,
    rate=48000,
    layout="stereo",
    gains=((1, 1),),
    sound_from=0,
    options=None,
    format_=None,
    aspect=None,
):
    """`gains` has one entry per sound track, with one gain per channel."""
    with av.open(f"file:{path}", "w", format_, container_options=options or {}) as container:
        frames = []
        if video:
            stream = container.add_stream(video, fps)
            codec = stream.cctx
            codec.width, codec.height, codec.pix_fmt, codec.thread_count = *size, pixels, 1
            codec.gop_size = 10
            if aspect:
                codec.sample_aspect_ratio = aspect
            for number in filter(keep, range(seconds * fps)):
                image = np.random.default_rng(number).integers(20, 60, size[::-1], np.uint8)
                image[: size[1] // 2, : size[0] // 2] += 180 * np.uint8(2 <= number / fps < 2.4)
                frame = av.VideoFrame.from_ndarray(image, "gray")
                frame.pts, frame.time_base = number, Fraction(1, fps)
                frames.append((number / fps, stream, frame))
        for channels in gains if audio else ():
            stream = container.add_stream(audio, rate, layout=layout)
            stream.cctx.bit_rate = 64000 * len(channels)
            for first in range(sound_from * rate, seconds * rate, rate // 5):
                time = (first + np.arange(rate // 5)) / rate
                beep = np.sin(2 * np.pi * 700 * time) * np.where(
                    (time >= 2) & (time < 2.4), 1, 0.05
                )
                samples = np.outer(beep, channels).astype(np.float32).reshape(1, -1) / 2
                frame = av.AudioFrame.from_ndarray(samples, "flt", layout)
                frame.sample_rate, frame.pts, frame.time_base = rate, first, Fraction(1, rate)
                frames.append((first / rate, stream, frame))
        for _, stream, frame in sorted(frames, key=lambda timed: timed[0]):
            container.mux(stream.encode(frame))
        for stream in container.streams:
            container.mux(stream.encode(None))
    return path


def read(path, media=("audio", "video")):
    """The info, and for each track the times at which a landmark begins."""
    with Reader(path, media) as reader:
        marks = landmarks(reader)
        return reader.info, marks


def landmarks(pieces):
    blocks = defaultdict(list)
    for track, block, *_ in pieces:
        if track.medium == "video":
            block = [block.gray(2, 2)[0, 0] > 128] * len(block.frames(STEP))
        blocks[track].extend(block)
    marks = {}
    for track, values in blocks.items():
        lit = np.array(values)
        if track.medium == "audio":
            lit = np.abs(lit[: len(lit) - len(lit) % (RATE // STEP)]).reshape(-1, RATE // STEP)
            lit = lit.mean(axis=1) > 0.05
        marks[track] = (np.flatnonzero(np.diff(lit.astype(int), prepend=0) > 0) / STEP).tolist()
    return marks


def near(*times):
    return pytest.approx(list(times), abs=0.13)


def joined(path, *parts):
    path.write_bytes(b"".join(write(path, **part).read_bytes() for part in parts))
    return path
