"""The duplicates command."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import IO, Annotated

import typer

from cliptrace.cli import console
from cliptrace.cli.console import Format, FormatOption, JobsOption, OutputOption, check_outputs
from cliptrace.cli.search import ProfileOption, ReportOption, check_report
from cliptrace.core.errors import UsageError
from cliptrace.core.records import INCOMPLETE, Outcome
from cliptrace.duplicates import Duplicates, Move, move_aside, put_back, record
from cliptrace.duplicates.results import UNSETTLED
from cliptrace.files.formats import MATCH_COLUMNS, Record, clock, counted, match_record, size_text
from cliptrace.files.roots import common_folder, within
from cliptrace.index import opened
from cliptrace.workers.pool import Pool

COLUMNS = (*MATCH_COLUMNS, "relation", "keep_id", "differences", "common")


def duplicates(
    paths: Annotated[
        list[str] | None, typer.Argument(metavar="PATH...", help="Files, or folders to read.")
    ] = None,
    index: Annotated[
        Path | None, typer.Option(metavar="DIR", help="An index instead; its media may be gone.")
    ] = None,
    move: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Move the spare files into this folder.")
    ] = None,
    undo: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Put back what --move put in this folder.")
    ] = None,
    all_pairs: Annotated[
        bool, typer.Option("--all-pairs", help="Pair up even a dozen files or more with one intro.")
    ] = False,
    profile: ProfileOption = "nofa",
    format_: FormatOption = Format.table,
    output: OutputOption = None,
    report: ReportOption = None,
    jobs: JobsOption = None,
    scheduler: console.SchedulerOption = None,
) -> None:
    """Say which files of a collection are spare, and what the others share. Deletes nothing.

    \b
    Examples:
      cliptrace duplicates archive/ --report duplicates.html
      cliptrace duplicates archive/ --move spare/
      cliptrace duplicates --undo spare/
      cliptrace duplicates --index library --format csv
    """
    if undo:
        if paths or index or move or output or report:
            raise UsageError("--undo DIR takes no paths, index, --move, --output or --report")
        with console.progress_bar("Putting back") as progress:
            moves = put_back(undo, progress=progress)
        console.say(f"Put back {_moved(moves)}.")
        raise typer.Exit(int(any(each.problem for each in moves)))
    if (index is None) == (not paths):
        raise UsageError("give either PATH... or --index DIR")
    check_report(report)
    check_outputs([output, report], paths or (), index)
    if move:
        record.prepare(move)
    tally, read = console.Tally(), list[Outcome]()
    with ExitStack() as stack:
        page = stack.enter_context(console.opened(report)) if report else None
        file = stack.enter_context(console.opened(output))
        library = stack.enter_context(opened(index, jobs=jobs, scheduler=scheduler))
        if paths:
            with console.progress_bar("Reading") as progress:
                read += tally.watch(library.add_each(paths, progress=progress))
            console.say(f"Files: {tally}.")
            if not tally.counts["added"]:
                raise typer.Exit(1)
        root = common_folder(paths or (p for r in library.references() for p in r.paths))
        with console.progress_bar("Comparing") as progress:
            found = library.duplicates(profile=profile, all_pairs=all_pairs, progress=progress)
        for listed, caveat in (found.incomplete, INCOMPLETE), (found.unsettled, UNSETTLED):
            for path in listed:
                console.complain("warning", f"{path}: {caveat}")
        if format_ is Format.table:
            _write_tables(found, root, file)
        else:
            console.write_records(_records(found, root), COLUMNS, format_, file)
        if page:
            from cliptrace.report import write_duplicates_report

            write = partial(write_duplicates_report, page, found, library, read=read, root=root)
            with (
                console.progress_bar("Writing the report") as progress,
                closing(Pool(jobs)) as pool,
            ):
                write(settings={"profile": profile}, pool=pool, progress=progress)
    console.say(found.summary())
    moves = []
    if move and found.groups:
        with console.progress_bar("Moving") as progress:
            moves = move_aside(found, move, root=root, progress=progress)
        console.say(f"Moved {_moved(moves)} to {move}. --undo with that folder puts them back.")
    elif found.groups:
        console.say("Nothing was moved or deleted. --move DIR moves the spare files aside.")
    raise typer.Exit(int(bool(tally.counts["failed"]) or any(each.problem for each in moves)))


def _moved(moves: Sequence[Move]) -> str:
    """Complain of the files that stayed, and sum up the others."""
    for move in moves:
        if move.problem:
            console.complain("error", f"{move.source} was not moved: {move.problem}")
    sizes = [move.size for move in moves if not move.problem]
    return f"{counted(len(sizes), 'file')} ({size_text(sum(sizes))})"


def _records(found: Duplicates, root: str) -> Iterator[Record]:
    keep = {path: group.keep for group in found.groups for path in (group.keep, *group.spare)}
    for pair in found.pairs:
        keep_id = keep[pair.a] if keep.get(pair.a, "") == keep.get(pair.b) else ""
        advice = {
            "relation": pair.relation,
            "keep_id": keep_id,
            "differences": "" if keep_id else pair.differences(partial(within, root)),
            "common": None if pair.common is None else pair.common + 1,
        }
        yield from ({**match_record(match), **advice} for match in pair.matches)


def _write_tables(found: Duplicates, root: str, file: IO[str]) -> None:
    here = f"{Path.cwd()}{os.sep}"
    for headers, rows in (
        (("Group", "Role", "File", "Note"), _groups(found)),
        (("File", "Shares", "With", "Advice"), _staying(found, root)),
        (("Common", "File", "At", "Media"), _common(found)),
    ):
        if listed := [[cell.removeprefix(here) for cell in row] for row in rows]:
            console.write_table(headers, listed, file)
            file.write("\n")


def _groups(found: Duplicates) -> Iterator[tuple[str, ...]]:
    for number, group in enumerate(found.groups, 1):
        gain = size_text(group.spare_bytes)
        yield str(number), "keep", group.keep, f"{group.why}; {gain} to gain"
        yield from (("", "duplicate", name, "") for name in group.duplicates)
        yield from (("", "excerpt", name, "") for name in group.excerpts)


def _staying(found: Duplicates, root: str) -> Iterator[tuple[str, ...]]:
    for pair in found.staying():
        differences = pair.differences(partial(within, root))
        advice = differences if pair.obstacle else f"keep both: {differences}".removesuffix(": ")
        yield pair.a, pair.shares(), pair.b, advice


def _common(found: Duplicates) -> Iterator[tuple[str, ...]]:
    for number, common in enumerate(found.common, 1):
        for place, each in enumerate(common.occurrences):
            label = f"{number}: {len(common.paths)} files" * (not place)
            yield label, each.path, "-".join(map(clock, each.span)), each.media
