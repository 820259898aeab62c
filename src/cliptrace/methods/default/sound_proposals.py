"""From a query's peaks to the alignments that are worth verifying."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from cliptrace.arrays import Array, Doubles, Floats, Ints
from cliptrace.audio import words
from cliptrace.audio.align import Warp
from cliptrace.audio.words import Probes
from cliptrace.jit import kernel
from cliptrace.matching import votes
from cliptrace.matching.crowds import Effort
from cliptrace.matching.inverted import InvertedFile, Postings

PAIR_BUDGET, TRIPLET_BUDGET = 130, 160
"""Postings read per tick of query, in a small index; see `votes.effort`."""
DECAY = 0.002
BURST = 3, 0.25
"""The words of one chord share their peaks, and so match together by chance."""
PAIR_STEP = 4
"""Ticks of offset per cell."""
PILES, LEAST_VOTES = 1000, 3
RIVALS_PER_PRINT = 4
SPEED_STEP = 0.06
MOST_SPEED = round(math.log(words.MAX_CHANGE) / SPEED_STEP)
PITCH_STEP = 3
UNUSUAL = 0.8
"""The share of its height that a pile keeps if its speed and pitch are changed unalike."""
OFFSET_TICKS, SHORT_PILE_TICKS = 32, 100


class Proposal(NamedTuple):
    """An alignment, and the query ticks between which its votes came."""

    print_id: int
    warp: Warp
    start: int
    stop: int


def from_pairs(
    asked: Probes, ticks: int, index: InvertedFile, effort: Effort
) -> Iterator[Proposal]:
    """Alignments at the reference's own speed and pitch."""
    return _propose(asked, PAIR_BUDGET * ticks, _pair_piles, index, effort)


def from_triplets(
    asked: Probes, ticks: int, index: InvertedFile, effort: Effort
) -> Iterator[Proposal]:
    """Alignments at any speed and pitch, good to a few percent."""
    return _propose(asked, TRIPLET_BUDGET * ticks, _triplet_piles, index, effort)


def _propose(
    asked: Probes,
    budget: int,
    pile: Callable[[Probes, int, Effort, Postings], Doubles],
    index: InvertedFile,
    effort: Effort,
) -> Iterator[Proposal]:
    sieve = partial(pile, asked, index.size, effort)
    budget = round(budget * votes.effort(index.size))
    handicaps, budget = effort.lookup(index, asked.keys, asked.handicaps, budget)
    if handicaps is None or not (found := index.sift(asked.keys, budget, sieve, handicaps)):
        return iter(())
    piles = np.concatenate(found)
    piles = piles[np.argsort(-piles[:, 0], kind="stable")[: effort.peaks(PILES)]]
    ids, places = index.locate(piles[:, 1].astype(np.int64))
    proposals = (
        Proposal(print_id, Warp(stop, float(place), speed, pitch), int(start), int(stop))
        for print_id, place, (start, stop, speed, pitch) in zip(
            ids.tolist(), places.tolist(), map(np.ndarray.tolist, piles[:, 2:]), strict=True
        )
    )
    return votes.varied(proposals, attrgetter("print_id"), _twins, RIVALS_PER_PRINT)


def _pair_piles(asked: Probes, size: int, effort: Effort, found: Postings) -> Doubles:
    """A row per pile: height, last position, first and last query tick, speed and pitch."""
    weights = votes.rarity(effort.discounted(found.lengths), size)
    cells, times, weights = _pair_votes(found.probes, found.positions, asked.ticks, weights)
    heights, first, last = votes.strongest(
        cells, times, weights, DECAY, effort.peaks(PILES), LEAST_VOTES, BURST
    )
    same = np.ones(len(heights))
    return np.column_stack([heights, found.positions[last], times[first], times[last], same, same])


