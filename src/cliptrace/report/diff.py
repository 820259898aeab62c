"""The report of `diff`: both timelines joined, and each difference side by side."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import Element

import numpy as np

from cliptrace.comparison import Change, Comparison, Region
from cliptrace.comparison.wording import HEADERS, SIDES, cells, moment, verdict
from cliptrace.core.match import Medium, Span
from cliptrace.files.formats import MEDIA_WORDS, size_text
from cliptrace.report.exhibits import Wish
from cliptrace.report.figures import axis, short_names
from cliptrace.report.gallery import SPECTROGRAM_S, Gallery, Source
from cliptrace.report.markup import Content, facts, tag
from cliptrace.report.outline import overlay
from cliptrace.report.sheet import Section, write_sheet
from cliptrace.workers.pool import OnProgress, Pool

MAX_CARDS = 60
"""Only the longest differences are shown side by side. The table lists them all."""
CONTEXT_S = 1.0
"""A spectrogram shows so much before and after a difference."""
TIMELINE_SHARE = 0.002
"""No stretch is drawn narrower, so that a single frame shows."""
MARGIN = 0.02
"""Around a marked region, as a share of the picture."""
_KINDS = "same", "altered", "moved", "replaced", "removed", "added"


def write_diff_report(
    file: IO[str],
    found: Comparison,
    *,
    pool: Pool | None = None,
    progress: OnProgress | None = None,
) -> None:
    """Write one HTML page, to a file opened as UTF-8. Both files are read again for pictures."""
    report = _Report(found)
    with ExitStack() as stack:
        report.gallery.gather(pool or stack.enter_context(closing(Pool(1))), progress)
    write_sheet(
        file,
        "Differences",
        " and ".join(report.names),
        tag("section", tag("p.lead", verdict(found)), report.files()),
        Section("Timelines").element(report.timelines()),
        Section("Stretch by stretch", ("", *HEADERS), list(report.rows())).element(),
        report.cards(),
    )


class _Report:
    def __init__(self, found: Comparison) -> None:
        self._found = found
        self._sources = [Source(figures.path, None) for figures in found.figures]
        names = short_names(source.path for source in self._sources)
        self.names = [names[source.path] for source in self._sources]
        self.gallery = Gallery(Path(), names)
        self._numbered = list(enumerate(found.changes, 1))
        # If nothing differs, one stretch still shows the quality of both.
        different = [each for each in self._numbered if each[1].kind != "same"]
        longest = sorted(different or self._numbered, key=lambda each: -_seconds(each[1]))
        self._cards = dict(sorted(longest[: MAX_CARDS if different else 1]))
        self._cut = len(different) > MAX_CARDS
        for side, source in enumerate(self._sources):
            wishes = (two[side] for change in self._cards.values() for two in self._wishes(change))
            self.gallery.want(source, filter(None, wishes))

    def files(self) -> Element:
        return tag("div.card.versus", tag("div.pair", map(self._file, (0, 1))))

    def timelines(self) -> Iterator[Element]:
        """One for both media if they were cut alike, or else one for each."""
        kinds = {change.kind for change in self._found.changes}
        yield tag("p.chips", (_badge(kind) for kind in _KINDS if kind in kinds))
        media = {change.media for change in self._found.changes}
        if len(media) == 1:
            yield self._timeline(MEDIA_WORDS[media.pop()], self._numbered)
            return
        for medium in "video", "audio":
            if own := [each for each in self._numbered if medium in each[1].media]:
                yield self._timeline(MEDIA_WORDS[medium], own)

    def rows(self) -> Iterator[list[Content]]:
        for number, change in self._numbered:
            link = tag("a", str(number), href=f"#change-{number}")
            label = link if number in self._cards else str(number)
            yield [label, _badge(change.kind), *cells(change)[1:]]

    def cards(self) -> Element:
        note = f"Only the {MAX_CARDS} longest differences are shown." * self._cut
        return Section("Side by side", note=note).element(map(self._card, self._cards))

    def _file(self, side: int) -> Element:
        figures, exhibits = self._found.figures[side], self.gallery.exhibits[self._sources[side]]
        listed: dict[str, Content] = {
            "Size": size_text(figures.size),
            "Length": moment(figures.seconds),
            "Picture": figures.picture or "none",
            "Sound": figures.sound or "none",
            "Also": ", ".join(figures.tracks),
            "Damage": "; ".join((*figures.damage, *filter(None, [exhibits.problem]))),
            "Only here": "; ".join((self._found.only_a, self._found.only_b)[side]) or "nothing",
            "SHA-256": exhibits.sha256 and [tag("code", exhibits.sha256)],
        }
        title = tag("h3", tag("span.verdict", SIDES[side]), " ", self.names[side])
        return tag("div.side", title, facts(listed))

    def _timeline(self, title: str, numbered: Sequence[tuple[int, Change]]) -> Element:
        """A is above and B below, with a ribbon for each stretch that both have."""
        seconds = max(0.1, *(figures.seconds for figures in self._found.figures))
        shapes = []
        for number, change in sorted(numbered, key=lambda each: each[1].kind != "same"):
            spans = change.a_span, change.b_span
            (a0, a1), (b0, b1) = edges = [
                (
                    span.start / seconds,
                    max(span.end / seconds, span.start / seconds + TIMELINE_SHARE),
                )
                for span in spans
            ]
            bend = (
                f"C{a1:.4f} 60 {b1:.4f} 60 {b1:.4f} 96H{b0:.4f}C{b0:.4f} 60 {a0:.4f} 60 {a0:.4f} 24"
            )
            bars = (
                tag("rect", x=f"{start:.4f}", y=top, width=f"{end - start:.4f}", height=24)
                for (start, end), span, top in zip(edges, spans, (0, 96), strict=True)
                if span.seconds
            )
            ribbon = tag("path", d=f"M{a0:.4f} 24H{a1:.4f}{bend}Z")
            hint = tag("title", f"{number}: " + ", ".join(filter(None, cells(change))))
            link = {"href": f"#change-{number}"} if number in self._cards else {}
            shapes.append(tag(f"a.{change.kind}", hint, ribbon, bars, **link))
        return tag(
            "div.timeline.joined",
            tag("h3", title.capitalize()),
            tag("div.sides", (tag("b", side) for side in SIDES)),
            tag("svg.ribbons", shapes, viewBox="0 0 1 120", preserveAspectRatio="none", role="img"),
            tag("span"),
            axis(seconds),
        )

    def _card(self, number: int) -> Element:
        change = self._cards[number]
        _, in_a, in_b, media, note = cells(change)
        where = tag("span.score", f"{media} \u00b7 A {in_a} \u00b7 B {in_b}")
        title = tag("h3", f"{number} ", _badge(change.kind), " ", where)
        pairs = (
            tag("div.pair", (self._picture(change, side, wish) for side, wish in enumerate(two)))
            for two in self._wishes(change)
        )
        heading = tag("div.summary", tag("div.facts", title, tag("p", note) if note else None))
        return tag("article.card.versus.change", heading, pairs, id=f"change-{number}")

    def _picture(self, change: Change, side: int, wish: Wish | None) -> Element:
        if wish is None:
            return tag("figure", tag("div.absent", f"Not in {SIDES[side]}"))
        span, common = (change.a_span, change.b_span)[side], self._found.common
        if wish.sound:
            left, right = ((time - wish.span.start) / wish.span.seconds for time in span)
            regions = [Region(left, 0, right, 1)] * (change.kind != "same")
        elif change.regions:
            regions = list(map(_padded, change.regions)) if side or not common else []
        else:
            regions = [common[side]] if common and change.kind == "altered" else []
        corners = (
            [(x0, y0), (x1, y0), (x1, y1), (x0, y1)]
            for x0, y0, x1, y1 in np.clip(regions, 0.004, 0.996).tolist()
        )
        return self.gallery.picture(self._sources[side], wish, overlay(corners))

    def _wishes(self, change: Change) -> Iterator[tuple[Wish | None, ...]]:
        """For each medium, the middle of the stretch in A and in B."""
        medium: Medium
        for medium in "video", "audio":
            if medium in change.media:
                spans = zip((change.a_span, change.b_span), self._found.figures, strict=True)
                yield tuple(_wish(span, medium, figures.seconds) for span, figures in spans)


def _wish(span: Span, medium: Medium, seconds: float) -> Wish | None:
    if not span.seconds:
        return None
    middle = sum(span) / 2
    half = min(SPECTROGRAM_S / 2, span.seconds / 2 + CONTEXT_S) if medium == "audio" else 0.0
    return Wish(Span(max(0.0, middle - half), min(seconds, middle + half)), medium == "audio")


def _padded(region: Region) -> Region:
    left, top, right, bottom = region
    return Region(left - MARGIN, top - MARGIN, right + MARGIN, bottom + MARGIN)


def _seconds(change: Change) -> float:
    return max(change.a_span.seconds, change.b_span.seconds)


def _badge(kind: str) -> Element:
    return tag(f"span.verdict.kind.{kind}", kind)
