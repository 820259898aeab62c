"""From the pieces that two tracks share to the rows of a diff."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from cliptrace.comparison.findings import Assets, Findings, Mark, Piece
from cliptrace.comparison.results import Change, Kind, Region
from cliptrace.core.intervals import Union
from cliptrace.core.match import Medium, Span
from cliptrace.files.formats import clock

NOUNS = {"audio": "sound", "video": "picture"}
BLANKS = {"audio": "silence", "video": "black"}
TOGETHER_S = 0.075
"""A cut in the sound and one in the picture that are this close are one cut."""
MIN_MARK_S = 0.3
"""Alterations that start or end closer together do so in one row."""
STUTTER_S = 0.09
"""Converters drop or repeat a frame or two to keep time. That is no edit."""
MAX_REGIONS = 3
"""More are told of as one."""
REPEAT = "repeats A"


def changes_of(findings: Findings, medium: Medium) -> list[Change]:
    """The rows of one medium, in no order."""
    pieces = _joined(findings)
    chain = _chain(pieces)
    others = sorted(set(pieces) - set(chain), key=lambda piece: -piece.b.seconds)
    # Black and silence are like any other, and are no sign that something moved.
    others = [p for p in others if not _is_blank(findings, 1, p.b)]
    used_a, used_b = Union(), Union()
    changes: list[Change] = []
    for piece in [*chain, *others]:
        kind: Kind = "moved" if piece in others else "same"
        for part, fresh in _claim(piece, used_a, used_b, findings.slack_s):
            if fresh:
                changes += _marked(kind, part, findings.marks, medium)
            else:
                note = f"{REPEAT} from {clock(part.a.start)}"
                before = max((p.a.end for p in chain if p.b.start < part.b.start), default=0.0)
                note = BLANKS[medium] if _is_blank(findings, 1, part.b) else note
                changes.append(Change("added", Span(before, before), part.b, medium, note))
    start, end = Piece(Span(0, 0), Span(0, 0)), Piece(*(Span(s, s) for s in findings.seconds))
    for before_, after in pairwise([start, *chain, end]):
        least_s = findings.edge_s if before_ is start or after is end else findings.slack_s
        between = Span(before_.a.end, after.a.start), Span(before_.b.end, after.b.start)
        gone, new = (
            [gap for gap in used.gaps(span) if gap.seconds > least_s] if span.seconds > 0 else []
            for used, span in zip((used_a, used_b), between, strict=True)
        )
        changes += _unshared(findings, medium, gone, new, between)
    return changes


def assets_of(changes: Sequence[Change], findings: Findings, medium: Medium) -> Assets:
    """The seconds that only one file has, and whether either is an edit in its own right."""
    assets, seconds = Assets(), [0.0, 0.0]
    shared = [c for c in changes if c.kind in ("same", "moved", "altered")]
    for change in changes:
        edit = max(change.a_span.seconds, change.b_span.seconds) > STUTTER_S
        if change.kind == "moved" or change.note.startswith(("moved", REPEAT)):
            if edit:
                assets.both("its own cut")
        elif change.kind in ("removed", "added", "replaced"):
            for side, span in enumerate((change.a_span, change.b_span)):
                if not _is_blank(findings, side, span):
                    seconds[side] += span.seconds
            inner = any(c.b_span.start < change.b_span.start for c in shared) and any(
                c.b_span.end > change.b_span.end for c in shared
            )
            if edit and inner and change.kind != "replaced":
                assets[change.kind == "removed"].append("its own cut")
    for side, total in enumerate(seconds):
        if total:
            assets[side].insert(0, f"{total:.{1 if total >= 0.1 else 2}f} s of {NOUNS[medium]}")
    return assets


def fuse(sound: Sequence[Change], picture: Sequence[Change]) -> list[Change]:
    """Make one row, with the picture's times, where both media say the same."""
    changes, heard = [], list(sound)
    for seen in picture:
        rest = [seen]
        for other in [c for c in heard if c.kind == seen.kind]:
            if other.b_span.overlap(seen.b_span) < -TOGETHER_S or not rest:
                continue
            if seen.kind not in ("same", "moved"):
                if _together(seen, other):
                    notes = "; ".join(filter(None, (seen.note, other.note)))
                    rest = []
                    changes.append(replace(seen, media="audio+video", note=notes))
                    heard.remove(other)
            elif both := _overlap(seen, other):
                changes.append(replace(_part(seen, both), media="audio+video"))
                rest = [part for change in rest for part in _without(change, both)]
                heard.remove(other)
                heard += _without(other, both)
        changes += rest
    return sorted(
        [*changes, *heard], key=lambda c: (round(c.b_span.start, 3), c.b_span.end, c.a_span)
    )


def _joined(findings: Findings) -> list[Piece]:
    """Pieces that follow on in both files are one. None overlaps the one before in B."""
    pieces: list[Piece] = []
    for piece in findings.pieces:
        if pieces:
            last = pieces[-1]
            gaps = piece.a.start - last.a.end, piece.b.start - last.b.end
            if max(map(abs, gaps)) <= findings.slack_s and piece.a.end > last.a.start:
                piece = Piece(last.a.cover(piece.a), pieces.pop().b.cover(piece.b))
            elif piece.b.end <= last.b.end:
                continue
            elif gaps[1] < 0:
                piece = piece.part(Span(last.b.end, piece.b.end))
        pieces.append(piece)
    return pieces


