"""The simulate command."""

import shlex
import sys
from collections import deque
from pathlib import Path
from typing import Annotated

import typer

from cliptrace.cli import console
from cliptrace.cli.console import JobsOption, PathsArgument
from cliptrace.core.match import Media
from cliptrace.files.formats import counted


def _list_transforms(wanted: bool) -> None:
    if wanted:
        from cliptrace.evaluation.simulation import TRANSFORMS

        rows = ([name, t.medium, t.summary] for name, t in TRANSFORMS.items())
        console.write_table(("Transform", "Medium", "What it does"), rows, sys.stdout)
        raise typer.Exit


def simulate(
    paths: PathsArgument,
    output: Annotated[
        Path, typer.Option(metavar="DIR", help="A new or empty folder for the queries and truth.")
    ],
    transform: Annotated[
        list[str] | None,
        typer.Option(
            metavar="T", help="May be repeated; chain several with +.", show_default="all that suit"
        ),
    ] = None,
    media: Annotated[
        Media | None,
        typer.Option(help="What the queries hold.", show_default="what each transform is about"),
    ] = None,
    each: Annotated[
        int, typer.Option(min=1, help="Queries per transform; every third has no copy.")
    ] = 6,
    seconds: Annotated[
        tuple[float, float], typer.Option(metavar="MIN MAX", help="How long the copies are.")
    ] = (3, 30),
    filler: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH", help="Unrelated media that is not in the index.", show_default="made up"
        ),
    ] = None,
    speech: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH", help="Voices to talk over the copies.", show_default="made up"
        ),
    ] = None,
    side: Annotated[
        int, typer.Option(min=32, metavar="PIXELS", help="The picture's longer side, at most.")
    ] = 480,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other queries.")] = 0,
    jobs: JobsOption = None,
    _list: Annotated[
        bool,
        typer.Option(
            "--list", help="List the transforms.", is_eager=True, callback=_list_transforms
        ),
    ] = False,
) -> None:
    """Make transformed copies of your own files, with truth, to see what will be caught.

    \b
    Examples:
      cliptrace simulate originals/ --output trial
      cliptrace simulate originals/ --output trial --transform mirror+V2+A5 --each 30
      cliptrace evaluate trial/truth.csv --index library
    """
    from cliptrace.evaluation import simulation

    with console.scratch(), console.progress_bar("Making queries") as progress:
        made = simulation.simulate(
            paths,
            output,
            transforms=transform or (),
            media=media,
            each=each,
            seed=seed,
            seconds=seconds,
            filler=filler or (),
            speech=speech or (),
            side=side,
            jobs=jobs,
            progress=progress,
        )
    tally = console.Tally()
    deque(tally.watch(made.problems), maxlen=0)
    console.say(
        f"Made {counted(len(made.truth.queries), 'query', 'queries')} with "
        f"{counted(len(made.truth.copies), 'copy', 'copies')}. Next: "
        f"cliptrace evaluate {shlex.quote(str(output / 'truth.csv'))} --index DIR"
    )
    raise typer.Exit(int(bool(tally.counts["failed"])))
