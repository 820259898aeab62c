"""A first look at two picture tracks: some frames of one, found in the other."""

from typing import NamedTuple

import numpy as np

from cliptrace.comparison.picture.frames import Frames, errors
from cliptrace.comparison.picture.pair import Noise, distance, search
from cliptrace.core.arrays import Ints

PROBES = 24
MIN_CORRELATION = 0.85
MIN_DEVIATION = 5.0
"""In grey levels. A flatter frame is like too many others."""


class Survey(NamedTuple):
    """Frames of A and of B that look alike, in the order of the shorter track."""

    a: Ints
    b: Ints
    noise: Noise
    share: float
    """Of the frames that were sought."""


def spread(frames: Frames, count: int) -> Ints:
    """Frames at even steps, without the flat ones unless all are."""
    places = np.unique(((np.arange(count) + 0.5) * len(frames) / count).astype(np.int64))
    telling = frames.signatures.pick(places).std(axis=1) >= MIN_DEVIATION
    return places[telling] if telling.any() else places


def survey(a: Frames, b: Frames) -> Survey:
    short, long = (b, a) if b.seconds <= a.seconds else (a, b)
    ours = spread(short, PROBES)
    signatures, tries = short.signatures.pick(ours), []
    for probes, rows in (
        (signatures, long.signatures),
        (short.descriptors.pick(ours), long.descriptors),
    ):
        places = search(probes[:, None], np.zeros(1, np.int64), rows, 0, len(long))
        couples = zip(signatures, long.signatures.pick(places), strict=True)
        tries.append(np.c_[[distance(*two) for two in couples], places])
    distances, correlations, places = np.where(tries[0][:, :1] <= tries[1][:, :1], *tries).T
    alike = correlations > MIN_CORRELATION
    ours, theirs, noise = ours[alike], places[alike].astype(np.int64), Noise(1.0, 4.0)
    if count := len(ours):
        squares = errors(short.miniatures.pick(ours), long.miniatures.pick(theirs))
        noise = Noise(*np.sort([distances[alike], squares])[:, 2 * count // 5].tolist())
    in_a, in_b = (theirs, ours) if short is b else (ours, theirs)
    return Survey(in_a, in_b, noise, float(alike.mean()))


def speed_of(found: Survey, a: Frames, b: Frames) -> float:
    """Seconds of A per second of B. It is 1 unless another speed explains far more."""
    steps_a, steps_b = np.diff(a.middles[found.a]), np.diff(b.middles[found.b])
    onward = (steps_a > 0) & (steps_b > 0)
    if np.count_nonzero(onward) < 5:
        return 1.0
    steps_a, steps_b = steps_a[onward], steps_b[onward]

    def fits(speed: float) -> np.ndarray:
        errors_s = np.abs(steps_a - speed * steps_b)
        return np.asarray(errors_s < 1.1 * max(a.frame_s, b.frame_s))

    inliers = fits(float(np.median(steps_a / steps_b)))
    if inliers.sum() < max(5, 0.5 * len(inliers)):
        return 1.0
    speed = float(steps_a[inliers].sum() / steps_b[inliers].sum())
    # What the steps add up to shows a speed that no single one does.
    drift_s = abs(speed - 1) * steps_b[inliers].sum()
    if drift_s < 4 * max(a.frame_s, b.frame_s) or not 0.25 <= speed <= 4:
        return 1.0
    relabelled = a.frame_s / b.frame_s  # the same frames, played at another rate
    return relabelled if abs(speed / relabelled - 1) < min(0.01, abs(speed - 1) / 2) else speed
