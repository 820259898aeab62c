"""Find what was altered in sound that both files have: a voice on top, other words, the level."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from cliptrace.comparison.findings import Findings, Mark
from cliptrace.comparison.path import Run
from cliptrace.comparison.sound.pair import SoundPair
from cliptrace.comparison.sound.samples import STEP, spectra
from cliptrace.core.arrays import Array, Floats, stretches
from cliptrace.core.intervals import Union
from cliptrace.core.jit import kernel
from cliptrace.core.match import Span

WINDOW, HOP = 256, 192
BINS, BAND_BINS = 104, 8
"""Bands are about 250 Hz wide, which is more than a codec spreads its noise over."""
CHUNK = 512
SMOOTHING = 5
"""Frames: about an eighth of a second."""
AUDIBLE = 10 ** (-30 / 10)
"""Of a track's mean power. Codecs take liberties with what is quieter."""
UNEXPLAINED = 0.4
"""The share of both files' power that coding never leaves unexplained."""
EXCESS, EXCESS_SHARE = 2.0, 0.015
"""Nor does it raise bands by this factor, so that this share of all power is new."""
FAINT_SHARE, FAINT_S = 0.15, 0.3
"""At an onset or a hiss it may change the waveform for so long, and the bands by this share."""
MISSING, MISSING_SHARE = 3.0, 0.12
"""The same for lowering them, which codecs do far more freely."""
LEVEL_DB, TONE_DB = 4.0, 5.0
JOIN_S = 1.0
EDGE_S = 0.06
"""A codec smears a cut over this long."""


