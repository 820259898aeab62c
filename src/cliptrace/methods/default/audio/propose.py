"""From a query's peaks to the alignments that are worth verifying."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import ClassVar, NamedTuple

import numpy as np

from cliptrace.core.alignment import Alignment
from cliptrace.core.arrays import Array, Doubles, Floats, Ints, Rows
from cliptrace.core.jit import kernel
from cliptrace.matching import votes
from cliptrace.matching.crowds import Effort
from cliptrace.matching.inverted import Postings
from cliptrace.matching.proposals import Proposal, varied
from cliptrace.methods.default.audio import words
from cliptrace.methods.default.audio.fingerprint import PAIRS, TRIPLETS
from cliptrace.methods.default.audio.peaks import RATE
from cliptrace.methods.default.audio.settings import PROBING, TRIPLET, VOTING
from cliptrace.methods.default.audio.words import Probes
from cliptrace.protocol import IndexReader, Proposer

SPEED_STEPS = round(math.log(PROBING.max_change) / VOTING.speed_step)
"""Cells of speed to either side of 1."""


class AudioQuery(NamedTuple):
    """One window of sound. Its frames count from the window's start."""

    flat: Floats
    peaks: Rows


class Pitch(NamedTuple):
    """A proposal's pitch, and whether that and its speed are good only to a few percent."""

    ratio: float
    rough: bool


AudioProposer = Proposer[AudioQuery, Pitch]
type Vote = Callable[[Probes, int, Effort, Postings], Doubles]
"""Gives a row per Hough peak: height, last position, first and last query frame, speed, pitch."""


class _WordProposer(AudioProposer):
    """Looks a window's words up, and lets each posting vote where its segment is held."""

    rough: ClassVar[bool]

    def __init__(
        self, query: AudioQuery, index: IndexReader, probes: Probes, vote: Vote, budget: int
    ) -> None:
        self._probes, self._vote = probes, vote
        self._inverted = index.inverted(self.word_kinds[0])
        self._budget = round(budget * len(query.flat) * votes.growth(self._inverted.size))
        self.failures = VOTING.failures + VOTING.failures_per_s * len(query.flat) / RATE
        self.failures *= votes.growth(index.inverted(PAIRS).size) ** 0.5

    def propose(self, effort: Effort) -> Iterator[Proposal[Pitch]]:
        probes, inverted = self._probes, self._inverted
        penalties, budget = effort.lookup(inverted, probes.keys, probes.penalties, self._budget)
        sieve = partial(self._vote, probes, inverted.size, effort)
        if penalties is None or not (found := inverted.sift(probes.keys, budget, sieve, penalties)):
            return iter(())
        rows = np.concatenate(found)
        rows = rows[np.argsort(-rows[:, 0], kind="stable")[: effort.peaks(VOTING.hough_peaks)]]
        ids, places = inverted.locate(rows[:, 1].astype(np.int64))
        proposals = (
            Proposal(
                stored,
                Alignment(stop, float(place), speed),
                int(start),
                int(stop),
                Pitch(pitch, self.rough),
            )
            for stored, place, (start, stop, speed, pitch) in zip(
                ids.tolist(), places.tolist(), map(np.ndarray.tolist, rows[:, 2:]), strict=True
            )
        )
        return varied(proposals, attrgetter("fingerprint_id"), _twins, VOTING.rivals)


class PairProposer(_WordProposer):
    """Alignments at the reference's own speed and pitch."""

    word_kinds, rough = (PAIRS,), False

    def __init__(self, query: AudioQuery, index: IndexReader) -> None:
        probes = words.query_pairs(query.peaks)
        super().__init__(query, index, probes, _pair_peaks, VOTING.pair_budget)
        self.failures *= VOTING.pair_failures


class TripletProposer(_WordProposer):
    """Alignments at any speed and pitch."""

    word_kinds, rough = (TRIPLETS,), True

    def __init__(self, query: AudioQuery, index: IndexReader) -> None:
        probes = words.query_triplets(query.peaks)
        super().__init__(query, index, probes, _triplet_peaks, VOTING.triplet_budget)


def _pair_peaks(asked: Probes, size: int, effort: Effort, found: Postings) -> Doubles:
    weights = votes.idf(effort.discounted(found.lengths), size)
    cells, frames, weights = _pair_votes(found.probes, found.positions, asked.frames, weights)
    heights, first, last = _strongest(cells, frames, weights, effort)
    same = np.ones(len(heights))
    columns = heights, found.positions[last], frames[first], frames[last], same, same
    return np.column_stack(columns)


