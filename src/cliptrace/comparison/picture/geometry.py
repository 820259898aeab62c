"""Where A's picture lies in B's: crops, bars, mirroring and turns."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from cliptrace.comparison.findings import Findings, Piece
from cliptrace.comparison.picture.frames import (
    BATCH,
    BLACK,
    COLUMNS,
    HEIGHT,
    ROWS,
    WIDTH,
    Frames,
    summarise,
)
from cliptrace.comparison.picture.survey import Survey, spread
from cliptrace.comparison.results import Region
from cliptrace.core.arrays import Array, Bytes, Doubles

WHOLE = Region(0.0, 0.0, 1.0, 1.0)
BAR_LEVEL = BLACK + 14
"""A row or column that is never brighter is a bar."""
MIN_SHIFT = 0.004
"""Of the picture's side. Less is rounding by a scaler."""
MIN_CROP = 0.02
"""Of the picture's area. Less is lost in fitting a codec's blocks."""
TRIAL_FRAMES, TRIAL_PROBES = 240, 10
MIN_FIT = 0.8
"""The correlation of descriptors at which a placement is believed."""
MIN_INLIERS = 8
MIRROR = np.array([[-1.0, 0, 1], [0, 1, 0], [0, 0, 1]])


@dataclass(frozen=True)
class Placement:
    """`matrix` takes a point of B to the same point of A, both in shares of the picture."""

    matrix: Doubles
    a: Frames
    b: Frames

    @cached_property
    def common(self) -> Region:
        """The part of B that both show."""
        theirs, ours = _mapped(np.linalg.inv(self.matrix), _lit(self.a)), _lit(self.b)
        low, high = np.maximum(theirs[:2], ours[:2]), np.minimum(theirs[2:], ours[2:])
        margin = np.array([1 / WIDTH, 1 / HEIGHT])  # the cells on an edge are mixed
        return Region(*(low + margin).tolist(), *(high - margin).tolist())

    @property
    def views(self) -> tuple[Doubles, Doubles]:
        """For A and for B, the matrix from a point of the common part to its own picture."""
        onto = _between(WHOLE, self.common)
        return self.matrix @ onto, onto

    @property
    def possible(self) -> bool:
        left, top, right, bottom = self.common
        return min(right - left, bottom - top) > 0.15

    @property
    def regions(self) -> tuple[Region, Region]:
        """The common part in A and in B."""
        return _mapped(self.matrix, self.common), self.common

    def in_b(self, region: Region) -> Region:
        return _mapped(self.views[1], region)


def place(a: Frames, b: Frames, found: Survey, guide: Sequence[Piece]) -> Placement | None:
    """None if the pictures cover each other, or if nothing is found in common."""
    start = np.eye(3)
    if found.share >= 0.5 and found.noise.distance < 3:
        start = refine(Placement(start, a, b), found.a, found.b).matrix
        if is_plain(start):
            return _matted(a, b, found.a, found.b)
    short, long = (b, a) if b.seconds <= a.seconds else (a, b)
    probes = spread(short, TRIAL_PROBES)
    times = [short.middles[probes], short.middles[probes] + long.seconds - short.seconds]
    pieces = [piece if short is b else piece.swapped for piece in guide]
    heard = [next((p.to_a(t) for p in pieces if p.b.start <= t < p.b.end), t) for t in times[0]]
    likely = long.at(np.array([heard, *times]))
    others = np.union1d(likely, spread(long, TRIAL_FRAMES))
    ours, theirs = short.thumbnails.pick(probes), long.thumbnails.pick(others)
    images = (ours, theirs) if short is a else (theirs, ours)

    def trial(matrix: Doubles) -> tuple[float, Placement, Array, Array]:
        placement = Placement(matrix, a, b)
        if not placement.possible:
            return 0.0, placement, probes[:0], probes[:0]
        units = []
        for thumbnails, view in zip(images, placement.views, strict=True):
            rows = summarise(warp(thumbnails, view))[2].astype(np.float32)
            units.append(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1))
        fits = units[0] @ units[1].T if short is a else units[1] @ units[0].T
        best, scores = others[fits.argmax(axis=1)], fits.max(axis=1)
        good = scores >= np.median(scores)
        pairs = (probes[good], best[good]) if short is a else (best[good], probes[good])
        return float(scores[good].mean()), placement, *pairs

    plain = trial(np.eye(3))[0]
    best = max(map(trial, [start, *_guesses(a, b)]), key=lambda tried: tried[0])
    if best[0] < 0.97:
        couples = [
            (probes[n], row[n])
            for row in np.unique(likely, axis=0)
            for n in range(0, len(probes), 3)
        ]
        matched = _by_keypoints(a, b, [two if short is a else two[::-1] for two in couples])
        best = max([best, *map(trial, matched)], key=lambda tried: tried[0])
    if best[0] < MIN_FIT:
        return None
    best = max(best, trial(refine(*best[1:]).matrix), key=lambda tried: tried[0])
    better = 1 - best[0] < 0.7 * (1 - plain)
    return best[1] if better and not is_plain(best[1].matrix) else _matted(a, b, *best[2:])


