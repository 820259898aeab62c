"""The diff command."""

from contextlib import ExitStack
from typing import IO, Annotated

import typer

from cliptrace.cli import console
from cliptrace.cli.console import Format, FormatOption, OutputOption, check_outputs
from cliptrace.cli.search import ReportOption, check_report
from cliptrace.comparison import Change, Comparison, api
from cliptrace.comparison.wording import HEADERS, cells, verdict
from cliptrace.files.formats import Record

COLUMNS = (
    "kind",
    "a_start",
    "a_end",
    "b_start",
    "b_end",
    "media",
    "note",
    "regions",
    "only_a",
    "only_b",
)


def diff(
    a: Annotated[str, typer.Argument(metavar="A", help="The earlier version, or the original.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The version to compare with it.")],
    format_: FormatOption = Format.table,
    output: OutputOption = None,
    report: ReportOption = None,
) -> None:
    """Say how two versions differ: cuts, captions, sound, tracks and quality.

    \b
    Examples:
      cliptrace diff master.mov broadcast.mp4 --report diff.html
      cliptrace diff spot-v1.mp4 spot-v2.mp4 --format csv
    """
    check_report(report)
    check_outputs([output, report], [a, b])
    with ExitStack() as stack:
        page = stack.enter_context(console.opened(report)) if report else None
        file = stack.enter_context(console.opened(output))
        with console.progress_bar("Comparing") as progress:
            found = api.diff(a, b, progress=progress)
        _write(found, format_, file)
        if page:
            from cliptrace.report import write_diff_report

            with console.progress_bar("Writing the report") as progress:
                write_diff_report(page, found, progress=progress)
    for figures in found.figures:
        for note in figures.damage:
            console.complain("warning", f"{figures.path}: {note}")
    for name, phrases in ("A", found.only_a), ("B", found.only_b):
        if phrases:
            console.say(f"Only {name} has: {'; '.join(phrases)}.")
    console.say(verdict(found))


def _write(found: Comparison, format_: Format, file: IO[str]) -> None:
    if format_ is Format.table:
        console.write_table(HEADERS, map(cells, found.changes), file)
    else:
        records = (_record(change, found) for change in found.changes)
        console.write_records(records, COLUMNS, format_, file)


def _record(change: Change, found: Comparison) -> Record:
    regions = [[round(edge, 3) for edge in region] for region in change.regions]
    values = change.kind, *change.a_span, *change.b_span, change.media, change.note, regions
    only = "; ".join(found.only_a), "; ".join(found.only_b)
    return dict(zip(COLUMNS, (*values, *only), strict=True))
