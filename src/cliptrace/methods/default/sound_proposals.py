"""From a query's peaks to the alignments that are worth verifying."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cliptrace.arrays import Array, Floats, Ints, Rows
from cliptrace.audio import words
from cliptrace.audio.align import Warp
from cliptrace.jit import kernel
from cliptrace.matching import votes
from cliptrace.matching.inverted import InvertedFile

PAIR_BUDGET, TRIPLET_BUDGET = 250, 280
"""Postings read per tick of query, in a small index; see `votes.effort`."""
PAIR_DECAY, TRIPLET_DECAY = 0.008, 0.003
PAIR_STEP = 4
"""Ticks of offset per cell."""
PILES, LEAST_VOTES = 1000, 4
RIVALS_PER_PRINT = 4
SPEED_STEP = 0.06
PITCH_STEP = 2.5
OFFSET_TICKS = 32


class Proposal(NamedTuple):
    """An alignment, and the query ticks between which its votes came."""

    print_id: int
    warp: Warp
    start: int
    stop: int


def from_pairs(peaks: Rows, ticks: int, index: InvertedFile) -> Iterator[Proposal]:
    """Alignments at the reference's own speed and pitch."""
    asked = words.query_pairs(peaks)
    found = index.lookup(asked.keys, round(PAIR_BUDGET * ticks * votes.effort(index.size)))
    weights = votes.rarity(found.lengths, index.size)
    cells, times, weights = _pair_votes(found.probes, found.positions, asked.ticks, weights)
    piles = votes.strongest(cells, times, weights, PAIR_DECAY, PILES, LEAST_VOTES)
    ids, places = index.locate(found.positions[piles.last])
    columns = ids, places, times[piles.first], times[piles.last]
    proposals = (
        Proposal(print_id, Warp(float(stop), float(place)), start, stop)
        for print_id, place, start, stop in zip(*(c.tolist() for c in columns), strict=True)
    )
    return _varied(proposals)


def from_triplets(peaks: Rows, ticks: int, index: InvertedFile) -> Iterator[Proposal]:
    """Alignments at any speed and pitch, good to a few percent."""
    asked = words.query_triplets(peaks)
    found = index.lookup(asked.keys, round(TRIPLET_BUDGET * ticks * votes.effort(index.size)))
    if not len(found.probes):
        return iter(())
    cells, sources, speeds = _triplet_votes(
        found.probes, found.positions, found.payload, asked.ticks, asked.payload
    )
    probes = found.probes[sources]
    times, weights = asked.ticks[probes], votes.rarity(found.lengths, index.size)[probes]
    piles = votes.strongest(cells, times, weights, TRIPLET_DECAY, PILES, LEAST_VOTES)
    ids, places = index.locate(found.positions[sources[piles.last]])
    steps = (asked.payload[probes[piles.last]] >> 8).astype(np.int64)
    steps -= found.payload[sources[piles.last]] >> 8
    pitches = 2.0 ** (steps / words.STEPS_PER_OCTAVE)
    rates = np.exp(speeds[piles.last] * SPEED_STEP)
    columns = ids, places, times[piles.first], times[piles.last], rates, pitches
    proposals = (
        Proposal(print_id, Warp(float(stop), float(place), speed, pitch), start, stop)
        for print_id, place, start, stop, speed, pitch in zip(
            *(column.tolist() for column in columns), strict=True
        )
    )
    return _varied(proposals)


def _varied(proposals: Iterator[Proposal]) -> Iterator[Proposal]:
    """Without twins, and without letting a repetitive reference take all the first places."""
    by_print: dict[int, list[Proposal]] = defaultdict(list)
    for new in proposals:
        rivals = [o for o in by_print[new.print_id] if o.start <= new.stop and new.start <= o.stop]
        twin = any(
            abs(old.warp.to_reference(new.warp.query) - new.warp.reference) < 24
            and abs(old.warp.pitch / new.warp.pitch - 1) < 0.04
            and abs(old.warp.speed / new.warp.speed - 1) < 1.5 * SPEED_STEP
            for old in rivals
        )
        if new.print_id >= 0 and not twin and len(rivals) < RIVALS_PER_PRINT:
            by_print[new.print_id].append(new)
            yield new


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
    probes: Array, positions: Ints, stored: Array, ticks: Ints, asked: Array
) -> tuple[Ints, Array, Array]:
    """Each posting votes for its pitch and the two speeds nearest to the ratio of the spans."""
    cells = np.empty(2 * len(probes), np.int64)
    sources, steps = np.empty(len(cells), np.int32), np.empty(len(cells), np.int8)
    reach = np.log(words.MAX_CHANGE)
    most = int(reach / SPEED_STEP + 0.5)
    speeds = np.exp(np.arange(-most, most + 1) * SPEED_STEP)
    logs = (np.log(np.maximum(np.arange(256), 1)) / SPEED_STEP * 256).astype(np.int64)
    most_pitch = int(reach / np.log(2) * words.STEPS_PER_OCTAVE)
    n = 0
    for i in range(len(probes)):
        ours, theirs = np.int64(asked[probes[i]]), np.int64(stored[i])
        pitch, tick = (ours >> 8) - (theirs >> 8), ticks[probes[i]]
        below = (logs[theirs & 255] - logs[ours & 255]) >> 8
        for side in range(2):  # written either way and kept if valid, since branches would miss
            step = min(most, max(-most, below + side))
            offset = (positions[i] - int(speeds[step + most] * tick)) // OFFSET_TICKS
            cells[n] = offset << 12 | int(pitch / PITCH_STEP + 32.3) << 6 | (step + most)
            sources[n], steps[n] = i, step
            n += (abs(pitch) <= most_pitch) & (step == below + side)
    return cells[:n], sources[:n], steps[:n]
