"""See a query's frames through a geometry, on the reference's grid, and improve that geometry."""

import cv2
import numpy as np

from cliptrace.core.arrays import Array, Bytes, Doubles, Floats, Ints
from cliptrace.core.jit import kernel
from cliptrace.methods.default.video.settings import KEY_FRAMING, WARPING
from cliptrace.methods.default.video.thumbnails import (
    CELLS,
    CENTRES,
    HEIGHT,
    WIDTH,
    texture,
    textures,
)

_U, _V = CENTRES.T - 0.5
_ZERO, _ONE = np.zeros(CELLS), np.ones(CELLS)
# How each entry of a small homography about the picture's centre moves each cell, in x and y.
_ANY_CHANGE = np.array(
    [
        *((along, _ZERO) for along in (_U, _V, _ONE)),
        *((_ZERO, along) for along in (_U, _V, _ONE)),
        *((-along * _U, -along * _V) for along in (_U, _V)),
    ],
    np.float32,
)
_DRIFT = np.array([(_ONE, _ZERO), (_ZERO, _ONE), (_U, _V)], np.float32)
_STIFFNESS = np.diag([1] * 6 + [WARPING.perspective_stiffness] * 2) * WARPING.stiffness


class IntegralImages:
    """A window of small grey frames, as integral images."""

    def __init__(self, frames: Bytes) -> None:
        count, height, width = frames.shape
        self._sums = np.empty((count, height + 1, width + 1), np.float32)
        for frame, sums in zip(frames, self._sums, strict=True):
            cv2.integral(frame, sums, cv2.CV_32F)

    def __len__(self) -> int:
        return len(self._sums)

    def thumbnails(self, frames: Ints, geometry: Doubles) -> Floats:
        """Shape (n, CELLS), NaN outside the frame."""
        return _thumbnails(self._sums, frames, np.ascontiguousarray(geometry))

    def improve(self, frames: Ints, geometry: Doubles, wanted: Floats, steps: int) -> Doubles:
        """Gauss-Newton steps towards one geometry under which the frames have these textures."""
        for _ in range(steps):
            seen = self.thumbnails(frames, geometry)
            normal, pull = _linearise(seen, texture(seen), wanted, _ANY_CHANGE)
            stiff = normal + _STIFFNESS * len(frames) ** 0.5
            geometry = _changed(geometry, WARPING.gain * np.linalg.solve(stiff, pull))
        return geometry

    def track(self, frames: Ints, geometry: Doubles, wanted: Floats, anchor: int) -> Floats:
        """Thumbnails under a geometry that follows shake, pans and zooms, from `anchor` on."""
        return _track(self._sums, frames, np.ascontiguousarray(geometry), wanted, anchor, _DRIFT)


@kernel
def _changed(geometry: Doubles, change: Doubles) -> Doubles:
    """Apply a small homography about the reference's centre, given as its entries less identity."""
    a, b, x, c, d, y = 1 + change[0], change[1], change[2], change[3], 1 + change[4], change[5]
    g, h = change[6], change[7]
    w = 1 - (g + h) / 2
    small = (
        (a + g / 2, b + h / 2, x - (a + b - w) / 2),
        (c + g / 2, d + h / 2, y - (c + d - w) / 2),
        (g, h, w),
    )
    result = np.zeros((3, 3))
    for i in range(3):
        for k in range(3):
            for j in range(3):
                result[i, j] += geometry[i, k] * small[k][j]
    return result


@kernel
def _linearise(
    seen: Floats, here: Floats, wanted: Floats, basis: Floats
) -> tuple[Doubles, Doubles]:
    """The normal equations for the changes in `basis`, weighted down where the two disagree."""
    sums = np.zeros((5, CELLS), np.float32)
    for t in range(len(seen)):
        for y in range(1, HEIGHT - 1):
            for i in range(y * WIDTH + 1, (y + 1) * WIDTH - 1):
                if seen[t, i] == seen[t, i]:
                    dx = (wanted[t, i + 1] - wanted[t, i - 1]) * np.float32(WIDTH / 2)
                    dy = (wanted[t, i + WIDTH] - wanted[t, i - WIDTH]) * np.float32(HEIGHT / 2)
                    error = wanted[t, i] - here[t, i]
                    weight = np.float32(1) / (np.float32(1) + error * error)
                    sums[0, i] += weight * dx * dx
                    sums[1, i] += weight * dx * dy
                    sums[2, i] += weight * dy * dy
                    sums[3, i] += weight * dx * error
                    sums[4, i] += weight * dy * error
    normal, pull = np.empty((len(basis), len(basis))), np.empty(len(basis))
    for j in range(len(basis)):
        x, y, total = basis[j, 0], basis[j, 1], np.float32(0)
        for i in range(CELLS):
            total += x[i] * sums[3, i] + y[i] * sums[4, i]
        pull[j] = total
        for k in range(j + 1):
            u, v, total = basis[k, 0], basis[k, 1], np.float32(0)
            for i in range(CELLS):
                total += (sums[0, i] * u[i] + sums[1, i] * v[i]) * x[i]
                total += (sums[1, i] * u[i] + sums[2, i] * v[i]) * y[i]
            normal[j, k] = normal[k, j] = total
    return normal, pull


