"""What a stored track holds, for when its fingerprints stand in for media that may be gone."""

from cliptrace.core.match import Span
from cliptrace.protocol import Fingerprint, IndexReader, Kind

STEP_S = 600
"""So much is read at once."""


def content(
    index: IndexReader, kind: Kind, stored: Fingerprint, least_rows: int, trail: int = 0
) -> Span | None:
    """From the first sign of life to `trail` frames after the last. None if black or silent."""
    step = round(STEP_S * kind.rate)
    for start in range(0, stored.frames, step):
        if len(rows := index.rows(kind, stored.id, start, start + step)) >= least_rows:
            return Span(int(rows["frame"][0]) / kind.rate, (stored.frames + trail) / kind.rate)
    return None
