"""The diff command."""

from contextlib import ExitStack
from typing import IO, Annotated

import typer

from cliptrace.cli import console
from cliptrace.cli.console import Format, FormatOption, OutputOption, check_outputs
from cliptrace.comparison import Change, Comparison, api
from cliptrace.comparison.wording import stretch, verdict
from cliptrace.files.formats import MEDIA_WORDS, Record

COLUMNS = "kind", "a_start", "a_end", "b_start", "b_end", "media", "note", "regions"
HEADERS = "Kind", "In A", "In B", "Media", "Note"


def diff(
    a: Annotated[str, typer.Argument(metavar="A", help="The earlier version, or the original.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The version to compare with it.")],
    format_: FormatOption = Format.table,
    output: OutputOption = None,
) -> None:
    """Say how two versions differ: cuts, captions, sound, tracks and quality.

    \b
    Examples:
      cliptrace diff master.mov broadcast.mp4
      cliptrace diff spot-v1.mp4 spot-v2.mp4 --format csv
    """
    check_outputs([output], [a, b])
    with ExitStack() as stack:
        file = stack.enter_context(console.opened(output))
        with console.progress_bar("Comparing") as progress:
            found = api.diff(a, b, progress=progress)
        _write(found, format_, file)
    for figures in found.figures:
        for note in figures.damage:
            console.complain("warning", f"{figures.path}: {note}")
    for name, phrases in ("A", found.only_a), ("B", found.only_b):
        if phrases:
            console.say(f"Only {name} has: {'; '.join(phrases)}.")
    console.say(verdict(found))


def _write(found: Comparison, format_: Format, file: IO[str]) -> None:
    if format_ is Format.table:
        rows = (
            (c.kind, stretch(c.a_span), stretch(c.b_span), MEDIA_WORDS[c.media], c.note)
            for c in found.changes
        )
        console.write_table(HEADERS, rows, file)
    else:
        console.write_records(map(_record, found.changes), COLUMNS, format_, file)


def _record(change: Change) -> Record:
    regions = [[round(edge, 3) for edge in region] for region in change.regions]
    values = change.kind, *change.a_span, *change.b_span, change.media, change.note, regions
    return dict(zip(COLUMNS, values, strict=True))
