"""The train command."""

from pathlib import Path
from typing import Annotated

import typer

from cliptrace.cli import console
from cliptrace.cli.console import IndexOption, JobsOption, PathsArgument
from cliptrace.core.errors import UsageError
from cliptrace.index import Index


def train(
    paths: PathsArgument,
    index: IndexOption,
    method: Annotated[
        str, typer.Option(metavar="M", help="audio-words, visual-words, or words for both.")
    ] = "words",
    truth: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The true copies in PATH. Search the index and print weights for logistic fusion.",
        ),
    ] = None,
    jobs: JobsOption = None,
) -> None:
    """Fit the words methods to your own data: vocabularies, or with --truth, fusion weights.

    Vocabularies go into a new index, which then uses them for every file that is added.

    \b
    Examples:
      cliptrace train originals/ --index library
      cliptrace add originals/ --index library --method words
      cliptrace train trial/queries --index library --truth trial/truth.csv
    """
    from cliptrace import evaluation, training

    tally = console.Tally()
    if truth is None:
        with console.progress_bar("Sampling") as progress:
            unused = training.train_vocabularies(
                paths, index, method=method, jobs=jobs, progress=progress
            )
        list(tally.watch(unused))
        console.say(f"Trained. Now run `cliptrace add PATH... --index {index} --method {method}`.")
    else:
        if method != "words":
            raise UsageError("--truth fits the fusion of method words, and takes no other --method")
        known, matches = evaluation.read_truth(truth), []
        with Index(index, jobs=jobs) as library:
            for name in "audio-words", "visual-words":
                with console.progress_bar(f"Searching with {name}") as progress:
                    outcomes = library.search_each(paths, method=name, weak=True, progress=progress)
                    matches += [m for outcome in tally.watch(outcomes) for m in outcome.matches]
        weights = " ".join(f"{weight:.2f}" for weight in training.fit_fusion(matches, known))
        console.say("Search with `--method words` and these options:")
        print(f"--fusion logistic --fusion-weights {weights}")
    raise typer.Exit(int(bool(tally.counts["failed"])))
