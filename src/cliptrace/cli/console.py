"""What all commands share: options, messages, progress bars and output."""

import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from enum import StrEnum
from pathlib import Path
from typing import IO, Annotated

import typer
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from cliptrace.core.records import Outcome
from cliptrace.files import guard
from cliptrace.files.drafts import replacing
from cliptrace.files.formats import Record, printable, write_csv, write_json
from cliptrace.store.catalog import Catalog

errors = Console(stderr=True, soft_wrap=True)


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


PathsArgument = Annotated[
    list[str], typer.Argument(metavar="PATH...", help="Files, or folders to read recursively.")
]
IndexOption = Annotated[Path, typer.Option("--index", metavar="DIR", help="The index folder.")]
FormatOption = Annotated[Format, typer.Option("--format", help="How to print the results.")]
OutputOption = Annotated[
    Path | None, typer.Option("--output", metavar="FILE", help="Write the results to a file.")
]
JobsOption = Annotated[
    int | None, typer.Option(min=1, help="Worker processes.", show_default="one per core")
]
SchedulerOption = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Work on this Dask cluster, which shares the storage."),
]


def say(message: str) -> None:
    errors.print(Text(printable(message)))


def complain(label: str, message: str) -> None:
    style = "red" if label == "error" else "yellow"
    errors.print(Text.assemble((f"{label}: ", style), printable(message)))


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the share done. Draws only on a terminal."""
    with Progress(
        console=errors, transient=True, disable=not errors.is_terminal, redirect_stdout=False
    ) as bar:
        task = bar.add_task(title, total=1.0)
        yield lambda share: bar.update(task, completed=share)


class Tally:
    """Tells of problems as outcomes pass, and sums them up."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    def watch(self, outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
        for outcome in outcomes:
            self.counts["incomplete" if outcome.incomplete else outcome.status] += 1
            if outcome.reason:
                label = "error" if outcome.status == "failed" else "skipped"
                complain(label, f"{outcome.path}: {outcome.reason}")
            for note in outcome.caveats:
                complain("warning", f"{outcome.path}: {note}")
            yield outcome

    def __str__(self) -> str:
        return ", ".join(f"{count} {status}" for status, count in self.counts.items())

    @property
    def failed(self) -> bool:
        """Whether some input failed, or there was nothing to read at all."""
        return bool(self.counts["failed"]) or self.counts.total() == self.counts["skipped"]


def check_outputs(
    outputs: Iterable[Path | None],
    inputs: Iterable[str | Path | None] = (),
    index: Path | None = None,
) -> None:
    """Refuse an output that would cost a file: one of `inputs`, or a reference of `index`."""

    def is_reference(path: str) -> bool:
        if index is None:
            return False
        with closing(Catalog(index.absolute())) as catalog:
            return bool(catalog.by_path(path))

    guard.check_outputs(outputs, inputs, is_reference)


def opened(output: Path | None) -> AbstractContextManager[IO[str]]:
    """Standard output, or a file that is replaced if the block ends well. See `check_outputs`."""
    return nullcontext(sys.stdout) if output is None else replacing(output)


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder. Workers keep their temporary files in it, so a killed one leaves none."""
    before = os.environ.get("TMPDIR")
    with tempfile.TemporaryDirectory(prefix="cliptrace-") as folder:
        os.environ["TMPDIR"] = folder
        try:
            yield Path(folder)
        finally:
            del os.environ["TMPDIR"]
            os.environ.update({} if before is None else {"TMPDIR": before})


def write_records(
    records: Iterable[Record], columns: Sequence[str], format_: Format, file: IO[str]
) -> None:
    if format_ is Format.csv:
        write_csv(records, columns, file)
    else:
        write_json(records, file)


def write_table(headers: Sequence[str], rows: Iterable[Sequence[str]], file: IO[str]) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(file=file, width=None if file.isatty() else 10_000).print(table)
