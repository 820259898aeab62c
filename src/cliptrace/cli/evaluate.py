"""The evaluate command."""

from contextlib import ExitStack
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Literal

import typer

from cliptrace.cli import console
from cliptrace.cli.console import Format, FormatOption, JobsOption, OutputOption, check_outputs
from cliptrace.cli.search import MediaOption, ProfileOption
from cliptrace.core.errors import UsageError
from cliptrace.files.drafts import is_stream
from cliptrace.files.formats import clock
from cliptrace.index import Index

if TYPE_CHECKING:
    from cliptrace.evaluation import Query, Report, VscExport


def evaluate(
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="A CSV file of the true copies.")],
    results: Annotated[
        Path | None,
        typer.Argument(
            metavar="[RESULTS]",
            help="The CSV of `cliptrace search`, a VSC2022 CSV or a TRECVID run file.",
        ),
    ] = None,
    index: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="In place of RESULTS, search this index and time it."),
    ] = None,
    queries: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH", help="The files to search.", show_default="`queries` beside TRUTH"
        ),
    ] = None,
    method: Annotated[
        str, typer.Option(metavar="M", help="The method to search with.")
    ] = "default",
    media: MediaOption = None,
    profile: ProfileOption = "nofa",
    threshold: Annotated[
        float | None,
        typer.Option(
            metavar="SCORE",
            help="The lowest score that counts for the actual figures.",
            show_default="the detector's own",
        ),
    ] = None,
    year: Annotated[
        Literal["2009", "2010"], typer.Option(help="Whose TRECVID constants to use.")
    ] = "2009",
    reference_hours: Annotated[
        float | None,
        typer.Option(
            metavar="HOURS", help="The collection's size, for 2010.", show_default="the index's"
        ),
    ] = None,
    errors: Annotated[
        bool, typer.Option("--errors", help="List the misses and false alarms under the table.")
    ] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the DET plot: .png, .svg or .pdf.")
    ] = None,
    write_run: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the results as a TRECVID run file.")
    ] = None,
    write_vsc: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Save the results for VSC2022, with truth and ids beside."
        ),
    ] = None,
    format_: FormatOption = Format.table,
    output: OutputOption = None,
    jobs: JobsOption = None,
) -> None:
    """Score any detector's results against the truth, as TRECVID, VSC2022 and VCSL do.

    \b
    Examples:
      cliptrace evaluate trial/truth.csv --index library --errors
      cliptrace evaluate truth.csv matches.csv --plot det.png
      cliptrace evaluate truth.csv run.txt --year 2010 --reference-hours 400
    """
    from cliptrace import evaluation
    from cliptrace.evaluation.plot import check_plot

    if (results is None) == (index is None):
        raise UsageError("give either RESULTS or --index DIR")
    if results and (queries or media or method != "default" or profile != "nofa"):
        raise UsageError("--queries, --method, --media and --profile go with --index")
    if errors and format_ is not Format.table:
        raise UsageError("--errors goes with --format table")
    if plot:
        check_plot(plot)
    searched = (queries or [str(truth.with_name("queries"))]) if index else []
    vsc_files = _vsc_files(write_vsc) if write_vsc else []
    check_outputs([output, write_run, *vsc_files, plot], [truth, results, *searched], index)
    known = evaluation.read_truth(truth)
    tally = console.Tally()
    if results:
        run = evaluation.read_run(results)
    else:
        assert index
        with Index(index, jobs=jobs) as library, console.progress_bar("Searching") as progress:
            if reference_hours is None:
                reference_hours = sum(r.seconds for r in library.references()) / 3600
            outcomes = library.search_each(
                searched,
                progress=progress,
                method=method,
                media=media,
                profile=profile,
                weak=True,
            )
            run = evaluation.Run.from_outcomes(tally.watch(outcomes), profile=profile)
        if not run.processing_s:
            raise UsageError("no query could be searched; name them with --queries PATH")
    report = evaluation.evaluate(
        known,
        run,
        year=2010 if year == "2010" else 2009,
        reference_hours=reference_hours,
        threshold=threshold,
    )
    for note in report.notes:
        console.complain("warning", note)
    if write_run:
        with console.opened(write_run) as file:
            evaluation.write_run_file(report.run, file)
    if write_vsc:
        _write_vsc(evaluation.VscExport(known, report.run), vsc_files)
    if plot:
        evaluation.plot_det(report, plot)
    # Last, since a reader such as `head` may end the command here.
    with console.opened(output) as file:
        if format_ is Format.table:
            _write_tables(report, year, file)
            if errors:
                _write_errors(report, known.queries, file)
        else:
            records = [row.record() for row in report.rows]
            console.write_records(records, list(records[0]), format_, file)
    raise typer.Exit(int(bool(tally.counts["failed"])))


def _vsc_files(results: Path) -> list[Path]:
    """The results, the truth and the ids. A pipe has no place beside it for the last two."""
    parts = () if is_stream(results) else ("truth", "ids")
    return [results, *(results.parent / f"{results.stem}.vsc-{part}.csv" for part in parts)]


def _write_vsc(export: VscExport, paths: list[Path]) -> None:
    writers = export.write_results, export.write_truth, export.write_ids
    with ExitStack() as stack:  # they belong together, so none is replaced before all are written
        for path, write in zip(paths, writers, strict=False):
            write(stack.enter_context(console.opened(path)))
    if paths[1:]:
        console.say(f"The truth for VSC2022 is in {paths[1]}, and its ids are in {paths[2]}.")
    else:
        console.complain("warning", "name a file for --write-vsc to get its truth and ids too")


def _write_tables(report: Report, year: str, file: IO[str]) -> None:
    print(f"TRECVID {year}. NDCR is actual / optimal; 0 is perfect.", file=file)
    headers = "Transform", "Copies", "Missed", "False alarms", "NDCR no-FA", "NDCR balanced"
    rows = (
        [row.transform, str(row.copies), str(row.misses), str(row.false_alarms)]
        + [f"{c.actual:.3f} / {c.optimal:.3f}" if c else "-" for c in (row.nofa, row.balanced)]
        for row in report.rows
    )
    console.write_table(headers, rows, file)
    print("\nHow well copies are located (1 is perfect), and the time per query.", file=file)
    headers = "Transform", "F1", "VSC micro-AP", "VCSL precision", "VCSL recall", "Seconds"
    rows = (
        [row.transform]
        + [
            "-" if value is None else f"{value:.3f}"
            for value in (
                *(row.f1, row.micro_ap, row.vcsl_precision, row.vcsl_recall),
                row.mean_processing_s,
            )
        ]
        for row in report.rows
    )
    console.write_table(headers, rows, file)


def _write_errors(report: Report, queries: dict[str, Query], file: IO[str]) -> None:
    rows = [
        [
            *(error, queries[copy.query].transform if copy.query in queries else ""),
            *(copy.query, clock(copy.query_span.start)),
            *(copy.reference, clock(copy.reference_span.start)),
            f"{copy.query_span.seconds:.1f}",
            f"{copy.score:g}" if copies is report.false_alarms else "",
        ]
        for error, copies in (("missed", report.missed), ("false alarm", report.false_alarms))
        for copy in copies
    ]
    if rows:
        print(file=file)
        headers = "Error", "Transform", "Query", "At", "Reference", "From", "Seconds", "Score"
        console.write_table(headers, rows, file)
