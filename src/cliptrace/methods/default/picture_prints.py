"""What the default method stores of pictures."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from cliptrace.arrays import Bytes, Floats, Rows
from cliptrace.data import shipped
from cliptrace.media.picture import Picture
from cliptrace.protocol import Kind, Lexicon, Model
from cliptrace.video import codes, keypoints, thumbnails
from cliptrace.video.thumbnails import HEIGHT, RATE, THUMBNAIL, WIDTH

VIEW = 240, 135
STORED_KEYPOINTS = 80
KEY_TICKS, STILL_TICKS = 10, 40
SAME_PICTURE = 0.93


class KeyFrames:
    """Picks a frame every `period` ticks, or every `patience` while the picture stays the same."""

    def __init__(self, period: int, patience: int) -> None:
        self._period, self._patience = period, patience
        self._last: tuple[int, Floats] | None = None

    def wants(self, picture: Picture, tick: int) -> bool:
        if tick % self._period != 2:  # not the very first frame, which is often black
            return False
        pixels = picture.gray(WIDTH, HEIGHT).reshape(1, -1)
        now = thumbnails.texture(pixels)[0]
        if now @ now < 1 or thumbnails.is_test_card(pixels)[0]:
            return False
        if self._last is not None:
            then, before = self._last
            same = now @ before > SAME_PICTURE * math.sqrt((now @ now) * (before @ before))
            if same and tick - then < self._patience:
                return False
        self._last = tick, now
        return True


class ThumbnailExtractor:
    def __init__(self) -> None:
        self._pixels: list[Bytes] = []
        self._done = 0

    def push(self, picture: Picture) -> Iterator[Rows]:
        if ticks := picture.ticks(RATE):
            self._pixels += [picture.gray(WIDTH, HEIGHT).ravel()] * len(ticks)
            if len(self._pixels) >= 100:
                yield from self.finish()

    def finish(self) -> Iterator[Rows]:
        if self._pixels:
            rows = np.empty(len(self._pixels), THUMBNAIL)
            rows["tick"], rows["pixels"] = self._done + np.arange(len(rows)), self._pixels
            self._pixels, self._done = [], self._done + len(rows)
            yield rows


class KeypointExtractor:
    def __init__(self, model: Model) -> None:
        self._coder = codes.Coder(model)
        self._key_frames = KeyFrames(KEY_TICKS, STILL_TICKS)

    def push(self, picture: Picture) -> Iterator[Rows]:
        for tick in picture.ticks(RATE):
            if self._key_frames.wants(picture, tick):
                # Copies keep a picture's shape or stretch it to 16:9, and keypoints survive
                # little stretching, so other shapes are stored both ways.
                own = thumbnails.sized(*picture.size, VIEW[0] * VIEW[1])
                views = [VIEW] if 0.93 < own[0] / VIEW[0] < 1.08 else [VIEW, own]
                count = round(STORED_KEYPOINTS / len(views) ** 0.5)
                for view in views:
                    yield self._coder.code(picture.gray(*view), tick, count, query=False).rows

    def finish(self) -> tuple[()]:
        return ()


THUMBNAILS = Kind(
    "thumbnails",
    1,
    "video",
    THUMBNAIL,
    RATE,
    lambda _: ThumbnailExtractor(),
    {"size": f"{WIDTH}x{HEIGHT}", "rate": RATE},
)
KEYPOINTS = Kind(
    "keypoints",
    1,
    "video",
    codes.KEYPOINT,
    RATE,
    KeypointExtractor,
    {
        "view": f"{VIEW[0]}x{VIEW[1]}",
        "count": STORED_KEYPOINTS,
        "ticks": f"{KEY_TICKS} to {STILL_TICKS}",
        "scales": f"{keypoints.LEVELS} per octave from {keypoints.BASE_SIGMA}",
        "patch": f"{keypoints.PATCH} steps of {keypoints.PATCH_STEP} sigma",
    },
    partial(shipped, "codes"),
)
CODES = Lexicon("codes", 1, KEYPOINTS, codes.KEY_BITS, codes.stored_words, 4)
