"""The monitor command."""

import json
import logging
import os
import sys
from contextlib import ExitStack
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from cliptrace.cli import console, signals
from cliptrace.cli.console import IndexOption
from cliptrace.cli.search import MediaOption, ProfileOption
from cliptrace.core.errors import UsageError
from cliptrace.files.formats import clock, counted

if TYPE_CHECKING:
    from cliptrace.monitor import Summary


def monitor(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A file, - for standard input, or a URL.")
    ],
    index: IndexOption,
    clock: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="When a recording starts, as in 2025-03-01T18:00+01:00, or `now` for a live pipe.",
        ),
    ] = None,
    media: MediaOption = None,
    profile: ProfileOption = "nofa",
    give_up: Annotated[
        float | None,
        typer.Option(
            min=0,
            metavar="SECONDS",
            help="Stop when a URL has been away this long.",
            show_default="keep trying",
        ),
    ] = None,
) -> None:
    """Log each airing of a reference in a long recording or a live stream, as JSON Lines.

    Ctrl-C, SIGTERM or SIGHUP ends the run with its summary.

    \b
    Examples:
      cliptrace monitor https://example.com/live.m3u8 --index spots >> airings.jsonl
      cliptrace monitor monday.ts --index spots --clock 2025-03-03T06:00+01:00
      capture | cliptrace monitor - --index spots --clock now
    """
    start = _parse_clock(clock)
    # The matrices are small, so further threads would only spin.
    for name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM":
        os.environ.setdefault(name, "1")
    from cliptrace.monitor import Monitor, Summary

    logging.basicConfig(format="warning: %(message)s")
    # A bar needs a known length, and would be torn by events on the same terminal.
    with_bar = os.path.isfile(source) and not sys.stdout.isatty()  # noqa: PTH113 - never raises
    with ExitStack() as stack, ExitStack() as bar:
        progress = bar.enter_context(console.progress_bar("Monitoring")) if with_bar else None
        events = Monitor(
            source,
            index,
            clock=start,
            media=media,
            profile=profile,
            give_up_s=give_up,
            progress=progress,
        )
        stack.enter_context(signals.stopping(events.stop))
        for event in events:
            print(json.dumps(event.record()), flush=True)
            if isinstance(event, Summary):
                bar.close()
                _show(event)


def _parse_clock(text: str | None) -> datetime | Literal["now"] | None:
    if text is None or text == "now":
        return "now" if text else None
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise UsageError(f"--clock takes a time such as 2025-03-01T18:00, not {text!r}") from None
    return time if time.tzinfo else time.astimezone()


def _show(summary: Summary) -> None:
    rows = [
        [
            *(total.reference, str(total.airings), f"{total.seconds:.1f}"),
            *(str(total.cut_short or ""), str(total.interrupted or "")),
            ", ".join(f"{key}={value}" for key, value in total.tags.items()),
        ]
        for total in summary.totals
    ]
    if rows:
        headers = "Reference", "Airings", "Seconds", "Cut short", "Interrupted", "Tags"
        console.write_table(headers, rows, sys.stderr)
    found = counted(summary.airings, "airing") if rows else "No airings"
    lost = f"; {counted(summary.gaps, 'gap')} lost {summary.gap_seconds:.1f} s"
    console.say(f"{found} in {clock(summary.seconds)}{lost if summary.gaps else ''}.")
