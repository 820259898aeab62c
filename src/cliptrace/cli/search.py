"""The search command."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import IO, Annotated, Literal

import typer

from cliptrace.cli import console
from cliptrace.cli.console import (
    Format,
    JobsOption,
    OutputOption,
    PathsArgument,
    check_outputs,
)
from cliptrace.core.errors import MediaError, UsageError
from cliptrace.core.match import Medium, Span
from cliptrace.core.options import Device, Fusion, Options, Profile
from cliptrace.core.records import Outcome
from cliptrace.files.formats import MATCH_COLUMNS, clock, counted, describe, match_record
from cliptrace.files.inputs import Input, find
from cliptrace.index import opened
from cliptrace.methods import METHODS, check_options
from cliptrace.timelines import Cut, check_timeline, write_timeline
from cliptrace.workers.pool import Pool

MediaOption = Annotated[Medium | None, typer.Option(help="Search only sound or only picture.")]
ProfileOption = Annotated[
    Profile,
    typer.Option(help="Aim at one false alarm per 100 hours (nofa) or per hour (balanced)."),
]
ReportOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE.html", help="Also write the evidence as one page, to pass on."),
]


class SearchFormat(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"
    otio = "otio"
    edl = "edl"


def search(
    paths: PathsArgument,
    index: Annotated[Path | None, typer.Option(metavar="DIR", help="The index to search.")] = None,
    against: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="Compare with this file or folder, with no index."),
    ] = None,
    method: Annotated[
        str, typer.Option(metavar="M", help=f"One of: {', '.join(METHODS)}.")
    ] = "default",
    media: MediaOption = None,
    profile: ProfileOption = "nofa",
    weak: Annotated[
        bool, typer.Option("--weak", help="Add the candidates under the threshold.")
    ] = False,
    device: Annotated[Device, typer.Option(help="Where the CRIM methods run.")] = "cpu",
    fusion: Annotated[
        Fusion, typer.Option(help="How the method `words` combines sound and picture.")
    ] = "average",
    fusion_weights: Annotated[
        tuple[float, float, float] | None,
        typer.Option(metavar="BIAS AUDIO VIDEO", help="Your own weights for logistic fusion."),
    ] = None,
    format_: Annotated[
        SearchFormat,
        typer.Option("--format", help="Rows, or with otio and edl a timeline for an editor."),
    ] = SearchFormat.table,
    frame_rate: Annotated[
        float | None,
        typer.Option(metavar="FPS", help="A timeline's frame rate.", show_default="the query's"),
    ] = None,
    output: OutputOption = None,
    report: ReportOption = None,
    jobs: JobsOption = None,
    scheduler: console.SchedulerOption = None,
) -> None:
    """Say which seconds of these files came from which reference.

    \b
    Examples:
      cliptrace search upload.mp4 --index library
      cliptrace search uploads/ --index library --format csv --output matches.csv
      cliptrace search suspect.mp4 --against original.mp4 --report evidence.html
      cliptrace search trailer.mp4 --against masters/ --format otio --output trailer.otio
    """
    if (index is None) == (not against):
        raise UsageError("give either --index DIR or --against PATH")
    check_report(report)
    check_outputs([output, report], [*paths, *(against or ())], index)
    timeline = _timeline_format(format_, frame_rate, paths)
    options = Options(
        method=method,
        media=media,
        profile=profile,
        weak=weak,
        device=device,
        fusion=fusion,
        fusion_weights=fusion_weights,
    )
    check_options(options)
    settings = asdict(options)
    searched: list[Outcome] = []
    tally, added = console.Tally(), console.Tally()
    copies = 0

    def counting(outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
        nonlocal copies
        for outcome in tally.watch(outcomes):
            copies += sum(not match.weak for match in outcome.matches)
            if report or timeline:
                searched.append(outcome)
            yield outcome

    with ExitStack() as stack:
        page = stack.enter_context(console.opened(report)) if report else None
        file = stack.enter_context(console.opened(output))
        library = stack.enter_context(opened(index, jobs=jobs, scheduler=scheduler))
        if against:
            with console.progress_bar("Reading references") as progress:
                deque(
                    added.watch(library.add_each(against, methods=[method], progress=progress)), 0
                )
            if not added.counts["added"]:
                raise MediaError(against[0], "nothing readable to compare with")
        outcomes: Iterable[Outcome]
        with console.progress_bar("Searching") as progress:
            outcomes = counting(library.search_each(paths, progress=progress, **settings))
            if format_ not in ("csv", "json") or file.isatty():  # not into the progress bar
                outcomes = list(outcomes)
            else:
                write_matches(outcomes, Format(format_), file)
        if isinstance(outcomes, list) and not timeline:
            write_matches(outcomes, Format(format_), file)
        if not tally.counts["searched"] + tally.counts["incomplete"]:
            # an earlier result is worth more than an empty one
            console.say(f"Files: {tally}.")
            raise typer.Exit(1)
        pool = stack.enter_context(closing(Pool(jobs)))
        matches = [match for outcome in searched for match in outcome.matches]
        if timeline:
            query = next(outcome.path for outcome in searched if outcome.status == "searched")
            cut = write_timeline(
                file, query, matches, library, format=timeline, frame_rate=frame_rate, pool=pool
            )
            _tell_of(cut)
        if page:
            from cliptrace.report import write_report

            write = partial(write_report, page, matches, library, searched=searched, pool=pool)
            with console.progress_bar("Writing the report") as progress:
                write(settings=settings, progress=progress)
    found = f"{counted(copies, 'copy', 'copies')} found" if copies else "No copies found"
    console.say(f"{found}. Files: {tally}.")
    raise typer.Exit(int(tally.failed or bool(added.counts["failed"])))


def _timeline_format(
    format_: SearchFormat, frame_rate: float | None, paths: list[str]
) -> Literal["otio", "edl"] | None:
    if format_ not in (SearchFormat.otio, SearchFormat.edl):
        if frame_rate is not None:
            raise UsageError("--frame-rate goes with --format otio or edl")
        return None
    check_timeline(format_, frame_rate)
    if (count := sum(isinstance(item, Input) for item in find(paths))) > 1:
        raise UsageError(f"a timeline is of one query, but these paths hold {count} files")
    return "edl" if format_ is SearchFormat.edl else "otio"


def _tell_of(cut: Cut) -> None:
    clips = [clip for tracks in cut.tracks.values() for track in tracks[:1] for clip in track]
    for path in dict.fromkeys(cut.masters[c.reference.sha256].path for c in clips if not c.exact):
        console.complain("warning", f"{path}: some cuts are the search's, and not to the frame")
    console.say(f"The timeline has {counted(len(clips), 'clip')} at {cut.frame_rate:.5g} fps.")


def check_report(report: Path | None) -> None:
    """Refuse a name that looks like a slip, such as `--report *.mp4`, before it is overwritten."""
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"the name of a report must end in .html, unlike {report}")


def write_matches(outcomes: Iterable[Outcome], format_: Format, file: IO[str]) -> None:
    if format_ is not Format.table:
        records = (match_record(match) for outcome in outcomes for match in outcome.matches)
        console.write_records(records, MATCH_COLUMNS, format_, file)
        return
    rows = []
    for outcome in outcomes:
        if outcome.incomplete:
            rows.append([outcome.path, "", "incomplete: there may be more", "", "", "", ""])
        elif outcome.status == "searched" and not outcome.matches:
            rows.append([outcome.path, "", "no copies found", "", "", "", ""])
        rows += [
            [
                *(match.query, _range(match.query_span)),
                *(
                    match.reference.removeprefix(f"{Path.cwd()}{os.sep}"),
                    _range(match.reference_span),
                ),
                *(f"{match.score:.1f}", match.media, describe(match)),
            ]
            for match in outcome.matches
        ]
    if rows:
        headers = "Query", "At", "Reference", "From", "Score", "Media", "Notes"
        console.write_table(headers, rows, file)


def _range(span: Span) -> str:
    return f"{clock(span.start)}-{clock(span.end)}"
