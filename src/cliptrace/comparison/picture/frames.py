"""What is kept of a picture track: every frame in small, and a few in full."""

from array import array
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from cliptrace.comparison.spool import Spool
from cliptrace.core.arrays import Array, Bools, Bytes, Doubles, Floats, Ints, stretches
from cliptrace.core.intervals import Union
from cliptrace.core.jit import kernel
from cliptrace.media.picture import Picture, Planes

WIDTH, HEIGHT = 128, 72
"""Of a thumbnail, in cells, whatever the picture's shape."""
BLOCK = 4
COLUMNS, ROWS = WIDTH // BLOCK, HEIGHT // BLOCK
"""Of a signature, which has the mean of each block of cells, and of the colour planes."""
DESCRIPTOR = COLUMNS * ROWS // 4
MINIATURE = WIDTH * HEIGHT // 4
"""A thumbnail at half its width and height still shows a typed word or a far pedestrian."""
BATCH = 64
ROWS_AT_ONCE = 5
"""Of pixels, in `_shrink`. A pass over one row costs more to start than to run."""
BLACK = 16
BLANK_LEVEL = BLACK + 6
"""A frame with no brighter cell is black."""
MIN_CONTRAST = 4.0
"""Added to a frame's standard deviation before dividing by it, so that noise stays small."""
MAX_HOLD_S = 0.55
"""A picture that stays longer is at rest, and no sign of a low frame rate."""
MOTION, HELD_SHARE = 0.7, 0.25
"""A frame is a repeat if it changes by this share of a clear motion before and after it."""
_TO_LIMITED = np.round(BLACK + np.arange(256) * 219 / 255).astype(np.uint8)


class Still(NamedTuple):
    """A frame at its full size."""

    number: int
    planes: Planes

    def luma(self) -> Bytes:
        image = self.planes.y[:, : self.planes.width]
        image = _TO_LIMITED[image] if self.planes.full_range else image
        return np.ascontiguousarray(self.planes.upright(image) if self.planes.upright else image)