def _chain(pieces: Sequence[Piece]) -> list[Piece]:
    """The pieces that keep most seconds in A's order."""
    totals: list[float] = []
    links: list[int] = []
    for piece in pieces:
        choices = [(piece.a.seconds, -1)]
        for place, (other, total) in enumerate(zip(pieces, totals, strict=False)):
            if other.a.start <= piece.a.start and other.a.end < piece.a.end:
                choices.append((total + piece.a.end - max(piece.a.start, other.a.end), place))
        total, link = max(choices)
        totals.append(total)
        links.append(link)
    chain, place = [], max(range(len(pieces)), key=totals.__getitem__, default=-1)
    while place >= 0:
        chain.append(pieces[place])
        place = links[place]
    return chain[::-1]


def _claim(piece: Piece, used_a: Union, used_b: Union, slack_s: float) -> list[tuple[Piece, bool]]:
    """A piece in parts, and whether each is the first to show its part of A."""
    taken = Union(span for span in used_a.within(piece.a) if span.seconds > slack_s)
    parts = [(span, False) for span in taken]
    parts += [(span, True) for span in taken.gaps(piece.a) if span.seconds > slack_s or not parts]
    used_a.add(piece.a)
    used_b.add(piece.b)
    return [(piece.swapped.part(span).swapped, fresh) for span, fresh in parts]


def _marked(kind: Kind, piece: Piece, marks: Sequence[Mark], medium: Medium) -> Iterator[Change]:
    own = [mark for mark in marks if mark.span.overlap(piece.b) > 1e-6]
    edges = [piece.b.start]
    for time in sorted(time for mark in own for time in mark.span):
        brief = any(time in m.span and m.span.seconds < 2 * MIN_MARK_S for m in own)
        least_s = 1e-6 if brief else MIN_MARK_S
        if edges[-1] + least_s < time < piece.b.end - least_s:
            edges.append(time)
    for start, end in pairwise([*edges, piece.b.end]):
        part = piece.part(Span(start, end))
        here = [m for m in own if m.span.overlap(part.b) > min(m.span.seconds, end - start) / 2]
        if not here:
            yield Change(kind, *part, medium)
            continue
        regions = tuple(mark.region for mark in here if mark.region)
        if len(regions) > MAX_REGIONS:
            left, top, right, bottom = zip(*regions, strict=True)
            around = Region(min(left), min(top), max(right), max(bottom))
            whole = Mark(part.b, f"changes in {len(regions)} places", around)
            here = [whole, *(mark for mark in here if not mark.region)]
        notes = ["moved"] * (kind == "moved") + [_worded(mark) for mark in here]
        yield Change("altered", *part, medium, "; ".join(dict.fromkeys(notes)), regions)


def _worded(mark: Mark) -> str:
    if mark.region is None:
        return mark.note
    left, top, right, bottom = Region(*(min(max(100 * edge, 0), 100) for edge in mark.region))
    return f"{mark.note} at x {left:.0f}-{right:.0f}%, y {top:.0f}-{bottom:.0f}%"


def _unshared(
    findings: Findings,
    medium: Medium,
    gone: list[Span],
    new: list[Span],
    between: tuple[Span, Span],
) -> Iterator[Change]:
    def note(side: int, span: Span) -> str:
        return BLANKS[medium] if _is_blank(findings, side, span) else ""

    if len(gone) == len(new) == 1:
        notes = [
            f"{word} {n}" for word, n in (("was", note(0, gone[0])), ("by", note(1, new[0]))) if n
        ]
        yield Change("replaced", gone[0], new[0], medium, ", ".join(notes))
        return
    for span in gone:
        point = (
            between[1].end if span.start > between[0].start + findings.slack_s else between[1].start
        )
        yield Change("removed", span, Span(point, point), medium, note(0, span))
    for span in new:
        point = between[0].start
        yield Change("added", Span(point, point), span, medium, note(1, span))


def _is_blank(findings: Findings, side: int, span: Span) -> bool:
    shown_s = span.seconds - findings.blank[side].overlap(span)
    return shown_s <= min(findings.slack_s, span.seconds / 2)


def _together(one: Change, other: Change) -> bool:
    ends = zip((*one.a_span, *one.b_span), (*other.a_span, *other.b_span), strict=True)
    return all(abs(ours - theirs) <= TOGETHER_S for ours, theirs in ends)


def _overlap(seen: Change, heard: Change) -> Span | None:
    """The part of the picture's row in which the sound's has the same alignment."""
    start, end = max(seen.b_span.start, heard.b_span.start), min(seen.b_span.end, heard.b_span.end)
    ours, theirs = (Piece(c.a_span, c.b_span).to_a((start + end) / 2) for c in (seen, heard))
    if (
        end - start <= min(TOGETHER_S, seen.b_span.seconds / 2)
        or abs(ours - theirs) > 2 * TOGETHER_S
    ):
        return None
    start = seen.b_span.start if start - seen.b_span.start <= TOGETHER_S else start
    return Span(start, seen.b_span.end if seen.b_span.end - end <= TOGETHER_S else end)


def _part(change: Change, span: Span) -> Change:
    return replace(change, a_span=Piece(change.a_span, change.b_span).part(span).a, b_span=span)


def _without(change: Change, span: Span) -> list[Change]:
    rest = Union([span]).gaps(change.b_span)
    return [_part(change, part) for part in rest if part.seconds > TOGETHER_S]
