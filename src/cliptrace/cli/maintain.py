"""The commands that check, repair, join and back up indexes."""

from pathlib import Path
from typing import Annotated

import typer

from cliptrace.cli import console
from cliptrace.cli.console import IndexOption
from cliptrace.files.formats import counted, printable
from cliptrace.index import Index


def verify(
    index: IndexOption,
    repair: Annotated[
        bool, typer.Option("--repair", help="Rebuild what can be, and set the rest aside.")
    ] = False,
) -> None:
    """Check every part of an index, and name the references that damage has cost.

    Exits with 1 if there is a problem or, with --repair, if references were lost or cannot be
    searched.

    \b
    Examples:
      cliptrace verify --index library
      cliptrace verify --index library --repair
    """
    with Index(index) as library, console.progress_bar("Verifying") as progress:
        report = library.verify(repair=repair, progress=progress)
    found = {"problem": report.problems, "recovered": report.recovered, "lost": report.lost}
    for label, lines in found.items():
        for line in lines:
            print(f"{label}: {printable(line)}")
    references = counted(report.references, "reference")
    if not report.problems:
        console.say(f"The index is sound, with {references}.")
    elif report.problems == report.unsearchable:
        console.say(f"The index is undamaged, with {references}, but cannot be searched in full.")
    elif not repair:
        console.say(f"The index is damaged. `--repair` would keep {references}.")
    else:
        console.say(f"Repaired. The index has {references}.")
        if report.lost:
            console.say("Add the lost files again.")
        if report.recovered:
            console.say("Recovered references have their first path only, and no tags or ranges.")
        if report.kept_at:
            console.say(f"The old catalog and any unusable files are in {report.kept_at}.")
    raise typer.Exit(int(bool((report.lost or report.unsearchable) if repair else report.problems)))


def merge(
    sources: Annotated[
        list[Path], typer.Argument(metavar="SOURCE...", help="Indexes to copy. They may be in use.")
    ],
    index: IndexOption,
) -> None:
    """Copy the references of other indexes into one, creating it if need be.

    \b
    Examples:
      cliptrace merge music films --index library
      cliptrace merge library --index /backup/library
    """
    with Index(index) as library, console.progress_bar("Merging") as progress:
        merged = library.merge(sources, progress=progress)
    for warning in *merged.conflicts, *merged.missing:
        console.complain("warning", warning)
    console.say(f"References: {merged.added} added, {merged.known} known.")