def _matted(a: Frames, b: Frames, in_a: Array, in_b: Array) -> Placement | None:
    """The plain placement, if bars in one track hide what the other shows in the same frames."""
    for barred, other, frames in (a, b, in_b), (b, a, in_a):
        lit = np.rint(np.multiply(_lit(barred), [WIDTH, HEIGHT] * 2)).astype(int)
        if (lit[2] - lit[0]) * (lit[3] - lit[1]) < (1 - MIN_CROP) * WIDTH * HEIGHT:
            hidden = other.thumbnails.pick(frames).max(axis=0) > BAR_LEVEL + 8
            hidden[max(0, lit[1] - 1) : lit[3] + 1, max(0, lit[0] - 1) : lit[2] + 1] = False
            if hidden.mean() > MIN_CROP:
                return Placement(np.eye(3), a, b)
    return None


def is_plain(matrix: Doubles) -> bool:
    corners = np.array([[0, 1, 0, 1], [0, 0, 1, 1], [1, 1, 1, 1]])
    return bool(np.abs(matrix @ corners - corners).max() < MIN_SHIFT)


def refine(placement: Placement, in_a: Array, in_b: Array) -> Placement:
    """Fit the placement to pairs of frames, by their enhanced correlation coefficient."""
    if not placement.possible or not len(in_a):
        return placement
    some = slice(None, None, max(1, len(in_a) // 5))
    view_a, view_b = placement.views
    theirs = warp(placement.a.thumbnails.pick(in_a[some]), view_a)
    ours = warp(placement.b.thumbnails.pick(in_b[some]), view_b)
    cells, fits = _to_pixels(WIDTH, HEIGHT), []
    for one, other in zip(ours, theirs, strict=True):
        with suppress(cv2.error):  # it did not converge
            until = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-4
            start = np.eye(2, 3, dtype=np.float32)
            fit = cv2.findTransformECC(one, other, start, cv2.MOTION_AFFINE, until)[1]
            fits.append(np.linalg.inv(cells) @ np.vstack([fit, [0, 0, 1]]) @ cells)
            if len(fits) == 2 and all(map(is_plain, fits)):
                break
    if not fits:
        return placement
    matrix = view_a @ np.median(fits, axis=0) @ np.linalg.inv(view_b)
    matrix[:2, :2][np.abs(matrix[:2, :2]) < 0.008] = 0
    return Placement(matrix, placement.a, placement.b)


def warp(images: Bytes, view: Doubles, size: tuple[int, int] | None = None) -> Bytes:
    """The part of each image that a view shows, at its own size or another."""
    height, width = images.shape[1:]
    size = size or (width, height)
    matrix = (_to_pixels(width, height) @ view @ np.linalg.inv(_to_pixels(*size)))[:2]
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_LINEAR if width <= WIDTH else cv2.INTER_LANCZOS4)
    out = np.empty((len(images), *size[::-1]), np.uint8)
    for image, target in zip(images, out, strict=True):
        cv2.warpAffine(image, matrix, size, target, flags, cv2.BORDER_REPLICATE)
    return out


def viewed(stack: ExitStack, placement: Placement) -> tuple[Frames, Frames]:
    """Both tracks cut to what they have in common, and equally sharp."""
    cell_sizes = [
        1 / np.abs(view[:2, :2] * [[WIDTH], [HEIGHT]]).max(axis=0) * [WIDTH, HEIGHT]
        for view in placement.views
    ]
    cut = []
    for frames, view, own in zip(
        (placement.a, placement.b), placement.views, cell_sizes, strict=True
    ):
        # A cell is a box, and interpolation a triangle: together, a variance of a quarter.
        across, down = np.sqrt((np.maximum(*cell_sizes) ** 2 - own**2) / 4 + 0.1)
        new = Frames(stack)
        for first in range(0, len(frames), BATCH):
            last = min(len(frames), first + BATCH)
            thumbnails = warp(frames.thumbnails.read(first, last), view)
            for image in thumbnails:
                cv2.GaussianBlur(image, (0, 0), across, image, down)
            colours = warp(frames.colours.read(first, last).reshape(-1, ROWS, COLUMNS), view)
            new.append(thumbnails, colours.reshape(-1, 2, ROWS, COLUMNS))
        new.edges, new.size = frames.edges, frames.size
        cut.append(new)
    return cut[0], cut[1]


def describe(placement: Placement | None, a: Frames, b: Frames, findings: Findings) -> None:
    matrix = np.eye(3) if placement is None else placement.matrix
    outside = _outside(a, np.linalg.inv(matrix), b), _outside(b, matrix, a)
    notes = ("cropped: {:.0%} of A's picture is gone", "{:.0%} of the picture lies outside A's")
    for side, share in enumerate(outside):
        if placement and share > 0:
            findings.mark_all(notes[side].format(max(share, 0.01)))
            findings.assets[side].append("picture beyond the other's edges")
    bars = [1 - (r.right - r.left) * (r.bottom - r.top) for r in (_lit(a), _lit(b))]
    if placement and abs(bars[1] - bars[0]) > MIN_CROP:
        findings.mark_all("bars added" if bars[1] > bars[0] else "bars removed")
        findings.assets[int(bars[0] > bars[1])].append("a picture with less of bars")
    linear = np.diag(a.size) @ matrix[:2, :2] @ np.diag(1 / np.array(b.size))
    if mirrored := np.linalg.det(linear) < 0:
        linear = linear @ MIRROR[:2, :2]
        findings.mark_all("mirrored")
    degrees = np.degrees(np.arctan2(linear[0, 1] - linear[1, 0], linear[0, 0] + linear[1, 1]))
    if turned := abs(degrees) > 1:
        findings.mark_all(f"rotated {degrees:.0f} degrees")
    if mirrored or turned:
        findings.assets.both("its own orientation")
    across, down = np.linalg.norm(linear, axis=0)
    if abs(np.log(across / down)) > 0.08:
        findings.mark_all("squeezed" if across > down else "stretched")
        findings.assets.both("its own proportions")


def _outside(frames: Frames, to_other: Array, other: Frames) -> float:
    """The share of one track's picture that the other never shows, if it is worth a word."""
    left, top, right, bottom = _lit(other)
    x, y = np.meshgrid((np.arange(WIDTH) + 0.5) / WIDTH, (np.arange(HEIGHT) + 0.5) / HEIGHT)
    x, y, _ = np.tensordot(to_other, [x, y, np.ones_like(x)], 1)
    shown = ((x > left) & (x < right) & (y > top) & (y < bottom)).astype(np.uint8)
    lit = frames.brightest > BAR_LEVEL
    if not (lit & ~cv2.dilate(shown, np.ones((3, 3), np.uint8)).astype(bool)).any():
        return 0.0
    return float(np.count_nonzero(lit & (shown == 0)) / np.count_nonzero(lit))


def _lit(frames: Frames) -> Region:
    """The picture within its bars."""
    lit = frames.brightest > BAR_LEVEL
    if not lit.any():
        return WHOLE
    x, y = np.flatnonzero(lit.any(axis=0)), np.flatnonzero(lit.any(axis=1))
    return Region(x[0] / WIDTH, y[0] / HEIGHT, (x[-1] + 1) / WIDTH, (y[-1] + 1) / HEIGHT)


def _guesses(a: Frames, b: Frames) -> Iterator[Doubles]:
    """What converters do: bars, and crops about the centre."""
    lit_a, lit_b = _lit(a), _lit(b)
    yield _between(lit_b, lit_a)
    yield _between(lit_b, lit_a) @ _between(WHOLE, lit_b) @ MIRROR @ _between(lit_b, WHOLE)
    shapes = [
        f.size[0] * (r.right - r.left) / f.size[1] / (r.bottom - r.top)
        for f, r in ((a, lit_a), (b, lit_b))
    ]
    if abs(np.log(ratio := shapes[1] / shapes[0])) > 0.02:
        for across, down in (ratio, 1), (1, 1 / ratio):
            part = Region((1 - across) / 2, (1 - down) / 2, (1 + across) / 2, (1 + down) / 2)
            yield _between(lit_b, _mapped(_between(WHOLE, lit_a), part))


def _by_keypoints(a: Frames, b: Frames, couples: Sequence[tuple[int, int]]) -> list[Doubles]:
    """The placements that most keypoints agree on, in frames that may be the same."""
    sift, found = cv2.SIFT.create(300, contrastThreshold=0.02), []

    def keypoints(frames: Frames, number: int, flip: bool) -> tuple[Array, Array, Doubles]:
        scale = 1.5 * WIDTH / max(frames.size)
        size = max(8, round(frames.size[0] * scale)), max(8, round(frames.size[1] * scale))
        image = cv2.resize(
            frames.thumbnails.read(number, number + 1)[0], size, interpolation=cv2.INTER_CUBIC
        )
        points, descriptors = sift.detectAndCompute(cv2.flip(image, 1) if flip else image, None)
        pixels = _to_pixels(*size) @ (MIRROR if flip else np.eye(3))
        return np.array([point.pt for point in points], np.float32), descriptors, pixels

    for in_a, in_b in couples:
        theirs, known, pixels_a = keypoints(a, in_a, False)
        for flip in False, True:
            ours, sought, pixels_b = keypoints(b, in_b, flip)
            if min(len(ours), len(theirs)) < MIN_INLIERS:
                continue
            nearest = cv2.BFMatcher().knnMatch(sought, known, 2)
            good = [(m.queryIdx, m.trainIdx) for m, n in nearest if m.distance < 0.8 * n.distance]
            if len(good) >= MIN_INLIERS:
                rows, columns = np.array(good).T
                fit, inliers = cv2.estimateAffinePartial2D(
                    ours[rows], theirs[columns], ransacReprojThreshold=2
                )
                if (
                    fit is not None
                    and inliers.sum() >= MIN_INLIERS
                    and np.linalg.det(fit[:, :2]) > 0.01
                ):
                    matrix = np.linalg.inv(pixels_a) @ np.vstack([fit, [0, 0, 1]]) @ pixels_b
                    found.append((int(inliers.sum()), matrix))
    return [matrix for _, matrix in sorted(found, key=lambda each: -each[0])[:3]]


def _between(source: Region, target: Region) -> Doubles:
    across = (target.right - target.left) / (source.right - source.left)
    down = (target.bottom - target.top) / (source.bottom - source.top)
    shift = target.left - across * source.left, target.top - down * source.top
    return np.array([[across, 0, shift[0]], [0, down, shift[1]], [0, 0, 1]])


def _mapped(matrix: Array, region: Region) -> Region:
    """The rectangle around what becomes of a rectangle."""
    left, top, right, bottom = region
    points = (matrix @ [[left, right, left, right], [top, top, bottom, bottom], [1] * 4])[:2]
    return Region(*points.min(axis=1).tolist(), *points.max(axis=1).tolist())


def _to_pixels(width: int, height: int) -> Doubles:
    return np.array([[width, 0, -0.5], [0, height, -0.5], [0, 0, 1]])
