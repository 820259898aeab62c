"""Scale- and rotation-invariant keypoints with gradient-histogram descriptors.

The same idea as SIFT at a tenth of its cost: extrema of the Hessian's determinant, which
ignore straight edges, and one small patch per keypoint, sampled from the pyramid.
"""

from typing import NamedTuple

import numpy as np

from cliptrace.core.arrays import Array, Bytes, Floats
from cliptrace.core.jit import kernel
from cliptrace.methods.default.video.settings import DETECTING

LEVELS, PATCH, BINS = DETECTING.levels, DETECTING.patch, DETECTING.bins
DIRECTIONS = DETECTING.directions
SIZE = 16 * BINS

MIRROR = np.arange(SIZE).reshape(BINS, 4, 4)[-np.arange(BINS), ::-1].ravel()
"""Indexing a descriptor with this gives the descriptor of the keypoint's mirror image."""


class Keypoints(NamedTuple):
    """`shapes` has columns x, y, sigma (pixels, from the top left corner) and angle (radians)."""

    shapes: Floats
    descriptors: Floats


def _pooling() -> Floats:
    places = np.arange(PATCH) - (PATCH - 1) / 2
    centres = (np.arange(4) - 1.5) * PATCH / DETECTING.pool_spacing
    along = np.exp(-0.5 * ((places[:, None] - centres) / (PATCH / 8)) ** 2)
    along *= np.exp(-0.5 * (places / (PATCH / 2)) ** 2)[:, None]
    return np.kron(along, along).astype(np.float32)


_POOLING = _pooling()
_SIGMAS = DETECTING.base_sigma * 2 ** (np.arange(LEVELS + 2) / LEVELS)


def _taps(sigma: float) -> Floats:
    """One half of a Gaussian, from its centre outwards."""
    taps = np.exp(-0.5 * (np.arange(round(DETECTING.blur_reach * sigma) + 1) / sigma) ** 2)
    return np.asarray(taps / (2 * taps.sum() - 1), np.float32)


_BLURS = tuple(map(_taps, np.sqrt(np.diff(np.square([0.5, *_SIGMAS])))))


def detect(image: Bytes, count: int, *, turns: int = 1) -> Keypoints:
    """Up to `count` places, spread over the image, each with up to `turns` (1 or 2) angles."""
    octaves, places = _search(np.ascontiguousarray(image, np.float32), _BLURS, _SIGMAS)
    strongest = places[(-places[:, 4]).argsort()[: DETECTING.candidates * count]]
    chosen = strongest[_crowding(strongest, *image.shape).argsort()[:count]]
    shapes, patches = _patches(
        (*octaves, *octaves[-1:] * (DETECTING.octaves - len(octaves))), chosen, turns
    )
    pooled = (_channels(patches).reshape(-1, PATCH * PATCH) @ _POOLING).reshape(-1, SIZE)
    pooled /= pooled.sum(axis=1, keepdims=True) + np.float32(1e-6)
    return Keypoints(shapes, np.sqrt(pooled, out=pooled))


