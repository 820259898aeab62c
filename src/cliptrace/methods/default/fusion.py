"""Join the hits of different tracks and media that describe one copy."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from cliptrace.core.intervals import Union
from cliptrace.core.joining import join
from cliptrace.core.match import Hit, Span
from cliptrace.methods.default.settings import FUSION


def fuse(hits: Iterable[Hit], *, chance: float, sure: float) -> list[Hit]:
    """One hit per alignment.

    A second medium adds what it scores above `chance`. It widens the span only if it scores
    `sure` by itself. One that matches in just a small part of a long copy stays a separate hit.
    """
    by_reference: dict[int, list[list[Hit]]] = defaultdict(list)
    for hit in sorted(hits, key=lambda hit: -hit.score):
        groups = by_reference[hit.reference]
        for group in groups:
            if joined := _joined(group, hit):
                group[:] = joined
                break
        else:
            groups.append([hit])
    return [
        fused
        for groups in by_reference.values()
        for group in groups
        for fused in _combined(group, chance, sure)
    ]


def _joined(group: list[Hit], hit: Hit) -> list[Hit]:
    """The group with this hit, all on one line, or nothing if it does not belong."""
    for other in group:
        shorter = min(hit.query_span.seconds, other.query_span.seconds)
        if hit.query_span.overlap(other.query_span) < shorter * FUSION.overlap_share:
            continue
        starts, ends = zip(hit.query_span, other.query_span, strict=True)
        middle = (max(starts) + min(ends)) / 2
        apart = other.alignment.apart(hit.alignment, middle)
        if abs(apart) < FUSION.sync_s:
            return [*group, hit]
        if _could_be_at(hit, apart):
            return [*group, _moved(hit, apart)]
        if all(_could_be_at(member, -apart) for member in group):
            return [*(_moved(member, -apart) for member in group), hit]
    return []


def _could_be_at(hit: Hit, shift: float) -> bool:
    still = hit.edits.speed is None and hit.reference_span.start + shift > -FUSION.sync_s
    return still or any(
        abs(alternative - shift) < FUSION.sync_s for alternative in hit.alternatives
    )


def _moved(hit: Hit, shift: float) -> Hit:
    start, end = hit.reference_span
    return replace(hit, reference_span=Span(max(0.0, start + shift), end + shift), alternatives=())


def _combined(group: list[Hit], chance: float, sure: float) -> list[Hit]:
    sounds, pictures = ([hit for hit in group if hit.media == m] for m in ("audio", "video"))
    whole = join(group[0], *(hit for hit in group[1:] if hit.score >= sure))
    if not sounds or not pictures:
        return [whole]
    covered = min(_seconds(sounds), _seconds(pictures))
    if covered < min(whole.query_span.seconds / 2, whole.query_span.seconds - FUSION.partial_s):
        long, short = (sounds, pictures) if _seconds(sounds) > covered else (pictures, sounds)
        return [*_combined(long, chance, sure), *short]
    sound, picture = sounds[0], pictures[0]
    if sound.score >= sure:  # sound fixes time and speed far more exactly
        start, end = map(sound.alignment.to_reference, whole.query_span)
        whole = replace(whole, reference_span=Span(max(0.0, start), end))
    return [
        replace(
            whole,
            score=whole.score + max(0.0, min(sound.score, picture.score) - chance),
            media="audio+video",
            edits=replace(picture.edits, speed=sound.edits.speed, pitch=sound.edits.pitch),
            evidence=tuple(evidence for hit in group for evidence in hit.evidence),
        )
    ]


def _seconds(hits: list[Hit]) -> float:
    return Union(hit.query_span for hit in hits).seconds
