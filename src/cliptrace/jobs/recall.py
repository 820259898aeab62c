"""Search a reference among the others by its stored fingerprints, since its media may be gone."""

from pathlib import Path

from cliptrace.core.match import Medium, Span
from cliptrace.core.options import Options
from cliptrace.core.records import INCOMPLETE, Recalled, Reference
from cliptrace.jobs.pipeline import Pipeline
from cliptrace.jobs.views import retrying


@retrying
def search(_: str, reference: Reference, folder: Path, options: Options) -> Recalled:
    pipeline = Pipeline(folder, options)
    others = pipeline.index.without(reference.id)
    scanners = [
        (detector.medium, detector.recall(others, stored, reference))
        for detector in pipeline.detectors
        for stored in others.fingerprints(detector.kinds[0]).values()
        if stored.reference == reference.id and detector.recall
    ]
    hits = [hit for _, scanner in scanners for hit in scanner.run()]
    hits = pipeline.copies(hits, [(medium, scanner.activity) for medium, scanner in scanners])
    content: dict[Medium, Span] = {}
    for medium, scanner in scanners:
        if span := scanner.content():
            span = Span(span.start, min(span.end, reference.seconds))
            content[medium] = span.cover(content.get(medium, span))
    matches = tuple(pipeline.matches(reference.path, hits, content))
    capped = any(scanner.capped for _, scanner in scanners)
    return Recalled(reference, content, matches, INCOMPLETE * capped)
