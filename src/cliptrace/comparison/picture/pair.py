"""Two picture tracks, as the path finder asks about them."""

from collections.abc import Iterator, Sequence

import numpy as np

from cliptrace.comparison.picture.frames import MIN_CONTRAST, Frames
from cliptrace.core.arrays import Array, Bools, Bytes, Doubles, Floats, Ints
from cliptrace.core.jit import kernel

CAP = 12
"""Grey levels. A block counts as no more different than this, so that a caption weighs little."""
FLOOR = 0.15
"""Added to distances, since rounding alone causes this much."""
ALTERED = 6.5
"""The distance up to which a frame may be an altered copy."""
PROBE_S = 0.4
PROBE_FRAMES = 3
NEAR_S = 45.0
"""Around the current offset, a better one is always sought: in a calm scene, a wrong one fits."""
SEARCH_FRAMES = 8192
LOST_PROBES = 4
"""Per chunk, where nothing matches, since each is compared with the whole reference."""


class PicturePair:
    """Where the frame rates differ, the query is the one with fewer frames."""

    switch_cost = 2.4
    min_extension = 1.5

    def __init__(self, query: Frames, reference: Frames, speed: float, noise: float) -> None:
        self.query, self.reference, self.speed = query, reference, speed
        self.steps, self.rate = len(query), len(query) / query.seconds
        self.reference_s = reference.seconds
        self.loose = not in_step(query, reference, speed)
        """Whether frames cannot be paired one to one."""
        period_s = max(speed / fresh_rate(query), reference.frame_s)
        self.reach_s = (period_s + reference.frame_s) / 2 * 1.01 if self.loose else 0.0
        """How far from its time a frame's partner may be."""
        self.resolution_s = reference.frame_s / 2
        self._limit = min(ALTERED, 1.5 + 2.5 * noise)

    def times(self, first: int, last: int) -> Doubles:
        return self.query.edges[first : last + 1]

    def partners(self, offset: float, first: int, last: int) -> tuple[Ints, Floats, Floats]:
        """For each step, the reference's frame, its distance, and how well their shapes agree."""
        steps = np.arange(first, last)
        if self.loose:  # a repeat stands for the frame that it repeats
            lead = max(0, first - round(self.rate))
            shown = np.where(self.query.held[lead:last], lead, np.arange(lead, last))
            steps = np.maximum.accumulate(shown)[first - lead :]
        times = self.speed * self.query.middles[steps] + offset
        lows, highs = (self.reference.at(times + way * self.reach_s) for way in (-1, 1))
        base = int(lows[0])
        theirs = self.reference.signatures.read(base, int(highs[-1]) + 1)
        nearest = self.reference.at(times) - base
        found = _nearest(
            self.query.signatures.take(steps), theirs, lows - base, highs - base, nearest
        )
        places, distances, correlations = found
        distances[(times < -self.reach_s) | (times > self.reference_s + self.reach_s)] = 10 * CAP
        return places + base, distances, correlations

    def distances(self, offsets: Sequence[float], first: int, last: int) -> Floats:
        rows = []
        for offset in offsets:
            _, distances, correlations = self.partners(offset, first, last)
            # Two dark frames are close in grey levels, even if they show different things.
            rows.append(distances + self._limit * np.clip(2 - 3 * correlations, 0, 2))
        return np.asarray((np.array(rows) + FLOOR) / (self._limit + FLOOR), np.float32)

    def likeness(self, offset: float, first: int, last: int) -> Floats:
        return np.maximum(1 - self.partners(offset, first, last)[1] / ALTERED, -1)

    def settle(self, offset: float, first: int, last: int) -> float:
        if self.loose:
            return offset
        middle = self.speed * self.query.middles[(first + last) // 2]
        if not 0 <= middle + offset < self.reference_s:
            return round(offset / self.reference.frame_s) * self.reference.frame_s
        return float(self.reference.middles[self.reference.at(middle + offset)] - middle)

    def propose(self, first: int, unmatched: Bools, near: float | None) -> Iterator[float]:
        stride = max(1, round(PROBE_S * self.rate))
        starts = np.arange(0, len(unmatched), stride)
        within = 0, len(self.reference)
        if near is None:
            starts = starts[np.add.reduceat(unmatched, starts) > stride // 2]
            if unmatched.all():
                starts = starts[:: max(1, len(starts) // LOST_PROBES)]
        else:
            ends = self.speed * self.query.edges[[first, first + len(unmatched)]] + near
            low, high = self.reference.at(ends + np.array([-NEAR_S, NEAR_S])).tolist()
            within = low, high + 1
        if not len(starts):
            return
        spread = np.arange(PROBE_FRAMES) * max(1, stride // PROBE_FRAMES)
        steps = np.minimum(first + starts[:, None] + spread, self.steps - 1)
        lags_s = self.speed * spread / self.rate
        probes = self.query.descriptors.take(steps.ravel()).reshape(*steps.shape, -1)
        lags = np.rint(lags_s / self.reference.frame_s).astype(np.int64)
        places = search(probes, lags, self.reference, *within)
        offsets = self.reference.middles[places] - self.speed * self.query.middles[steps[:, 0]]
        yield from offsets.tolist()


def fresh_rate(frames: Frames) -> float:
    """Frames per second that are no repeats, where the picture moves."""
    moving = np.count_nonzero(frames.motion[1:] >= 0.5)
    held = np.count_nonzero(frames.held)
    rate = 1 / frames.frame_s if frames.steady else len(frames) / frames.seconds
    return float(rate * (moving + 10) / (moving + 10 + held))


def in_step(one: Frames, other: Frames, speed: float) -> bool:
    if len(one) == len(other) and np.allclose(speed * one.edges, other.edges, atol=0.002):
        same_clock = True
    else:
        drift = abs(speed * one.frame_s / other.frame_s - 1)
        same_clock = one.steady and other.steady and drift < 5e-4
    return same_clock and abs(np.log(fresh_rate(one) / speed / fresh_rate(other))) < 0.12


def search(probes: Array, lags: Ints, frames: Frames, first: int, last: int) -> Ints:
    """Where each probe starts. It has the descriptors of frames that follow by `lags`."""
    centre = probes.mean(axis=(0, 1), dtype=np.float32)  # keeps small differences exact
    ours = probes.reshape(-1, probes.shape[2]) - centre
    least, places = np.full(len(probes), np.inf, np.float32), np.zeros(len(probes), np.int64)
    for start in range(first, last, SEARCH_FRAMES):
        count = min(last - start, SEARCH_FRAMES)
        theirs = frames.descriptors.read(start, start + count + int(lags[-1])) - centre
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
) -> tuple[Ints, Floats, Floats]:
    places = nearest.copy()
    distances, correlations = np.empty(len(ours), np.float32), np.empty(len(ours), np.float32)
    for step in range(len(ours)):
        distances[step], correlations[step] = distance(ours[step], theirs[nearest[step]])
        for place in range(lows[step], highs[step] + 1):
            if place != nearest[step]:
                found, correlation = distance(ours[step], theirs[place])
                if found < distances[step]:
                    places[step], distances[step], correlations[step] = place, found, correlation
    return places, distances, correlations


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