@kernel
def _track(
    sums: Floats, frames: Ints, geometry: Doubles, wanted: Floats, anchor: int, basis: Floats
) -> Floats:
    result = np.empty((len(frames), CELLS), np.float32)
    change, stiffness = np.zeros(8), WARPING.drift_stiffness
    for direction in (1, -1):
        current = geometry
        for t in range(anchor, len(frames) if direction > 0 else -1, direction):
            for step in range(3):
                seen = _thumbnails(sums, frames[t : t + 1], current)
                if step == 2:
                    break
                here, goal = textures(seen, KEY_FRAMING.noise), wanted[t : t + 1]
                if (here * goal).sum() < WARPING.lost * np.sqrt((here**2).sum() * (goal**2).sum()):
                    break
                normal, pull = _linearise(seen, here, goal, basis)
                x = WARPING.gain * pull[0] / (normal[0, 0] + stiffness)
                y = WARPING.gain * pull[1] / (normal[1, 1] + stiffness)
                change[0] = change[4] = WARPING.zoom_gain * pull[2] / (normal[2, 2] + stiffness)
                change[2], change[5] = x, y
                current = _changed(current, change)
                if abs(x) + abs(y) < WARPING.settled:
                    break
            result[t] = seen[0]
    return result


@kernel
def _footprints(geometry: Doubles, height: int, width: int, places: Array, shares: Floats) -> None:
    """For each cell, an upright box of the same centre and spread: pixel and fraction per side."""
    g = geometry
    for cell in range(CELLS):
        u, v = (cell % WIDTH + 0.5) / WIDTH, (cell // WIDTH + 0.5) / HEIGHT
        depth = 1 / (g[2, 0] * u + g[2, 1] * v + g[2, 2])
        x = (g[0, 0] * u + g[0, 1] * v + g[0, 2]) * depth
        y = (g[1, 0] * u + g[1, 1] * v + g[1, 2]) * depth
        xu, xv = (g[0, 0] - x * g[2, 0]) / WIDTH, (g[0, 1] - x * g[2, 1]) / HEIGHT
        yu, yv = (g[1, 0] - y * g[2, 0]) / WIDTH, (g[1, 1] - y * g[2, 1]) / HEIGHT
        dx = 0.5 * abs(depth) * np.sqrt(xu * xu + xv * xv)
        dy = 0.5 * abs(depth) * np.sqrt(yu * yu + yv * yv)
        left, right = max(0.0, x - dx) * width, min(0.99999, x + dx) * width
        top, bottom = max(0.0, y - dy) * height, min(0.99999, y + dy) * height
        area = (right - left) * (bottom - top)
        if not (right > left and area > 4 * WARPING.visible * dx * dy * width * height):
            left = right = top = bottom = 0.0
            area = np.nan
        for k, side in enumerate((left, right, top, bottom)):
            places[cell, k], shares[cell, k] = int(side), side - int(side)
        places[cell, 2] *= width + 1
        places[cell, 3] *= width + 1
        shares[cell, 4] = 1 / area


@kernel
def _between(sums: Floats, at: np.uint32, stride: np.uint32, fx: float, fy: float) -> float:
    one = np.uint32(1)
    top = sums[at] + fx * (sums[at + one] - sums[at])
    low = sums[at + stride] + fx * (sums[at + stride + one] - sums[at + stride])
    return top + fy * (low - top)  # type: ignore[no-any-return]


@kernel
def _thumbnails(sums: Floats, frames: Ints, geometry: Doubles) -> Floats:
    result = np.empty((len(frames), CELLS), np.float32)
    places, shares = np.empty((CELLS, 4), np.uint32), np.empty((CELLS, 5), np.float32)
    stride = np.uint32(sums.shape[2])
    _footprints(geometry, sums.shape[1] - 1, sums.shape[2] - 1, places, shares)
    for i in range(len(frames)):
        image = sums[frames[i]].ravel()
        for cell in range(CELLS):
            p, s = places[cell], shares[cell]
            result[i, cell] = s[4] * (
                _between(image, p[3] + p[1], stride, s[1], s[3])
                - _between(image, p[3] + p[0], stride, s[0], s[3])
                - _between(image, p[2] + p[1], stride, s[1], s[2])
                + _between(image, p[2] + p[0], stride, s[0], s[2])
            )
    return result
