"""Lay one track on another: the best path over candidate offsets, by the Viterbi algorithm.

The query is cut into steps, which are frames or hundredths of a second. Each step follows one
offset into the reference, or none. Only the offsets in play around a chunk are held at a time.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from cliptrace.comparison.findings import Piece
from cliptrace.core.arrays import Doubles, Floats, Ints
from cliptrace.core.intervals import Union
from cliptrace.core.jit import kernel
from cliptrace.core.match import Span

CHUNK_S, LOOKAHEAD_S = 10.0, 1.0
SURVIVORS = 4
"""The offsets that are carried from one chunk into the next."""
NOISE = 0.25
"""A log ratio of distances that coding alone can cause. It counts only with `NOISE_WEIGHT`."""
NOISE_WEIGHT = 0.25
MAX_STEP_COST = 3.0
GUIDE_BONUS = 3.0
"""Per second, for following the other medium. It decides where this one is still or silent."""
GUIDE_REFUND, GUIDE_REACH_S = 0.8, 0.02
"""This share of the cost of a cut is waived so close to a cut in the other medium."""


class Run(NamedTuple):
    """The steps from `first` up to `last` follow one offset."""

    first: int
    last: int
    offset: float


class _Lead(NamedTuple):
    """A piece of the guide within a chunk: the steps that it covers, and those at its start."""

    offset: float
    steps: slice
    cut: slice


class Pair(Protocol):
    """A query and a reference, whose time is `speed` * the query's + an offset, in seconds."""

    steps: int
    rate: float
    """Steps per second, on average."""
    speed: float
    reference_s: float
    resolution_s: float
    """Offsets that are closer are the same."""
    switch_cost: float
    min_extension: float
    """The `likeness` that it takes to extend a run."""

    def times(self, first: int, last: int) -> Doubles:
        """The edges of these steps."""

    def distances(self, offsets: Sequence[float], first: int, last: int) -> Floats:
        """Shape (measures, offsets, steps), all positive.

        The first measure is under 1 for a match. Any others only tell matches apart.
        """

    def novelty(self, first: int, last: int) -> Floats:
        """From 0 to 1: how far each step is evidence of its own, and no repeat of the last."""

    def likeness(self, offset: float, first: int, last: int) -> Floats:
        """For each step, positive if it could be an altered copy."""

    def settle(self, offset: float, first: int, last: int) -> float:
        """The exact offset that a rough one stands for."""

    def propose(self, first: int, least: Floats, near: float | None) -> Iterable[float]:
        """Offsets, near a given one or anywhere, that may beat the `least` distances so far."""


def trace(pair: Pair, guide: Sequence[Piece] = (), known: Sequence[Run] = ()) -> list[Run]:
    """The runs, in order. A `guide` has the reference as A and the query as B."""
    chunk = max(1, round(CHUNK_S * pair.rate))
    leaders, entries = np.empty(pair.steps), np.empty(pair.steps, np.int64)
    offsets: list[float] = []
    totals, entered, best = np.zeros(1), np.zeros(1, np.int64), 0.0
    for first in range(0, pair.steps, chunk):
        last = min(pair.steps, first + chunk)
        guided = _guided(pair, guide, first, last)
        carried = len(offsets)
        hints = [lead.offset for lead in guided]
        hints += [run.offset for run in known if run.first < last and run.last > first]
        if not first:
            hints.append(opening := pair.settle(0.0, first, last))
        if last == pair.steps:
            final = pair.reference_s - pair.speed * float(pair.times(last, last)[0])
            hints.append(final := pair.settle(final, first, last))
        costs = _costs(_gather(pair, offsets, hints, first, last), pair.novelty(first, last))
        toll = pair.switch_cost / 2
        fees = np.full(costs.shape, toll, np.float32)
        fees[0] = 0
        if guide:
            _follow(pair, costs, fees, offsets, guided)
        # Files mostly start together and end together, so only that costs no toll.
        if not first:
            fees[_state(offsets, opening), 0] = 0
        totals = np.append(totals, np.full(len(offsets) - carried, np.inf))
        entered = np.append(entered, np.zeros(len(offsets) - carried, np.int64))
        states = np.empty(last - first, np.int64)
        best = _advance(
            costs, fees, toll, best, first, totals, entered, states, entries[first:last]
        )
        if last == pair.steps:
            totals[_state(offsets, final)] -= toll
            states[-1] = np.argmin(totals)
            entries[-1] = entered[states[-1]]
        leaders[first:last] = np.array([np.nan, *offsets])[states]
        ranks = np.argsort(totals[1:], kind="stable")[:SURVIVORS]
        ranks = ranks[(totals[1:][ranks] < best + toll) | (ranks == ranks[:1])]
        offsets = [offsets[rank] for rank in ranks]
        totals, entered = totals[[0, *ranks + 1]], entered[[0, *ranks + 1]]
    runs, last = [], pair.steps
    while last:
        first = int(entries[last - 1])
        if not np.isnan(leaders[last - 1]):
            runs.append(Run(first, last, float(leaders[last - 1])))
        last = first
    clipped = (_inside(pair, run) for run in reversed(runs))
    return _extend(pair, [run for run in clipped if run.first < run.last])


