"""Lay out a report. It has no script, and loads nothing from anywhere."""

from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from importlib.resources import files
from typing import IO, NamedTuple
from xml.etree.ElementTree import Element

from cliptrace.core.errors import MediaError
from cliptrace.core.match import Match, Span
from cliptrace.core.records import Outcome
from cliptrace.files.formats import clock, counted
from cliptrace.index import Index, Progress
from cliptrace.report.exhibits import JOB, Exhibits, Wish
from cliptrace.report.figures import Figures, between, short_names
from cliptrace.report.markup import Content, document, table, tag
from cliptrace.report.outline import outline
from cliptrace.workers.pool import Pool

MAX_ILLUSTRATED = 200
"""Only this many matches, the strongest, get pictures: up to about 200 kB each."""
FRAMES = {"audio": 0, "video": 4, "audio+video": 3}
SPECTROGRAM_S = 8.0
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


@dataclass(frozen=True, slots=True)
class Section:
    """A table of plain text, shown before the matches."""

    title: str
    headers: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    note: str = ""


class _File(NamedTuple):
    path: str
    sha256: str | None
    """None for a query that is not a reference."""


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
        report.gather(pool or stack.enter_context(closing(Pool())), progress)
    style = tag("style")
    style.text = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    head = tag("meta", http_equiv="Content-Security-Policy", content=POLICY), style
    made = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC \u00b7 cliptrace {version('cliptrace')}"
    chosen = [(k, str(v)) for k, v in (settings or {}).items() if v is not None]
    chosen.append(("references in the index", str(len(report.references))))
    main = tag(
        "main.report",
        tag("header", tag("h1", title), tag("p.muted", f"{report.headline()} \u00b7 {made}")),
        map(_section, sections),
        report.queries(),
        map(_section, report.others()),
        tag("section", tag("h2", "Files"), report.files()),
        _section(Section("Settings", (), chosen)),
    )
    file.write(document(title, head, main))


class _Report:
    def __init__(self, matches: list[Match], index: Index, searched: list[Outcome]) -> None:
        self.references = {reference.sha256: reference for reference in index.references()}
        self._folder = index.path
        self._matches = matches
        self._outcomes = {outcome.path: outcome for outcome in searched}
        self._at_path = defaultdict(list)
        for reference in self.references.values():
            for path in reference.paths:
                self._at_path[path].append(reference.sha256)
        paths = (path for match in matches for path in (match.query, match.reference))
        self._names = short_names([*paths, *self._outcomes])
        self._illustrated = set(map(id, sorted(matches, key=lambda m: -m.score)[:MAX_ILLUSTRATED]))
        self._exhibits: dict[_File, Exhibits] = {}

    def gather(self, pool: Pool, progress: Progress | None) -> None:
        wishes: dict[_File, list[Wish]] = {}
        for match in self._matches:
            pairs = _wishes(match) if id(match) in self._illustrated else []
            for side, file in enumerate(self._files(match)):
                wishes.setdefault(file, []).extend(pair[side] for pair in pairs)
        work = {
            file: pool.submit(JOB, file.path, self._folder, file.sha256, wanted)
            for file, wanted in wishes.items()
            if wanted or file.sha256 is None
        }
        for done, (file, future) in enumerate(work.items(), 1):
            try:
                self._exhibits[file] = future.result()
            except MediaError as error:
                self._exhibits[file] = Exhibits(problem=error.cause)
            if progress:
                progress(done / len(work))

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

    def _files(self, match: Match) -> tuple[_File, _File]:
        held = [] if match.query in self._outcomes else self._at_path.get(match.query, [])
        # A path may have held several contents, and one may be the copy of another.
        likely = [sha256 for sha256 in held if sha256 != match.reference_hash] or held
        query = _File(match.query, likely[-1] if likely else None)
        return query, _File(match.reference, match.reference_hash)

    def _seconds(self, file: _File) -> float:
        if reference := self.references.get(file.sha256 or ""):
            return reference.seconds
        outcome = self._outcomes.get(file.path)
        if outcome and outcome.info:
            return outcome.info.seconds
        return self._exhibits.get(file, Exhibits()).seconds

    def _pictures(self, match: Match) -> Iterator[Element]:
        for pair in _wishes(match) if id(match) in self._illustrated else ():
            sides = zip(self._files(match), pair, (False, True), strict=True)
            yield tag("div.pair", (self._picture(match, *side) for side in sides))

    def _picture(self, match: Match, file: _File, wish: Wish, on_reference: bool) -> Element:
        found = self._exhibits[file]
        when = between(wish.span) if wish.sound else clock(wish.span.start)
        caption = f"{self._names[file.path]} \u00b7 {when}"
        kind = "figure.sound" if wish.sound else "figure"
        if (jpeg := found.jpegs.get(wish)) is None:
            why = "Cannot be decoded here" if found.online else "The file is offline"
            return tag(kind, tag("div.absent", why), tag("figcaption", caption))
        if not found.online:
            caption += " \u00b7 stored thumbnail"
        image = tag("img", alt=f"{'Spectrogram' if wish.sound else 'Frame'} of {caption}")
        image.set("src", f"data:image/jpeg;base64,{b64encode(jpeg).decode()}")
        region = None if wish.sound else outline(match, on_reference=on_reference)
        return tag(kind, tag("div.frame", image, region), tag("figcaption", caption))


def _wishes(match: Match) -> list[tuple[Wish, Wish]]:
    """Corresponding moments of query and reference."""

    def both(start: float, end: float, *, sound: bool) -> tuple[Wish, Wish]:
        query, reference = (
            Wish(Span(span.start + start * span.seconds, span.start + end * span.seconds), sound)
            for span in (match.query_span, match.reference_span)
        )
        return query, reference

    count = FRAMES[match.media]
    pairs = [both((i + 0.5) / count, (i + 0.5) / count, sound=False) for i in range(count)]
    if "audio" in match.media:
        half = SPECTROGRAM_S / max(SPECTROGRAM_S, match.query_span.seconds) / 2
        pairs.append(both(0.5 - half, 0.5 + half, sound=True))
    return pairs


def _section(section: Section) -> Element:
    note = tag("p.muted", section.note) if section.note else None
    rows = table(section.headers, section.rows) if section.rows else None
    return tag("section", tag("h2", section.title), note, rows)
