"""Keep the inverted files in step with the fingerprints: new segments, and merges of old ones."""

import uuid
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from cliptrace.matching.segment import Segment, merge_segments
from cliptrace.protocol import Lexicon, Print
from cliptrace.store.segments import write_segment
from cliptrace.store.snapshot import Snapshot
from cliptrace.store.writer import Writer

# A segment is built in memory, so these bound both the memory and the time of any one step.
BATCH_HOURS = 20
MAX_MERGED_BYTES = 400_000_000
SMALL_BYTES = 12_000_000
"""A segment this small is always merged: that costs less than searching one more."""
MAX_POSITIONS = 1 << 31
MAX_DEAD_SHARE = 0.25


def update(writer: Writer, lexicon: Lexicon) -> None:
    """Cover every fingerprint with a segment, merge small segments and purge removed postings."""
    for batch in _batches(_purge(writer, lexicon), BATCH_HOURS * 3600 * lexicon.kind.rate):
        writer.sweep_segments()  # each step had mapped those that it replaced
        _cover(writer, lexicon, batch[-1].id)
    writer.sweep_segments()


def _purge(writer: Writer, lexicon: Lexicon) -> list[Print]:
    """Returns the fingerprints that no segment covers."""
    with writer.turn():
        sql = "SELECT file FROM segments WHERE lexicon = ? AND version != ?"
        if outdated := [f for (f,) in writer.catalog.query(sql, lexicon.name, lexicon.version)]:
            _publish(writer, lexicon, outdated, None)
        view = Snapshot(writer.catalog, [lexicon.kind], [lexicon])
        live = view.prints(lexicon.kind)
        segments = view.segments[lexicon]
        for name, segment in segments.items():
            if _dead_share(segment, live) > MAX_DEAD_SHARE:
                _publish(writer, lexicon, [name], merge_segments([segment], live))
    return view.pending(lexicon)


def _cover(writer: Writer, lexicon: Lexicon, last_print: int) -> None:
    with writer.turn():
        view = Snapshot(writer.catalog, [lexicon.kind], [lexicon])
        if pending := [p for p in view.pending(lexicon) if p.id <= last_print]:
            _append(writer, lexicon, view, view.invert(lexicon, pending))


def _append(writer: Writer, lexicon: Lexicon, view: Snapshot, fresh: Segment) -> None:
    """Absorb older segments while they are not much larger, so that sizes fall geometrically."""
    names, parts = [], [fresh]
    for name, segment in reversed(view.segments[lexicon].items()):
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
    merged = merge_segments(parts, view.prints(lexicon.kind)) if names else fresh
    _publish(writer, lexicon, names, merged)


def _publish(writer: Writer, lexicon: Lexicon, old: Sequence[str], new: Segment | None) -> None:
    path, last_print = None, 0
    if new is not None and len(new.print_ids):
        path, last_print = writer.incoming / f"{uuid.uuid4().hex}.{lexicon.name}", new.print_ids[-1]
        write_segment(new, path)
    writer.swap_segments(old, path, lexicon.name, lexicon.version, int(last_print))


def _batches(prints: Sequence[Print], ticks: float) -> Iterator[list[Print]]:
    batch, total = [], 0
    for stored in prints:
        batch.append(stored)
        total += stored.ticks
        if total >= ticks:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def _bytes(segment: Segment) -> int:
    return segment.postings.nbytes + segment.payload.nbytes + 4096


def _dead_share(segment: Segment, live: Collection[int]) -> float:
    dead = [i not in live for i in segment.print_ids.tolist()]
    return float(np.average(dead, weights=np.diff(segment.bounds) + 1))