def piece_of(pair: Pair, run: Run) -> Piece:
    start, end = (float(pair.times(step, step)[0]) for step in run[:2])
    ends = (min(max(pair.speed * time + run.offset, 0), pair.reference_s) for time in (start, end))
    return Piece(Span(*ends), Span(start, end))


def measured(pair: Pair, runs: Sequence[Run]) -> Iterator[Floats]:
    """The distances along some runs, in chunks of shape (measures, steps)."""
    for run in runs:
        for first, last in chunks(pair, run):
            yield pair.distances([run.offset], first, last)[:, 0]


def chunks(pair: Pair, run: Run) -> Iterator[tuple[int, int]]:
    size = max(1, round(CHUNK_S * pair.rate))
    return ((first, min(run.last, first + size)) for first in range(run.first, run.last, size))


def _guided(pair: Pair, guide: Sequence[Piece], first: int, last: int) -> list[_Lead]:
    times = pair.times(first, last)
    middles = (times[:-1] + times[1:]) / 2
    found, reach_s = [], max(GUIDE_REACH_S, 0.5 / pair.rate) * np.array([-1, 1])
    for piece in guide:
        if piece.b.start < times[-1] and piece.b.end > times[0]:
            low, high = np.searchsorted(middles, piece.b).tolist()
            if low < high:
                offset = piece.to_a(middles[low]) - pair.speed * middles[low]
                cut = slice(*np.searchsorted(times, piece.b.start + reach_s).tolist())
                offset = pair.settle(offset, first + low, first + high)
                found.append(_Lead(offset, slice(low, high), cut))
    return found


def _state(offsets: list[float], offset: float) -> int:
    return 1 + int(np.argmin(np.abs(np.subtract(offsets, offset))))


def _follow(
    pair: Pair, costs: Floats, fees: Floats, offsets: list[float], guided: list[_Lead]
) -> None:
    bonus = GUIDE_BONUS / pair.rate
    costs[0] -= bonus
    for offset, steps, cut in guided:
        costs[0, steps] += bonus
        costs[_state(offsets, offset), steps] -= bonus
        fees[_state(offsets, offset), cut] = (0.5 - GUIDE_REFUND) * pair.switch_cost


def _gather(pair: Pair, offsets: list[float], hints: list[float], first: int, last: int) -> Floats:
    """Add to `offsets` those worth trying in a chunk, and return the distances of them all."""
    ahead = min(pair.steps, last + round(LOOKAHEAD_S * pair.rate))

    def admit(proposed: Iterable[float]) -> list[float]:
        before = len(offsets)
        for offset in proposed:
            if all(abs(offset - other) >= pair.resolution_s for other in offsets):
                offsets.append(offset)
        return offsets[before:]

    admit(hints)
    distances = pair.distances(offsets, first, ahead)
    for near in offsets[0], None:
        if new := admit(pair.propose(first, distances.min(axis=1), near)):
            distances = np.hstack([distances, pair.distances(new, first, ahead)])
    return distances[..., : last - first]


