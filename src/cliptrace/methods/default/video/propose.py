"""From a query's keypoints to the alignments, in time and space, that are worth verifying."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from cliptrace.core.alignment import Alignment
from cliptrace.core.arrays import Array, Doubles, Floats, Ints, Rows
from cliptrace.core.jit import kernel
from cliptrace.matching import votes
from cliptrace.matching.crowds import Effort
from cliptrace.matching.inverted import Postings
from cliptrace.matching.proposals import Proposal, varied
from cliptrace.methods.default.video import codes, geometry
from cliptrace.methods.default.video.codes import Coded, bit_count
from cliptrace.methods.default.video.fingerprint import CODES, KEYPOINTS
from cliptrace.methods.default.video.insets import Box
from cliptrace.methods.default.video.settings import KEY_FRAMING, LOOKING, PLACING, VOTING
from cliptrace.methods.default.video.thumbnails import RATE
from cliptrace.methods.default.video.warp import IntegralImages
from cliptrace.protocol import IndexReader, Proposer


class KeyFrame(NamedTuple):
    """The keypoints of all the views of one query frame."""

    frame: int
    boxes: list[Box]
    codes: Array
    """Like `weak_bits` and `payloads`, shape (2, n): as seen, and mirrored."""
    weak_bits: Array
    payloads: Array
    lafs: Doubles
    """Local affine frames in units of the whole picture."""
    novelty: Floats
    """From 1 for a new keypoint towards 0 for one that has stood for many frames."""

    @classmethod
    def of(
        cls, frame: int, views: Sequence[tuple[Box, Coded]], earlier: Sequence[KeyFrame]
    ) -> KeyFrame:
        parts = []
        for box, coded in views:
            lafs = codes.lafs_of(coded.rows) * (box.right - box.left, box.bottom - box.top)
            lafs[:, 0] += box.left, box.top
            payloads = codes.payloads(coded.codes, coded.rows)
            parts.append((coded.codes, coded.weak_bits, payloads, lafs))
        own, weak_bits, payloads, lafs = (
            np.concatenate(part, axis=int(part[0].ndim == 2)) for part in zip(*parts, strict=True)
        )
        # A logo or a still scene must not vote anew in every frame.
        novelty = np.ones(len(lafs), np.float32)
        for other in earlier[-LOOKING.remembered_frames :]:
            closest, errors = codes.nearest(own[0], other.codes[0])
            seen = errors <= LOOKING.repeat_errors
            faded = LOOKING.repeat_novelty * other.novelty[closest[seen]]
            novelty[seen] = np.minimum(novelty[seen], faded)
        return cls(frame, [box for box, _ in views[1:]], own, weak_bits, payloads, lafs, novelty)


class VideoQuery(NamedTuple):
    """One window of pictures. Its frames count from the track's start."""

    images: IntegralImages
    origin: int
    """The frame of the first image."""
    key_frames: Sequence[KeyFrame]


class Placement(NamedTuple):
    """A geometry, the pair of frames that supports it best, and its distinct inliers."""

    geometry: Doubles
    query_frame: int
    reference_frame: int
    inliers: int


type Placer = Callable[[int], Placement | None]
"""Finds where in the picture a proposal lies. It may try less hard the more came before it."""
VideoProposer = Proposer[VideoQuery, Placer]