def _triplet_peaks(asked: Probes, size: int, effort: Effort, found: Postings) -> Doubles:
    weights, step = votes.idf(effort.discounted(found.lengths), size), VOTING.speed_step
    cells, sources, frames, weights = _triplet_votes(
        *found[:3], asked.frames, asked.payload, weights
    )
    heights, first, last = _strongest(cells, frames, weights, effort)
    speeds = np.exp(((cells[last] & 63) - SPEED_STEPS) * step)
    pitches = 2.0 ** (((cells[last] >> 6 & 63) - 32) * VOTING.pitch_step / TRIPLET.pitch_steps)
    # Mostly the tempo or the pitch is changed, or both alike.
    logs = np.log([speeds, pitches, speeds / pitches])
    limits = np.array([VOTING.usual_speed * step, VOTING.usual_pitch, VOTING.usual_speed * step])
    usual = (abs(logs) < limits[:, None]).any(axis=0)
    heights = np.where(usual, heights, VOTING.unusual_share * heights)
    # Votes that lie far apart tell the speed better than their cell does.
    places, spans = found.positions[sources[last]], frames[last] - frames[first]
    lag = places - found.positions[sources[first]] - speeds * spans
    speeds += (lag * spans / (spans**2 + VOTING.short_frames**2)).clip(-step, step)
    return np.column_stack([heights, places, frames[first], frames[last], speeds, pitches])


def _strongest(cells: Ints, frames: Array, weights: Floats, effort: Effort) -> votes.HoughPeaks:
    count = effort.peaks(VOTING.hough_peaks)
    return votes.strongest(
        cells, frames, weights, VOTING.decay, count, VOTING.least_votes, VOTING.burst
    )


def _twins(old: Proposal[Pitch], new: Proposal[Pitch]) -> bool:
    return (
        abs(old.alignment.apart(new.alignment, new.alignment.query)) < VOTING.twin_frames
        and abs(old.guess.ratio / new.guess.ratio - 1) < VOTING.twin_pitch
        and abs(old.alignment.speed / new.alignment.speed - 1) < VOTING.speed_step
    )


@kernel
def _pair_votes(
    probes: Array, positions: Ints, frames: Ints, weights: Floats
) -> tuple[Ints, Array, Floats]:
    cells, times = np.empty(len(probes), np.int64), np.empty(len(probes), np.int32)
    each = np.empty(len(probes), np.float32)
    for i, probe in enumerate(probes):
        cells[i] = (positions[i] - frames[probe]) // VOTING.pair_cell_frames
        times[i], each[i] = frames[probe], weights[probe]
    return cells, times, each


@kernel
def _triplet_votes(
    probes: Array, positions: Ints, stored: Array, frames: Ints, asked: Array, weights: Floats
) -> tuple[Ints, Array, Array, Floats]:
    """Each posting votes for its pitch and the two speeds nearest to the ratio of the spans.

    A cell is the offset, then six bits each of pitch and of speed.
    """
    cells = np.empty(2 * len(probes), np.int64)
    sources, most, spans = np.empty(len(cells), np.int32), SPEED_STEPS, 1 << words.SPAN_BITS
    times, each = np.empty(len(cells), np.int32), np.empty(len(cells), np.float32)
    speeds = np.exp(np.arange(-most, most + 1) * VOTING.speed_step)
    logs = (np.log(np.maximum(np.arange(spans), 1)) / VOTING.speed_step * 256).astype(np.int64)
    most_pitch = int(np.log2(PROBING.max_change) * TRIPLET.pitch_steps)
    n = 0
    for i in range(len(probes)):
        ours, theirs = np.int64(asked[probes[i]]), np.int64(stored[i])
        pitch, frame = (ours >> words.SPAN_BITS) - (theirs >> words.SPAN_BITS), frames[probes[i]]
        below = (logs[theirs & spans - 1] - logs[ours & spans - 1]) >> 8
        for side in range(2):  # written either way and kept if valid, since branches would miss
            step = min(most, max(-most, below + side))
            offset = (positions[i] - int(speeds[step + most] * frame)) // VOTING.triplet_cell_frames
            cells[n] = offset << 12 | int(pitch / VOTING.pitch_step + 32.5) << 6 | (step + most)
            sources[n], times[n], each[n] = i, frame, weights[probes[i]]
            n += (abs(pitch) <= most_pitch) & (step == below + side)
    return cells[:n], sources[:n], times[:n], each[:n]