def _costs(distances: Floats, novelty: Floats) -> Floats:
    """Row 0 is for following no offset."""
    logs = np.log(distances)
    logs = np.hstack([logs.min(axis=1, keepdims=True), logs])
    logs[0, 0] = 0
    excess = np.minimum(logs - logs.min(axis=1, keepdims=True), MAX_STEP_COST)
    costs = excess - (1 - NOISE_WEIGHT * novelty) * np.minimum(excess, NOISE)
    return np.asarray(costs.max(axis=0), np.float32)


@kernel
def _advance(
    costs: Floats,
    fees: Floats,
    toll: float,
    best: float,
    first: int,
    totals: Doubles,
    entered: Ints,
    states: Ints,
    entries: Ints,
) -> float:
    """Taking up an offset costs its fee, and leaving it `toll`. `best` is the total after that."""
    for step in range(costs.shape[1]):
        least, leader = np.inf, 0
        for state in range(len(totals)):
            if best + fees[state, step] < totals[state]:
                totals[state], entered[state] = best + fees[state, step], first + step
            totals[state] += costs[state, step]
            left = totals[state] + (toll if state else 0.0)
            if left < least:
                least, leader = left, state
        best, states[step], entries[step] = least, leader, entered[leader]
    return best


def _inside(pair: Pair, run: Run, free: Span | None = None) -> Run:
    """The steps of a run whose middles fall within the reference, or within a part of it."""
    times = pair.times(run.first, run.last)
    middles = pair.speed * (times[:-1] + times[1:]) / 2 + run.offset
    low, high = np.searchsorted(middles, free or (0, pair.reference_s)).tolist()
    return Run(run.first + low, run.first + high, run.offset)


def _extend(pair: Pair, runs: list[Run]) -> list[Run]:
    """Let runs grow over altered steps, into parts of the reference that nothing else follows."""
    used = Union(piece_of(pair, run).a for run in runs)
    grown: list[Run] = []
    for place, run in enumerate(runs):
        before = grown[-1] if grown else None
        if before and abs(before.offset - run.offset) < pair.resolution_s:
            gap = Run(before.last, run.first, run.offset)
            if _bridges(pair, gap):
                run = run._replace(first=grown.pop().first)
        low = grown[-1].last if grown else 0
        high = runs[place + 1].first if place + 1 < len(runs) else pair.steps
        back = _reach(pair, Run(low, run.first, run.offset), used, -1)
        ahead = _reach(pair, Run(run.last, high, run.offset), used, 1)
        run = Run(run.first - back, run.last + ahead, run.offset)
        used.add(piece_of(pair, run).a)
        if grown and grown[-1][1:] == (run.first, run.offset):
            run = run._replace(first=grown.pop().first)
        grown.append(run)
    return grown


def _likeness(pair: Pair, run: Run) -> Floats:
    return np.concatenate([pair.likeness(run.offset, *steps) for steps in chunks(pair, run)])


def _bridges(pair: Pair, gap: Run) -> bool:
    """Whether no part of a gap is clearly something else."""
    if gap.first == gap.last:
        return True
    sums = np.cumsum(np.append(0, _likeness(pair, gap)))
    return bool(
        sums[-1] > 0 and (np.maximum.accumulate(sums) - sums).max() < 2 * pair.min_extension
    )


def _reach(pair: Pair, gap: Run, used: Union, direction: int) -> int:
    """How many steps of a gap, from its start or its end, belong to the run beside it."""
    if gap.first >= gap.last or not (free := used.gaps(piece_of(pair, gap).a)):
        return 0
    open_ = _inside(pair, gap, free[min(direction, 0)])
    beside = open_.first == gap.first if direction > 0 else open_.last == gap.last
    if not beside or open_.first >= open_.last:
        return 0
    gains = np.cumsum(_likeness(pair, open_)[::direction])
    if gains[-1] > 0 and gains.max() - gains[-1] < pair.min_extension <= gains.max():
        return len(gains)
    return int(gains.argmax()) + 1 if gains.max() >= pair.min_extension else 0
