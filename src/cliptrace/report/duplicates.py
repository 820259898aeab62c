"""The report of `duplicates`: what to keep, what may go, and the evidence for each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import IO, NamedTuple
from xml.etree.ElementTree import Element

from cliptrace.core.intervals import Union
from cliptrace.core.match import Match, Span
from cliptrace.core.records import INCOMPLETE, Outcome
from cliptrace.duplicates import Common, Duplicates, Group, Pair
from cliptrace.duplicates.results import UNSETTLED
from cliptrace.files.formats import MEDIA_WORDS, clock, counted, size_text
from cliptrace.files.inputs import PathLike, absolute
from cliptrace.files.roots import common_folder, within
from cliptrace.index import Index, Progress
from cliptrace.report.figures import between
from cliptrace.report.gallery import Gallery, Source, Sources
from cliptrace.report.markup import Content, facts, table, tag
from cliptrace.report.sheet import Section, write_sheet
from cliptrace.workers.pool import Pool

MAX_CARDS = 200
"""Only this many pairs are shown side by side, at about 100 kB each. The tables list them all."""
FOLDED_FROM = 20
"""A list of so many files starts folded."""
_ROLES = {
    "identical": "the same bytes",
    "duplicate": "the same sound and picture, and no better",
    "excerpt": "a part of it, and no better",
}


class _Card(NamedTuple):
    pair: Pair
    left: str
    right: str
    spare: bool
    """Whether the right one is spare beside the left."""


def write_duplicates_report(
    file: IO[str],
    found: Duplicates,
    index: Index,
    *,
    read: Iterable[Outcome] = (),
    root: PathLike | None = None,
    settings: Mapping[str, object] | None = None,
    pool: Pool | None = None,
    progress: Progress | None = None,
) -> None:
    """Write one HTML page, to a file opened as UTF-8.

    `read` are the outcomes of adding the files: with them, the page lists those that failed.
    Files are named by their path within `root`, by default the folder that all references share.
    """
    references, read = index.references(), list(read)
    paths = [path for reference in references for path in reference.paths]
    top = common_folder([*paths, *(o.path for o in read)]) if root is None else absolute(root)
    report = _Report(found, index, top)
    with ExitStack() as stack:
        report.gallery.gather(pool or stack.enter_context(closing(Pool())), progress)
    unread = [(o.path, o.reason) for o in read if o.status in ("failed", "skipped")]
    unread += [(path, note) for r in references for path in r.paths for note in r.damage]
    unread += [(path, INCOMPLETE) for path in found.incomplete]
    unread += [(path, UNSETTLED) for path in found.unsettled]
    causes = [(within(top, absolute(path)), cause) for path, cause in unread]
    chosen = [("folder", top), *((k, str(v)) for k, v in (settings or {}).items())]
    write_sheet(
        file,
        "Duplicates",
        counted(len(paths), "file") + " read",
        report.advice(),
        report.staying(),
        report.common(),
        _listing("Not read, or only in part", ("File", "Cause"), causes),
        report.cards(),
        report.hashes(),
        Section("Settings", (), chosen).element(),
    )


def _listing(
    title: str, headers: Sequence[str], rows: Sequence[Sequence[Content]], note: str = ""
) -> Element | None:
    return Section(title, headers, rows, note).element() if rows else None


def _bullets(phrases: Sequence[str]) -> Element:
    return tag("ul.own", (tag("li", phrase) for phrase in phrases))


class _Report:
    def __init__(self, found: Duplicates, index: Index, root: str) -> None:
        self._found = found
        self._names = {path: within(root, path) for path in found.files}
        self.gallery = Gallery(index.path, self._names, frames=1)
        contents = {frozenset(map(self._hash, (pair.a, pair.b))): pair for pair in found.pairs}
        self._spare = {
            path: _Card(pair, group.keep, path, spare=True)
            for group in found.groups
            for path in group.spare
            for pair in [contents[frozenset(map(self._hash, (group.keep, path)))]]
        }
        self._both = [_Card(pair, pair.a, pair.b, spare=False) for pair in found.staying()]
        cards = [*self._spare.values(), *self._both]
        cards.sort(key=lambda card: card.pair.relation == "identical")
        self._cards, self._cut = cards[:MAX_CARDS], len(cards) > MAX_CARDS
        self._anchors = {(c.left, c.right): f"pair-{n}" for n, c in enumerate(self._cards, 1)}
        for card in self._cards:
            match, sources, _ = self._shown(card)
            self.gallery.illustrate(match, sources)

    def advice(self) -> Element:
        groups = self._found.groups
        rows = [row for group in groups for row in self._group_rows(group)]
        listed = table(("", "File", "Why", "Size"), rows) if rows else None
        lead = tag("p.lead", self._found.summary())
        return tag("section.advice", tag("h2", "What to keep, and what may go"), lead, listed)

    def staying(self) -> Iterator[Element | None]:
        def rows(*, undecided: bool) -> list[list[Content]]:
            return [
                [
                    (tag("div", self._link(card, path)) for path in (card.left, card.right)),
                    card.pair.shares(),
                    card.pair.obstacle or self._differences(card.pair),
                ]
                for card in self._both
                if bool(card.pair.obstacle) == undecided
            ]

        note = "These share material, but neither can stand in for the other."
        yield _listing("Keep both", ("Files", "Shared", "Differences"), rows(undecided=False), note)
        note = "Their fingerprints match, but that is no ground to let either go."
        yield _listing("Not compared", ("Files", "Shared", "Cause"), rows(undecided=True), note)

    def common(self) -> Element | None:
        if not self._found.common:
            return None
        note = "Sharing this makes none of these files spare, so keep them all."
        section = Section("Material that many files share", note=note)
        return section.element(map(self._material, self._found.common))

    def cards(self) -> Element | None:
        note = f"Only the first {MAX_CARDS} pairs are shown." * self._cut
        section = Section("Side by side", note=note)
        return section.element(map(self._card, self._cards)) if self._cards else None

    def hashes(self) -> Element | None:
        rows = [(name, tag("code", self._hash(path))) for path, name in self._names.items()]
        listed = tag("details", tag("summary", "SHA-256 of each file"), table((), sorted(rows)))
        return tag("section", listed) if rows else None

    def _group_rows(self, group: Group) -> Iterator[list[Content]]:
        yield [tag("span.verdict.keep", "keep"), self._names[group.keep], group.why, ""]
        for path in group.spare:
            card = self._spare[path]
            size = size_text(self._found.files[path].reference.size)
            role = _ROLES[card.pair.relation]
            yield [tag("span.verdict.spare", "may go"), self._link(card, path), role, size]

    def _link(self, card: _Card, path: str) -> Content:
        anchor = self._anchors.get((card.left, card.right))
        return tag("a", self._names[path], href=f"#{anchor}") if anchor else self._names[path]

    def _differences(self, pair: Pair) -> Iterator[Element]:
        for path, own in (pair.a, pair.only_a), (pair.b, pair.only_b):
            if own:
                yield tag("div", "Only ", tag("b", self._names[path]), " has:", _bullets(own))

    def _material(self, common: Common) -> Element:
        count = len(common.paths)
        longest = max(common.occurrences, key=lambda each: each.span.seconds)
        what = f"{clock(longest.span.seconds)} of {MEDIA_WORDS[longest.media]} in {count} files"
        rows = [
            (self._names[o.path], between(o.span), MEDIA_WORDS[o.media]) for o in common.occurrences
        ]
        listed = table(("File", "At", "Shared"), rows)
        unfolded = {"open": ""} if count < FOLDED_FROM else {}
        return tag("details.card", tag("summary", what), listed, **unfolded)

    def _shown(self, card: _Card) -> tuple[Match, Sources, bool]:
        """A pair's longest match, its files, and whether its query is the right one."""
        match = max(card.pair.matches, key=lambda m: m.query_span.seconds * len(m.media))
        swapped = self._hash(match.query) != self._hash(card.left)
        left, right = (Source(path, self._hash(path)) for path in (card.left, card.right))
        return match, (right, left) if swapped else (left, right), swapped

    def _card(self, card: _Card) -> Element:
        pair, (match, sources, swapped) = card.pair, self._shown(card)
        spans = [m.query_span for m in pair.matches], [m.reference_span for m in pair.matches]
        only = {self._hash(pair.a): pair.only_a, self._hash(pair.b): pair.only_b}
        sides = []
        for path, shared in zip((card.left, card.right), spans[:: 1 - 2 * swapped], strict=True):
            verdict = tag("span.verdict.keep", "keep" if card.spare else "keep both")
            if pair.obstacle:
                verdict = tag("span.verdict", "not compared")
            elif card.spare and path == card.right:
                verdict = tag("span.verdict.spare", "may go")
            sides.append(self._side(path, verdict, shared, only[self._hash(path)]))
        pictures = self.gallery.pictures(match, sources, swapped=swapped, outlined=False)
        anchor = self._anchors[card.left, card.right]
        return tag("article.card.versus", tag("div.pair", sides), pictures, id=anchor)

    def _side(
        self, path: str, verdict: Element, shared: Iterable[Span], only: Sequence[str]
    ) -> Element:
        file = self._found.files[path]
        reference, figures = file.reference, file.figures
        size = f"{reference.width}x{reference.height}" * bool(reference.width)
        listed: dict[str, Content] = {
            "Size": f"{size_text(reference.size)}, {reference.bit_rate / 1000:,.0f} kbit/s",
            "Length": clock(reference.seconds),
            "Picture": (figures.picture if figures else size) or "none",
            "Sound": (figures.sound if figures else "yes" * ("audio" in reference.media)) or "none",
            "Also": ", ".join(figures.tracks) if figures else "",
            "Damage": "; ".join(reference.damage),
            "Only here": _bullets(only) if only else "",
        }
        seconds = reference.seconds or 1.0
        bars = (
            tag("rect", x=f"{s.start / seconds:.3%}", width=f"{s.seconds / seconds:.3%}", height=10)
            for s in Union(shared)
        )
        return tag(
            "div.side",
            tag("h3", verdict, " ", self._names[path]),
            tag("svg.shared", tag("title", "The part of this file that both share"), bars),
            facts(listed),
        )

    def _hash(self, path: str) -> str:
        return self._found.files[path].reference.sha256
