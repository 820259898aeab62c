"""The commands that fill and inspect an index."""

import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from dataclasses import replace as changed
from typing import Annotated

import typer

from cliptrace.cli import console
from cliptrace.cli.console import (
    Format,
    FormatOption,
    IndexOption,
    JobsOption,
    OutputOption,
    PathsArgument,
    check_outputs,
)
from cliptrace.cli.tag import IgnoreOption, SheetOption, TagOption, apply_sheet, warn
from cliptrace.core.records import Outcome
from cliptrace.files.formats import REFERENCE_COLUMNS, clock, counted, reference_record, write_csv
from cliptrace.index import Index
from cliptrace.methods import METHODS
from cliptrace.store.reports import KindInfo


def add(
    paths: PathsArgument,
    index: IndexOption,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="M",
            help=f"Store this method's fingerprints; may be repeated. {', '.join(METHODS)}.",
            show_default="default",
        ),
    ] = None,
    replace: Annotated[
        bool,
        typer.Option(
            "--replace", help="Drop older content stored under the same paths, but keep its tags."
        ),
    ] = False,
    tags: TagOption = None,
    ignore: IgnoreOption = None,
    sheet: SheetOption = None,
    jobs: JobsOption = None,
    scheduler: console.SchedulerOption = None,
) -> None:
    """Add references to an index, creating it if need be.

    \b
    Examples:
      cliptrace add originals/ --index library
      cliptrace add recut.mp4 --index library --replace
      cliptrace add season1/ --index library --tag owner="Studio A" --ignore 0:00-0:42
    """
    annotation = rows = None
    if tags or ignore or sheet:
        from cliptrace.tags import Annotation, Sheet

        annotation = Annotation.parse(tags or (), ignore or ())
        rows = Sheet(sheet) if sheet else None
    tally = console.Tally()
    with Index(index, jobs=jobs, scheduler=scheduler) as library:
        with console.progress_bar("Adding") as progress:
            methods = method or ["default"]
            outcomes = library.add_each(paths, methods=methods, replace=replace, progress=progress)
            for outcome in tally.watch(_warning_of_losses(outcomes)):
                if annotation and outcome.reference:
                    warn(annotation.apply(library, [outcome.reference]))
        console.say(f"Files: {tally}.")
        tagged = rows is None or apply_sheet(rows, library)
    raise typer.Exit(int(tally.failed or not tagged))


def _warning_of_losses(outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
    for outcome in outcomes:
        if outcome.reference and outcome.reason:
            console.complain("warning", f"{outcome.path}: {outcome.reason}")
            outcome = changed(outcome, reason="")
        yield outcome


def list_references(
    index: IndexOption, format_: FormatOption = Format.table, output: OutputOption = None
) -> None:
    """List the references in an index.

    \b
    Example:
      cliptrace list --index library --format csv
    """
    check_outputs([output], index=index)
    with Index(index) as library:
        references = library.references()
    with console.opened(output) as file:
        if format_ is not Format.table:
            records = map(reference_record, references)
            console.write_records(records, REFERENCE_COLUMNS, format_, file)
            return
        rows = [
            (
                reference.sha256[:12],
                clock(reference.seconds),
                "+".join(reference.media),
                f"{reference.width}x{reference.height}" if reference.width else "",
                path,
                ", ".join(f"{key}={value}" for key, value in reference.tags.items()),
                ", ".join("-".join(map(clock, span)) for span in reference.ignored),
            )
            for reference in references
            for path in reference.paths
        ]
        headers = "Hash", "Length", "Media", "Picture", "Path", "Tags", "Never matches"
        shown = [i for i in range(len(headers)) if i < 5 or any(row[i] for row in rows)]
        console.write_table(
            [headers[i] for i in shown], ([row[i] for i in shown] for row in rows), file
        )


def remove(
    names: Annotated[
        list[str],
        typer.Argument(metavar="PATH...", help="Paths, folders, or hashes as `list` shows them."),
    ],
    index: IndexOption,
) -> None:
    """Remove references from an index. Their files are not touched, and need not exist.

    \b
    Examples:
      cliptrace remove originals/old.mp4 --index library
      cliptrace remove 3fa85f6457e1 --index library
    """
    with Index(index) as library:
        touched = library.remove(names)
        left = {reference.id: reference for reference in library.references()}
    kept = [left[reference.id] for reference in touched if reference.id in left]
    for reference in kept:
        console.complain("note", f"the same content stays in the index as {reference.path}")
    console.say(f"Removed {counted(len(touched) - len(kept), 'reference')}.")


def info(index: IndexOption, format_: FormatOption = Format.table) -> None:
    """Show what an index holds, how large it is, and which fingerprints are missing.

    \b
    Example:
      cliptrace info --index library
    """
    with Index(index) as library:
        summary = library.info()
    record = asdict(summary)
    if format_ is Format.json:
        print(json.dumps(record))
    elif format_ is Format.csv:
        write_csv([record], list(record), sys.stdout)
    else:
        rows = [
            ("Format", str(summary.format)),
            ("References", str(summary.references)),
            ("Sound", clock(summary.audio_hours * 3600)),
            ("Picture", clock(summary.video_hours * 3600)),
            ("Methods", ", ".join(summary.methods)),
            *(("Fingerprints", _kind(kind)) for kind in summary.kinds),
            *(("Missing", kind.shortfall) for kind in summary.kinds if kind.missing),
            *(("Unusable", kind.mismatch) for kind in summary.kinds if kind.mismatch),
            ("Segments", str(summary.segments)),
            ("Size", f"{summary.size / 1e6:.1f} MB"),
        ]
        console.write_table(("Index", summary.path), rows, sys.stdout)


def _kind(kind: KindInfo) -> str:
    notes = ", optional" * kind.optional + ", not used by this release" * (not kind.methods)
    return f"{kind.name}, version {kind.version}{notes}: {counted(kind.references, 'reference')}"
