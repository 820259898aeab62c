"""Find the upright rectangles whose borders stay put: insets, split screens and black bars."""

from typing import NamedTuple

import numpy as np

from cliptrace.core.arrays import Array, Bytes, Floats
from cliptrace.core.jit import kernel
from cliptrace.methods.default.video.settings import INSETS


class Box(NamedTuple):
    """In units of the frame's sides."""

    left: float
    top: float
    right: float
    bottom: float

    def near(self, other: Box) -> bool:
        return max(abs(a - b) for a, b in zip(self, other, strict=True)) < INSETS.same_box


WHOLE = Box(0, 0, 1, 1)


def find_boxes(frames: Bytes, count: int) -> list[Box]:
    """The `count` clearest rectangles in a few frames. The frame's own border may be a side."""
    height, width = frames.shape[1:]
    across, down = (_edges(np.ascontiguousarray(f)) for f in (frames, frames.transpose(0, 2, 1)))
    found = _rectangles(*_lines(across), *_lines(down))
    boxes = [WHOLE]
    for _, left, top, right, bottom in sorted(found, reverse=True):
        box = Box(left / width, top / height, right / width, bottom / height)
        if len(boxes) <= count and not any(map(box.near, boxes)):
            boxes.append(box)
    return boxes[1:]


@kernel
def _rectangles(
    xs: Array, on_x: Floats, ys: Array, on_y: Floats
) -> list[tuple[float, int, int, int, int]]:
    found = []
    for left in range(len(xs)):
        for right in range(left + 1, len(xs)):
            for top in range(len(ys)):
                for bottom in range(top + 1, len(ys)):
                    x0, x1, y0, y1 = xs[left], xs[right], ys[top], ys[bottom]
                    wide, tall = x1 - x0, y1 - y0
                    if wide < INSETS.min_side * xs[-1] or tall < INSETS.min_side * ys[-1]:
                        continue
                    a, b = on_x[left, y1] - on_x[left, y0], on_x[right, y1] - on_x[right, y0]
                    c, d = on_y[top, x1] - on_y[top, x0], on_y[bottom, x1] - on_y[bottom, x0]
                    weakest = min(a / tall, b / tall, c / wide, d / wide)
                    clarity = weakest / 2 + ((a + b) / tall + (c + d) / wide) / 8
                    clarity -= INSETS.shape_cost * abs(np.log(wide / tall * 9 / 16))
                    shapely = wide < INSETS.shapes[0] * tall and tall < INSETS.shapes[1] * wide
                    if clarity > INSETS.min_clarity and shapely:
                        found.append((clarity, x0, y0, x1, y1))
    return found


@kernel
def _lines(edges: Floats) -> tuple[Array, Floats]:
    """The columns with the longest edges, and each one's running total of edge from the top."""
    height, columns = edges.shape
    length = height // 4
    recent, strength = np.zeros(columns, np.float32), np.zeros(columns, np.float32)
    for y in range(height):
        for x in range(columns):
            recent[x] += edges[y, x] - (edges[y - length, x] if y >= length else 0)
            strength[x] = max(strength[x], recent[x] / length)
    strength += edges.sum(axis=0) / height
    chosen = np.zeros(columns, np.bool_)
    chosen[0] = chosen[-1] = True
    for _ in range(INSETS.lines):
        x = int(strength.argmax())
        chosen[x] = True
        strength[max(0, x - 1) : x + 2] = -1
    lines = np.flatnonzero(chosen)
    totals = np.zeros((len(lines), height + 1), np.float32)
    for i in range(len(lines)):
        x = int(lines[i])
        for y in range(height):
            edge = INSETS.frame_border
            if 0 < x < columns - 1:
                edge = max(edges[y, x], INSETS.straddle * max(edges[y, x - 1], edges[y, x + 1]))
            totals[i, y + 1] = totals[i, y] + edge
    return lines, totals


@kernel
def _edges(frames: Bytes) -> Floats:
    """Per row and boundary between columns, how surely there is a step sharper than those near."""
    count, height, width = frames.shape
    edges = np.zeros((height, width + 1), np.float32)
    steps = np.zeros(width, np.float32)
    for t in range(count):
        for y in range(height):
            row, out = frames[t, y], edges[y, 3:]
            for x in range(width - 1):
                steps[x] = abs(np.float32(row[x + 1]) - np.float32(row[x]))
            for x in range(width - 5):
                around = np.float32(0.5) * (steps[x] + steps[x + 4])
                noise = np.float32(0.5) * around + np.float32(INSETS.edge_noise)
                excess = (steps[x + 2] - around) / noise
                out[x] += min(np.float32(1), max(np.float32(0), excess))
    edges /= np.float32(count)
    return edges
