"""The serve command."""

import re
import secrets
import socket
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from cliptrace.cli import console, signals
from cliptrace.cli.console import IndexOption, JobsOption
from cliptrace.core.errors import UsageError
from cliptrace.files.formats import counted
from cliptrace.web.limits import Limits

_USUAL = Limits()


def serve(
    index: IndexOption,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    token: Annotated[
        str | None,
        typer.Option(
            envvar="CLIPTRACE_TOKEN",
            help="What clients must send. If one is needed and not given, it is made and shown.",
        ),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Where verdicts and uploads are kept.",
            show_default="beside the index, as INDEX-review",
        ),
    ] = None,
    max_upload: Annotated[
        int, typer.Option(min=1, metavar="MB", help="Refuse larger files.")
    ] = _USUAL.upload_bytes // 10**6,
    max_queue: Annotated[
        int, typer.Option(min=1, metavar="N", help="Refuse jobs while this many are unfinished.")
    ] = _USUAL.queue,
    keep_hours: Annotated[
        float, typer.Option(min=0.01, help="Delete a searched file and its result after this long.")
    ] = _USUAL.keep_hours,
    jobs: JobsOption = None,
) -> None:
    """Review matches in a browser, and offer the index as a JSON API.

    \b
    Examples:
      cliptrace serve --index library
      cliptrace serve --index library --host 0.0.0.0 --port 8080
    """
    if not all(map(find_spec, ("fastapi", "fastapi_offline", "uvicorn"))):
        raise UsageError('serve needs the extra `web`: pip install ".[web]"')
    from cliptrace.web.app import create_app, create_server, listen
    from cliptrace.web.service import Service

    needed = choose_token(host, token)
    limits = Limits(max_upload * 10**6, max_queue, keep_hours)
    with listen(host, port) as listener, closing(Service(index, data, limits, jobs)) as service:
        address, port = listener.getsockname()[:2]
        name = socket.gethostname() if address in ("0.0.0.0", "::") else host
        url = f"http://{f'[{name}]' if ':' in name else name}:{port}/"
        references = counted(service.index.info().references, "reference")
        server = create_server(create_app(service, needed))
        with signals.stopping(lambda: setattr(server, "should_exit", True)):
            console.say(f"Serving {references} from {index}. Ctrl-C stops.")
            console.say(f"Data:   {service.data}")
            console.say(f"Review: {url}{f'#token={needed}' if needed != token else ''}")
            console.say(f"API:    {url}docs")
            server.run([listener])


def choose_token(host: str, given: str | None) -> str | None:
    from cliptrace.web.guard import is_loopback

    if given is None:
        return None if is_loopback(host) else secrets.token_urlsafe(24)
    if not re.fullmatch(r"[!-~]{16,}", given):
        raise UsageError("a token must have at least 16 ASCII characters, and no space")
    return given