def _triplet_piles(asked: Probes, size: int, effort: Effort, found: Postings) -> Doubles:
    cells, sources, times, weights = _triplet_votes(
        *found[:3], asked.ticks, asked.payload, votes.rarity(effort.discounted(found.lengths), size)
    )
    heights, first, last = votes.strongest(
        cells, times, weights, DECAY, effort.peaks(PILES), LEAST_VOTES, BURST
    )
    speeds = np.exp(((cells[last] & 63) - MOST_SPEED) * SPEED_STEP)
    steps = ((cells[last] >> 6 & 63) - 32) * PITCH_STEP
    pitches = 2.0 ** (steps / words.STEPS_PER_OCTAVE)
    # Mostly the tempo or the pitch is changed, or both alike.
    logs = np.log([speeds, pitches, speeds / pitches])
    usual = (abs(logs) < np.array([[0.7 * SPEED_STEP], [0.01], [0.7 * SPEED_STEP]])).any(axis=0)
    heights = np.where(usual, heights, UNUSUAL * heights)
    # The ends of a long pile tell its speed better than its cell does.
    places, spans = found.positions[sources[last]], times[last] - times[first]
    lag = places - found.positions[sources[first]] - speeds * spans
    speeds += (lag * spans / (spans**2 + SHORT_PILE_TICKS**2)).clip(-SPEED_STEP, SPEED_STEP)
    return np.column_stack([heights, places, times[first], times[last], speeds, pitches])


def _twins(old: Proposal, new: Proposal) -> bool:
    return bool(
        abs(old.warp.to_reference(new.warp.query) - new.warp.reference) < 24
        and abs(old.warp.pitch / new.warp.pitch - 1) < 0.03
        and abs(old.warp.speed / new.warp.speed - 1) < SPEED_STEP
    )


@kernel
def _pair_votes(
    probes: Array, positions: Ints, ticks: Ints, weights: Floats
) -> tuple[Ints, Array, Floats]:
    cells, times = np.empty(len(probes), np.int64), np.empty(len(probes), np.int32)
    each = np.empty(len(probes), np.float32)
    for i, probe in enumerate(probes):
        cells[i] = (positions[i] - ticks[probe]) // PAIR_STEP
        times[i], each[i] = ticks[probe], weights[probe]
    return cells, times, each


@kernel
def _triplet_votes(
    probes: Array, positions: Ints, stored: Array, ticks: Ints, asked: Array, weights: Floats
) -> tuple[Ints, Array, Array, Floats]:
    """Each posting votes for its pitch and the two speeds nearest to the ratio of the spans."""
    cells = np.empty(2 * len(probes), np.int64)
    sources, most, spans = np.empty(len(cells), np.int32), MOST_SPEED, 1 << words.SPAN_BITS
    times, each = np.empty(len(cells), np.int32), np.empty(len(cells), np.float32)
    speeds = np.exp(np.arange(-most, most + 1) * SPEED_STEP)
    logs = (np.log(np.maximum(np.arange(spans), 1)) / SPEED_STEP * 256).astype(np.int64)
    most_pitch = int(np.log2(words.MAX_CHANGE) * words.STEPS_PER_OCTAVE)
    n = 0
    for i in range(len(probes)):
        ours, theirs = np.int64(asked[probes[i]]), np.int64(stored[i])
        pitch, tick = (ours >> words.SPAN_BITS) - (theirs >> words.SPAN_BITS), ticks[probes[i]]
        below = (logs[theirs & spans - 1] - logs[ours & spans - 1]) >> 8
        for side in range(2):  # written either way and kept if valid, since branches would miss
            step = min(most, max(-most, below + side))
            offset = (positions[i] - int(speeds[step + most] * tick)) // OFFSET_TICKS
            cells[n] = offset << 12 | int(pitch / PITCH_STEP + 32.5) << 6 | (step + most)
            sources[n], times[n], each[n] = i, tick, weights[probes[i]]
            n += (abs(pitch) <= most_pitch) & (step == below + side)
    return cells[:n], sources[:n], times[:n], each[:n]