class Frames:
    """Filled by `add` or `append`, and read after `finish`."""

    def __init__(self, stack: ExitStack) -> None:
        self.thumbnails = Spool(stack, np.uint8, HEIGHT, WIDTH)
        self.colours = Spool(stack, np.uint8, 2, ROWS, COLUMNS)
        self.miniatures = Spool(stack, np.uint8, MINIATURE)
        self.signatures = Spool(stack, np.uint8, ROWS * COLUMNS)
        self.descriptors = Spool(stack, np.int8, DESCRIPTOR)
        self.brightest = np.zeros((HEIGHT, WIDTH), np.uint8)
        """Each cell's maximum over all frames."""
        self.size = 0, 0
        """As shown, in pixels."""
        self.edges = np.zeros(1)
        """When each frame starts, and when the last one ends."""
        self._ends, self._motion, self._blank = array("d", [0.0]), array("f"), array("b")
        self._luma = np.empty((BATCH, HEIGHT, WIDTH), np.uint8)
        self._colour = np.empty((BATCH, 2, ROWS, COLUMNS), np.uint8)
        self._last = np.zeros((1, MINIATURE), np.uint8)
        self._waiting = 0

    def __len__(self) -> int:
        return len(self.signatures) + self._waiting

    def add(self, picture: Picture, planes: Planes) -> Bytes:
        """Returns the thumbnail, which is soon overwritten."""
        if self._waiting == BATCH:
            self._flush()
        luma, colour = self._luma[self._waiting], self._colour[self._waiting]
        y, u, v, width, chroma_width, full_range, upright = planes
        if upright:
            coded = upright(luma), upright(colour[0])  # only their shapes matter
            small, tints = (
                np.empty(coded[0].shape, np.uint8),
                np.empty((2, *coded[1].shape), np.uint8),
            )
            _shrink_planes(y, u, v, width, chroma_width, full_range, small, tints)
            luma[:], colour[0], colour[1] = upright(small), upright(tints[0]), upright(tints[1])
        else:
            _shrink_planes(y, u, v, width, chroma_width, full_range, luma, colour)
        if self.size == (0, 0):
            self.size = picture.size
        self._ends.append(picture.end_s)
        self._waiting += 1
        return luma  # type: ignore[no-any-return]

    def append(self, thumbnails: Bytes, colours: Bytes) -> None:
        miniatures, signatures, descriptors = summarise(thumbnails)
        self.miniatures.append(miniatures)
        self.thumbnails.append(thumbnails)
        self.colours.append(colours)
        self.signatures.append(signatures)
        self.descriptors.append(descriptors)
        np.maximum(self.brightest, thumbnails.max(axis=0), out=self.brightest)
        self._blank.frombytes((thumbnails.max(axis=(1, 2)) <= BLANK_LEVEL).tobytes())
        steps = errors(miniatures, np.vstack([self._last, miniatures[:-1]]))
        self._motion.frombytes(np.sqrt(steps).tobytes())
        self._last = miniatures[-1:]

    def finish(self) -> None:
        self._flush()
        self.edges = np.frombuffer(self._ends)

    @property
    def seconds(self) -> float:
        return float(self.edges[-1])

    @cached_property
    def middles(self) -> Doubles:
        return (self.edges[:-1] + self.edges[1:]) / 2

    @cached_property
    def frame_s(self) -> float:
        """How long the usual frame lasts. Rounded timestamps do not disturb it."""
        lengths = np.diff(self.edges)
        usual = np.sort(lengths)[len(lengths) // 2]
        return float(lengths[np.abs(lengths - usual) <= 0.1 * usual].mean())

    @cached_property
    def steady(self) -> bool:
        """Whether the frame rate is constant."""
        return bool(np.mean(np.abs(np.diff(self.edges) / self.frame_s - 1) > 0.3) < 0.02)

    @property
    def motion(self) -> Floats:
        """How much each frame differs from the one before, in grey levels."""
        return np.frombuffer(self._motion, np.float32)

    @cached_property
    def held(self) -> Bools:
        """Which frames only repeat the one before, in the midst of motion."""
        return _held(self.motion, self.edges)

    @property
    def blank(self) -> Union:
        flags = np.frombuffer(self._blank, np.bool_)
        return Union((self.edges[first], self.edges[last]) for first, last in stretches(flags))

    def at(self, times_s: Array) -> Ints:
        """The frames on screen, or the nearest."""
        return np.searchsorted(self.edges[1:-1], times_s, "right")

    def _flush(self) -> None:
        if count := self._waiting:
            self._waiting = 0
            self.append(self._luma[:count], self._colour[:count])


class Sampler:
    """Keeps stills at even steps, however long the track turns out to be."""

    def __init__(self, count: int, frames: float) -> None:
        self.stills: list[Still] = []
        self._count, self._step = count, max(1, round(frames / count)) | 1
        self._next = self._step // 2

    def offer(self, number: int, planes: Planes, _: Bytes) -> None:
        if number == self._next:
            self.stills.append(Still(number, planes))
            if len(self.stills) > 1.5 * self._count:
                self.stills, self._step = self.stills[::2], 2 * self._step + 1
            self._next += self._step


class Catcher:
    """Keeps the frame that is most like each of the other file's stills, to save a second pass."""

    def __init__(self, thumbnails: Sequence[Bytes]) -> None:
        self._wanted = np.array(thumbnails, np.uint8).reshape(-1, HEIGHT, WIDTH)
        self._least = np.full(len(thumbnails), 2**30)
        self._caught: dict[int, Still] = {}

    @property
    def stills(self) -> list[Still]:
        return list(self._caught.values())

    def offer(self, number: int, planes: Planes, thumbnail: Bytes) -> None:
        if closer := _closer(thumbnail, self._wanted, self._least):
            still = Still(number, planes)
            self._caught |= {n: still for n in range(closer.bit_length()) if closer >> n & 1}


@kernel
def _closer(thumbnail: Bytes, wanted: Bytes, least: Ints) -> int:
    """A bit for each wanted thumbnail that this one is the closest to so far."""
    bits = 0
    for n in range(len(wanted)):
        total = 0
        for row in range(2, HEIGHT, 4):
            ours, theirs, line = thumbnail[row], wanted[n, row], np.uint16(0)
            for x in range(WIDTH):
                line = np.uint16(line + np.uint8(max(ours[x], theirs[x]) - min(ours[x], theirs[x])))
            total += int(line)
            if total >= least[n]:
                break
        if total < least[n]:
            least[n] = total
            bits |= 1 << n
    return bits


@kernel
def _shrink_planes(
    y: Bytes,
    u: Bytes,
    v: Bytes,
    width: int,
    chroma_width: int,
    full_range: bool,
    luma: Bytes,
    colour: Bytes,
) -> None:
    gain = 219 / 255 if full_range else 1.0
    _shrink(y, width, gain, BLACK if full_range else 0.0, luma)
    _shrink(u, chroma_width, gain, 128 * (1 - gain), colour[0])
    _shrink(v, chroma_width, gain, 128 * (1 - gain), colour[1])


@kernel
def _shrink(plane: Bytes, width: int, gain: float, lift: float, out: Bytes) -> None:
    """Exact area averages, in a fraction of the time that FFmpeg or OpenCV take for them.

    Running sums are the slow part, so two rows share each, as the halves of a 64-bit number.
    """
    rows, columns = out.shape
    tall, wide = len(plane) / rows, width / columns
    padded = min(plane.shape[1], -(-width // 64) * 64)  # whole vectors need no slow last turn
    lines, both = np.zeros((2, padded + 1), np.uint16), np.zeros(padded + 1, np.uint64)
    sums, edges = np.empty(width + 1, np.uint64), np.empty(columns + 1, np.uint64)
    places, parts = np.empty(columns + 1, np.uint32), np.empty(columns + 1, np.uint32)
    for column in range(columns + 1):
        edge = round(column * wide * 16)
        places[column], parts[column] = edge >> 4, edge & 15
    scales = np.empty(columns, np.float32)
    for column in range(columns):
        span = round((column + 1) * wide * 16) - round(column * wide * 16)
        scales[column] = gain / 256 / max(1, span)
    ahead, half, last = edges[1:], np.float32(lift + 0.5), len(plane) - 1
    weights = np.empty(ROWS_AT_ONCE, np.uint16)
    for row in range(0, rows - 1, 2):
        for line in range(2):
            top, given, target = (row + line) * tall, 0, lines[line]
            for source in range(int(top), int(np.ceil(top + tall - 1e-9)), ROWS_AT_ONCE):
                for n in range(ROWS_AT_ONCE):
                    due = min(256, int((source + n + 1 - top) * (256 / tall) + 0.5))
                    weights[n], given = due - given, due
                a, b, c, d, e = weights[0], weights[1], weights[2], weights[3], weights[4]
                p, q = plane[min(source, last)], plane[min(source + 1, last)]
                r, s = plane[min(source + 2, last)], plane[min(source + 3, last)]
                t = plane[min(source + 4, last)]
                for x in range(padded):
                    target[x] += np.uint16(a * p[x] + b * q[x] + c * r[x] + d * s[x] + e * t[x])
        upper, lower = lines[0], lines[1]
        for x in range(padded):
            both[x] = np.uint64(upper[x]) | np.uint64(lower[x]) << np.uint64(32)
        lines[:] = 0
        total = np.uint64(0)
        for x in range(width + 1):
            sums[x] = total
            total += both[x]
        for column in range(columns + 1):
            place = places[column]
            edges[column] = np.uint64(16) * sums[place] + np.uint64(parts[column]) * both[place]
        for column in range(columns):
            areas, scale = ahead[column] - edges[column], scales[column]
            out[row, column] = np.int32(np.float32(np.int32(areas)) * scale + half)
            out[row + 1, column] = np.int32(
                np.float32(np.int32(areas >> np.uint64(32))) * scale + half
            )


def summarise(thumbnails: Bytes) -> tuple[Bytes, Bytes, Array]:
    """Miniatures, signatures and descriptors. The last have no brightness and contrast."""
    count = len(thumbnails)
    halved = thumbnails.reshape(-1, WIDTH)
    levels = []
    for _ in range(3):
        halved = np.asarray(cv2.resize(halved, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        levels.append(halved.reshape(count, -1))
    coarse = levels[2].astype(np.float32)
    coarse -= coarse.mean(axis=1, keepdims=True)
    coarse *= 40 / (np.sqrt(np.mean(coarse**2, axis=1, keepdims=True)) + MIN_CONTRAST)
    return levels[0], levels[1], np.clip(np.rint(coarse), -127, 127).astype(np.int8)


@kernel
def error(one: Bytes, other: Bytes) -> float:
    """The mean squared difference of two miniatures, in which no cell counts as over 31 levels."""
    total = np.int32(0)
    for n in range(len(one)):
        apart = np.int32(min(np.uint8(max(one[n], other[n]) - min(one[n], other[n])), np.uint8(31)))
        total = np.int32(total + apart * apart)
    return float(total) / len(one)


@kernel
def errors(ours: Bytes, theirs: Bytes) -> Floats:
    out = np.empty(len(ours), np.float32)
    for frame in range(len(ours)):
        out[frame] = error(ours[frame], theirs[frame])
    return out


@kernel
def _held(motion: Floats, edges: Doubles) -> Bools:
    held = np.zeros(len(motion), np.bool_)
    for moved in range(1, len(motion)):
        if motion[moved] < MOTION or held[moved]:
            continue
        end, most = moved + 1, 0.0
        while end < len(motion) and edges[end] - edges[moved] <= MAX_HOLD_S:
            if motion[end] >= max(MOTION, HELD_SHARE * motion[moved]):
                held[moved + 1 : end] = most < HELD_SHARE * min(motion[end], motion[moved])
                break
            most = max(most, motion[end])
            end += 1
    return held
