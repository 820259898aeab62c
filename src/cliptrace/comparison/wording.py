"""A comparison in words, for the terminal and the report alike."""

from collections import Counter

from cliptrace.comparison.results import Change, Comparison
from cliptrace.core.match import Span
from cliptrace.files.formats import MEDIA_WORDS, counted

SIDES = "A", "B"
HEADERS = "Kind", "In A", "In B", "Media", "Note"


def moment(seconds: float) -> str:
    """1:02.040, which tells any two frames apart."""
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    lead = f"{minutes // 60}:{minutes % 60:02d}" if minutes >= 60 else str(minutes)
    return f"{lead}:{milliseconds / 1000:06.3f}"


def stretch(span: Span) -> str:
    return "\u2013".join(map(moment, span)) if span.seconds else f"at {moment(span.start)}"


def cells(change: Change) -> tuple[str, ...]:
    """A row of a table with `HEADERS`."""
    spans = stretch(change.a_span), stretch(change.b_span)
    return change.kind, *spans, MEDIA_WORDS[change.media], change.note


def verdict(found: Comparison) -> str:
    kinds = Counter(change.kind for change in found.changes if change.kind != "same")
    content = "The content is the same."
    if kinds:
        listed = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        content = f"{counted(kinds.total(), 'difference')}: {listed}."
    if found.only_a and found.only_b:
        return f"{content} Neither file can stand in for the other."
    if found.only_a or found.only_b:
        whole, part = SIDES if found.only_a else SIDES[::-1]
        return f"{content} {whole} holds all of {part}, at no worse quality."
    return f"{content} Either file can stand in for the other."
