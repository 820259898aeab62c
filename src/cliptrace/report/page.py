"""Lay out a report. It has no script, and loads nothing from anywhere."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from typing import IO
from xml.etree.ElementTree import Element

from cliptrace.core.match import Match
from cliptrace.core.records import Outcome
from cliptrace.files.formats import clock, counted
from cliptrace.index import Index, Progress
from cliptrace.report.exhibits import Exhibits
from cliptrace.report.figures import Figures, between, short_names
from cliptrace.report.gallery import Gallery, Source
from cliptrace.report.markup import Content, table, tag
from cliptrace.report.sheet import Section, write_sheet
from cliptrace.workers.pool import Pool

MAX_ILLUSTRATED = 200
"""Only this many matches, the strongest, get pictures: up to about 200 kB each."""


def write_report(
    file: IO[str],
    matches: Iterable[Match],
    index: Index,
    *,
    searched: Iterable[Outcome] = (),
    title: str = "Copies found",
    settings: Mapping[str, object] | None = None,
    sections: Iterable[Section] = (),
    pool: Pool | None = None,
    progress: Progress | None = None,
) -> None:
    """Write one HTML page, to a file opened as UTF-8.

    `searched` are the outcomes of a search: with them, the page also lists the files without
    a copy and those that failed. Any other query that is a path in the index counts as that
    reference, and may be offline. Pictures are decoded in `pool`, or in one made for the purpose.
    """
    report = _Report(list(matches), index, list(searched))
    with ExitStack() as stack:
        report.gallery.gather(pool or stack.enter_context(closing(Pool())), progress)
    chosen = [(k, str(v)) for k, v in (settings or {}).items() if v is not None]
    chosen.append(("references in the index", str(len(report.references))))
    write_sheet(
        file,
        title,
        report.headline(),
        map(Section.element, sections),
        report.queries(),
        map(Section.element, report.others()),
        tag("section", tag("h2", "Files"), report.files()),
        Section("Settings", (), chosen).element(),
    )


class _Report:
    def __init__(self, matches: list[Match], index: Index, searched: list[Outcome]) -> None:
        self.references = {reference.sha256: reference for reference in index.references()}
        self._matches = matches
        self._outcomes = {outcome.path: outcome for outcome in searched}
        self._at_path = defaultdict(list)
        for reference in self.references.values():
            for path in reference.paths:
                self._at_path[path].append(reference.sha256)
        paths = (path for match in matches for path in (match.query, match.reference))
        self._names = short_names([*paths, *self._outcomes])
        self._illustrated = set(map(id, sorted(matches, key=lambda m: -m.score)[:MAX_ILLUSTRATED]))
        self.gallery = Gallery(index.path, self._names)
        self._exhibits = self.gallery.exhibits
        for match in matches:
            if id(match) in self._illustrated:
                self.gallery.illustrate(match, self._files(match))
            elif (query := self._files(match)[0]).sha256 is None:
                self.gallery.measure(query)

    def headline(self) -> str:
        sure = [match for match in self._matches if not match.weak]
        found = f"{counted(len(sure), 'copy', 'copies')} in " if sure else "No copies in "
        queries = len({match.query for match in sure})
        total = sum(outcome.status == "searched" for outcome in self._outcomes.values())
        if total > queries:
            return found + (f"{queries} of " if sure else "") + counted(total, "file")
        return found + counted(queries, "file") if sure else "No copies"

    def queries(self) -> Iterator[Element]:
        by_query = defaultdict(list)
        for match in self._matches:
            by_query[self._files(match)[0]].append(match)
        if len(self._matches) > MAX_ILLUSTRATED:
            yield tag("p.muted", f"Only the {MAX_ILLUSTRATED} strongest matches have pictures.")
        first = 1
        for file, matches in by_query.items():
            figures = Figures(matches, self._seconds(file), self._names, first)
            first += len(matches)
            cards = (
                tag("article.card", figures.summary(number, match), self._pictures(match))
                for number, match in figures.numbered
            )
            heading = tag("h2", self._names[file.path]), tag("p.muted", figures.coverage())
            yield tag("section", heading, figures.timeline(), cards)

    def others(self) -> Iterator[Section]:
        outcomes, matched = self._outcomes.values(), {match.query for match in self._matches}
        clean = [o for o in outcomes if o.status == "searched" and o.path not in matched]
        clean = [o for o in clean if not o.incomplete]
        if clean:
            rows = [(self._names[o.path], clock(o.info.seconds) if o.info else "") for o in clean]
            yield Section("No copies found", ("File", "Length"), rows)
        causes = [
            (self._names[o.path], cause)
            for o in outcomes
            for cause in ([o.reason] if o.reason else o.caveats)
        ]
        if causes:
            yield Section("Not searched, or only in part", ("File", "Cause"), causes)

    def files(self) -> Element:
        rows: list[list[Content]] = []
        for file in dict.fromkeys(file for match in self._matches for file in self._files(match)):
            found, reference = self._exhibits.get(file), self.references.get(file.sha256 or "")
            notes = [f"never matches {between(s)}" for s in reference.ignored] if reference else []
            if found and not found.online:
                notes.append(found.problem or "offline or changed since it was indexed")
            sha256 = file.sha256 or (found.sha256 if found else "")
            length = clock(self._seconds(file))
            rows.append([self._names[file.path], length, tag("code", sha256), "; ".join(notes)])
        return table(("File", "Length", "SHA-256", "Notes"), rows) if rows else tag("p", "None.")

    def _files(self, match: Match) -> tuple[Source, Source]:
        held = [] if match.query in self._outcomes else self._at_path.get(match.query, [])
        # A path may have held several contents, and one may be the copy of another.
        likely = [sha256 for sha256 in held if sha256 != match.reference_hash] or held
        query = Source(match.query, likely[-1] if likely else None)
        return query, Source(match.reference, match.reference_hash)

    def _seconds(self, file: Source) -> float:
        if reference := self.references.get(file.sha256 or ""):
            return reference.seconds
        outcome = self._outcomes.get(file.path)
        if outcome and outcome.info:
            return outcome.info.seconds
        return self._exhibits.get(file, Exhibits()).seconds

    def _pictures(self, match: Match) -> Iterator[Element]:
        if id(match) in self._illustrated:
            yield from self.gallery.pictures(match, self._files(match))
