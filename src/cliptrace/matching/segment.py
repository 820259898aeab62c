"""Segments: the immutable pieces of an inverted file.

A segment lays its fingerprints end to end on one axis of positions and sorts their postings by
key, then position. The top bits of a key select a bucket in the directory; its other bits share
a 32-bit posting with the position. The directory thus grows with the segment.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cliptrace.core.arrays import Array, Bools, Ints
from cliptrace.core.jit import kernel, prefetch

POSTINGS_PER_BUCKET = 16
PIECE = 1 << 20
AHEAD = 12
"""Lists lie all over memory, so each is asked for this many turns before it is read."""


class Words(NamedTuple):
    """Parallel arrays of integers. `payload` is empty where the kind of word has none."""

    keys: Array
    frames: Array
    payload: Array = np.empty(0, np.uint64)


def _trust(part: str, starts: Ints, stops: Ints) -> None:
    """Arrays built in this process need no checking."""


@dataclass(frozen=True)
class Segment:
    """An immutable inverted file over some fingerprints."""

    key_bits: int
    fingerprint_ids: Ints
    bounds: Ints
    """Each fingerprint's first position, and then the end of the last."""
    directory: Array
    postings: Array
    payload: Array
    check: Callable[[str, Ints, Ints], None] = _trust
    """Called with an array's name and ranges of it before they are read; raises on damage."""

    @property
    def position_bits(self) -> int:
        return int(self.bounds[-1]).bit_length()

    @property
    def low_bits(self) -> int:
        """The bits of a key that the directory leaves to the posting."""
        return self.key_bits - (len(self.directory) - 1).bit_length() + 1

    def find(self, keys: Ints) -> tuple[Ints, Ints]:
        """Where the list of each key starts and stops."""
        buckets = keys >> self.low_bits
        self.check("directory", buckets, buckets + 2)
        starts, stops = _ends(self.directory, buckets)
        if self.low_bits:
            self.check("postings", starts, stops)
            _narrow(self.postings, keys, self.low_bits, self.position_bits, starts, stops)
        return starts, stops

    def check_all(self) -> None:
        for name in "directory", "postings", "payload":
            self.check(name, np.array([0]), np.array([len(getattr(self, name))]))

    def words(self, shifts: Ints, keep: Bools) -> Iterator[Words]:
        """The words of the fingerprints to keep, each one's positions moved by its shift."""
        self.check_all()
        for start in range(0, len(self.postings), PIECE):
            piece = self.postings[start : start + PIECE]
            keys, positions = _unpack(
                self.directory, piece, start, self.low_bits, self.position_bits
            )
            payload = self.payload[start : start + PIECE]
            if keep.all():
                yield Words(keys, positions + shifts[0], payload)
                continue
            owners = np.searchsorted(self.bounds, positions, "right") - 1
            live = keep[owners]
            moved = positions + shifts[owners]
            yield Words(keys[live], moved[live], payload[live[: len(payload)]])


def build_segment(
    key_bits: int,
    payload_bytes: int,
    fingerprint_ids: Ints,
    bounds: Ints,
    pieces: Callable[[], Iterable[Words]],
) -> Segment:
    """Counting-sort words, whose frames are positions, into a segment. Calls `pieces` twice."""
    cursors = np.zeros((1 << key_bits) + 1, np.uint32)
    for words in pieces():
        _count(words.keys.astype(np.int64), cursors)
    np.cumsum(cursors, out=cursors)
    total, position_bits = int(cursors[-1]), int(bounds[-1]).bit_length()
    wanted_bits = (total // POSTINGS_PER_BUCKET).bit_length()
    low_bits = max(0, min(key_bits - wanted_bits, 32 - position_bits))
    directory = cursors[:: 1 << low_bits].copy()
    postings = np.empty(total, np.uint32)
    payload = np.empty(total if payload_bytes else 0, f"<u{payload_bytes or 8}")
    for words in pieces():
        keys = words.keys.astype(np.int64)
        slots = _allot(keys, cursors)
        postings[slots] = (keys & ((1 << low_bits) - 1)) << position_bits | words.frames
        payload[slots[: len(words.payload)]] = words.payload
    directory.flags.writeable = postings.flags.writeable = False
    return Segment(key_bits, fingerprint_ids, bounds, directory, postings, payload)


def merge_segments(segments: Sequence[Segment], live: Collection[int]) -> Segment:
    """One segment with the live fingerprints of these."""
    keeps = [np.array([i in live for i in s.fingerprint_ids.tolist()], np.bool_) for s in segments]
    sizes = np.concatenate([np.diff(s.bounds) for s in segments]) * np.concatenate(keeps)
    starts = np.split(np.cumsum(sizes) - sizes, np.cumsum([len(keep) for keep in keeps]))

    def pieces() -> Iterator[Words]:
        for segment, start, keep in zip(segments, starts, keeps, strict=False):
            yield from segment.words(start - segment.bounds[:-1], keep)

    kept = np.concatenate(keeps)
    ids = np.concatenate([segment.fingerprint_ids for segment in segments])[kept]
    bounds = np.append(0, np.cumsum(sizes[kept]))
    payload_bytes = max(s.payload.itemsize * bool(len(s.payload)) for s in segments)
    return build_segment(segments[0].key_bits, payload_bytes, ids, bounds, pieces)


@kernel
def _count(keys: Ints, counts: Array) -> None:
    for key in keys:
        counts[key + 1] += 1


@kernel
def _allot(keys: Ints, cursors: Array) -> Ints:
    slots = np.empty(len(keys), np.int64)
    for i, key in enumerate(keys):
        slots[i] = cursors[key]
        cursors[key] += 1
    return slots


@kernel
def _ends(directory: Array, buckets: Ints) -> tuple[Ints, Ints]:
    starts, stops = np.empty_like(buckets), np.empty_like(buckets)
    for i, bucket in enumerate(buckets):
        starts[i], stops[i] = directory[bucket], directory[bucket + 1]
    return starts, stops


@kernel
def _narrow(
    postings: Array, keys: Ints, low_bits: int, position_bits: int, starts: Ints, stops: Ints
) -> None:
    for i in range(len(keys)):
        ahead = min(i + AHEAD, len(keys) - 1)
        prefetch(postings, starts[ahead])
        prefetch(postings, stops[ahead])
        low = keys[i] & ((1 << low_bits) - 1)
        first, beyond = low << position_bits, (low + 1) << position_bits
        # Two binary searches side by side, with no branch to mispredict.
        start = stop = np.uint64(starts[i])
        size = np.uint64(stops[i] - starts[i])
        while size > 1:
            half = size >> np.uint64(1)
            start += half * np.uint64(postings[start + half] < first)
            stop += half * np.uint64(postings[stop + half] < beyond)
            size -= half
        if size:
            starts[i] = start + np.uint64(postings[start] < first)
            stops[i] = stop + np.uint64(postings[stop] < beyond)


@kernel
def _unpack(
    directory: Array, piece: Array, start: int, low_bits: int, position_bits: int
) -> tuple[Ints, Ints]:
    keys, positions = np.empty(len(piece), np.int64), np.empty(len(piece), np.int64)
    bucket = 0
    for i in range(len(piece)):
        while directory[bucket + 1] <= start + i:
            bucket += 1
        keys[i] = bucket << low_bits | np.int64(piece[i]) >> position_bits
        positions[i] = np.int64(piece[i]) & ((1 << position_bits) - 1)
    return keys, positions
