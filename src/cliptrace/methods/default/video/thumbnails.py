"""Thumbnails, and the fine texture by which two of them are compared."""

import numpy as np

from cliptrace.core.arrays import Array, Bools, Bytes, Floats
from cliptrace.core.jit import kernel
from cliptrace.methods.default.video.settings import KEY_FRAMING, TEXTURES, THUMBNAILING

WIDTH, HEIGHT, RATE = THUMBNAILING
CELLS = WIDTH * HEIGHT
CENTRES = (np.indices((HEIGHT, WIDTH))[::-1].reshape(2, -1).T + 0.5) / (WIDTH, HEIGHT)
"""The x and y of each cell in the unit square."""
THUMBNAIL = np.dtype([("frame", "<u4"), ("pixels", "u1", (CELLS,))])


def sized(width: float, height: float, pixels: int) -> tuple[int, int]:
    """The width and height with about this many pixels and the same shape, within limits."""
    aspect = min(KEY_FRAMING.max_aspect, max(1 / KEY_FRAMING.max_aspect, width / height))
    return round((pixels * aspect) ** 0.5), round((pixels / aspect) ** 0.5)


def texture(pixels: Array) -> Floats:
    """Each cell against its neighbours, in units of the local contrast. Shape (n, CELLS).

    Gamma and contrast cancel, and a caption weighs no more than what it hides. Whatever runs
    the whole way across or down, like a horizon or a black bar, is taken out. Cells that are NaN,
    because they cannot be seen, give 0.
    """
    return textures(np.ascontiguousarray(pixels, np.float32), KEY_FRAMING.noise)


def motion(pixels: Array) -> Floats:
    """The texture of what changes around each thumbnail of a sequence."""
    frames, lags = np.arange(len(pixels)), (TEXTURES.lag, -TEXTURES.lag)
    after, before = (pixels[(frames + lag).clip(0, len(frames) - 1)] for lag in lags)
    return textures(np.subtract(after, before, dtype=np.float32), TEXTURES.motion_noise)


def correlations(query: Floats, reference: Floats, visible: Bools) -> Floats:
    """Of every query row with every reference row, mostly where the reference has texture."""
    weights = _weights(reference)
    theirs = (reference * reference * weights) @ visible.astype(np.float32)
    result: Floats = query @ (reference * weights).T
    ours = (query * query) @ weights.T
    result /= np.sqrt((ours + TEXTURES.few_cells) * (theirs + TEXTURES.few_cells))
    return result


def paired(query: Floats, reference: Floats, visible: Array) -> tuple[Floats, Floats, Floats]:
    """The same for row against row, and the amounts of texture in query and reference.

    `visible` says, or weighs, which cells count.
    """
    weights = _weights(reference) * visible
    products = (query, query), (reference, reference), (query, reference)
    ours, theirs, both = (np.einsum("ij,ij,ij->i", *pair, weights) for pair in products)
    return both / np.sqrt((ours + TEXTURES.few_cells) * (theirs + TEXTURES.few_cells)), ours, theirs


@kernel
def _weights(texture: Floats) -> Floats:
    """1 near texture, and little in flat areas, where a query shows only noise or overlays."""
    flat, gain = np.float32(TEXTURES.flat_weight), np.float32(TEXTURES.texture_weight)
    weights = np.empty_like(texture)
    work = np.zeros((3, (WIDTH + 2) * (HEIGHT + 2)), np.float32)
    for t in range(len(texture)):
        for y in range(HEIGHT):
            row, squares = texture[t, y * WIDTH :], work[0, (y + 1) * (WIDTH + 2) + 1 :]
            for x in range(WIDTH):
                squares[x] = row[x] * row[x]
        _box(work[0], work[1], work[2])
        for y in range(HEIGHT):
            out, sums = weights[t, y * WIDTH :], work[2, (y + 1) * (WIDTH + 2) + 1 :]
            for x in range(WIDTH):
                out[x] = min(np.float32(1), flat + gain * sums[x])
    return weights


def is_test_card(pixels: Bytes) -> Array:
    """For each thumbnail, whether it shows colour bars: steps across, and nothing down."""
    top = pixels.reshape(-1, HEIGHT, WIDTH)[:, 3 : HEIGHT // 2 + 1].astype(np.int16)
    even = np.ptp(top, axis=1).mean(axis=1) < KEY_FRAMING.card_spread
    steps = (abs(np.diff(top[:, 0])) > KEY_FRAMING.card_step).sum(axis=1)
    return np.asarray(even & (steps >= KEY_FRAMING.card_steps))


@kernel
def _box(padded: Floats, across: Floats, out: Floats) -> None:
    """Sums over 3x3 cells, on flat arrays with a border of one cell."""
    stride = WIDTH + 2
    middle, right, target = padded[1:], padded[2:], across[1:]
    for i in range(len(padded) - 2):
        target[i] = padded[i] + middle[i] + right[i]
    middle, right, target = across[stride:], across[2 * stride :], out[stride:]
    for i in range(len(padded) - 2 * stride):
        target[i] = across[i] + middle[i] + right[i]


@kernel
def textures(pixels: Floats, noise: float) -> Floats:
    """The kernel behind `texture`."""
    stride, zero, one = WIDTH + 2, np.float32(0), np.float32(1)
    result = np.empty_like(pixels)
    work = np.zeros((7, stride * (HEIGHT + 2)), np.float32)
    values, seen, counts, sums = work[0], work[1], work[2], work[3]
    across, squares, columns = work[4], work[5], work[6, :WIDTH]
    tall = work[6, WIDTH : 2 * WIDTH]
    floor = np.float32(noise * noise)
    for t in range(len(pixels)):
        for y in range(HEIGHT):
            row, at = pixels[t, y * WIDTH :], (y + 1) * stride + 1
            value_row, seen_row = values[at:], seen[at:]
            for x in range(WIDTH):
                known = row[x] == row[x]
                value_row[x], seen_row[x] = (row[x] if known else zero), (one if known else zero)
        _box(seen, across, counts)
        _box(values, across, sums)
        for i in range(len(values)):
            counts[i] = one / (counts[i] + np.float32(1e-6))
            values[i] = (values[i] - sums[i] * counts[i]) * seen[i]
            squares[i] = values[i] * values[i]
        _box(squares, across, sums)
        for i in range(len(values)):
            values[i] /= np.sqrt(sums[i] * counts[i] + floor)
        columns[:] = 0
        tall[:] = 1e-6
        for y in range(HEIGHT):
            value_row, seen_row = values[(y + 1) * stride + 1 :], seen[(y + 1) * stride + 1 :]
            total, wide = zero, np.float32(1e-6)
            for x in range(WIDTH):
                total, wide = total + value_row[x], wide + seen_row[x]
            for x in range(WIDTH):
                value_row[x] -= total / wide * seen_row[x]
                columns[x] += value_row[x]
                tall[x] += seen_row[x]
        columns /= tall
        for y in range(HEIGHT):
            value_row, seen_row = values[(y + 1) * stride + 1 :], seen[(y + 1) * stride + 1 :]
            out = result[t, y * WIDTH :]
            for x in range(WIDTH):
                out[x] = value_row[x] - columns[x] * seen_row[x]
    return result
