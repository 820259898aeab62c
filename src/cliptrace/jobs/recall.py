"""Search a reference among the others by its stored fingerprints, since its media may be gone."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from cliptrace.core.intervals import Union
from cliptrace.core.match import Medium, Span
from cliptrace.core.options import Options
from cliptrace.core.records import BRIEF_S, INCOMPLETE, Recalled, Reference
from cliptrace.files.inputs import hash_at, stamp_of
from cliptrace.jobs.hiding import hiding
from cliptrace.jobs.pipeline import Pipeline
from cliptrace.jobs.views import catalog_of, retrying


@retrying
def search(
    _: str,
    reference: Reference,
    folder: Path,
    options: Options,
    hidden: Mapping[Medium, bytes] | None = None,
) -> Recalled:
    """Lookups pass over the `hidden` stretches of the other references; see `hiding`."""
    pipeline = Pipeline(folder, options)
    others = hiding(pipeline.index, reference.id, hidden or {})
    tracks = [
        (detector, stored)
        for detector in pipeline.detectors
        for stored in others.fingerprints(detector.kinds[0]).values()
        if stored.reference == reference.id
    ]
    scanners = [(d.medium, d.recall(others, stored, reference)) for d, stored in tracks if d.recall]
    hits = [hit for _, scanner in scanners for hit in scanner.run()]
    hits = pipeline.copies(hits, [(medium, scanner.activity) for medium, scanner in scanners])
    activity: dict[Medium, Union] = {}
    for medium, scanner in scanners:
        if spans := scanner.activity.within(Span(0.0, reference.seconds)):
            activity.setdefault(medium, Union()).update(spans)
    matches = tuple(pipeline.matches(reference.path, hits, activity))
    capped = any(scanner.capped for _, scanner in scanners)
    digest = ""
    if reference.seconds < BRIEF_S:
        rows = b"".join(others.rows(d.kinds[0], stored.id).tobytes() for d, stored in tracks)
        digest = hashlib.sha256(rows).hexdigest()
    return Recalled(reference, activity, matches, INCOMPLETE * capped, digest)


@retrying
def whereabouts(_: str, reference: Reference, folder: Path) -> list[str]:
    """Those of a reference's paths that still hold its content."""
    return list(holding(reference, folder))


def holding(reference: Reference, folder: Path) -> Iterator[str]:
    """The same, one by one. A file is read only if it was touched since it was indexed."""
    for path in reference.paths:
        with suppress(OSError):
            if Path(path).is_file() and (status := Path(path).stat()).st_size == reference.size:
                known = catalog_of(folder).by_stamp(path, stamp := stamp_of(status, path))
                if reference.sha256 == (known.sha256 if known else hash_at(path, stamp)):
                    yield path