@kernel
def _search(image: Floats, blurs: tuple[Floats, ...], sigmas: Array) -> tuple[list[Floats], Floats]:
    """The octaves of the pyramid, and the rows of `_extrema` from all of them."""
    octaves: list[Floats] = []
    places = np.empty((image.size // 4, 6), np.float32)
    levels = np.empty((LEVELS + 2, *image.shape), np.float32)
    _blur(image, blurs[0], levels[0])
    found = 0
    while len(octaves) < DETECTING.octaves and (
        not octaves or min(levels[0].shape) >= DETECTING.min_side
    ):
        for level in range(1, LEVELS + 2):
            _blur(levels[level - 1], blurs[level], levels[level])
        found += _extrema(levels, sigmas, len(octaves), places[found:])
        octaves.append(levels)
        halved = levels[LEVELS, ::2, ::2]
        levels = np.empty((LEVELS + 2, *halved.shape), np.float32)
        for y in range(len(halved)):
            for x in range(halved.shape[1]):
                levels[0, y, x] = halved[y, x]
    return octaves, places[:found]


@kernel
def _blur(image: Floats, taps: Floats, out: Floats) -> None:
    height, width = image.shape
    reach = len(taps) - 1
    padded = np.empty(width + 2 * reach, np.float32)
    row = padded[reach:]
    for y in range(height):
        source, target, tap = image[y], out[y], taps[0]
        for x in range(width):
            row[x] = tap * source[x]
        for k in range(1, reach + 1):
            above, below, tap = image[max(0, y - k)], image[min(height - 1, y + k)], taps[k]
            for x in range(width):
                row[x] += tap * (above[x] + below[x])
        for k in range(reach):
            padded[k], row[width + k] = row[0], row[width - 1]
        tap = taps[0]
        for x in range(width):
            target[x] = tap * row[x]
        for k in range(1, reach + 1):
            left, right, tap = padded[reach - k :], padded[reach + k :], taps[k]
            for x in range(width):
                target[x] += tap * (left[x] + right[x])


@kernel
def _extrema(levels: Floats, sigmas: Array, octave: int, found: Floats) -> int:
    """Write rows of x, y and sigma in the octave's pixels, level, strength and octave."""
    depth, height, width = levels.shape
    response = np.zeros_like(levels)
    for s in range(depth):
        gain = np.float32(sigmas[s] ** 4)
        for y in range(1, height - 1):
            up, row, down = levels[s, y - 1], levels[s, y], levels[s, y + 1]
            out = response[s, y, 1:]
            for x in range(width - 2):
                twice = row[x + 1] + row[x + 1]
                xx, yy = row[x] + row[x + 2] - twice, up[x + 1] + down[x + 1] - twice
                xy = (up[x] + down[x + 2] - up[x + 2] - down[x]) * np.float32(0.25)
                out[x] = abs(xx * yy - xy * xy) * gain
    tops = np.zeros((width + 7) // 8 * 8, np.uint8)
    eights = tops.view(np.uint64)
    least = np.float32((DETECTING.min_response / 4) ** 2)
    n = 0
    for s in range(1, depth - 1):
        edge, bias = int(2 * sigmas[s]), (sigmas[s] * 2**octave) ** DETECTING.scale_bias
        for y in range(edge, height - edge):
            up, row, down = response[s, y - 1], response[s, y], response[s, y + 1]
            below, above = response[s - 1, y], response[s + 1, y]
            for x in range(width - 2):
                v = row[x + 1]
                tops[x + 1] = (
                    (v > least) & (v > row[x]) & (v >= row[x + 2]) & (v > up[x + 1])
                    & (v >= down[x + 1]) & (v > below[x + 1]) & (v >= above[x + 1])
                    & (v > up[x]) & (v > up[x + 2]) & (v >= down[x]) & (v >= down[x + 2])
                )  # fmt: skip
            for eight in range(len(eights)):
                for x in range(8 * eight, 8 * eight + 8 * (eights[eight] != 0)):
                    if not (tops[x] and edge <= x < width - edge and n < len(found)):
                        continue
                    v = row[x]
                    sigma = sigmas[s] * (1 + _vertex(below[x], v, above[x]) * np.log(2) / LEVELS)
                    found[n, 0] = x + _vertex(row[x - 1], v, row[x + 1])
                    found[n, 1] = y + _vertex(up[x], v, down[x])
                    found[n, 2], found[n, 3] = sigma, s - 1
                    found[n, 4], found[n, 5] = np.sqrt(v) * bias, octave
                    n += 1
    return n


@kernel
def _vertex(left: float, top: float, right: float) -> float:
    """Where a parabola through three even steps peaks, relative to the middle one."""
    return 0.5 * (right - left) / max(2 * top - left - right, 1e-12)


@kernel
def _crowding(places: Floats, height: int, width: int) -> Floats:
    """For places in order of strength, a cost by which one busy area cannot take them all."""
    taken = np.zeros((DETECTING.grid, DETECTING.grid), np.float32)
    costs = np.empty(len(places), np.float32)
    for i in range(len(places)):
        zoom = DETECTING.grid << int(places[i, 5])
        y, x = int(places[i, 1] * zoom / height), int(places[i, 0] * zoom / width)
        costs[i] = (1 + taken[y, x] ** 2) / places[i, 4]
        taken[y, x] += 1
    return costs


@kernel
def _sample(image: Floats, x: float, y: float, step: float, angle: float, out: Floats) -> None:
    """Fill a square patch centred on (x, y), whose rows run along `angle`."""
    height, width = image.shape
    pixels = image.ravel()
    c, s = np.float32(step * np.cos(angle)), np.float32(step * np.sin(angle))
    half = np.float32((len(out) - 1) / 2)
    right, bottom, zero = np.float32(width - 1.001), np.float32(height - 1.001), np.float32(0)
    for i in range(len(out)):
        v = np.float32(i) - half
        x0, y0 = np.float32(x) - s * v - c * half, np.float32(y) + c * v - s * half
        for j in range(len(out)):
            px = min(right, max(zero, x0 + c * np.float32(j)))
            py = min(bottom, max(zero, y0 + s * np.float32(j)))
            ix, iy = np.int32(px), np.int32(py)
            fx, fy = px - np.float32(ix), py - np.float32(iy)
            at = np.uint64(iy * width + ix)
            under, one = at + np.uint64(width), np.uint64(1)
            top = pixels[at] + fx * (pixels[at + one] - pixels[at])
            low = pixels[under] + fx * (pixels[under + one] - pixels[under])
            out[i, j] = top + fy * (low - top)


@kernel
def _patches(octaves: tuple[Floats, ...], places: Floats, turns: int) -> tuple[Floats, Floats]:
    shapes = np.empty((turns * len(places), 4), np.float32)
    patches = np.empty((len(shapes), PATCH + 2, PATCH + 2), np.float32)
    angles = np.arange(DIRECTIONS) * (2 * np.pi / DIRECTIONS)
    cosines, sines = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
    bell = np.exp(-0.5 * ((np.arange(8) - 3.5) / DETECTING.direction_sigma) ** 2).astype(np.float32)
    near, votes = np.empty((10, 10), np.float32), np.empty(DIRECTIONS, np.float32)
    gx, gy, cut = np.empty(64, np.float32), np.empty(64, np.float32), np.empty(64, np.float32)
    n = 0
    for k in range(len(places)):
        x, y, sigma, octave = places[k, 0], places[k, 1], places[k, 2], int(places[k, 5])
        image, zoom = octaves[octave][int(places[k, 3])], 1 << octave
        _sample(image, x, y, np.float64(sigma), 0.0, near)
        for i in range(8):
            for j in range(8):
                weight = bell[i] * bell[j]
                gx[8 * i + j] = weight * (near[i + 1, j + 2] - near[i + 1, j])
                gy[8 * i + j] = weight * (near[i + 2, j + 1] - near[i, j + 1])
        for i in range(64):
            cut[i] = np.float32(DETECTING.direction_lobe) * np.sqrt(gx[i] * gx[i] + gy[i] * gy[i])
        for d in range(DIRECTIONS):
            total = np.float32(0)
            for i in range(64):
                lobe = gx[i] * cosines[d] + gy[i] * sines[d] - cut[i]
                total += lobe if lobe > 0 else np.float32(0)
            votes[d] = total
        first = int(votes.argmax())
        second, floor = -1, DETECTING.second_direction * votes[first]
        for d in range(DIRECTIONS):
            if d != first and votes[d] > max(floor, votes[d - 1], votes[(d + 1) % DIRECTIONS]):
                second, floor = d, votes[d]
        for turn in range(turns if second >= 0 else 1):
            d = second if turn else first
            shift = _vertex(votes[d - 1], votes[d], votes[(d + 1) % DIRECTIONS])
            angle = (d + shift) * (2 * np.pi / DIRECTIONS)
            _sample(image, x, y, DETECTING.patch_step * sigma, angle, patches[n])
            shapes[n, 0], shapes[n, 1] = x * zoom + 0.5, y * zoom + 0.5
            shapes[n, 2], shapes[n, 3] = sigma * zoom, angle
            n += 1
    return shapes[:n], patches[:n]


@kernel
def _channels(patches: Floats) -> Floats:
    """Split each pixel's gradient among the directions nearest to its own."""
    area = PATCH * PATCH
    channels = np.empty((len(patches), BINS, area), np.float32)
    angles = np.arange(BINS) * (2 * np.pi / BINS)
    cosines, sines = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
    gx, gy, cut = np.empty(area, np.float32), np.empty(area, np.float32), np.empty(area, np.float32)
    for k in range(len(patches)):
        patch = patches[k]
        for i in range(PATCH):
            for j in range(PATCH):
                gx[PATCH * i + j] = patch[i + 1, j + 2] - patch[i + 1, j]
                gy[PATCH * i + j] = patch[i + 2, j + 1] - patch[i, j + 1]
        for i in range(area):
            cut[i] = np.float32(DETECTING.bin_lobe) * np.sqrt(gx[i] * gx[i] + gy[i] * gy[i])
        for d in range(BINS):
            out, c, s = channels[k, d], cosines[d], sines[d]
            for i in range(area):
                lobe = gx[i] * c + gy[i] * s - cut[i]
                out[i] = lobe if lobe > 0 else np.float32(0)
    return channels
