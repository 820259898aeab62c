"""Speed and frame rate: how the frames of two tracks pair up, and which has more of them."""

from collections.abc import Sequence

import numpy as np

from cliptrace.comparison.findings import Findings, Piece
from cliptrace.comparison.path import Run, measured, trace
from cliptrace.comparison.picture.frames import HELD_SHARE, MOTION, Frames, errors
from cliptrace.comparison.picture.pair import PicturePair, fresh_rate
from cliptrace.comparison.picture.survey import Survey, speed_of
from cliptrace.comparison.tidying import tidy
from cliptrace.core.arrays import Ints
from cliptrace.core.match import Span

AROUND = 12
"""Frames on either side of each one that the survey paired."""
MIN_HOLDS = 4
"""Fewer are a stall, and no frame rate."""
FAR_FEWER = 0.75
"""The rate of new frames is a rough figure, and is believed only if the other's is so much more."""
BETTER_SPEED = 0.1
"""The mean log error that another speed must save, or may cost if it needs fewer cuts."""
LOST_COST = 5.0
"""The log error of a frame with no partner."""
MIN_SKIPS, MAX_SKIPS = 4, 60
BETWEEN = 0.3
"""A frame shows a moment of its own if it is this share of the way from either neighbour."""
FEWER_FRAMES = 0.93
FOREIGN = -0.5
"""A frame with a lower `likeness` shows something else."""


def align(
    a: Frames, b: Frames, found: Survey, guide: Sequence[Piece]
) -> tuple[PicturePair, list[Run]]:
    """The likeliest speed's pair and its runs. The query is A only if that has fewer frames."""
    speeds = {speed_of(found, a, b)}
    if abs(len(a) - len(b)) <= 1 and abs(a.seconds - b.seconds) > 4 * max(a.frame_s, b.frame_s):
        speeds = {a.frame_s / b.frame_s}
    tried, guide = [], _synchronised(guide, a, b, found)
    for speed in [1.0, *(speed for speed in speeds if abs(speed - 1) > 5e-4)]:
        pair = _pair(a, b, found, speed)
        leads = [piece.swapped if pair.swapped else piece for piece in guide if speed == 1]
        tried.append((pair, _trimmed(pair, tidy(pair, trace(pair, leads), leads))))
    if len(tried) > 1:
        fewer_cuts = len(tried[1][1]) < len(tried[0][1])
        if _misfit(*tried[0]) - _misfit(*tried[1]) > (-1 if fewer_cuts else 1) * BETTER_SPEED:
            return tried[1]
    return tried[0]


