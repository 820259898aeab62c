"""Two picture tracks, as the path finder asks about them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cliptrace.comparison.picture.frames import MIN_CONTRAST, MOTION, Frames, error, errors
from cliptrace.comparison.spool import Spool
from cliptrace.core.arrays import Array, Bytes, Doubles, Floats, Ints
from cliptrace.core.jit import kernel

CAP = 12
"""Grey levels. A block counts as no more different than this, so that a caption weighs little."""
FLOOR = 0.15
"""Added to distances, since rounding alone causes this much."""
ERROR_FLOOR = 0.25
"""The same for squared errors."""
ALTERED = 6.5
"""The distance up to which a frame may be an altered copy."""
PROBE_S = 0.4
PROBE_FRAMES = 3
NEAR_S = 45.0
"""Around the current offset, a better one is always sought: in a calm scene, a wrong one fits."""
SUSPECT, BETTER = 1.25, 0.97
"""A match is doubted at so many times the usual error, and rivalled at so many times its own."""
SEARCH_FRAMES = 4096
LOST_PROBES = 4
"""Per chunk, where nothing matches, since each is compared with the whole reference."""


class Noise(NamedTuple):
    """How far a frame usually is from its copy, by `distance` and by `error`."""

    distance: float
    error: float


class PicturePair:
    """Where the frame rates differ, the query is the one with fewer frames."""

    switch_cost = 2.4
    min_extension = 1.5

    def __init__(
        self,
        query: Frames,
        reference: Frames,
        speed: float,
        noise: Noise,
        *,
        loose: bool,
        swapped: bool,
    ) -> None:
        self.query, self.reference, self.speed = query, reference, speed
        self.steps, self.rate = len(query), len(query) / query.seconds
        self.reference_s = reference.seconds
        self.noise, self.swapped = noise, swapped
        """Whether the query is A."""
        self.loose = loose
        """Whether frames cannot be paired one to one."""
        period_s = max(speed / fresh_rate(query), reference.frame_s)
        self.reach_s = (period_s + reference.frame_s) / 2 * 1.01 if self.loose else 0.0
        """How far from its time a frame's partner may be."""
        self.resolution_s = reference.frame_s / 2
        self._limit = min(ALTERED, 1.5 + 2.5 * noise.distance)
        # Tracks of different lengths are cut somewhere, however well they seem to match.
        self._suspect = SUSPECT if abs(speed * query.seconds - reference.seconds) < 0.1 else 1.0
        self._usual_error = noise.error + ERROR_FLOOR

    def times(self, first: int, last: int) -> Doubles:
        return self.query.edges[first : last + 1]

    def partners(self, offset: float, first: int, last: int) -> Ints:
        """For each step, the reference's frame."""
        steps = self._shown(first, last)
        if self.loose:
            return self._nearest(offset, steps, self.query.miniatures.take(steps))[0]
        return self.reference.at(self.speed * self.query.middles[steps] + offset)

    def distances(self, offsets: Sequence[float], first: int, last: int) -> Floats:
        """By signatures, which forgive a caption or a grading, and by the finer miniatures."""
        out = np.empty((2, len(offsets), last - first), np.float32)
        for row, (distances, correlations, squares) in enumerate(self._apart(offsets, first, last)):
            # Two dark frames are close in grey levels, even if they show different things.
            out[0, row] = distances + self._limit * np.clip(2 - 3 * correlations, 0, 2)
            out[1, row] = squares + ERROR_FLOOR
        out[0] = (out[0] + FLOOR) / (self._limit + FLOOR)
        return out

    def novelty(self, first: int, last: int) -> Floats:
        shares = np.square(self.query.motion[first:last]) * (4 / self._usual_error)
        return np.asarray(np.clip(shares, 0.05, 1), np.float32)

    def likeness(self, offset: float, first: int, last: int) -> Floats:
        return np.maximum(1 - next(self._apart([offset], first, last))[0] / ALTERED, -1)

    def settle(self, offset: float, first: int, last: int) -> float:
        if self.loose:
            return offset
        middle = self.speed * self.query.middles[(first + last) // 2]
        if not 0 <= middle + offset < self.reference_s:
            return round(offset / self.reference.frame_s) * self.reference.frame_s
        return float(self.reference.middles[self.reference.at(middle + offset)] - middle)

    def propose(self, first: int, least: Floats, near: float | None) -> Iterator[float]:
        query, reference, count = self.query, self.reference, least.shape[1]
        stride = max(1, round(PROBE_S * self.rate))
        starts = np.arange(0, count, stride)
        spread = np.arange(PROBE_FRAMES) * max(1, stride // PROBE_FRAMES)
        steps = np.minimum(starts[:, None] + spread, count - 1)
        lost = np.add.reduceat(least[0] > 1, starts) > stride // 2
        if near is None:
            lost[np.arange(len(lost)) % max(1, len(lost) // LOST_PROBES) > 0] &= not lost.all()
            doubted, within = np.zeros_like(lost), (0, len(reference))
        else:
            usual = min(self._usual_error, np.sort(least[1])[count // 5])
            doubted = ~lost & (least[1][steps].min(axis=1) > usual * self._suspect)
            ends = self.speed * query.edges[[first, first + count]] + near
            low, high = reference.at(ends + np.array([-NEAR_S, NEAR_S])).tolist()
            within = low, high + 1
        lags = np.rint(self.speed * spread / self.rate / reference.frame_s).astype(np.int64)
        for chosen, ours, theirs in (
            (lost, query.descriptors, reference.descriptors),
            (doubted, query.signatures, reference.signatures),
        ):
            if not chosen.any():
                continue
            own = first + steps[chosen]
            places = search(ours.take(own.ravel()).reshape(*own.shape, -1), lags, theirs, *within)
            offsets = reference.middles[places] - self.speed * query.middles[own[:, 0]]
            if chosen is doubted:
                new = np.abs(offsets - near) > self.resolution_s
                if not (offsets := offsets[new]).size:
                    continue
                middles = own[new, 1]
                seen = reference.miniatures.pick(places[new] + lags[1])
                fits = errors(query.miniatures.pick(middles), seen) + ERROR_FLOOR
                offsets = offsets[fits < BETTER * least[1][middles - first]]
            yield from offsets.tolist()

    def _shown(self, first: int, last: int) -> Ints:
        """The query's frames, where a repeat may stand for the frame that it repeats."""
        if not self.loose:
            return np.arange(first, last)
        lead = max(0, first - round(self.rate))
        shown = np.where(self.query.held[lead:last], lead, np.arange(lead, last))
        return np.maximum.accumulate(shown)[first - lead :]

    def _nearest(self, offset: float, steps: Ints, ours: Bytes) -> tuple[Ints, Floats]:
        times = self.speed * self.query.middles[steps] + offset
        lows, nearest, highs = self.reference.at(times + self.reach_s * np.c_[-1:2])
        base = int(lows[0])
        theirs = self.reference.miniatures.read(base, int(highs[-1]) + 1)
        places, squares = _nearest(ours, theirs, lows - base, highs - base, nearest - base)
        return places + base, squares

    def _apart(
        self, offsets: Sequence[float], first: int, last: int
    ) -> Iterator[tuple[Floats, Floats, Floats]]:
        """For each offset, every step's distance, correlation and error."""
        steps = self._shown(first, last)
        miniatures, signatures = (
            self.query.miniatures.take(steps),
            self.query.signatures.take(steps),
        )
        for offset in offsets:
            places, squares = self._nearest(offset, steps, miniatures)
            distances, correlations = _distances(signatures, self.reference.signatures.take(places))
            times = self.speed * self.query.middles[steps] + offset
            outside = (times < -self.reach_s) | (times > self.reference_s + self.reach_s)
            distances[outside], squares[outside] = 10 * CAP, 1e3
            yield distances, correlations, squares


def fresh_rate(frames: Frames) -> float:
    """Frames per second that are no repeats, where the picture moves."""
    moving = np.count_nonzero(frames.motion[1:] >= MOTION)
    held = np.count_nonzero(frames.held)
    rate = 1 / frames.frame_s if frames.steady else len(frames) / frames.seconds
    return float(rate * (moving + 10) / (moving + 10 + held))


def search(probes: Array, lags: Ints, rows: Spool, first: int, last: int) -> Ints:
    """Where each probe starts. It has the rows of frames that follow by `lags`."""
    centre = probes.mean(axis=(0, 1), dtype=np.float32)  # keeps small differences exact
    ours = probes.reshape(-1, probes.shape[2]) - centre
    least, places = np.full(len(probes), np.inf, np.float32), np.zeros(len(probes), np.int64)
    for start in range(first, last, SEARCH_FRAMES):
        count = min(last - start, SEARCH_FRAMES)
        theirs = rows.read(start, start + count + int(lags[-1])) - centre
        halves = np.einsum("ij,ij->i", theirs, theirs) / 2
        _closest(ours @ theirs.T, halves, lags, start, least, places)
    return places


@kernel
def _closest(
    products: Floats, halves: Floats, lags: Ints, start: int, least: Floats, places: Ints
) -> None:
    sums = np.empty(len(halves) - lags[-1], np.float32)
    for probe in range(len(least)):
        sums[:] = 0
        for n, lag in enumerate(lags):
            row, own = products[probe * len(lags) + n, lag:], halves[lag:]
            for place in range(len(sums)):
                sums[place] += own[place] - row[place]
        for place in range(len(sums)):
            if sums[place] < least[probe]:
                least[probe], places[probe] = sums[place], start + place


@kernel
def _nearest(
    ours: Bytes, theirs: Bytes, lows: Ints, highs: Ints, nearest: Ints
) -> tuple[Ints, Floats]:
    places, squares = nearest.copy(), np.empty(len(ours), np.float32)
    for step in range(len(ours)):
        squares[step] = error(ours[step], theirs[nearest[step]])
        for place in range(lows[step], highs[step] + 1):
            if place != nearest[step]:
                found = error(ours[step], theirs[place])
                if found < squares[step]:
                    places[step], squares[step] = place, found
    return places, squares


@kernel
def _distances(ours: Bytes, theirs: Bytes) -> tuple[Floats, Floats]:
    distances, correlations = np.empty(len(ours), np.float32), np.empty(len(ours), np.float32)
    for step in range(len(ours)):
        distances[step], correlations[step] = distance(ours[step], theirs[step])
    return distances, correlations


@kernel
def distance(one: Bytes, other: Bytes) -> tuple[float, float]:
    """Of two signatures, in grey levels, allowing for brightness and contrast; and correlation."""
    count = len(one)
    capped = sum_x = sum_y = xx = yy = xy = np.float32(0)
    for n in range(count):
        x, y = np.float32(one[n]), np.float32(other[n])
        capped += min(abs(x - y), np.float32(CAP))
        sum_x, sum_y = sum_x + x, sum_y + y
    mean_x, mean_y = np.float32(sum_x / count), np.float32(sum_y / count)
    for n in range(count):
        x, y = np.float32(one[n]) - mean_x, np.float32(other[n]) - mean_y
        xx, yy, xy = xx + x * x, yy + y * y, xy + x * y
    floor = count * MIN_CONTRAST**2 / 4
    correlation = (xy + floor) / np.sqrt((xx + floor) * (yy + floor))
    gain = np.sqrt((yy + floor) / (xx + floor))
    if capped < count or correlation < 0.8 or not 0.4 < gain < 2.5:
        return float(capped / count), float(correlation)
    fitted, scale = np.float32(0), np.float32(gain)
    for n in range(count):
        x, y = np.float32(one[n]) - mean_x, np.float32(other[n]) - mean_y
        fitted += min(abs(scale * x - y), np.float32(CAP))
    return float(min(capped / count, fitted / count / min(1.0, gain) + 0.5)), float(correlation)
