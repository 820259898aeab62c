"""From a query's keypoints to the alignments, in time and space, that are worth verifying."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from cliptrace.arrays import Array, Doubles, Floats, Ints, Rows
from cliptrace.jit import kernel
from cliptrace.matching import votes
from cliptrace.matching.crowds import Effort
from cliptrace.matching.inverted import Postings
from cliptrace.methods.default.picture_prints import CODES, KEY_TICKS, KEYPOINTS, STILL_TICKS
from cliptrace.protocol import Library
from cliptrace.video import codes, geometry
from cliptrace.video.codes import Coded, bit_count
from cliptrace.video.insets import Box

BUDGET = 40_000
"""Postings read per key frame, in a small index; see `votes.effort`."""
MAX_SIGNATURE_ERRORS = 7
MAX_CODE_ERRORS = 15
REPEAT_ERRORS = 8
DECAY = 0.01
PILES, RIVALS_PER_PRINT = 1000, 3
MIN_SPOTS = 3


class KeyFrame(NamedTuple):
    """The keypoints of all the views of one query frame."""

    tick: int
    boxes: list[Box]
    codes: Array
    """Like `doubts` and `payloads`, shape (2, n): as seen, and mirrored."""
    doubts: Array
    payloads: Array
    frames: Doubles
    """Local frames in units of the whole picture."""
    novelty: Floats
    """From 1 for a new keypoint towards 0 for one that has stood for many frames."""

    @classmethod
    def of(
        cls, tick: int, views: Sequence[tuple[Box, Coded]], earlier: Sequence["KeyFrame"]
    ) -> "KeyFrame":
        parts = []
        for box, coded in views:
            frames = codes.local_frames(coded.rows) * (box.right - box.left, box.bottom - box.top)
            frames[:, 0] += box.left, box.top
            payloads = codes.payloads(coded.codes, coded.rows)
            parts.append((coded.codes, coded.doubts, payloads, frames))
        own, doubts, payloads, frames = (
            np.concatenate(part, axis=int(part[0].ndim == 2)) for part in zip(*parts, strict=True)
        )
        # A logo or a still scene must not vote anew in every frame.
        novelty = np.ones(len(frames), np.float32)
        for frame in earlier:
            closest, errors = codes.nearest(own[0], frame.codes[0])
            seen = errors <= REPEAT_ERRORS
            novelty[seen] = np.minimum(novelty[seen], 0.4 * frame.novelty[closest[seen]])
        return cls(tick, [box for box, _ in views[1:]], own, doubts, payloads, frames, novelty)


class Proposal(NamedTuple):
    """Votes came between two query ticks for reference tick = query tick + `offset`."""

    print_id: int
    offset: int
    mirrored: bool
    start: int
    stop: int


class Placement(NamedTuple):
    """A geometry, the pair of ticks that supports it best, and its spots of agreement."""

    geometry: Doubles
    query_tick: int
    reference_tick: int
    spots: int


def propose(key_frames: Sequence[KeyFrame], library: Library, effort: Effort) -> Iterator[Proposal]:
    """The strongest first, with few from any one reference at any one time."""
    if not key_frames:
        return
    index = library.inverted(CODES)
    novelty = np.concatenate([frame.novelty for frame in key_frames])
    fresh = np.flatnonzero(novelty > 0.1)
    ticks = np.concatenate([np.full(len(frame.novelty), frame.tick) for frame in key_frames])[fresh]
    # Keypoint i is voter 2i as seen, and voter 2i + 1 mirrored.
    asked, doubts, payloads = (
        np.concatenate([getattr(frame, name) for frame in key_frames], axis=1).T[fresh].ravel()
        for name in ("codes", "doubts", "payloads")
    )
    keys, owners, flips = codes.probes(asked, doubts)
    budget = round(BUDGET * len(key_frames) * votes.effort(index.size))
    handicaps, budget = effort.lookup(index, keys, 1 + flips, budget)
    if handicaps is None:
        return
    found = index.lookup(keys, budget, handicaps, partial(_agreeing, payloads[owners]))
    if not len(found.probes):
        return
    voters = owners[found.probes]
    weights, totals = _weights(voters, found.payload, payloads)
    cells = _votes(
        voters, found.positions, found.payload, payloads, ticks, weights, effort.discounted(totals)
    )
    times = ticks[voters // 2]
    piles = votes.strongest(
        cells, times, weights * novelty[fresh][voters // 2], DECAY, effort.peaks(PILES)
    )
    ids, stored_ticks = index.locate(found.positions[piles.last])
    ids = np.maximum(ids - 1, -1)  # a track's thumbnails are stored right before its keypoints
    starts, stops = times[piles.first], times[piles.last]
    columns = ids, stored_ticks - stops, voters[piles.last] % 2 == 1, starts, stops
    proposals = map(Proposal, *(column.tolist() for column in columns))
    yield from votes.varied(
        proposals,
        attrgetter("print_id", "mirrored"),
        lambda old, new: abs(old.offset - new.offset) < 8,
        RIVALS_PER_PRINT,
    )


def place(
    proposal: Proposal, key_frames: Sequence[KeyFrame], samples: int, library: Library
) -> Placement | None:
    """Match all keypoints of some frames by their whole codes, and fit a geometry to them."""
    within = [frame for frame in key_frames if proposal.start <= frame.tick <= proposal.stop]
    sampled = {(len(within) - 1) * i // (samples - 1) for i in range(samples)}
    parts = []
    for frame in (within[i] for i in sorted(sampled)):
        tick = frame.tick + proposal.offset
        stored = library.rows(
            KEYPOINTS, proposal.print_id + 1, tick - STILL_TICKS, tick + STILL_TICKS
        )
        asked = frame.codes[int(proposal.mirrored)]
        parts.append(_match(stored, tick, asked, frame.frames, frame.tick))
    frames, stored_frames, errors, pairs = map(np.concatenate, zip(*parts, strict=True))
    if proposal.mirrored:
        frames[:, 2] *= -1
    order = errors.argsort(kind="stable")
    frames, stored_frames, pairs = frames[order], stored_frames[order], pairs[order]
    fitted, spots, inliers = geometry.fit(frames, stored_frames)
    if spots < MIN_SPOTS:
        return None
    pair, count = Counter(pairs[inliers].tolist()).most_common(1)[0]
    if count >= 5:  # in a moving scene, every pair of frames has a geometry of its own
        fitted = geometry.fit(frames[pairs == pair], stored_frames[pairs == pair])[0]
    return Placement(fitted, pair >> 32, pair & 0xFFFFFFFF, spots)


def _agreeing(asked: Array, found: Postings) -> Postings:
    """The postings whose signatures are close to those of their probes."""
    kept = _close(found.probes, found.payload, asked)
    return Postings(found.probes[kept], found.positions[kept], found.payload[kept], found.lengths)


@kernel
def _close(probes: Array, stored: Array, asked: Array) -> Ints:
    kept, n = np.empty(len(probes) + 1, np.int64), 0
    for i, probe in enumerate(probes):
        kept[n] = i
        n += bit_count(np.uint64((stored[i] ^ asked[probe]) >> 8)) <= MAX_SIGNATURE_ERRORS
    return kept[:n]


@kernel
def _match(
    stored: Rows, tick: int, asked: Array, frames: Doubles, query_tick: int
) -> tuple[Doubles, Doubles, Ints, Ints]:
    """Pair the stored keypoints nearest to `tick` with those asked: frames, errors and ticks."""
    apart = np.abs(stored["tick"].astype(np.int64) - tick)
    reach = max(apart.min() if len(apart) else 0, KEY_TICKS * 6 // 10)
    near = stored[apart <= reach]
    closest, errors = codes.nearest(near["code"].copy(), asked)
    close = errors <= MAX_CODE_ERRORS
    pairs = near["tick"][close].astype(np.int64) + (query_tick << 32)
    return frames[closest[close]], codes.local_frames(near[close]), errors[close], pairs


@kernel
def _weights(voters: Ints, stored: Array, asked: Array) -> tuple[Floats, Floats]:
    """How well each posting's signature agrees, and the total of that for each voter."""
    weights, totals = np.empty(len(voters), np.float32), np.zeros(len(asked), np.float32)
    for i, voter in enumerate(voters):
        errors = bit_count(np.uint64((stored[i] ^ asked[voter]) >> 8))
        weights[i] = 1 - errors / (MAX_SIGNATURE_ERRORS + 2)
        totals[voter] += weights[i]
    return weights, totals


@kernel
def _votes(
    voters: Ints,
    positions: Ints,
    stored: Array,
    asked: Array,
    ticks: Ints,
    weights: Floats,
    totals: Floats,
) -> Ints:
    """Votes on offset, mirroring and coarse rotation and scale. Scales the weights in place."""
    cells = np.empty(len(voters), np.int64)
    # A keypoint that matches all over the index says little about any one place.
    shares = np.maximum(totals, 1) ** -0.8
    for i, voter in enumerate(voters):
        theirs, ours, mirrored = np.int64(stored[i]), np.int64(asked[voter]), voter & 1
        angle = 7 - (ours >> 4) if mirrored else ours >> 4
        turn = (angle - (theirs >> 4) + 2) >> 2 & 3
        zoom = ((ours & 15) - (theirs & 15) + 16) // 3
        offset = (positions[i] - ticks[voter >> 1]) // KEY_TICKS
        cells[i] = offset << 8 | zoom << 3 | turn << 1 | mirrored
        weights[i] *= shares[voter]
    return cells
