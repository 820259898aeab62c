"""Where frames look alike, several paths fit. This takes the one with the fewest edits.

The path finder sees only the query's order. It cannot know that a stretch of the reference is used
twice, or that a moved stretch would fill the gap that it left.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from cliptrace.comparison.findings import Piece
from cliptrace.comparison.path import NOISE, Pair, Run, piece_of
from cliptrace.core.match import Span

REPEAT_EDITS = 1.5
"""Showing a stretch twice is rarer than other edits."""
FIRST_STEPS, MAX_STEPS = 16, 256
"""An offset is tried on few steps at first, since most fail at once."""
POLISH_STEPS = 50
TOLERANCE = 1.3
"""Times the path finder's `NOISE`."""


def tidy(pair: Pair, runs: Sequence[Run], guide: Sequence[Piece]) -> list[Run]:
    """A run that starts or ends with a piece of the guide, on its offset, is left as it is."""
    runs = [_polished(pair, run) for run in runs] if len(runs) > 1 else list(runs)
    spans = [piece_of(pair, run).a for run in runs]
    edits = _edits(pair, runs, spans)
    for place in sorted(range(len(runs)), key=lambda n: spans[n].seconds):
        if _is_guided(pair, piece_of(pair, runs[place]), guide):
            continue
        for other in _alternatives(pair, runs, spans, place):
            if _fits(pair, runs[place], other.offset):
                new_runs = [*runs[:place], other, *runs[place + 1 :]]
                new_spans = [*spans[:place], piece_of(pair, other).a, *spans[place + 1 :]]
                if (fewer := _edits(pair, new_runs, new_spans)) < edits:
                    runs, spans, edits = new_runs, new_spans, fewer
    merged: list[Run] = []
    for run in runs:
        joins = merged and _continues(pair, merged[-1], run)
        merged.append(merged.pop()._replace(last=run.last) if joins else run)
    return merged


def _polished(pair: Pair, run: Run) -> Run:
    """A probe among repeated frames may have proposed an offset that is one step off."""
    offsets = [run.offset + way * 2 * pair.resolution_s for way in (0, -1, 1)]
    first = max(run.first, (run.first + run.last - POLISH_STEPS) // 2)
    logs = np.log(pair.distances(offsets, first, min(run.last, first + POLISH_STEPS))[-1])
    best = int(logs.mean(axis=1).argmin())
    return run._replace(offset=offsets[best]) if np.mean(logs[0] - logs[best]) > NOISE / 2 else run


def _is_guided(pair: Pair, piece: Piece, guide: Sequence[Piece]) -> bool:
    return len(guide) > 1 and any(
        max(abs(piece.a[end] - lead.a[end]), abs(piece.b[end] - lead.b[end]))
        < 3 * pair.resolution_s
        for lead in guide
        for end in (0, 1)
    )


def _continues(pair: Pair, run: Run, after: Run) -> bool:
    return run.last == after.first and abs(run.offset - after.offset) < pair.resolution_s


def _edits(pair: Pair, runs: Sequence[Run], spans: Sequence[Span]) -> float:
    """The cuts in the query, and the stretches of the reference that are left out or repeated."""
    count: float = sum(not _continues(pair, *two) for two in pairwise(runs))
    reached = 0.0
    for start, end in [*sorted(spans), (pair.reference_s, pair.reference_s)]:
        if abs(start - reached) > pair.resolution_s:
            count += 1 if start > reached else REPEAT_EDITS
        reached = max(reached, end)
    return count


def _alternatives(
    pair: Pair, runs: Sequence[Run], spans: Sequence[Span], place: int
) -> Iterator[Run]:
    """The run on a neighbour's offset, next to a neighbour, or in a gap of about its length."""
    run = runs[place]
    start, end = pair.speed * pair.times(run.first, run.last)[[0, -1]]
    before, after = slice(max(0, place - 2), place), slice(place + 1, place + 3)
    offsets = [other.offset for other in (*runs[before][-1:], *runs[after][:1])]
    offsets += [span.end - start for span in spans[before]] or [-start]
    offsets += [span.start - end for span in spans[after]] or [pair.reference_s - end]
    middle = sum(spans[place]) / 2
    for one, other in pairwise(sorted([*spans[:place], *spans[place + 1 :]])):
        same_length = abs(other.start - one.end - (end - start)) < 7 * pair.resolution_s
        if same_length or one.start < middle < other.end:
            offsets += [one.end - start, other.start - end]
    tried = [run.offset]
    for offset in offsets:
        if all(abs(offset - other) >= pair.resolution_s for other in tried):
            tried.append(offset)
            yield run._replace(offset=pair.settle(float(offset), run.first, run.last))


def _fits(pair: Pair, run: Run, offset: float) -> bool:
    """Whether another offset is worse for a run by no more than coding can explain."""
    first, size, cost = run.first, FIRST_STEPS, 0.0
    while first < run.last and cost < pair.switch_cost / 2:
        last = min(run.last, first + size)
        own, other = np.log(pair.distances([run.offset, offset], first, last)).swapaxes(0, 1)
        cost += float(np.maximum((other - own).max(axis=0) - TOLERANCE * NOISE, 0).sum())
        first, size = last, min(MAX_STEPS, 4 * size)
    return cost < pair.switch_cost / 2