def inspect(pair: SoundPair, runs: Sequence[Run], findings: Findings) -> None:
    rate = pair.b.narrow_rate
    found = {name: Union() for name in ("added", "missing", "other", "level", "faint")}
    chunks = []
    for run in runs:
        start, end = (
            step * STEP + way * round(EDGE_S * rate)
            for step, way in ((run.first, 1), (run.last, -1))
        )
        count = max(1, round((end - start) / HOP / CHUNK))
        edges = np.linspace(start, end - WINDOW, count + 1).astype(int).tolist()
        chunks += [
            (run.offset, a, b + WINDOW) for a, b in pairwise(edges) if b - a > SMOOTHING * HOP
        ]
    gain = (pair.b.power + 1e-9) / (pair.a.power + 1e-9)
    tones, gains = np.zeros((3, BINS // BAND_BINS)), []
    floor = AUDIBLE * (pair.b.power + 1) * WINDOW**2 * 3 / 16
    for offset, first, last in chunks:
        theirs, ours = (
            spectra(signal, WINDOW, HOP) for signal in pair.signals(offset, first, last)
        )
        bands, sums = _explain(theirs, ours, np.float32(floor), np.float32(gain))
        tones += sums
        a, b, cross, plain = (_smooth(values) for values in bands)
        total_a, total_b, both = (
            a.sum(axis=1) + floor,
            b.sum(axis=1) + floor,
            cross.sum(axis=1) + floor,
        )
        level = both / total_a
        scale = np.clip(level, 0.1, 10)[:, None] ** 2
        # The filter drops the bands that a codec fills with noise of the right power.
        whole = np.maximum(a, plain * sums[2].sum() / (sums[0].sum() + 1e-9))
        expected = scale * whole
        apart = np.maximum(b - EXCESS * whole, whole - MISSING * b).clip(0).sum(axis=1)
        new = (np.maximum(b - EXCESS * expected, 0).sum(axis=1) - floor) / total_b
        added = new > EXCESS_SHARE
        missing = (
            np.maximum(scale * a - MISSING * b, 0).sum(axis=1) > MISSING_SHARE * total_b + floor
        )
        other = 1 - both**2 / (total_a * total_b) > UNEXPLAINED
        other &= np.maximum(total_a, total_b) > 4 * floor
        missing |= other & (level < 0.5) & (total_a > 4 * floor)
        uneven = np.abs(20 * np.log10(np.maximum(level, 1e-3))) > LEVEL_DB
        rest = ~(added | missing | other)
        if (loud := sums[0].sum()) > 10 * floor * len(a):
            gains.append((10 * np.log10(sums[2].sum() / loud + 1e-9), first / rate, last / rate))
        faint = (~rest | uneven) & (apart < FAINT_SHARE * total_b)
        flags = added, missing, other & ~added & ~missing, uneven & rest, faint
        for union, frames in zip(found.values(), flags, strict=True):
            for low, high in stretches(frames) if frames.any() else ():
                if high - low >= SMOOTHING - 1:
                    times = first + WINDOW / 2 + HOP * (np.array([low, high]) - 0.5)
                    union.add(tuple((times / rate).tolist()))
    _report(found, findings)
    if gains:
        _report_tone(tones, gains, rate, findings)


def _report(found: dict[str, Union], findings: Findings) -> None:
    changed = Union((start, end + JOIN_S) for union in found.values() for start, end in union)
    spans = [Span(start, end - JOIN_S) for start, end in changed]
    spans = [s for s in spans if s.seconds > FAINT_S or found["faint"].overlap(s) < s.seconds / 2]
    for span in spans:
        added, missing, other, level, _ = (union.overlap(span) for union in found.values())
        if level > added + missing + other:
            note = "faded or at another level"
        elif added > 2 * (missing + other / 2):
            note = "a voice or other sound on top"
        elif missing > 2 * (added + other / 2):
            note = "a part of the sound is gone"
        else:
            note = "other words or sounds"
        findings.marks.append(Mark(span, note))
    if spans:
        seconds = sum(span.seconds for span in spans)
        findings.assets.both(f"its own mix of the sound, for {seconds:.1f} s")


def _report_tone(
    tones: Array, gains: list[tuple[float, float, float]], rate: float, findings: Findings
) -> None:
    usual_db = float(np.median([gain for gain, *_ in gains]))
    if abs(usual_db) > LEVEL_DB:
        findings.mark_all(f"{abs(usual_db):.0f} dB {'louder' if usual_db > 0 else 'quieter'}")
        findings.assets.both("its own level of sound")
    a, b, filtered = tones
    heard = (a > 1e-3 * a.sum()) | (b > 1e-3 * b.sum())
    heard &= (np.arange(len(a)) + 1) * BAND_BINS * rate / WINDOW < 3100
    # A voice on top colours only B, and a coarse codec only what the filter lets through.
    gains_db = 10 * np.log10((np.array([b, filtered])[:, heard] + 1e-9) / (a[heard] + 1e-9))
    if heard.any() and np.ptp(gains_db, axis=1).min() > TONE_DB:
        findings.mark_all("filtered: other bass or treble")
        findings.assets.both("its own balance of bass and treble")


def _smooth(values: Floats) -> Floats:
    return np.asarray(cv2.blur(values, (1, SMOOTHING)), np.float32)


@kernel
def _explain(
    theirs: Floats, ours: Floats, floor: np.float32, gain: np.float32
) -> tuple[Floats, Floats]:
    """Fit a filter from A to B, and take A through it.

    Returns, per frame and band, the power of the filtered A, that of B, their product and that of
    A; and per band, the power of A, of B and of the filtered A over all frames.
    """
    count, bands = len(ours), BINS // BAND_BINS
    real, imaginary = np.zeros(BINS, np.float32), np.zeros(BINS, np.float32)
    power = np.full(BINS, 1e-9, np.float32)
    for frame in range(count):
        x, y = theirs[frame, 1:], ours[frame, 1:]
        xx = yy = xy = np.float32(0)
        for n in range(2 * BINS):
            xx, yy, xy = xx + x[n] * x[n], yy + y[n] * y[n], xy + x[n] * y[n]
        # No loud moment decides alone, and an altered one counts for little.
        alike = xy * xy / ((xx + floor) * (yy + floor))
        weight = np.float32((0.01 + alike * alike) / (gain * xx + yy + 10 * floor))
        for n in range(BINS):
            p, q, r, s = x[2 * n], x[2 * n + 1], y[2 * n], y[2 * n + 1]
            real[n] += weight * (p * r + q * s)
            imaginary[n] += weight * (p * s - q * r)
            power[n] += weight * (p * p + q * q)
    real, imaginary = real / power, imaginary / power
    out, sums = np.zeros((4, count, bands), np.float32), np.zeros((3, bands), np.float32)
    cells = np.empty((4, BINS), np.float32)
    for frame in range(count):
        x, y = theirs[frame, 1:], ours[frame, 1:]
        for n in range(BINS):
            p, q, r, s = x[2 * n], x[2 * n + 1], y[2 * n], y[2 * n + 1]
            u, v = real[n] * p - imaginary[n] * q, real[n] * q + imaginary[n] * p
            cells[0, n], cells[1, n] = u * u + v * v, r * r + s * s
            cells[2, n], cells[3, n] = u * r + v * s, p * p + q * q
        for band in range(bands):
            for n in range(band * BAND_BINS, band * BAND_BINS + BAND_BINS):
                for row in range(4):
                    out[row, frame, band] += cells[row, n]
            sums[0, band] += out[3, frame, band]
            sums[1, band] += out[1, frame, band]
            sums[2, band] += out[0, frame, band]
    return out, sums
