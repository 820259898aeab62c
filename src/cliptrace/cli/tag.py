"""The tag command, and the options that it shares with `add`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cliptrace.cli import console
from cliptrace.cli.console import IndexOption
from cliptrace.core.errors import UsageError
from cliptrace.files.formats import counted
from cliptrace.index import Index

if TYPE_CHECKING:
    from cliptrace.tags import Sheet

TagOption = Annotated[
    list[str] | None,
    typer.Option("--tag", metavar="KEY=VALUE", help="Show this with every match; may be repeated."),
]
IgnoreOption = Annotated[
    list[str] | None,
    typer.Option(
        "--ignore",
        metavar="START-END",
        help="Never match this range, such as 0-12.5, 1:00-1:30 or 58:00-; may be repeated.",
    ),
]
SheetOption = Annotated[
    Path | None,
    typer.Option(
        "--tags",
        metavar="FILE.csv",
        help="Tags for many files: a column `path`, a column per tag, and perhaps `ignore`.",
    ),
]


def tag(
    index: IndexOption,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PATH]...", help="Paths, folders, or hashes as `list` shows them."),
    ] = None,
    tags: TagOption = None,
    untag: Annotated[
        list[str] | None, typer.Option(metavar="KEY", help="Remove this tag; may be repeated.")
    ] = None,
    ignore: IgnoreOption = None,
    clear_ignored: Annotated[
        bool, typer.Option("--clear-ignored", help="Drop the ranges that were ignored so far.")
    ] = False,
    sheet: SheetOption = None,
) -> None:
    """Tag references, or mark parts of them that must never match. The files need not exist.

    \b
    Examples:
      cliptrace tag originals/ --index library --tag owner="Studio A"
      cliptrace tag originals/pilot.mp4 --index library --ignore 0:00-0:42
      cliptrace tag --index library --tags rights.csv
    """
    from cliptrace.tags import Annotation, Sheet

    annotation = Annotation.parse(tags or (), ignore or ())
    annotation.tags = dict.fromkeys(untag or ()) | annotation.tags
    annotation.clear_ignored = clear_ignored
    if bool(names) == (annotation == Annotation()) or not (names or sheet):
        raise UsageError(
            "give PATH... with --tag, --untag, --ignore or --clear-ignored, or give --tags FILE.csv"
        )
    rows = Sheet(sheet) if sheet else None
    with Index(index) as library:
        if names:
            references = library.references(names)
            warn(annotation.apply(library, references))
            console.say(f"Updated {counted(len(references), 'reference')}.")
        raise typer.Exit(int(rows is not None and not apply_sheet(rows, library)))


def apply_sheet(sheet: Sheet, index: Index) -> bool:
    """Returns whether every row named a reference."""
    warnings, errors = sheet.apply(index)
    warn(warnings)
    for error in errors:
        console.complain("error", str(error))
    updated = counted(len(sheet.annotations) - len(errors), "file")
    console.say(f"Updated {updated} from {sheet.path}.")
    return not errors


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        console.complain("warning", warning)
