"""Find what was altered in frames that both files have: a caption, a blur, the colours."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from cliptrace.comparison.findings import Assets, Findings, Mark
from cliptrace.comparison.picture.frames import BLOCK, COLUMNS, HEIGHT, ROWS, WIDTH, Frames
from cliptrace.comparison.picture.geometry import Placement
from cliptrace.comparison.picture.patches import JOIN_S, Patch, Tracker
from cliptrace.comparison.results import Region
from cliptrace.core.arrays import Array, Bools, Bytes, Floats, Ints, stretches
from cliptrace.core.intervals import Union
from cliptrace.core.jit import kernel
from cliptrace.core.match import Span

CHUNK = 128
FLAT_VARIANCE = 100.0
"""Codecs allow an error that grows with the root of a block's variance plus this."""
TEXTURE = 30.0
"""The variance from which a block tells how coarse the coding is."""
MIN_NOISE, MAX_NOISE = 0.5, 12.0
"""Squared grey levels: what rounding causes, and the most that coding does to a usual block."""
NOISE_FACTOR = 18.0
"""So many times the usual block's error is an alteration. Coding at CRF 33 reaches about 10."""
SAMPLES = 32
SUSPECT_FACTOR, SUSPECT_NOISE = 6.0, 0.1
"""The same two for a block that is worth a look at its pixels."""
SHARPER = 1.07
"""A frame with so many times the other's texture is finer, whatever the rest of the file is."""
COLOUR_ERROR = 9.0
"""Levels of chroma, which a block's mean must be off by at least; twice that if resampled."""
TONE_ERROR = 5.0
"""Grey levels by which the whole picture must be brighter or darker."""
TINT = 0.17
"""Of the saturation. Converting between the usual colour matrices shifts less."""
GREY = 1.2
"""Levels of chroma, under which a picture has no colour."""
MIN_GLOBAL_S = 0.5


