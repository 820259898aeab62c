"""One reference against all the others, as a worker process does it."""

from pathlib import Path

from cliptrace.duplicates.groups import Searched
from cliptrace.jobs.search import name_hits, usable_detectors
from cliptrace.jobs.views import snapshot
from cliptrace.match import Medium, Span
from cliptrace.methods.default import METHOD, stored
from cliptrace.methods.default.picture_prints import KEYPOINTS, STILL_TICKS
from cliptrace.methods.default.sound_prints import PEAKS
from cliptrace.options import Options
from cliptrace.protocol import Library
from cliptrace.store.catalog import Reference

MIN_CONTENT_ROWS = 100


def search(_: str, reference: Reference, folder: Path, options: Options) -> Searched:
    library = snapshot(folder, METHOD.kinds, METHOD.lexicons)
    usable_detectors(library, options)
    aspect = reference.width / reference.height if reference.height else 1.0
    hits = METHOD.fuse(stored.search(library, reference.id, aspect), library, options)
    threshold = METHOD.threshold(library, options)
    sure = [hit for hit in hits if hit.score >= threshold]
    content = _content(library, reference)
    matches = name_hits(reference.path, sure, library.catalog, threshold, content)
    return Searched(reference, content, tuple(matches))


def _content(library: Library, reference: Reference) -> dict[Medium, Span]:
    """Per medium that is not just black or silent, the part from first to last sign of life."""
    content: dict[Medium, Span] = {}
    for kind, trail in (PEAKS, 0), (KEYPOINTS, STILL_TICKS):
        for own in stored.prints_of(library, kind, reference.id):
            step = round(600 * kind.rate)
            parts = (library.rows(kind, own.id, t, t + step) for t in range(0, own.ticks, step))
            rows = next((part for part in parts if len(part) >= MIN_CONTENT_ROWS), None)
            if rows is not None:
                end_s = min(reference.seconds, (own.ticks + trail) / kind.rate)
                span = Span(int(rows["tick"][0]) / kind.rate, end_s)
                content[kind.medium] = span.cover(content.get(kind.medium, span))
    return content