def judge_rates(
    pair: PicturePair, couples: Sequence[tuple[Ints, Ints]], findings: Findings
) -> None:
    """The reference has the higher rate if the frames that the query skips show new moments.

    Each couple holds the frames of one run, in A and in B.
    """
    side, query, reference = int(pair.swapped), pair.query, pair.reference
    links = [np.array(couple)[:: 1 - 2 * side] for couple in couples]
    (before, opening), (after, closing) = (
        np.hstack([link[:, part] for link in links]) for part in (np.s_[:-1], np.s_[1:])
    )
    moved = np.append(0, np.cumsum(reference.motion[1:], dtype=np.float64))
    clear = max(MOTION, pair.noise.error**0.5 / 2)
    lively = moved[after] - moved[before] > clear * np.maximum(after - before, 1)
    skips = np.flatnonzero(lively & (after - before > 1))
    if len(skips) < MIN_SKIPS:
        return
    some = skips[:: -(-len(skips) // MAX_SKIPS)]
    start, middle, end = (
        reference.miniatures.pick(n[some]) for n in (before, (before + after) // 2, after)
    )
    shown = [
        query.miniatures.pick(n[some])
        for n in (opening, opening + 1, (opening + closing) // 2, closing - 1, closing)
    ]
    coding = np.maximum(errors(start, shown[0]), errors(end, shown[-1]))
    unseen = np.min([errors(middle, frames) for frames in shown], axis=0) - coding
    apart = np.minimum(errors(start, middle), errors(middle, end))
    least = np.maximum(BETWEEN**2 * np.maximum(errors(start, end), MOTION**2), coding / 2)
    share = np.mean((apart > least) & (unseen > least / 2))
    steps = (after - before)[lively]
    ratio = 1 / (1 + share * (steps.mean() - 1))
    if share > 0.3 and ratio < FEWER_FRAMES:
        low = 1 / reference.frame_s / steps.mean()
        rates = (low, low / ratio) if side else (low / ratio, low)
        findings.assets[side].append(f"{low / ratio:.0f} frames per second")
        word = "higher" if side else "lower"
        findings.mark_all(f"{word} frame rate: {rates[1]:.0f} for {rates[0]:.0f} a second")


def _trimmed(pair: PicturePair, runs: Sequence[Run]) -> list[Run]:
    """A cut in the sound attracts the picture's, even across a frame of the gap beside it."""
    taken = {0, pair.steps}
    starts, ends = taken | {run.first for run in runs}, taken | {run.last for run in runs}
    found = []
    for first, last, offset in runs:
        if last - first > 2:
            first += int(first not in ends and pair.likeness(offset, first, first + 1)[0] < FOREIGN)
            last -= int(last not in starts and pair.likeness(offset, last - 1, last)[0] < FOREIGN)
        found.append(Run(first, last, offset))
    return found


def _synchronised(guide: Sequence[Piece], a: Frames, b: Frames, found: Survey) -> Sequence[Piece]:
    """The sound's pieces, moved by as much as the picture is out of step with them."""
    times = zip(a.middles[found.a].tolist(), b.middles[found.b].tolist(), strict=True)
    lags = np.array([x - p.to_a(y) for x, y in times for p in guide if p.b.start <= y < p.b.end])
    support = (np.abs(lags - lags[:, None]) < a.frame_s / 2).sum(axis=1)
    if support.max(initial=0) < max(3, len(lags) / 3):
        return guide
    lag = float(lags[support.argmax()])
    return [Piece(Span(piece.a.start + lag, piece.a.end + lag), piece.b) for piece in guide]


def _pair(a: Frames, b: Frames, found: Survey, speed: float) -> PicturePair:
    if _same_clock(a, b, speed):
        holds = _holds(a, b, found)
        loose = max(holds) > 3 * min(holds) + MIN_HOLDS
        swapped = loose and holds[0] > holds[1]
    else:
        ratio = fresh_rate(a) * speed / fresh_rate(b)
        if FAR_FEWER < ratio < 1 / FAR_FEWER:
            ratio = len(a) / a.seconds * speed / (len(b) / b.seconds)
        loose, swapped = True, ratio < 1
    frames = (a, b, 1 / speed) if swapped else (b, a, speed)
    return PicturePair(*frames, found.noise, loose=loose, swapped=swapped)


def _same_clock(a: Frames, b: Frames, speed: float) -> bool:
    if len(a) == len(b) and np.allclose(speed * b.edges, a.edges, atol=0.002):
        return True
    return a.steady and b.steady and abs(speed * b.frame_s / a.frame_s - 1) < 5e-4


def _holds(a: Frames, b: Frames, found: Survey) -> list[int]:
    """How often each track repeats a frame while the other moves by more than a codec may drop."""
    if not (a.held.any() or b.held.any()):
        return [0, 0]
    around = np.arange(-AROUND, AROUND + 1)
    in_a = np.clip(found.a[:, None, None] + np.c_[-AROUND : AROUND + 1] + around, 1, len(a) - 1)
    in_b = np.clip(found.b[:, None] + around, 1, len(b) - 1)
    # A repeated frame has several partners, of which the one whose motion fits is taken.
    fits = np.abs(a.motion[in_a] - b.motion[in_b][:, None]).sum(axis=2)
    fits *= 1 + 0.01 * np.abs(around)
    in_a = in_a[np.arange(len(in_a)), fits.argmin(axis=1)]
    clear = max(MOTION, found.noise.error**0.5)
    counts = []
    for ours, own, theirs in (a, in_a, b.motion[in_b]), (b, in_b, a.motion[in_a]):
        # A coarse codec goes on refining a repeated frame, which is far less than motion.
        before, during = theirs[:, :-1], theirs[:, 1:]
        repeats = ours.held[own[:, 1:]] & (np.maximum(before, during) > clear)
        alone = repeats & (during > np.maximum(before / 2, ours.motion[own[:, 1:]] / HELD_SHARE))
        starts = own[:, 1:][alone & ~ours.held[own[:, :-1]]]
        counts.append(len(np.unique(starts)) if alone.sum() > repeats.sum() / 3 else 0)
    return counts


def _misfit(pair: PicturePair, runs: Sequence[Run]) -> float:
    """The mean log error of the shorter track's frames, with the cost of the cuts."""
    total = sum(np.minimum(np.log(own[1]), LOST_COST).sum() for own in measured(pair, runs))
    found = sum(run.last - run.first for run in runs)
    steps = max(found, min(pair.steps, pair.reference_s / pair.speed * pair.rate))
    return float((total + LOST_COST * (steps - found) + pair.switch_cost * len(runs)) / steps)
