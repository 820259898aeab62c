"""Keep the inverted files in step with the fingerprints: new segments, and merges of old ones."""

import uuid
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from cliptrace.matching.segment import Segment, merge_segments
from cliptrace.protocol import Fingerprint, WordKind
from cliptrace.store.kinds import word_settings_of
from cliptrace.store.segments import write_segment
from cliptrace.store.snapshot import Snapshot
from cliptrace.store.writer import NewSegment, Writer

# A segment is built in memory, so these bound both the memory and the time of any one step.
BATCH_HOURS = 20
MAX_MERGED_BYTES = 400_000_000
SMALL_BYTES = 12_000_000
"""A segment this small is always merged: that costs less than searching one more."""
MAX_POSITIONS = 1 << 31
MAX_DEAD_SHARE = 0.25


def update(writer: Writer, word_kind: WordKind) -> None:
    """Cover every fingerprint with a segment, merge small segments and purge removed postings."""
    for batch in _batches(_purge(writer, word_kind), BATCH_HOURS * 3600 * word_kind.kind.rate):
        writer.sweep_segments()  # each step had mapped those that it replaced
        _cover(writer, word_kind, batch[-1].id)
    writer.sweep_segments()


def _purge(writer: Writer, word_kind: WordKind) -> list[Fingerprint]:
    """Returns the fingerprints that no segment covers."""
    with writer.turn():
        view = Snapshot(writer.catalog, [word_kind.kind], [word_kind])
        live, segments = view.fingerprints(word_kind.kind), view.segments[word_kind]
        named = writer.catalog.query(
            "SELECT file FROM segments WHERE word_kind = ?", word_kind.name
        )
        if outdated := [name for (name,) in named if name not in segments]:
            writer.swap_segments(outdated, None)
        for name, segment in segments.items():
            if _dead_share(segment, live) > MAX_DEAD_SHARE:
                _publish(writer, word_kind, [name], merge_segments([segment], live))
    return view.pending(word_kind)


def _cover(writer: Writer, word_kind: WordKind, last_fingerprint: int) -> None:
    with writer.turn():
        view = Snapshot(writer.catalog, [word_kind.kind], [word_kind])
        if pending := [f for f in view.pending(word_kind) if f.id <= last_fingerprint]:
            _append(writer, word_kind, view, view.invert(word_kind, pending))


def _append(writer: Writer, word_kind: WordKind, view: Snapshot, fresh: Segment) -> None:
    """Absorb older segments while they are not much larger, so that sizes fall geometrically."""
    names, parts = [], [fresh]
    for name, segment in reversed(view.segments[word_kind].items()):
        size = sum(map(_bytes, parts))
        positions = sum(int(part.bounds[-1]) for part in (segment, *parts))
        if (
            _bytes(segment) > max(2 * size, SMALL_BYTES)
            or _bytes(segment) + size > MAX_MERGED_BYTES
            or positions >= MAX_POSITIONS
        ):
            break
        names.append(name)
        parts.insert(0, segment)
    merged = merge_segments(parts, view.fingerprints(word_kind.kind)) if names else fresh
    _publish(writer, word_kind, names, merged)


def _publish(writer: Writer, word_kind: WordKind, old: Sequence[str], new: Segment | None) -> None:
    entry = None
    if new is not None and len(new.fingerprint_ids):
        path = writer.incoming / f"{uuid.uuid4().hex}.{word_kind.name}"
        write_segment(new, path)
        identity = word_kind.name, word_kind.version, word_settings_of(word_kind)
        entry = NewSegment(path, *identity, int(new.fingerprint_ids[-1]))
    writer.swap_segments(old, entry)


def _batches(fingerprints: Sequence[Fingerprint], frames: float) -> Iterator[list[Fingerprint]]:
    batch, total = [], 0
    for stored in fingerprints:
        batch.append(stored)
        total += stored.frames
        if total >= frames:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def _bytes(segment: Segment) -> int:
    return segment.postings.nbytes + segment.payload.nbytes + 4096


def _dead_share(segment: Segment, live: Collection[int]) -> float:
    dead = [i not in live for i in segment.fingerprint_ids.tolist()]
    return float(np.average(dead, weights=np.diff(segment.bounds) + 1))
