"""Where a reference's picture lies in a query, from matched keypoints.

A geometry is a 3x3 homography from the reference's unit square to the query's.
"""

import numpy as np

from cliptrace.core.arrays import Bools, Doubles
from cliptrace.core.jit import kernel
from cliptrace.core.match import Point
from cliptrace.methods.default.video.settings import PLACING, PLAUSIBILITY

_CORNERS = np.array([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])


def fit(query: Doubles, reference: Doubles) -> tuple[Doubles, int, Bools]:
    """The affine geometry that most matches agree on, its distinct inliers, and all of them.

    Both arrays hold local affine frames, shape (n, 3, 2): a place and two axes. One match fixes a
    geometry, so the first few, which should be the surest, are each tried and improved.
    """
    inverse, distinct, inliers = _consensus(query, reference)
    if abs(np.linalg.det(inverse)) < 1e-3:
        return np.eye(3), 0, inliers
    return np.linalg.inv(inverse).astype(np.float64), distinct, inliers


def project(geometry: Doubles, points: Doubles) -> Doubles:
    mapped = points @ geometry[:, :2].T + geometry[:, 2]
    result: Doubles = mapped[:, :2] / mapped[:, 2:]
    return result


def corners(geometry: Doubles) -> tuple[Point, ...]:
    return tuple((x, y) for x, y in project(geometry, _CORNERS).tolist())


def orientation(geometry: Doubles, aspect: float) -> tuple[bool, float]:
    """Whether the picture is mirrored, and the degrees that it is then turned clockwise."""
    a, b, c, d = project(geometry, _CORNERS) * (aspect, 1)
    across, down = b - a + c - d, d - a + c - b
    across, down = across / np.hypot(*across), down / np.hypot(*down)
    mirrored = bool(across[0] * down[1] < across[1] * down[0])
    x, y = (-across if mirrored else across) + np.array([down[1], -down[0]])
    return mirrored, float(np.degrees(np.arctan2(y, x)))


def rectangle(left: float, top: float, right: float, bottom: float) -> Doubles:
    """The geometry that fills an upright rectangle; mirrored if `right` is less than `left`."""
    return np.array([[right - left, 0, left], [0, bottom - top, top], [0, 0, 1]], np.float64)


def distances(geometry: Doubles, affines: Doubles) -> Doubles:
    """How far the corners of each affine geometry lie from this one's, relative to its size."""
    points = project(geometry, _CORNERS)
    others = _CORNERS @ affines[:, :2, :2].transpose(0, 2, 1) + affines[:, None, :2, 2]
    result: Doubles = (abs(others - points) / np.ptp(points, axis=0)).mean(axis=(1, 2)) * 2
    return result


def oddness(geometry: Doubles, aspect: float) -> float:
    """From 0 for an upright picture, wholly in view or filling the view, to 1 for neither."""
    tilt = abs((orientation(geometry, aspect)[1] + 45) % 90 - 45)
    points = project(geometry, _CORNERS)
    extent, inside = np.ptp(points, axis=0), np.ptp(points.clip(0, 1), axis=0)
    astray = 1 - (inside / extent.clip(None, 1)).prod()
    (free_tilt, odd_tilt), (free_share, rate) = PLAUSIBILITY.tilt, PLAUSIBILITY.astray
    odd = max(0, tilt - free_tilt) / odd_tilt + rate * max(0, astray - free_share)
    return float(min(1.0, odd))


def is_plausible(geometry: Doubles, aspect: float) -> bool:
    """Whether a real edit could give this: not tiny, not huge, not folded or badly sheared."""
    depths = _CORNERS @ geometry[2, :2] + geometry[2, 2]
    if depths.min() < PLAUSIBILITY.depth * abs(geometry[2]).sum():
        return False
    a, b, c, d = project(geometry, _CORNERS) * (aspect**0.5, aspect**-0.5)
    across, down = (b - a + c - d) / 2, (d - a + c - b) / 2
    width, height = np.hypot(*across), np.hypot(*down)
    square = abs(across @ down) < PLAUSIBILITY.shear * width * height
    (least, most), (tallest, widest) = PLAUSIBILITY.areas, PLAUSIBILITY.aspects
    own = max(aspect, 1 / aspect) * PLAUSIBILITY.own_aspect
    tallest, widest = min(tallest, 1 / own), max(widest, own)
    return bool(square and least < width * height < most and tallest < width / height < widest)


