"""Sound that only one file has, where the narrow band's spectra miss it: a beep, or a dropout."""

from collections.abc import Sequence

import cv2
import numpy as np

from cliptrace.comparison.findings import Findings, Mark
from cliptrace.comparison.path import Run, chunks
from cliptrace.comparison.sound.marks import JOIN_S
from cliptrace.comparison.sound.pair import SoundPair
from cliptrace.comparison.sound.samples import SILENCE
from cliptrace.core.arrays import stretches
from cliptrace.core.intervals import Union
from cliptrace.core.match import Span

EXCESS, EXCESS_STEPS = 4.0, 10
"""Coding never multiplies the treble by so much, for so long."""
DROPOUT, DROPOUT_STEPS = 100.0, 3
"""Nor does it divide a sound of the usual loudness by so much."""
CUT_STEPS = 4
"""Left out at the ends of a run, where a cut is smeared."""


def mark_lone_sounds(pair: SoundPair, runs: Sequence[Run], side: int, findings: Findings) -> None:
    """`side` must be no fuller than the other, or all that a codec dropped would be found."""
    gain = (pair.b.power + 1) / (pair.a.power + 1)
    high, dropped = Union(), Union()
    for run in runs:
        shift = round(run.offset * pair.rate)
        for first, last in chunks(pair, Run(run.first + CUT_STEPS, run.last - CUT_STEPS, 0)):
            ours = pair.b.treble.read(first, last)
            theirs = gain * pair.a.treble.read(first + shift, last + shift)
            own, other = (ours, theirs) if side else (theirs, ours)
            floor = other.mean() / 2 + 10 * SILENCE
            lasting = cv2.blur(np.array([own, other]), (5, 1))
            for union, flags, steps in (
                (high, lasting[0] > EXCESS * lasting[1] + floor, EXCESS_STEPS),
                (dropped, own > DROPOUT * other + own.mean() / 20 + SILENCE, DROPOUT_STEPS),
            ):
                spans = (span for span in stretches(flags) if span[1] - span[0] >= steps)
                union.update(((first + a) / pair.rate, (first + b) / pair.rate) for a, b in spans)
    known = Union(mark.span for mark in findings.marks if mark.span.seconds < findings.seconds[1])
    for union, notes, asset in (
        (dropped, ("drops out", "A drops out"), "sound where the other drops out"),
        (high, ("a high sound is gone", "a high sound on top"), "a high sound of its own"),
    ):
        joined = Union((start, end + JOIN_S) for start, end in union)
        for span in (Span(start, end - JOIN_S) for start, end in joined):
            if not known.overlap(span):
                known.add(span)
                findings.marks.append(Mark(span, notes[side]))
                findings.assets[side].append(asset)
