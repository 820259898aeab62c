"""Which of two copies of a sound is better, from the spectra of moments that both have."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.fft import rfft

from cliptrace.comparison.findings import Findings
from cliptrace.comparison.path import Run, piece_of
from cliptrace.comparison.sound.lone import mark_lone_sounds
from cliptrace.comparison.sound.pair import SoundPair
from cliptrace.comparison.sound.samples import FULL_SCALE
from cliptrace.core.arrays import Array, Doubles
from cliptrace.core.intervals import Union
from cliptrace.media.closeup import Coding

WINDOW, BAND_BINS = 1024, 8
MOMENTS, MOMENT_S = 300, 0.25
MARGIN_S = 0.5
"""An alteration may begin and end too softly to be marked."""
FLOOR = 10 ** (-88 / 10) * FULL_SCALE**2
"""A band with less power is not heard."""
RANGE = 10 ** (-60 / 10)
"""Nor is one that is this far under the whole moment."""
HOLE = 0.03
"""A band is lost if this share of its power is left. A codec's noise raises it by less."""
MIN_HOLES = 0.02
"""Of the bands that are heard in either file."""
NARROW_HZ = 7000
"""A lower bandwidth is more than any usual codec's doing."""
SAME_DB = 60.0
"""With a better signal-to-noise ratio, the samples are the same but for rounding."""
HIGHER_RATE = 1.2
OWN_CHANNEL = 10 ** (-30 / 10)
"""The share of power that makes a channel more than a mix of the others."""
MAX_CHANNEL_NOISE = 10 ** (-15 / 10)
UNDECIDED = "sound that may be better (undecided)"


class Spectra(NamedTuple):
    lost: tuple[float, float]
    """The share of bands that only A has, and that only B has."""
    steady: tuple[bool, bool]
    """Whether what only that file has is a constant hiss."""
    top_hz: tuple[float, float]
    snr_db: float
    shared_bits: float
    """Per second: the least that a codec needs to make one file from the other."""


def judge(
    pair: SoundPair, runs: Sequence[Run], codings: tuple[Coding, Coding], findings: Findings
) -> None:
    spectra = measure(pair, runs, findings)
    _judge_channels(codings, spectra.snr_db if spectra else np.inf, findings)
    if spectra is None:
        if any(
            blank.seconds < s - 0.1
            for blank, s in zip(findings.blank, findings.seconds, strict=True)
        ):
            findings.assets.both(UNDECIDED)
        return
    rates = [8 * coding.size / s for coding, s in zip(codings, findings.seconds, strict=True)]
    for side, (ours, theirs) in enumerate((codings, codings[::-1])):
        if ours.depth > theirs.depth > 0:
            findings.assets[side].append(f"{ours.depth}-bit sound")
        if ours.rate > max(pair.a.rate, theirs.rate) and spectra.top_hz[side] > 0.42 * pair.a.rate:
            findings.assets[side].append(f"sound sampled at {ours.rate / 1000:g} kHz")
    winners = [s for s in (0, 1) if spectra.lost[s] > max(MIN_HOLES, spectra.lost[1 - s] / 3)]
    for side in {0, 1} - set(winners):
        mark_lone_sounds(pair, runs, side, findings)
    for side in winners:
        top_hz, other_hz = spectra.top_hz[side], spectra.top_hz[1 - side]
        if spectra.steady[side]:
            findings.assets.both(UNDECIDED)
        elif other_hz < 0.9 * top_hz:
            findings.assets[side].append(
                f"sound up to {top_hz / 1000:.0f} kHz, not {other_hz / 1000:.0f}"
            )
            if other_hz < min(NARROW_HZ, 0.7 * top_hz):
                a_khz, b_khz = (hz / 1000 for hz in spectra.top_hz)
                findings.mark_all(
                    f"{'higher' if side else 'lower'} bandwidth: {b_khz:.0f} kHz for {a_khz:.0f}"
                )
        else:
            findings.assets[side].append("fuller sound")
    if winners:
        return
    ranks = [
        np.inf if coding.lossless else rate for coding, rate in zip(codings, rates, strict=True)
    ]
    low = int(ranks[1] < ranks[0])
    if ranks[low] == np.inf:
        if spectra.snr_db < SAME_DB:
            findings.assets.both(UNDECIDED)
    elif ranks[1 - low] > HIGHER_RATE * ranks[low]:
        # A file cannot follow another more closely than its bits allow, unless it came first.
        if spectra.shared_bits > rates[low] or spectra.snr_db > SAME_DB:
            findings.assets[low].append("the sound as it was before another encoding")
        else:
            findings.assets[1 - low].append("less compressed sound")


