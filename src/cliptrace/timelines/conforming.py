"""From a query's matches to its cut. The search names the masters, and comparison the frames."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from cliptrace.comparison import results as comparison
from cliptrace.comparison.results import Change
from cliptrace.core.alignment import Alignment
from cliptrace.core.errors import MediaError
from cliptrace.core.intervals import Union
from cliptrace.core.match import Match, Medium, Span
from cliptrace.core.records import Reference
from cliptrace.duplicates.finding import WHEREABOUTS
from cliptrace.files.formats import describe
from cliptrace.index import Index
from cliptrace.timelines.cuts import MIN_REST_S, Clip, Cut, Master, lay, standard_rate
from cliptrace.workers.pool import Pool

TIMECODE = "cliptrace.media.timecode:timecode_of"
MEDIA: tuple[Medium, ...] = "video", "audio"
SEAM_S = 0.03
"""Pieces that follow on this closely in both files, which is under a frame, are one clip."""
DRIFT_S = 0.1
"""A clip whose two lengths differ by no more than this plays at its own speed."""


def conform(
    query: str, matches: Sequence[Match], index: Index, pool: Pool, frame_rate: float | None
) -> Cut:
    references = {reference.sha256: reference for reference in index.references()}
    clips = [
        _found(match, references[match.reference_hash], medium)
        for match in matches
        for medium in MEDIA
        if medium in match.media and match.reference_hash in references
    ]
    tracks = _tracks(clips)
    used = _references(track for own in tracks.values() for track in own)
    asked = {key: pool.submit(WHEREABOUTS, r.path, r, index.path) for key, r in used.items()}
    online = {key: paths[0] for key, work in asked.items() if (paths := work.result())}
    shown = _references(own[0] for own in tracks.values() if own)
    compared = {k: pool.submit(comparison.JOB, online[k], query) for k in shown if k in online}
    masters = {key: Master(reference.path) for key, reference in used.items()}
    for key, path in online.items():
        with suppress(MediaError):  # it then counts as offline
            masters[key] = Master(path, *pool.submit(TIMECODE, path).result())
            if key in compared:
                clips = _refined(clips, used[key], compared[key].result().changes)
    rate = standard_rate(frame_rate or pool.submit(TIMECODE, query).result()[0])
    return Cut(query, rate, _tracks([c for c in clips if c.reference.sha256 in used]), masters)


def _tracks(clips: Sequence[Clip]) -> dict[Medium, list[list[Clip]]]:
    return {medium: lay(clip for clip in clips if clip.medium == medium) for medium in MEDIA}


def _references(tracks: Iterable[list[Clip]]) -> dict[str, Reference]:
    return {clip.reference.sha256: clip.reference for track in tracks for clip in track}


def _found(match: Match, reference: Reference, medium: Medium) -> Clip:
    note = describe(replace(match, differs=None, tags={}))
    span, start = match.query_span, match.reference_span.start
    source = Span(start, start + span.seconds * (match.edits.speed or 1))
    return Clip(reference, medium, span, _alignment(span, source), note=note)


def _alignment(span: Span, source: Span) -> Alignment:
    retimed = abs(source.seconds - span.seconds) > DRIFT_S and source.seconds > 0
    return Alignment.through(span, source) if retimed else Alignment(span.start, source.start)


def _refined(clips: Sequence[Clip], reference: Reference, changes: Sequence[Change]) -> list[Clip]:
    """What close comparison does not place, such as an inset or a repeat, keeps its match."""
    refined = [clip for clip in clips if clip.reference.id != reference.id]
    found = [clip for clip in clips if clip.reference.id == reference.id]
    searched = Union(clip.span for clip in found)
    for medium in MEDIA:
        exact = [
            clip
            for clip in _joined(reference, medium, changes)
            # Near silence passes for any quiet sound, altered. That alone is no source.
            if medium == "video" or not clip.note or searched.overlap(clip.span)
        ]
        covered = Union(clip.span for clip in exact)
        refined += exact
        refined += [
            replace(clip, span=rest)
            for clip in found
            if clip.medium == medium
            for rest in covered.gaps(clip.span)
            if rest.seconds >= min(MIN_REST_S, clip.span.seconds)
        ]
    return refined


def _joined(reference: Reference, medium: Medium, changes: Sequence[Change]) -> Iterator[Clip]:
    """A caption that comes and goes makes several changes, but no cut."""
    runs: list[list[Change]] = []
    for change in changes:
        if change.kind in ("same", "moved", "altered") and medium in change.media:
            if runs and _follows(runs[-1][-1], change):
                runs[-1].append(change)
            else:
                runs.append([change])
    for run in runs:
        span, source = run[0].b_span.cover(run[-1].b_span), run[0].a_span.cover(run[-1].a_span)
        words = (part for c in run if c.kind == "altered" for part in c.note.split("; "))
        notes = dict.fromkeys(word for word in words if word != "moved")
        yield Clip(reference, medium, span, _alignment(span, source), True, "; ".join(notes))


def _follows(earlier: Change, later: Change) -> bool:
    steps = later.a_span.start - earlier.a_span.end, later.b_span.start - earlier.b_span.end
    return max(map(abs, steps)) < SEAM_S
