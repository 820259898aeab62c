"""Servers on a free loopback port, in a thread, whose jobs run in this process."""

import threading
from contextlib import ExitStack, contextmanager
from itertools import chain

import httpx
import numpy as np
import pytest
from kit import InlinePool

from cliptrace import synthetic
from cliptrace.media.encode import RATE, write_media
from cliptrace.web import service
from cliptrace.web.app import create_app, create_server, listen
from cliptrace.web.limits import Limits


@pytest.fixture(scope="session")
def medley(tmp_path_factory):
    """MPEG-TS, which browsers do not play: seconds 3-8 of film.mkv, then 1-6 of song.wav."""
    sound = synthetic.music(1, 8)[3 * RATE :], synthetic.music(2, 8)[RATE : 6 * RATE]
    frames = chain(list(synthetic.frames(1, 8, fps=10))[30:], synthetic.frames(12, 5, fps=10))
    path = tmp_path_factory.mktemp("queries") / "medley.ts"
    return write_media(path, sound=np.concatenate(sound), frames=frames, fps=10)


@pytest.fixture
def serving(stocked, no_workers, monkeypatch):
    """A context that gives an HTTP client, with the server's `service` as an attribute."""
    monkeypatch.setattr(service, "Pool", InlinePool)

    @contextmanager
    def serving(token=None, **limits):
        served = service.Service(stocked.path, None, Limits(**limits), jobs=1)
        server = create_server(create_app(served, token))
        with listen("127.0.0.1", 0) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            thread = threading.Thread(target=server.run, args=[[listener]])
            thread.start()
            try:
                with httpx.Client(base_url=url, timeout=300, trust_env=False) as client:
                    client.service = served
                    yield client
            finally:
                server.should_exit = True
                thread.join()

    return serving


@pytest.fixture
def start(serving):
    """Starts a server that runs until the end of the test."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(serving(**options))


@pytest.fixture
def http(start):
    return start()
