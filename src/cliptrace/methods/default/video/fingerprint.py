"""What the default method stores of pictures."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from cliptrace.core.arrays import Bytes, Floats, Rows
from cliptrace.data import shipped
from cliptrace.media.picture import Picture
from cliptrace.methods.default.video import codes, thumbnails
from cliptrace.methods.default.video.settings import CODING, DETECTING, KEY_FRAMING, THUMBNAILING
from cliptrace.methods.default.video.thumbnails import HEIGHT, RATE, THUMBNAIL, WIDTH
from cliptrace.protocol import Kind, Model, WordKind

BLOCK_FRAMES = 100
"""Thumbnails are passed on so many at a time."""


class KeyFrames:
    """Picks a frame every `period` frames, or every `patience` while the picture stays the same."""

    def __init__(self, period: int, patience: int) -> None:
        self._period, self._patience = period, patience
        self._last: tuple[int, Floats] | None = None

    def wants(self, picture: Picture, frame: int) -> bool:
        if frame % self._period != KEY_FRAMING.phase:
            return False
        pixels = picture.gray(WIDTH, HEIGHT).reshape(1, -1)
        now = thumbnails.texture(pixels)[0]
        if now @ now < KEY_FRAMING.least_texture or thumbnails.is_test_card(pixels)[0]:
            return False
        if self._last is not None:
            then, before = self._last
            same = now @ before > KEY_FRAMING.same_picture * math.sqrt(
                (now @ now) * (before @ before)
            )
            if same and frame - then < self._patience:
                return False
        self._last = frame, now
        return True


class ThumbnailExtractor:
    def __init__(self) -> None:
        self._pixels: list[Bytes] = []
        self._done = 0

    def push(self, picture: Picture) -> Iterator[Rows]:
        if frames := picture.frames(RATE):
            self._pixels += [picture.gray(WIDTH, HEIGHT).ravel()] * len(frames)
            if len(self._pixels) >= BLOCK_FRAMES:
                yield from self.finish()

    def finish(self) -> Iterator[Rows]:
        if self._pixels:
            rows = np.empty(len(self._pixels), THUMBNAIL)
            rows["frame"], rows["pixels"] = self._done + np.arange(len(rows)), self._pixels
            self._pixels, self._done = [], self._done + len(rows)
            yield rows


class KeypointExtractor:
    def __init__(self, model: Model) -> None:
        self._coder = codes.Coder(model)
        self._key_frames = KeyFrames(KEY_FRAMING.period, KEY_FRAMING.still_period)

    def push(self, picture: Picture) -> Iterator[Rows]:
        for frame in picture.frames(RATE):
            if self._key_frames.wants(picture, frame):
                usual, (low, high) = KEY_FRAMING.view, KEY_FRAMING.view_shapes
                own = thumbnails.sized(*picture.size, usual[0] * usual[1])
                views = [usual] if low < own[0] / usual[0] < high else [usual, own]
                count = round(KEY_FRAMING.keypoints / len(views) ** 0.5)
                for view in views:
                    yield self._coder.code(picture.gray(*view), frame, count, query=False).rows

    def finish(self) -> tuple[()]:
        return ()


THUMBNAILS = Kind(
    "thumbnails",
    1,
    "video",
    THUMBNAIL,
    RATE,
    lambda _: ThumbnailExtractor(),
    THUMBNAILING._asdict(),
)
KEYPOINTS = Kind(
    "keypoints",
    1,
    "video",
    codes.KEYPOINT,
    RATE,
    KeypointExtractor,
    THUMBNAILING._asdict() | KEY_FRAMING._asdict() | DETECTING._asdict(),
    partial(shipped, "codes"),
)
CODES = WordKind("codes", 1, KEYPOINTS, CODING.key_bits, codes.stored_words, 4, CODING._asdict())
