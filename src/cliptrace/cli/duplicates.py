"""The duplicates command."""

from collections import Counter, deque
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Annotated

import typer

from cliptrace.cli import console
from cliptrace.cli.console import Format, FormatOption, JobsOption, OutputOption, check_outputs
from cliptrace.cli.search import ProfileOption, ReportOption, check_report
from cliptrace.core.errors import UsageError
from cliptrace.core.intervals import Union
from cliptrace.core.records import INCOMPLETE
from cliptrace.duplicates import Duplicates
from cliptrace.files.formats import MATCH_COLUMNS, clock, counted, match_record
from cliptrace.index import Index, opened

GROUP_HEADERS = "Group", "Role", "File", "Note"
SHARED_HEADERS = "File", "Shares", "With", "Media"


def duplicates(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="PATH...", help="Files, or folders to read.")
    ] = None,
    index: Annotated[
        Path | None, typer.Option(metavar="DIR", help="An index instead; its media may be gone.")
    ] = None,
    profile: ProfileOption = "nofa",
    format_: FormatOption = Format.table,
    output: OutputOption = None,
    report: ReportOption = None,
    jobs: JobsOption = None,
    scheduler: console.SchedulerOption = None,
) -> None:
    """Find duplicates, excerpts and shared material in a collection. Deletes nothing.

    \b
    Examples:
      cliptrace duplicates archive/
      cliptrace duplicates --index library --format csv --report duplicates.html
    """
    if (index is None) == (not paths):
        raise UsageError("give either PATH... or --index DIR")
    check_report(report)
    check_outputs([output, report], paths or (), index)
    tally = console.Tally()
    with ExitStack() as stack:
        page = stack.enter_context(console.opened(report)) if report else None
        file = stack.enter_context(console.opened(output))
        library = stack.enter_context(opened(index, jobs=jobs, scheduler=scheduler))
        if paths:
            with console.progress_bar("Reading") as progress:
                deque(tally.watch(library.add_each(paths, progress=progress)), maxlen=0)
            console.say(f"Files: {tally}.")
            if not tally.counts["added"]:
                raise typer.Exit(1)
        with console.progress_bar("Comparing") as progress:
            found = library.duplicates(profile=profile, progress=progress)
        for path in found.incomplete:
            console.complain("warning", f"{path}: {INCOMPLETE}")
        _write(found, format_, file)
        if page:
            _report(found, library, page, profile)
    console.say(_summary(found))
    raise typer.Exit(int(bool(tally.counts["failed"])))


def _write(found: Duplicates, format_: Format, file: IO[str]) -> None:
    if format_ is Format.table:
        for headers, rows in (GROUP_HEADERS, _groups(found)), (SHARED_HEADERS, _shared(found)):
            if listed := list(rows):
                console.write_table(headers, listed, file)
                file.write("\n")
        return
    keep = {name: g.keep for g in found.groups for name in (g.keep, *g.duplicates, *g.excerpts)}
    records = (
        {
            **match_record(match),
            "relation": pair.relation,
            "keep_id": keep[pair.a] if keep.get(pair.a, "") == keep.get(pair.b) else "",
        }
        for pair in found.pairs
        for match in pair.matches
    )
    console.write_records(records, (*MATCH_COLUMNS, "relation", "keep_id"), format_, file)


def _report(found: Duplicates, library: Index, page: IO[str], profile: str) -> None:
    from cliptrace.report import Section, write_report
    from cliptrace.report.figures import short_names

    short = short_names(path for pair in found.pairs for path in (pair.a, pair.b))

    def shortened(rows: Iterator[tuple[str, ...]]) -> list[list[str]]:
        return [[short.get(cell, cell) for cell in row] for row in rows]

    sections = [
        Section("What to keep", GROUP_HEADERS, shortened(_groups(found)), _summary(found)),
        Section("Shared material", SHARED_HEADERS, shortened(_shared(found))),
    ]
    with console.progress_bar("Writing the report") as progress:
        write_report(
            page,
            [m for pair in found.pairs if pair.relation != "identical" for m in pair.matches],
            library,
            title="Duplicates",
            settings={"profile": profile},
            sections=[section for section in sections if section.rows or section.note],
            progress=progress,
        )


def _groups(found: Duplicates) -> Iterator[tuple[str, ...]]:
    for number, group in enumerate(found.groups, 1):
        gain = _size(group.duplicate_bytes + group.excerpt_bytes)
        yield str(number), "keep", group.keep, f"{group.why}; {gain} to gain"
        yield from (("", "duplicate", name, "") for name in group.duplicates)
        yield from (("", "excerpt", name, "") for name in group.excerpts)


def _shared(found: Duplicates) -> Iterator[tuple[str, ...]]:
    for pair in (pair for pair in found.pairs if pair.relation == "shared"):
        seconds = Union(match.query_span for match in pair.matches).seconds
        media = ", ".join(sorted({match.media for match in pair.matches}))
        yield pair.a, clock(seconds), pair.b, media


def _summary(found: Duplicates) -> str:
    if not found.pairs:
        return "No duplicates or shared material found."
    shared = Counter(pair.relation for pair in found.pairs)["shared"]
    copies = sum(group.duplicate_bytes for group in found.groups)
    excerpts = sum(group.excerpt_bytes for group in found.groups)
    return (
        f"{counted(len(found.groups), 'group')}: {_size(copies)} in duplicates and "
        f"{_size(excerpts)} in excerpts. {counted(shared, 'pair')} with only a part in "
        "common. Nothing was deleted."
    )


def _size(count: int) -> str:
    return f"{count / 1e9:.2f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
