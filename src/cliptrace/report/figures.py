"""The timeline and the summary of a match, for reports and the review page alike."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from xml.etree.ElementTree import Element

from cliptrace.core.intervals import Union
from cliptrace.core.match import Match, Span
from cliptrace.files.formats import MEDIA_WORDS, clock, describe
from cliptrace.report.markup import tag

COLOURS = 6
"""The classes c0, c1... of the style sheet."""
_MARKS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)


def short_names(paths: Iterable[str]) -> dict[str, str]:
    """Each path with just enough of its folders to tell it from the others."""
    parts = {path: PurePath(path).parts for path in paths}
    names: dict[str, str] = {}
    for depth in range(1, max(map(len, parts.values()), default=0) + 1):
        sharing: dict[tuple[str, ...], list[str]] = {}
        for path in parts.keys() - names.keys():
            sharing.setdefault(parts[path][-depth:], []).append(path)
        names |= {group[0]: str(PurePath(*end)) for end, group in sharing.items() if len(group) < 2}
    return {path: names.get(path, path) for path in parts}


def between(span: Span) -> str:
    return "\u2013".join(map(clock, span))


def axis(seconds: float) -> Element:
    step = next((s for s in _MARKS_S if seconds / s <= 10), _MARKS_S[-1])
    marks = (
        tag("text", clock(time).removesuffix(".0"), x=f"{time / seconds:.2%}", y=13)
        for time in range(0, int(seconds * 0.96) + 1, step)
    )
    return tag("svg.axis", marks, aria_hidden="true")


class Figures:
    """Draws the matches of one query. They are numbered from `first`; a reference has a colour."""

    def __init__(
        self, matches: Sequence[Match], seconds: float, names: Mapping[str, str], first: int = 1
    ) -> None:
        self.numbered = list(enumerate(matches, first))
        self._seconds = max([seconds, 0.1, *(match.query_span.end for match in matches)])
        self._names = names
        lanes = dict.fromkeys(match.reference_hash for match in matches)
        self._colours = {lane: f"c{place % COLOURS}" for place, lane in enumerate(lanes)}

    def coverage(self) -> str:
        """Such as "2 copies cover 0:11.5 of 0:20.0 (58%)"."""
        spans = sorted(match.query_span for _, match in self.numbered if not match.weak)
        if not spans:
            return f"No copies found in {clock(self._seconds)}"
        covered = Union(spans).seconds
        copies = f"{len(spans)} copies cover" if len(spans) > 1 else "1 copy covers"
        return (
            f"{copies} {clock(covered)} of {clock(self._seconds)} ({covered / self._seconds:.0%})"
        )

    def timeline(self) -> Element:
        """One lane for each reference, across the length of the query."""
        rows = []
        for lane, colour in self._colours.items():
            own = [(n, match) for n, match in self.numbered if match.reference_hash == lane]
            name = self._names[own[0][1].reference]
            rows.append(tag(f"span.lane-name.{colour}", name, title=name))
            rows.append(tag(f"svg.lane.{colour}", (self._bar(*each) for each in own)))
        ruler = axis(self._seconds)
        return tag("div.timeline", rows, tag("span"), ruler, data_seconds=self._seconds)

    def summary(self, number: int, match: Match) -> Element:
        """What came from where, what was done to it, and the evidence over time."""
        notes = describe(replace(match, tags={}))
        score = tag("span.score", f"{MEDIA_WORDS[match.media]} \u00b7 score {match.score:.1f}")
        facts = tag(
            "div.facts",
            tag("h3", tag("span.number", str(number)), self._names[match.reference], " ", score),
            tag(
                "p",
                (tag("b", between(match.query_span)), " came from "),
                tag("b", between(match.reference_span)),
            ),
            tag(
                "p.chips",
                tag("span.chip.edit", notes) if notes else None,
                (tag("span.chip", f"{key}: {value}") for key, value in match.tags.items()),
            ),
        )
        colour = self._colours[match.reference_hash]
        charts = tag("div.evidence", _evidence(match))
        return tag(f"div.summary.{colour}", facts, charts, id=f"match-{number}")

    def _bar(self, number: int, match: Match) -> Element:
        start, width = match.query_span.start, match.query_span.seconds
        x, share = f"{start / self._seconds:.3%}", max(0.004, width / self._seconds)
        title = f"{number}: {between(match.query_span)} from {between(match.reference_span)}"
        label = f"{number} \u00b7 from {between(match.reference_span)}" if share > 0.2 else number
        return tag(
            "a.bar.weak" if match.weak else "a.bar",
            tag("title", title),
            tag("rect", x=x, y=2, width=f"{share:.3%}", height=24, rx=5),
            tag("text", str(label), x=x, y=18, dx=8) if share > 0.03 else None,
            href=f"#match-{number}",
        )


def _evidence(match: Match) -> Iterator[Element]:
    """A chart for each medium, across the match. Support counts upwards, doubt downwards."""
    origin, seconds = match.query_span.start, match.query_span.seconds or 1.0
    for medium in sorted({evidence.medium for evidence in match.evidence}):
        own = [evidence for evidence in match.evidence if evidence.medium == medium]
        top = max(abs(value) for evidence in own for value in evidence.values) or 1.0
        shapes = []
        for evidence in own:
            left = 100 * (evidence.query_span.start - origin) / seconds
            step = 100 * evidence.query_span.seconds / seconds / len(evidence.values)
            steps = "".join(f"V{-max(-8, 22 * v / top):.1f}h{step:.2f}" for v in evidence.values)
            shapes.append(tag("path", d=f"M{left:.2f} 0{steps}V0Z"))
        yield tag("span", MEDIA_WORDS[medium])
        yield tag(
            "svg",
            tag("title", f"Evidence in the {MEDIA_WORDS[medium]} over {between(match.query_span)}"),
            shapes,
            viewBox="0 -23 100 31",
            preserveAspectRatio="none",
            role="img",
        )
