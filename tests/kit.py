"""Helpers that several test modules share."""

import resource
import signal
import time
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import cache
from pkgutil import resolve_name

import av
import pytest

from cliptrace import CliptraceError, Index, synthetic
from cliptrace.media.encode import write_media
from cliptrace.store.trailers import read_trailer

RATE = 8000


class InlinePool:
    """Runs jobs in the calling thread: no process to start, and patches reach them."""

    size = 1

    def __init__(self, size=None):
        self.jobs = []

    def submit(self, job, path, *args, progress=None, urgent=False):
        self.jobs.append(job.partition(":")[2])
        future = Future()
        try:
            future.set_result(resolve_name(job)(path, *args))
        except CliptraceError as error:
            future.set_exception(error)
        return future

    def check_shared(self, folder):
        pass

    def close(self):
        pass


def inline_index(path):
    index = Index(path)
    index._pool = InlinePool()
    return index


@cache
def tune(seed, seconds):
    return synthetic.music(seed, seconds, RATE)


def excerpt(path, seed, start, end):
    """Write these seconds of a seed's music."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_media(path, sound=tune(seed, end)[start * RATE :], rate=RATE)


def names(things):
    """The file names of references or of matches' references, sorted."""
    paths = (getattr(thing, "reference", None) or thing.path for thing in things)
    return sorted(path.rpartition("/")[2] for path in paths)


def rows(matches):
    """Each match as (reference's stem, query start, query end, reference start)."""
    return [
        (m.reference.rpartition("/")[2][:-4], *m.query_span, m.reference_span.start)
        for m in matches
    ]


def rows_about(*expected, within):
    return [(name, *(pytest.approx(t, abs=within) for t in times)) for name, *times in expected]


def fingerprint_of(index, name, kind):
    """The file of one kind of fingerprint of the reference with this file name."""
    paths = index.path.glob(f"prints/*.{kind}")
    return next(path for path in paths if read_trailer(path)["path"].endswith(name))


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def files_limited_to(size):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.getsignal(signal.SIGXFSZ)
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def flip(path, at=None, bit=0):
    """Flip one bit of a file, by default in its middle."""
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if at is None else at] ^= 1 << bit
    path.write_bytes(data)


def wait_until(condition):
    """The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def mux(path, parts):
    """One file with the first track of each of these."""
    with ExitStack() as stack, av.open(path, "w") as container:
        sources = [stack.enter_context(av.open(part)) for part in parts]
        streams = [container.add_stream_from_template(source.streams[0]) for source in sources]
        for source, stream in zip(sources, streams, strict=True):
            for packet in source.demux(source.streams[0]):
                if packet.size:
                    packet.stream = stream
                    container.mux(packet)
    return path
