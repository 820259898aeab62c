"""The demo command."""

import sys
from collections import deque
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from cliptrace.cli import console
from cliptrace.cli.search import write_matches
from cliptrace.core.records import Outcome
from cliptrace.files.drafts import unless_finished
from cliptrace.files.formats import clock, counted
from cliptrace.files.streams import naming
from cliptrace.index import Index


def demo(
    keep: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep the media and the index in this new folder."),
    ] = None,
) -> None:
    """Plant copies in made-up media, then find them.

    \b
    Examples:
      cliptrace demo
      cliptrace demo --keep playground
    """
    from cliptrace.demo import make_demo
    from cliptrace.evaluation import Run, evaluate
    from cliptrace.evaluation.simulation.planning import check_empty

    tally = console.Tally()
    with ExitStack() as stack:
        scratch = stack.enter_context(console.scratch())
        check_empty(folder := keep or scratch / "demo")
        console.say("Making up some originals, and suspects that borrow from them.")
        with naming(folder), unless_finished([folder / "originals", folder / "queries"]):
            truth = make_demo(folder)
        planted = {
            copy.query: [
                "-".join(map(clock, copy.query_span)),
                copy.reference,
                "-".join(map(clock, copy.reference_span)),
            ]
            for copy in truth.copies
        }
        rows = (
            [name, *planted.get(name, ["", "", ""]), query.transform]
            for name, query in sorted(truth.queries.items())
        )
        print("\nPlanted")
        console.write_table(("Query", "At", "Reference", "From", "How"), rows, sys.stdout)
        print(flush=True)
        console.say("Indexing and searching. The first run also compiles, which takes a while.")
        index = stack.enter_context(Index(folder / "index"))
        with console.progress_bar("Adding") as progress:
            deque(tally.watch(index.add_each(folder / "originals", progress=progress)), maxlen=0)
        with console.progress_bar("Searching") as progress:
            outcomes = list(tally.watch(index.search_each(folder / "queries", progress=progress)))
    print("\nFound")
    write_matches(map(_without_folders, outcomes), console.Format.table, sys.stdout)
    report = evaluate(truth, Run.from_outcomes(outcomes))
    for note in report.notes:
        console.complain("warning", note)
    figures = report.overall
    print(
        f"\n{figures.copies - figures.misses} of {figures.copies} copies found, "
        f"{counted(figures.false_alarms, 'false alarm')}.",
        flush=True,
    )
    if keep:
        console.say(f"The originals, queries, index and truth.csv are in {keep}.")
    console.say("On your own files: cliptrace search SUSPECT --against ORIGINALS")
    raise typer.Exit(int(tally.failed))


def _without_folders(outcome: Outcome) -> Outcome:
    name = Path(outcome.path).name
    matches = (replace(m, query=name, reference=Path(m.reference).name) for m in outcome.matches)
    return replace(outcome, path=name, matches=tuple(matches))
