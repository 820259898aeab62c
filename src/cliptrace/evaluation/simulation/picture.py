"""What happens to the picture of a copy."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from cliptrace.core.arrays import Array
from cliptrace.evaluation.simulation.draft import Draft, Size, even
from cliptrace.media.encode import FPS

# Places are shares of the free room: (0, 0) is the top left corner and (1, 1) the bottom right.
PLACES = (0.03, 0.05), (0.97, 0.05), (0.03, 0.95), (0.97, 0.95), (0.5, 0.5)
_WORDS = "BREAKING", "LIVE", "subscribe", "wait for it", "best moments", "part two", "tonight"
_LEVELS = np.arange(256) / 255


def camcord(draft: Draft) -> None:
    """A screen filmed at an angle by an unsteady hand."""
    size = draft.size
    corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)])
    seen = np.abs(corners - draft.rng.uniform(0.02, 0.13, (4, 2)))
    view = cv2.getPerspectiveTransform(*((c * size).astype(np.float32) for c in (corners, seen)))
    sway = draft.rng.uniform(1, 3, 2)

    def film(frame: Array, time: float) -> Array:
        shake = np.eye(3)
        shake[:2, 2] = (0.012 * np.sin(sway * time) + 0.004 * math.sin(9 * time)) * size
        return cv2.warpPerspective(frame, shake @ view, size, borderValue=(24, 24, 24))

    draft.each_frame(film)
    _tone(draft, _LEVELS ** draft.between(0.67, 1.43))
    _mix_colours(draft, saturation(0.7))
    _blur(draft, 1)
    _grain(draft, 3.5)


def in_front(draft: Draft) -> None:
    inset(draft, draft.between(0.3, 0.5), draft.one_of(PLACES))


def inset_anywhere(draft: Draft) -> None:
    inset(draft, draft.between(0.3, 0.7), (draft.between(0, 1), draft.between(0, 1)))


def behind(draft: Draft) -> None:
    other = draft.other_frames(draft.scaled(draft.between(0.3, 0.5)))
    place = draft.one_of(PLACES)
    draft.each_frame(lambda frame, _: _pasted(frame, next(other), place))


def split_screen(draft: Draft) -> None:
    """Beside or above other footage, each cropped to its half."""
    across, down = draft.one_of(((0.5, 1), (1, 0.5)))
    half, other, side = (
        draft.scaled(across, down),
        draft.other_frames(draft.size),
        draft.one_of((0, 1)),
    )
    draft.each_frame(
        lambda frame, _: _pasted(next(other), _window(frame, half, (0.5, 0.5)), (side, side))
    )


def pattern(draft: Draft) -> None:
    """A still logo of coloured bars or tiles."""
    tiles = draft.rng.integers(0, 256, (*draft.one_of(((1, 7), (3, 1), (4, 6))), 3), np.uint8)
    size = draft.scaled(draft.between(0.25, 0.5))
    logo = cv2.resize(tiles, size, interpolation=cv2.INTER_NEAREST)
    place = draft.between(0, 1), draft.between(0, 1)
    draft.each_frame(lambda frame, _: _pasted(frame, logo, place))


def caption(draft: Draft) -> None:
    width, height = draft.size
    text, font = " ".join(draft.rng.permutation(_WORDS)[:3]), cv2.FONT_HERSHEY_DUPLEX
    (text_width, text_height), _ = cv2.getTextSize(text, font, 1, 2)
    scale = min(height / draft.between(11, 16) / text_height, 0.94 * width / text_width)
    origin = (
        round((width - text_width * scale) / 2),
        round(height * draft.one_of((0.15, 0.78, 0.93))),
    )
    ink = np.zeros((height, width, 3), np.uint8)
    cv2.putText(ink, text, origin, font, scale, (255, 255, 255), 2, cv2.LINE_AA)
    outline = cv2.dilate(ink, np.ones((5, 5), np.uint8))
    draft.each_frame(lambda frame, _: cv2.add(cv2.subtract(frame, outline), ink))


def reencode(draft: Draft) -> None:
    _resize(draft, draft.scaled(draft.between(0.33, 0.6)))
    draft.crf = draft.one_of(range(36, 43))


def gamma(draft: Draft) -> None:
    _tone(draft, _LEVELS ** draft.factor(1.4, 2.5))


def contrast(draft: Draft) -> None:
    _tone(draft, (_LEVELS - 0.5) * draft.factor(1.3, 2) + 0.5)


def colour_filter(draft: Draft) -> None:
    """Black and white, sepia, a cast or turned hues, under a vignette."""
    grey = saturation(0)
    turn = draft.between(0.3, 0.9)
    looks = (
        grey,
        np.diag((1.15, 0.95, 0.7)) @ grey,
        np.diag(draft.rng.uniform(0.65, 1.3, 3)) @ saturation(1.6),
        (1 - turn) * np.eye(3) + turn * np.roll(np.eye(3), draft.one_of((1, 2)), axis=0),
    )
    _mix_colours(draft, draft.one_of(looks))
    across, down = (np.linspace(-1, 1, side) ** 2 for side in draft.size)
    shade = 255 * (1 - draft.between(0.1, 0.35) * np.add.outer(down, across))
    vignette = np.dstack([shade.astype(np.uint8)] * 3)
    draft.each_frame(lambda frame, _: cv2.multiply(frame, vignette, scale=1 / 255))


def blur(draft: Draft) -> None:
    _blur(draft, draft.between(1, 3))


def noise(draft: Draft) -> None:
    _grain(draft, draft.between(7, 17))


def drop_frames(draft: Draft) -> None:
    def held(frames: Iterator[Array], rate: int) -> Iterator[Array]:
        for number, frame in enumerate(frames):
            if number * rate % FPS < rate:
                shown = frame
            yield shown

    draft.frames = held(draft.frames, draft.one_of((8, 12, 15)))


def ratio(draft: Draft) -> None:
    size = draft.size
    _resize(draft, draft.scaled(1, draft.between(0.7, 0.85)))
    _pad(draft, size, (0.5, 0.5))


def crop(draft: Draft) -> None:
    size = draft.size
    _cut(draft, draft.scaled(draft.between(0.75, 0.92)), (0.5, 0.5))
    _pad(draft, size, (0.5, 0.5))


def shift(draft: Draft) -> None:
    size, (x, y) = draft.size, draft.one_of(((0, 0), (0, 1), (1, 0), (1, 1)))
    _cut(draft, draft.scaled(draft.between(0.85, 0.96), draft.between(0.85, 0.96)), (x, y))
    _pad(draft, size, (1 - x, 1 - y))


def mirror(draft: Draft) -> None:
    draft.each_frame(lambda frame, _: cv2.flip(frame, 1))


def zoom(draft: Draft) -> None:
    size, place = draft.size, (draft.between(0, 1), draft.between(0, 1))
    _cut(draft, draft.scaled(draft.between(0.55, 0.8)), place)
    _resize(draft, size)


def pan(draft: Draft) -> None:
    """A zoomed window that wanders over the picture."""
    size, keep = draft.size, draft.between(0.55, 0.8)
    pace, phase = draft.rng.uniform(0.25, 0.7, 2), draft.rng.uniform(0, 2 * np.pi, 2)

    def follow(frame: Array, time: float) -> Array:
        x, y = (1 - keep) * (1 + np.sin(pace * time + phase)) / 2 * size
        view = np.array([[keep, 0, x], [0, keep, y]])
        return cv2.warpAffine(frame, view, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)

    draft.each_frame(follow)


def vertical_crop(draft: Draft) -> None:
    tall = _portrait(draft.size)
    _cut(draft, _fitted(tall, draft.size), (draft.between(0.3, 0.7), 0.5))
    _resize(draft, tall)


def vertical_blurred(draft: Draft) -> None:
    """The whole picture on a blurred enlargement of itself."""
    tall, place = _portrait(draft.size), (0.5, draft.between(0.35, 0.65))
    back, front = _fitted(tall, draft.size), _fitted(draft.size, tall)

    def stack(frame: Array, _: float) -> Array:
        backdrop = _resized(_resized(_window(frame, back, (0.5, 0.5)), (18, 32)), tall)
        return _pasted(backdrop, _resized(frame, front), place)

    draft.each_frame(stack, tall)


def rotate(draft: Draft) -> None:
    width, height = size = draft.size
    if draft.rng.random() < 0.3:
        turn = draft.one_of((cv2.ROTATE_90_CLOCKWISE, cv2.ROTATE_90_COUNTERCLOCKWISE))
        draft.each_frame(lambda frame, _: cv2.rotate(frame, turn), (height, width))
    else:
        degrees = draft.between(4, 20) * draft.one_of((-1, 1))
        view = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
        draft.each_frame(lambda frame, _: cv2.warpAffine(frame, view, size))


def inset(draft: Draft, share: float, place: tuple[float, float]) -> None:
    other, small = draft.other_frames(draft.size), draft.scaled(share)
    draft.each_frame(lambda frame, _: _pasted(next(other), _resized(frame, small), place))


def _tone(draft: Draft, curve: Array) -> None:
    table = (curve.clip(0, 1) * 255).round().astype(np.uint8)
    draft.each_frame(lambda frame, _: cv2.LUT(frame, table))


def saturation(amount: float) -> Array:
    matrix: Array = np.eye(3) * amount + np.tile((0.299, 0.587, 0.114), (3, 1)) * (1 - amount)
    return matrix


def _mix_colours(draft: Draft, matrix: Array) -> None:
    draft.each_frame(lambda frame, _: cv2.transform(frame, matrix))


def _blur(draft: Draft, sigma: float) -> None:
    """`sigma` is in pixels of a picture 480 wide."""
    sigma *= max(draft.size) / 480
    draft.each_frame(lambda frame, _: cv2.GaussianBlur(frame, (0, 0), sigma))


def _grain(draft: Draft, sigma: float) -> None:
    """Each frame gets another window on one sheet of noise, which is far cheaper than new noise."""
    rng, size = draft.rng.spawn(1)[0], draft.size
    sheet = rng.normal(128, sigma, (2 * size[1], 2 * size[0], 3)).clip(0, 255).astype(np.uint8)
    draft.each_frame(
        lambda frame, _: cv2.addWeighted(
            frame, 1, _window(sheet, size, (rng.random(), rng.random())), 1, -128
        )
    )


def _resize(draft: Draft, size: Size) -> None:
    draft.each_frame(lambda frame, _: _resized(frame, size), size)


def _cut(draft: Draft, size: Size, place: tuple[float, float]) -> None:
    draft.each_frame(lambda frame, _: _window(frame, size, place), size)


def _pad(draft: Draft, size: Size, place: tuple[float, float]) -> None:
    black = np.zeros((size[1], size[0], 3), np.uint8)
    draft.each_frame(lambda frame, _: _pasted(black, frame, place), size)


def _portrait(size: Size) -> Size:
    return even(max(size) * 9 / 16), max(size)


def _fitted(shape: Size, room: Size) -> Size:
    """The largest size of this shape that fits."""
    scale = min(room[0] / shape[0], room[1] / shape[1])
    return even(shape[0] * scale), even(shape[1] * scale)


def _resized(frame: Array, size: Size) -> Array:
    shrinks = 1.5 * size[1] < frame.shape[0]  # less than that hardly aliases, at a sixth the cost
    return cv2.resize(frame, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def _window(frame: Array, size: Size, place: tuple[float, float]) -> Array:
    x, y = (
        round((frame.shape[1] - size[0]) * place[0]),
        round((frame.shape[0] - size[1]) * place[1]),
    )
    return frame[y : y + size[1], x : x + size[0]]


def _pasted(back: Array, front: Array, place: tuple[float, float]) -> Array:
    frame = back.copy()
    _window(frame, (front.shape[1], front.shape[0]), place)[:] = front
    return frame
