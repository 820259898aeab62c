"""Two sound tracks, as the path finder asks about them. Their waveforms are compared."""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, next_fast_len, rfft

from cliptrace.comparison.sound.samples import FEATURE_HOP, STEP, Samples, spectra
from cliptrace.core.arrays import Doubles, Floats
from cliptrace.core.jit import kernel

QUIET = 10 ** (-42 / 10)
"""Of a track's mean power. Two steps that are this quiet are alike, whatever their waveforms."""
MATCH, FLOOR = 0.3, 0.03
"""One less the correlation of a step: the most for a match, and what coding alone causes."""
ALTERED = 0.12
"""The agreement of phases that is left of a copy under a loud voice. By chance it is 0."""
CLOSE = 0.7
"""A correlation that needs no second look."""
PROBE_STEPS = 25
PROBE_FEATURES = 12
NEAR_S = 60.0
SEARCH_FEATURES = 8192
LOST_PROBES = 6
SETTLE_S, SETTLE_STEPS = 0.08, 40
"""How far from a rough offset the exact one is sought, and with how much sound."""
MIN_PEAK = 0.25
"""The correlation of whitened waveforms at which an offset is believed."""
FRACTIONS = 8
"""Offsets are resolved to this part of a narrow sample."""


class SoundPair:
    """The query is B and the reference is A."""

    speed = 1.0
    switch_cost = 9.0
    min_extension = 8.0

    def __init__(self, a: Samples, b: Samples) -> None:
        self.a, self.b = a, b
        self.rate = b.narrow_rate / STEP
        self.steps, self.reference_s = math.ceil(b.seconds * self.rate), a.seconds
        self.resolution_s = 0.3 / b.narrow_rate
        self._floors = [np.float32(STEP * (QUIET * track.power + 0.1)) for track in (a, b)]
        self._inverted: set[float] = set()
        self._exact: list[float] = []

    def times(self, first: int, last: int) -> Doubles:
        return np.minimum(np.arange(first, last + 1) / self.rate, self.b.seconds)

    def signals(self, offset: float, first: int, last: int) -> tuple[Floats, Floats]:
        """A's and B's narrow samples, for a range of B's."""
        return self._shifted(offset, first, last), self.b.narrow.read(first, last)

    def distances(self, offsets: Sequence[float], first: int, last: int) -> Floats:
        ours = self.b.narrow.read(first * STEP, last * STEP)
        rows = np.array([[self._correlations(offset, first, ours) for offset in offsets]])
        return np.asarray((np.maximum(1 - rows, 0) + FLOOR) / (MATCH + FLOOR), np.float32)

    def novelty(self, first: int, last: int) -> Floats:
        return np.ones(last - first, np.float32)

    def likeness(self, offset: float, first: int, last: int) -> Floats:
        ours = self.b.narrow.read(first * STEP, last * STEP)
        correlations = self._correlations(offset, first, ours)
        # With every frequency counted alike, a bed of music shows between a voice's overtones.
        x, y = (
            spectra(signal, 2 * STEP, STEP)[:, 3 : STEP * 3 // 2 + 3].copy().view(np.complex64)
            for signal in self.signals(offset, first * STEP - STEP // 2, last * STEP + STEP // 2)
        )
        cross = x * y.conj()
        phases = (cross.real / (np.abs(cross) + 1e-6)).mean(axis=1)
        return np.where(correlations > CLOSE, correlations, phases) - np.float32(ALTERED)

    def settle(self, offset: float, first: int, last: int) -> float:
        ours = self.b.narrow.read(first * STEP, last * STEP)
        for known in reversed(self._exact[-8:]):
            if (
                abs(known - offset) < SETTLE_S
                and self._correlations(known, first, ours).mean() > 0.9
            ):
                return known
        count = min(SETTLE_STEPS, last - first)
        powers = np.sqrt(np.square(ours).reshape(-1, STEP).sum(axis=1))
        loudest = first + int(np.convolve(powers, np.ones(count), "valid").argmax())
        exact = self._peak(offset, loudest, loudest + count)
        return offset if exact is None else exact

    def propose(self, first: int, least: Floats, near: float | None) -> Iterator[float]:
        unmatched = least[0] > 1
        starts = np.arange(0, len(unmatched), PROBE_STEPS)
        starts = starts[np.add.reduceat(unmatched, starts) > 0.6 * PROBE_STEPS]
        if near is None and unmatched.mean() > 0.9:
            starts = starts[:: max(1, len(starts) // LOST_PROBES)]
        if not len(starts):
            return
        hop_s = FEATURE_HOP / self.b.narrow_rate
        steps: list[int] = (first + starts).tolist()
        places = [step * STEP // FEATURE_HOP for step in steps]
        low, high = 0, len(self.a.features)
        if near is not None:
            low = max(low, int(places[0] + (near - NEAR_S) / hop_s))
            high = min(high, int(places[-1] + (near + NEAR_S) / hop_s))
        elif high * hop_s < NEAR_S / 2:
            return
        probes = np.array([self.b.features.read(p, p + PROBE_FEATURES).ravel() for p in places])
        found: list[float] = []
        for start, place, choices in zip(
            steps, places, self._search(probes, low, high), strict=True
        ):
            ours = self.b.narrow.read(start * STEP, (start + PROBE_STEPS) * STEP)
            if any(self._correlations(offset, start, ours).mean() > 0.93 for offset in found[-3:]):
                continue
            for choice in choices:
                exact = self._peak((choice - place) * hop_s, start, start + SETTLE_STEPS)
                if exact is not None:
                    found.append(exact)
        yield from found

    def _search(self, probes: Floats, low: int, high: int) -> list[list[int]]:
        """For each probe, the two places in A whose features are most like it."""
        best: list[list[tuple[float, int]]] = [[] for _ in probes]
        probes = probes / (np.linalg.norm(probes, axis=1, keepdims=True) + 1e-3)
        for start in range(low, high, SEARCH_FEATURES):
            rows = self.a.features.read(
                start, min(high, start + SEARCH_FEATURES) + PROBE_FEATURES - 1
            )
            windows = sliding_window_view(rows.ravel(), probes.shape[1])[:: rows.shape[1]].copy()
            fits = probes @ windows.T / (np.sqrt(np.einsum("ij,ij->i", windows, windows)) + 0.5)
            for own, row in zip(best, fits, strict=True):
                for _ in range(2):
                    place = int(row.argmax())
                    own.append((float(row[place]), start + place))
                    row[max(0, place - 2) : place + 3] = -1
        ranked = (sorted(own, reverse=True)[:2] for own in best)
        return [[place for fit, place in own if fit > max(0.35, 0.9 * own[0][0])] for own in ranked]

    def _peak(self, offset: float, first: int, last: int) -> float | None:
        """The offset near a rough one at which the waveforms agree, if they do at any."""
        rate = self.b.narrow_rate
        reach, shift = round(SETTLE_S * rate), round(offset * rate)
        ours = self.b.narrow.read(first * STEP, last * STEP)
        theirs = self.a.narrow.read(first * STEP + shift - reach, last * STEP + shift + reach)
        size = next_fast_len(len(theirs), real=True)
        cross = rfft(theirs, size) * rfft(ours, size).conj()
        weights = np.abs(cross) ** 0.3  # most of the way to the phase transform
        if not weights.any():
            return None
        cross *= weights / (np.abs(cross) + 1e-9)
        fits = irfft(cross, size)[: 2 * reach + 1] * size / 2 / weights.sum()
        lag = int(np.abs(fits).argmax())
        if abs(fits[lag]) < MIN_PEAK:
            return None
        around = np.pad(fits, _HALF)[lag : lag + 2 * _HALF + 1]
        fraction = _FRACTIONS[np.abs(_SHIFTS @ around).argmax()]
        exact = float((shift - reach + lag + fraction) / rate)
        if fits[lag] < 0:
            self._inverted.add(exact)
        self._exact = [*self._exact[-8:], exact]
        return exact

    def _shifted(self, offset: float, first: int, last: int) -> Floats:
        shift = round(offset * self.b.narrow_rate)
        fraction = round((offset * self.b.narrow_rate - shift) * FRACTIONS)
        theirs = self.a.narrow.read(first + shift - _HALF, last + shift + _HALF)
        if fraction:
            theirs = cv2.filter2D(theirs[None], -1, _SHIFTS[None, fraction + FRACTIONS // 2])[0]
        return -theirs[_HALF:-_HALF] if offset in self._inverted else theirs[_HALF:-_HALF]

    def _correlations(self, offset: float, first: int, ours: Floats) -> Floats:
        theirs = self._shifted(offset, first * STEP, first * STEP + len(ours))
        correlations = _correlate(theirs, ours, self._floors[0], self._floors[1])
        inside = np.array([-offset, self.reference_s - offset]) * self.rate - first
        low, high = np.maximum(0, np.rint(inside)).astype(int)
        correlations[:low] = correlations[high:] = -1
        return correlations


_HALF = 6
_FRACTIONS = np.linspace(-0.5, 0.5, FRACTIONS + 1)
_LAGS = np.arange(-_HALF, _HALF + 1) - _FRACTIONS[:, None]
_SHIFTS = (np.sinc(_LAGS) * np.cos(np.pi * _LAGS / (2 * _HALF + 2)) ** 2).astype(np.float32)
"""Filters that advance a signal by each fraction of a sample."""


@kernel
def _correlate(
    theirs: Floats, ours: Floats, their_floor: np.float32, our_floor: np.float32
) -> Floats:
    out = np.empty(len(ours) // STEP, np.float32)
    for step in range(len(out)):
        x, y = theirs[step * STEP :], ours[step * STEP :]
        xx, yy, xy = their_floor, our_floor, np.sqrt(their_floor * our_floor)
        for n in range(STEP):
            xx, yy, xy = xx + x[n] * x[n], yy + y[n] * y[n], xy + x[n] * y[n]
        out[step] = xy / np.sqrt(xx * yy)
    return out
