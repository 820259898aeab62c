"""The command line: parse, call the library, show. Commands import heavy modules when run."""

import sys
from contextlib import closing

import typer

from cliptrace.cli import (
    demo,
    diff,
    duplicates,
    evaluate,
    maintain,
    manage,
    monitor,
    search,
    serve,
    signals,
    simulate,
    tag,
    train,
)
from cliptrace.cli.console import complain
from cliptrace.core.errors import CliptraceError, UsageError
from cliptrace.files.streams import standard_streams
from cliptrace.workers.installation import evident_fault
from cliptrace.workers.pool import Pool

app = typer.Typer(
    help="Find copies in audio and video: which seconds came from which reference.",
    epilog="Start with `cliptrace demo`. Exit status: 0 when every input was read, match or not; "
    "1 when some input failed; 2 for a wrong call.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(manage.add)
app.command()(search.search)
app.command("list")(manage.list_references)
app.command()(manage.remove)
app.command()(manage.info)
app.command()(tag.tag)
app.command()(maintain.verify)
app.command()(maintain.merge)
app.command()(diff.diff)
app.command()(duplicates.duplicates)
app.command()(monitor.monitor)
app.command()(serve.serve)
app.command()(evaluate.evaluate)
app.command()(train.train)
app.command()(simulate.simulate)
app.command()(demo.demo)


def _run() -> None:
    try:
        app(prog_name="cliptrace")
    except CliptraceError:
        raise
    except Exception as error:
        if fault := evident_fault(error):
            raise fault from error
        if not isinstance(error, OSError):
            with closing(Pool(1)) as pool:
                pool.check_installation()
        raise


def main() -> None:
    with signals.unwinding():
        try:
            with standard_streams():
                _run()
        except (CliptraceError, OSError) as error:
            complain("error", str(error))
            sys.exit(2 if isinstance(error, UsageError) else 1)