class Inspector:
    def __init__(self, a: Frames, b: Frames, *, loose: bool, soft: bool, large: bool) -> None:
        self._a, self._b, self._loose, self._soft = a, b, loose, soft
        self._sure, self._unsure = Tracker(), Tracker() if large else None
        self.patches = self._sure.patches
        self._whole: dict[str, Union] = {}
        self._sharper = Union(), Union()
        self._noise, self._texture = 0.0, 0.0

    @property
    def suspects(self) -> list[Patch]:
        """What a thumbnail leaves open in a large picture, such as one digit of small print."""
        patches = self._unsure.patches if self._unsure else []
        return [patch for patch in patches if not any(map(patch.touches, self.patches))]

    def inspect(self, couples: Sequence[tuple[Ints, Ints]]) -> None:
        """Each couple holds the frames of one piece in A and in B. They are in the order of B."""
        every = np.concatenate(couples, axis=1)
        in_a, in_b = every[:, :: max(1, every.shape[1] // SAMPLES)]
        ours, theirs = (self._a.thumbnails.pick(in_a), self._b.thumbnails.pick(in_b))
        ours = self._match_tones(
            self._softened(ours), self._a.signatures.pick(in_a), self._b.signatures.pick(in_b)
        )[0]
        measures = _measure(ours, self._softened(theirs))
        self._noise = min(MAX_NOISE, float(np.median(_relative(measures)[1])))
        self._texture = float(np.median(_texture(measures)))
        for couple in couples:
            self._inspect(*couple)

    def _inspect(self, in_a: Ints, in_b: Ints) -> None:
        ends = np.append(self._b.edges[in_b], self._b.edges[in_b[-1] + 1])
        for first in range(0, len(in_a), CHUNK):
            part, times = slice(first, first + CHUNK), ends[first : first + CHUNK + 1]
            measures = self._measures(in_a[part], in_b[part], times)
            relative, noise = _relative(measures)
            noise = np.clip(noise, self._noise, MAX_NOISE)[:, None, None]
            colours = self._colour_scores(in_a[part], in_b[part], times)
            scores = np.maximum(relative / (NOISE_FACTOR * (noise + MIN_NOISE)), colours)
            self._sure.add(scores, measures, ends, first)
            if self._unsure:
                scores = np.minimum(relative / (SUSPECT_FACTOR * (noise + SUSPECT_NOISE)), 1)
                self._unsure.add(scores, measures, ends, first)
            texture = _texture(measures)
            for union, way in zip(self._sharper, (1, -1), strict=True):
                sharper = way * texture > np.log(SHARPER) + max(0, way * self._texture)
                union.update((times[low], times[high]) for low, high in stretches(sharper))

    def report(self, findings: Findings, placement: Placement | None) -> None:
        for patch in self.patches:
            region = placement.in_b(patch.region) if placement else patch.region
            findings.marks.append(Mark(patch.span, patch.note, region))
        if self.patches:
            seconds = Union(patch.span for patch in self.patches).seconds
            findings.assets.both(f"its own version of a part of the picture, for {seconds:.2f} s")
        for note, union in self._whole.items():
            if spans := [span for span in _joined(union, findings) if span.seconds >= MIN_GLOBAL_S]:
                findings.marks += [Mark(span, note) for span in spans]
                if note == "colour lost":
                    findings.assets.a.append("colour")
                elif note == "colour gained":
                    findings.assets.b.append("colour")
                else:
                    findings.assets.both("its own grading")

    def report_sharper(self, assets: Assets) -> None:
        """Stills may miss the few seconds in which the coarser file is the better one."""
        for side, union in enumerate(self._sharper):
            if not assets[side] and any(span.seconds >= MIN_GLOBAL_S for span in union):
                assets[side].append("finer picture detail in places")

    def regions_at(self, time_s: float) -> list[Region]:
        """What differs at a time of B, in shares of the common picture."""
        near = Span(time_s - JOIN_S, time_s + JOIN_S)
        return [patch.region for patch in self.patches if patch.span.overlap(near) > 0]

    def _measures(self, in_a: Ints, in_b: Ints, times: Array) -> Floats:
        ours = self._softened(self._a.thumbnails.take(in_a))
        theirs = self._softened(self._b.thumbnails.take(in_b))
        leeway = 0.0
        if self._loose:  # the two may show moments between each other's frames
            beside = (np.clip(in_a + way, 0, len(self._a) - 1) for way in (-1, 1))
            moved = [_measure(ours, self._softened(self._a.thumbnails.take(n)))[2] for n in beside]
            leeway = 0.5 * np.maximum(*moved)
        signatures = self._a.signatures.take(in_a), self._b.signatures.take(in_b)
        ours, graded = self._match_tones(ours, *signatures)
        self._note("other brightness or contrast", graded, times)
        measures = _measure(ours, theirs)
        measures[2] -= leeway
        return measures

    def _softened(self, images: Bytes) -> Bytes:
        for image in images if self._soft else ():
            cv2.GaussianBlur(image, (3, 3), 0, image)
        return images

    @staticmethod
    def _match_tones(thumbnails: Bytes, ours: Bytes, theirs: Bytes) -> tuple[Bytes, Bools]:
        """Give A's thumbnails B's brightness and contrast, and say where those differ all over."""
        changed = np.zeros(len(ours), np.bool_)
        errors = cv2.absdiff(ours, theirs)
        suspect = np.flatnonzero(np.count_nonzero(errors > 2, axis=1) > errors.shape[1] // 3)
        if not len(suspect):
            return thumbnails, changed
        x, y = ours[suspect] / 128 - 1, theirs[suspect] / 128 - ours[suspect] / 128
        powers, weights = np.stack([np.ones_like(x), x, x * x], axis=2), np.ones_like(x)
        for _ in range(3):
            weighted = (powers * weights[..., None]).transpose(0, 2, 1)
            terms = np.linalg.solve(weighted @ powers + 1e-3 * np.eye(3), weighted @ y[..., None])
            shifts = (powers @ terms)[..., 0]
            weights = 1 / (1 + (128 * (y - shifts) / 3) ** 2)
        better = np.median(np.abs(y - shifts), axis=1) < 0.6 * np.median(np.abs(y), axis=1)
        levels = np.arange(256)
        curves = levels + 128 * terms[..., 0] @ np.vander(levels / 128 - 1, 3, True).T
        for place, curve in zip(suspect[better], curves[better], strict=True):
            thumbnails[place] = cv2.LUT(
                thumbnails[place], np.clip(curve + 0.5, 0, 255).astype(np.uint8)
            )
        changed[suspect] = better & (128 * np.abs(shifts).mean(axis=1) > TONE_ERROR)
        return thumbnails, changed

    def _colour_scores(self, in_a: Ints, in_b: Ints, times: Array) -> Floats:
        colours = self._a.colours.take(in_a), self._b.colours.take(in_b)
        for planes in colours:
            self._softened(planes.reshape(1, -1, COLUMNS))
        errors, sums = _colour_errors(*colours)
        ours, theirs, apart = np.sqrt(sums[:3])
        # The part of the difference that a turn of the hue and a change of saturation explain.
        shift = np.hypot((sums[1] - sums[0] - sums[2]) / 2, sums[3]) / np.maximum(ours, GREY)
        lost, gained = (theirs < GREY) & (ours > 3 * GREY), (ours < GREY) & (theirs > 3 * GREY)
        usual = _usual(errors)
        other = (apart > 3 + 0.25 * np.maximum(ours, theirs)) & (usual[:, 0, 0] > apart**2 / 4)
        other |= (shift > 1.5 + TINT * ours) & (shift > 0.75 * apart)
        self._note("colour lost", lost, times)
        self._note("colour gained", gained, times)
        self._note("other colours", other & (np.minimum(ours, theirs) >= GREY), times)
        errors[
            other | (np.minimum(ours, theirs) < GREY) & (np.maximum(ours, theirs) > 1.5 * GREY)
        ] = 0
        return np.asarray(
            errors / ((COLOUR_ERROR * (1 + self._soft)) ** 2 + NOISE_FACTOR * usual), np.float32
        )

    def _note(self, note: str, frames: Bools, times: Array) -> None:
        for first, last in stretches(frames) if frames.any() else ():
            self._whole.setdefault(note, Union()).add((float(times[first]), float(times[last])))


def _joined(union: Union, findings: Findings) -> Iterator[Span]:
    """Its spans, joined across short gaps and black frames, which show no change of tone."""
    whole = Union(union)
    for gap in union.gaps(Span(0.0, findings.seconds[1])):
        if gap.seconds - findings.blank[1].overlap(gap) < min(3 * JOIN_S, union.seconds / 4):
            whole.add(gap)
    return iter(whole)


def _texture(measures: Floats) -> Floats:
    """For each frame, the log ratio of A's texture to B's."""
    ours, theirs = measures[:2].mean(axis=(2, 3)) + TEXTURE
    return np.asarray(np.log(ours / theirs), np.float32)


def _usual(values: Floats) -> Floats:
    """Each frame's upper quartile, which an alteration of a part of it does not reach."""
    some = values.reshape(len(values), -1)[:, ::3]
    return np.sort(some, axis=1)[:, 3 * some.shape[1] // 4, None, None]


@kernel
def _measure(ours: Bytes, theirs: Bytes) -> Floats:
    """For each block of each frame, the two variances and the mean squared error."""
    out = np.empty((3, len(ours), ROWS, COLUMNS), np.float32)
    sums = np.empty((5, WIDTH), np.float32)
    flat, blocks = sums.reshape(-1), np.empty(5 * COLUMNS, np.float32)
    for frame in range(len(ours)):
        for row in range(ROWS):
            sums[:] = 0
            for y in range(row * BLOCK, min(HEIGHT, row * BLOCK + BLOCK)):
                one, other = ours[frame, y], theirs[frame, y]
                for x in range(WIDTH):
                    p, q = np.float32(one[x]), np.float32(other[x])
                    sums[0, x] += p
                    sums[1, x] += q
                    sums[2, x] += p * p
                    sums[3, x] += q * q
                    sums[4, x] += (p - q) * (p - q)
            for n in range(5 * COLUMNS):
                total = flat[4 * n] + flat[4 * n + 1] + flat[4 * n + 2] + flat[4 * n + 3]
                blocks[n] = total * np.float32(1 / BLOCK**2)
            for n in range(COLUMNS):
                out[0, frame, row, n] = blocks[2 * COLUMNS + n] - blocks[n] ** 2
                out[1, frame, row, n] = blocks[3 * COLUMNS + n] - blocks[COLUMNS + n] ** 2
                out[2, frame, row, n] = blocks[4 * COLUMNS + n]
    return out


@kernel
def _relative(measures: Floats) -> tuple[Floats, Floats]:
    """Each block's error over what its texture allows, and each frame's usual such error.

    That is the median of its textured blocks, or of all if that is more.
    """
    count = measures.shape[1]
    ours, theirs, errors = measures[0].ravel(), measures[1].ravel(), measures[2].ravel()
    relative, textured = np.empty(len(errors), np.float32), np.empty(len(errors), np.bool_)
    for n in range(len(errors)):
        variance = max(ours[n], theirs[n]) * np.float32(1 / FLAT_VARIANCE)
        relative[n] = errors[n] / np.sqrt(np.float32(1) + variance)
        textured[n] = min(ours[n], theirs[n]) > np.float32(TEXTURE)
    noise, size = np.empty(count, np.float32), ROWS * COLUMNS
    for frame in range(count):
        own, flags = relative[frame * size :], textured[frame * size :]
        half = max(8, int(np.count_nonzero(flags[:size]))) // 2
        level, stride = np.float32(1), np.float32(4)
        for _ in range(7):  # bisection, on a log scale
            over = textured_over = np.int32(0)
            for n in range(size):
                over = np.int32(over + (own[n] > level))
                textured_over = np.int32(textured_over + ((own[n] > level) & flags[n]))
            level *= stride if over > size // 2 or textured_over > half else np.float32(1) / stride
            stride = np.sqrt(stride)
        noise[frame] = level
    return relative.reshape(count, ROWS, COLUMNS), noise


@kernel
def _colour_errors(ours: Bytes, theirs: Bytes) -> tuple[Floats, Floats]:
    """Each block's squared error; and each frame's mean square in ours, in theirs and between,
    and the mean cross product of their colours.
    """
    count = ROWS * COLUMNS
    errors, sums = np.zeros((len(ours), count), np.float32), np.zeros((4, len(ours)), np.float32)
    for frame in range(len(ours)):
        pp = qq = apart = np.float32(0)
        for plane in range(2):
            one, other, out = (
                ours[frame, plane].reshape(-1),
                theirs[frame, plane].reshape(-1),
                errors[frame],
            )
            for n in range(count):
                p, q = np.float32(one[n]) - np.float32(128), np.float32(other[n]) - np.float32(128)
                out[n] += (p - q) * (p - q)
                pp, qq, apart = pp + p * p, qq + q * q, apart + (p - q) * (p - q)
        sums[0, frame], sums[1, frame], sums[2, frame] = pp / count, qq / count, apart / count
        one, other, turn = ours[frame].reshape(-1), theirs[frame].reshape(-1), np.float32(0)
        for n in range(count):
            u, v = (
                np.float32(one[n]) - np.float32(128),
                np.float32(one[count + n]) - np.float32(128),
            )
            turn += u * (np.float32(other[count + n]) - np.float32(128))
            turn -= v * (np.float32(other[n]) - np.float32(128))
        sums[3, frame] = turn / count
    return errors.reshape(len(ours), ROWS, COLUMNS), sums