class KeypointProposer(VideoProposer):
    """Keypoints vote on the offset in time, on mirroring, and on a coarse rotation and scale."""

    word_kinds = (CODES,)

    def __init__(self, query: VideoQuery, index: IndexReader) -> None:
        self._key_frames, self._index = query.key_frames, index
        self.failures = VOTING.failures + VOTING.failures_per_s * len(query.images) / RATE

    def propose(self, effort: Effort) -> Iterator[Proposal[Placer]]:
        for proposal in varied(
            self._hough_peaks(effort) if self._key_frames else (),
            attrgetter("fingerprint_id", "guess"),
            lambda old, new: abs(old.alignment.apart(new.alignment, 0)) < VOTING.twin_frames,
            VOTING.rivals,
        ):
            yield Proposal(*proposal[:4], partial(self._place, proposal))

    def _hough_peaks(self, effort: Effort) -> Iterator[Proposal[bool]]:
        """Each one's guess is whether the picture is mirrored."""
        key_frames, inverted = self._key_frames, self._index.inverted(CODES)
        novelty = np.concatenate([key.novelty for key in key_frames])
        fresh = np.flatnonzero(novelty > LOOKING.least_novelty)
        frames = np.concatenate([np.full(len(key.novelty), key.frame) for key in key_frames])[fresh]
        # Keypoint i is voter 2i as seen, and voter 2i + 1 mirrored.
        asked, weak_bits, payloads = (
            np.concatenate([getattr(key, name) for key in key_frames], axis=1).T[fresh].ravel()
            for name in ("codes", "weak_bits", "payloads")
        )
        keys, owners, flips = codes.probes(asked, weak_bits)
        budget = round(VOTING.budget * len(key_frames) * votes.growth(inverted.size))
        penalties, budget = effort.lookup(inverted, keys, 1 + flips, budget)
        if penalties is None:
            return
        found = inverted.lookup(keys, budget, penalties, partial(_agreeing, payloads[owners]))
        if not len(found.probes):
            return
        voters = owners[found.probes]
        weights, totals = _weights(voters, found.payload, payloads)
        totals = effort.discounted(totals)
        cells = _votes(voters, found.positions, found.payload, payloads, frames, weights, totals)
        times, weights = frames[voters // 2], weights * novelty[fresh][voters // 2]
        count = effort.peaks(VOTING.hough_peaks)
        _, first, last = votes.strongest(cells, times, weights, VOTING.decay, count)
        columns = *inverted.locate(found.positions[last]), times[first], times[last], voters[last]
        for stored, place, start, stop, voter in np.column_stack(columns).tolist():
            yield Proposal(stored, Alignment(stop, place), start, stop, voter % 2 == 1)

    def _place(self, proposal: Proposal[bool], rank: int) -> Placement | None:
        """Match all keypoints of some frames by their whole codes, and fit a geometry to them."""
        samples, reach = PLACING.samples[rank >= PLACING.likeliest], KEY_FRAMING.still_period
        within = [key for key in self._key_frames if proposal.start <= key.frame <= proposal.stop]
        sampled = {(len(within) - 1) * i // (samples - 1) for i in range(samples)}
        mirrored, parts = proposal.guess, []
        for key in (within[i] for i in sorted(sampled)):
            at = round(proposal.alignment.to_reference(key.frame))
            stored = self._index.rows(KEYPOINTS, proposal.fingerprint_id, at - reach, at + reach)
            parts.append(_match(stored, at, key.codes[int(mirrored)], key.lafs, key.frame))
        ours, theirs, errors, pairs = map(np.concatenate, zip(*parts, strict=True))
        if mirrored:
            ours[:, 2] *= -1
        order = errors.argsort(kind="stable")
        ours, theirs, pairs = ours[order], theirs[order], pairs[order]
        fitted, distinct, inliers = geometry.fit(ours, theirs)
        if distinct < PLACING.min_inliers:
            return None
        pair, count = Counter(pairs[inliers].tolist()).most_common(1)[0]
        if count >= PLACING.own_inliers:
            fitted = geometry.fit(ours[pairs == pair], theirs[pairs == pair])[0]
        return Placement(fitted, pair >> 32, pair & 0xFFFFFFFF, distinct)


def _agreeing(asked: Array, found: Postings) -> Postings:
    """The postings whose signatures are close to those of their probes."""
    kept = _close(found.probes, found.payload, asked)
    return Postings(found.probes[kept], found.positions[kept], found.payload[kept], found.lengths)


@kernel
def _close(probes: Array, stored: Array, asked: Array) -> Ints:
    kept, n = np.empty(len(probes) + 1, np.int64), 0
    for i, probe in enumerate(probes):
        kept[n] = i
        n += bit_count(np.uint64((stored[i] ^ asked[probe]) >> 8)) <= VOTING.signature_errors
    return kept[:n]


@kernel
def _match(
    stored: Rows, frame: int, asked: Array, lafs: Doubles, query_frame: int
) -> tuple[Doubles, Doubles, Ints, Ints]:
    """Pair the stored keypoints nearest to `frame` with those asked.

    Returns both sides' local affine frames, the differing bits, and both frames in one number.
    """
    apart = np.abs(stored["frame"].astype(np.int64) - frame)
    reach = max(apart.min() if len(apart) else 0, PLACING.near_frames)
    near = stored[apart <= reach]
    closest, errors = codes.nearest(near["code"].copy(), asked)
    close = errors <= PLACING.code_errors
    pairs = near["frame"][close].astype(np.int64) + (query_frame << 32)
    return lafs[closest[close]], codes.lafs_of(near[close]), errors[close], pairs


@kernel
def _weights(voters: Ints, stored: Array, asked: Array) -> tuple[Floats, Floats]:
    """How well each posting's signature agrees, and the total of that for each voter."""
    weights, totals = np.empty(len(voters), np.float32), np.zeros(len(asked), np.float32)
    for i, voter in enumerate(voters):
        errors = bit_count(np.uint64((stored[i] ^ asked[voter]) >> 8))
        weights[i] = 1 - errors / (VOTING.signature_errors + 2)
        totals[voter] += weights[i]
    return weights, totals


@kernel
def _votes(
    voters: Ints,
    positions: Ints,
    stored: Array,
    asked: Array,
    frames: Ints,
    weights: Floats,
    totals: Floats,
) -> Ints:
    """Votes on offset, mirroring and coarse rotation and scale. Scales the weights in place."""
    cells = np.empty(len(voters), np.int64)
    shares = np.maximum(totals, 1) ** -VOTING.burst_power
    for i, voter in enumerate(voters):
        theirs, ours, mirrored = np.int64(stored[i]), np.int64(asked[voter]), voter & 1
        angle = 7 - (ours >> 4) if mirrored else ours >> 4
        turn = (angle - (theirs >> 4) + 2) >> 2 & 3
        zoom = ((ours & 15) - (theirs & 15) + 16) // 3
        offset = (positions[i] - frames[voter >> 1]) // KEY_FRAMING.period
        cells[i] = offset << 8 | zoom << 3 | turn << 1 | mirrored
        weights[i] *= shares[voter]
    return cells
