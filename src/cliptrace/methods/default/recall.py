"""What a stored track holds, as its fingerprints tell: the media may be gone."""

from collections.abc import Callable

from cliptrace.core.arrays import Bools, stretches
from cliptrace.core.intervals import Union
from cliptrace.core.match import Span
from cliptrace.protocol import Fingerprint, IndexReader, Kind

STEP_S = 600
"""So much is read at once."""


def active_spans(first: int, active: Bools, rate: float) -> list[Span]:
    """The seconds of the active frames, of which the first is frame `first`."""
    return [Span((first + a) / rate, (first + b) / rate) for a, b in stretches(active)]


def activity(
    kind: Kind,
    is_active: Callable[[IndexReader, int, int, int], Bools],
    index: IndexReader,
    reference: int,
    span: Span,
) -> Union:
    """The seconds of a span in which any track of a reference is neither black nor silent."""
    found, step, stop = Union(), round(STEP_S * kind.rate), round(span.end * kind.rate)
    for stored in tracks(index, kind, reference):
        for start in range(max(0, round(span.start * kind.rate)), stop, step):
            active = is_active(index, stored.id, start, min(stop, start + step))
            found.update(active_spans(start, active, kind.rate))
    return found


def tracks(index: IndexReader, kind: Kind, reference: int) -> list[Fingerprint]:
    return [stored for stored in index.fingerprints(kind).values() if stored.reference == reference]