@kernel
def _consensus(query: Doubles, reference: Doubles) -> tuple[Doubles, int, Bools]:
    n = len(query)
    best, most, best_inliers = np.eye(3), 0, np.zeros(n, np.bool_)
    inliers, tried = np.zeros(n, np.bool_), 0
    for seed in range(n):
        if best_inliers[seed] and tried > 2:
            continue
        tried += 1
        if tried > PLACING.hypotheses:
            break
        inliers[:] = False
        inliers[seed] = True
        distinct, affine = 0, best
        for slack in PLACING.slacks:
            affine = _least_squares(query, reference, inliers)
            distinct = _agree(query, reference, affine, seed, slack, inliers)
            if distinct < max(2, most // 2):
                distinct = 0
                break
        if distinct > most:
            best, most = affine, distinct
            best_inliers[:] = inliers
    return best, most, best_inliers


@kernel
def _agree(
    query: Doubles, reference: Doubles, affine: Doubles, seed: int, slack: float, inliers: Bools
) -> int:
    """Mark the matches that fit, allowing more the further they are from the seed."""
    taken = np.zeros((PLACING.grid, PLACING.grid), np.bool_)
    a, b, c, d = affine[0, 0], affine[0, 1], affine[1, 0], affine[1, 1]
    for i in range(len(query)):
        x, y = reference[i, 0, 0], reference[i, 0, 1]
        dx = a * query[i, 0, 0] + b * query[i, 0, 1] + affine[0, 2] - x
        dy = c * query[i, 0, 0] + d * query[i, 0, 1] + affine[1, 2] - y
        far = abs(x - reference[seed, 0, 0]) + abs(y - reference[seed, 0, 1])
        ux, uy = reference[i, 1, 0], reference[i, 1, 1]
        ex = a * query[i, 1, 0] + b * query[i, 1, 1] - ux
        ey = c * query[i, 1, 0] + d * query[i, 1, 1] - uy
        close = dx * dx + dy * dy < (PLACING.tolerance + slack * far) ** 2
        inliers[i] = close and ex * ex + ey * ey < PLACING.axis_tolerance * (ux * ux + uy * uy)
        if inliers[i]:
            taken[int(y * PLACING.grid), int(x * PLACING.grid)] = True
    return int(taken.sum())


@kernel
def _least_squares(query: Doubles, reference: Doubles, inliers: Bools) -> Doubles:
    """Query to reference. The axes count a little too, so that one match is enough."""
    weight = PLACING.axis_weight
    count = qx = qy = rx = ry = 0.0
    for i in range(len(query)):
        if inliers[i]:
            count += 1
            qx, qy = qx + query[i, 0, 0], qy + query[i, 0, 1]
            rx, ry = rx + reference[i, 0, 0], ry + reference[i, 0, 1]
    qx, qy, rx, ry = qx / count, qy / count, rx / count, ry / count
    xx = xy = yy = ux = uy = vx = vy = 0.0
    for i in range(len(query)):
        for k in range(3 if inliers[i] else 0):
            x, y, u, v = query[i, k, 0], query[i, k, 1], reference[i, k, 0], reference[i, k, 1]
            if k == 0:
                x, y, u, v = x - qx, y - qy, u - rx, v - ry
            else:
                x, y, u, v = weight * x, weight * y, weight * u, weight * v
            xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
            ux, uy, vx, vy = ux + u * x, uy + u * y, vx + v * x, vy + v * y
    scale = 1 / (xx * yy - xy * xy)
    affine = np.eye(3)
    affine[0, 0], affine[0, 1] = (ux * yy - uy * xy) * scale, (uy * xx - ux * xy) * scale
    affine[1, 0], affine[1, 1] = (vx * yy - vy * xy) * scale, (vy * xx - vx * xy) * scale
    affine[0, 2] = rx - affine[0, 0] * qx - affine[0, 1] * qy
    affine[1, 2] = ry - affine[1, 0] * qx - affine[1, 1] * qy
    return affine
