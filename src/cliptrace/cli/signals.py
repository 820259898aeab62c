"""SIGTERM and SIGHUP stop a command as Ctrl-C does, so that it cleans up."""

import gc
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

GRACE_S = 5
"""A repeat this soon is the same request: `timeout` and a closing terminal each send two."""

_REQUESTS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def unwinding() -> Iterator[None]:
    """A signal raises KeyboardInterrupt in the block, and then ends the process as usual."""
    received = []

    def interrupt(number: int) -> None:
        received.append(number)
        raise KeyboardInterrupt

    with _handling(_REQUESTS, interrupt):
        try:
            yield
        except BaseException:
            if not received:
                raise
        if received:
            gc.collect()  # a suspended generator cleans up when it is collected
            signal.signal(received[0], signal.SIG_DFL)
            signal.raise_signal(received[0])
            sys.exit(128 + received[0])  # the first process of a container outlives its signal


@contextmanager
def stopping(stop: Callable[[], None]) -> Iterator[None]:
    """For commands that run until told: Ctrl-C or a signal calls `stop`. A second does not wait."""

    def ask(number: int) -> None:
        if asked:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        asked.append(number)
        stop()

    asked: list[int] = []
    with _handling([signal.SIGINT, *_REQUESTS], ask):
        yield


@contextmanager
def _handling(numbers: Iterable[int], act: Callable[[int], None]) -> Iterator[None]:
    deaf_until = 0.0

    def handle(number: int, _: object) -> None:
        nonlocal deaf_until
        if number == signal.SIGINT or time.monotonic() >= deaf_until:
            deaf_until = time.monotonic() + GRACE_S
            act(number)

    # What was set to be ignored, as by nohup, stays so.
    heeded = (n for n in numbers if n == signal.SIGINT or signal.getsignal(n) != signal.SIG_IGN)
    before = {number: signal.signal(number, handle) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