def measure(pair: SoundPair, runs: Sequence[Run], findings: Findings) -> Spectra | None:
    """None if both files have no unaltered sound."""
    rate, altered = (
        pair.a.rate,
        Union((start - MARGIN_S, end + MARGIN_S) for (start, end), *_ in findings.marks if start),
    )
    step_s = max(MOMENT_S, findings.shared_s / MOMENTS)
    powers, noises = [], []
    window = np.kaiser(WINDOW, 10).astype(np.float32)
    window /= np.sqrt(window @ window * WINDOW / 2)
    for run in runs:
        span = piece_of(pair, run).b
        gaps = altered.gaps(span) or [span]
        starts = [
            round(t * rate)
            for gap in gaps
            for t in np.arange(gap.start + 0.1, gap.end - 0.1 - WINDOW / rate, step_s)
        ]
        if not starts:
            continue
        shift = round(run.offset * rate)
        ours = np.array([pair.b.full.read(at, at + WINDOW) for at in starts])
        theirs = np.array([pair.a.full.read(at + shift, at + shift + WINDOW) for at in starts])
        x, y = (rfft(rows * window)[:, 1:] for rows in (theirs, ours))
        xx, yy = x.real**2 + x.imag**2, y.real**2 + y.imag**2
        powers.append([_bands(xx), _bands(yy)])
        if len(starts) >= 8:
            left = y - x * ((y * x.conj()).sum(axis=0) / (xx.sum(axis=0) + 1e-9))
            noises.append([_bands(yy), _bands(left.real**2 + left.imag**2)])
    if not powers:
        return None
    a, b = np.concatenate(powers, axis=1)
    band_hz = rate / WINDOW * BAND_BINS
    middle = slice(int(300 / band_hz), int(3000 / band_hz) + 1)
    gain = (b[:, middle].sum() + 1e-9) / (a[:, middle].sum() + 1e-9)
    a, b = (a * gain, b) if gain < 1 else (a, b / gain)
    floors = np.maximum(FLOOR, RANGE * np.maximum(a, b).sum(axis=1, keepdims=True))
    if not (heard := np.maximum(a, b) > floors).any():
        return None
    only = heard & (b < HOLE * a), heard & (a < HOLE * b)
    signal, noise = np.concatenate(noises, axis=1) if noises else np.ones((2, 1, 1))
    bits = (
        np.log2(np.maximum(signal / np.maximum(noise, FLOOR / 100), 1)).sum(axis=1).mean() * band_hz
    )
    tops = [_top(own, other, floors) * band_hz for own, other in ((a, b), (b, a))]
    return Spectra(
        (only[0].sum() / heard.sum(), only[1].sum() / heard.sum()),
        (_is_steady(a, only[0]), _is_steady(b, only[1])),
        (tops[0], tops[1]),
        float(10 * np.log10((signal.sum() + 1e-9) / (noise.sum() + 1e-9))),
        float(bits),
    )


def _bands(powers: Array) -> Array:
    return powers.reshape(len(powers), -1, BAND_BINS) @ np.ones(BAND_BINS, np.float32)


def _top(own: Doubles, other: Doubles, floors: Doubles) -> int:
    """How many bands a file fills."""
    filled = ((own > floors).mean(axis=0) > 0.05) & (own.sum(axis=0) > HOLE * other.sum(axis=0))
    return int(np.flatnonzero(filled)[-1]) + 1 if filled.any() else 0


def _is_steady(powers: Doubles, cells: Array) -> bool:
    bands = cells.mean(axis=0) > 0.5
    return bool(bands.any() and np.std(10 * np.log10(powers[:, bands].sum(axis=1) + FLOOR)) < 1.5)


def _judge_channels(codings: tuple[Coding, Coding], snr_db: float, findings: Findings) -> None:
    # A codec that treats two equal channels apart gives each a noise of its own.
    least = np.clip(3 * 10 ** (-snr_db / 10), OWN_CHANNEL, MAX_CHANNEL_NOISE)
    shares = [np.ones(1), np.ones(1)]
    for side, coding in enumerate(codings):
        if coding.products.any():
            shares[side] = np.linalg.eigvalsh(coding.products)[::-1] / np.trace(coding.products)
    for side, (ours, theirs) in enumerate((shares, shares[::-1])):
        theirs = np.pad(theirs, (0, len(ours)))[: len(ours)]
        # A channel that the other file cannot even store counts, however faint it is.
        limits = np.where(
            np.arange(len(ours)) < codings[1 - side].channels, least, OWN_CHANNEL / 30
        )
        if (own := np.flatnonzero((ours > limits) & (theirs < ours / 30))).size:
            count, fewer = int(own[-1]) + 1, int(own[0])
            findings.assets[side].append("stereo" if count == 2 else f"{count} channels of sound")
            counts = (fewer, count) if side else (count, fewer)
            findings.mark_all(
                f"{'more' if side else 'fewer'} channels: {counts[1]} for {counts[0]}"
            )
