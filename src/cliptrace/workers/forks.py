"""Jobs that divide themselves, so that all workers can share one long file."""

import shutil
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from cliptrace.core.errors import IndivisibleError
from cliptrace.workers.pool import OnProgress, Workers


class Call(NamedTuple):
    """A job, and its arguments after the path."""

    job: str
    args: tuple[object, ...]


@dataclass(frozen=True, slots=True)
class Fork:
    """What a job returns in place of its result, to have other jobs work it out."""

    parts: Sequence[Call]
    join: Call
    """Gets one more argument: the parts' results in order, or none if one raised
    IndivisibleError."""
    scratch: Path | None = None
    """A folder for the parts. The join cannot delete it, since a cluster may run the join again."""


def submit(
    workers: Workers, job: str, path: str, *args: object, progress: OnProgress | None = None
) -> Future[Any]:
    """Like `Workers.submit`, for a job that may return a `Fork`."""
    return _Forking(workers, path, progress).start(Call(job, args))


class _Forking:
    def __init__(self, workers: Workers, path: str, progress: OnProgress | None) -> None:
        self._workers, self._path, self._progress = workers, path, progress
        self._outcome: Future[Any] = Future()
        self._steps: list[Future[Any]] = []
        self._joining = threading.Lock()

    def start(self, call: Call) -> Future[Any]:
        first = self._workers.submit(call.job, self._path, *call.args, progress=self._progress)
        self._outcome.add_done_callback(lambda _: self._cancel())
        self._then(first, self._divide)
        return self._outcome

    def _divide(self, first: Future[Any]) -> None:
        if not isinstance(fork := first.result(), Fork):
            self._outcome.set_result(fork)
            return
        shares = [0.0] * len(fork.parts)

        def tidy(*_: object) -> None:
            if fork.scratch:
                shutil.rmtree(fork.scratch, ignore_errors=True)

        def reporter(number: int) -> OnProgress:
            def report(share: float) -> None:
                shares[number] = share
                if self._progress:
                    self._progress(sum(shares) / len(shares))

            return report

        def join(part: Future[Any]) -> None:
            if self._joining.locked():
                return
            try:
                part.result()
                if not all(other.done() for other in parts):
                    return
                results = [other.result() for other in parts]
            except IndivisibleError:
                results = []
            if self._joining.acquire(blocking=False):
                self._cancel()
                call = Call(fork.join.job, (*fork.join.args, results))
                last = self._submit(call, None if results else self._progress)
                self._then(last, finish)

        def finish(last: Future[Any]) -> None:
            tidy()
            self._outcome.set_result(last.result())

        self._outcome.add_done_callback(tidy)
        parts = [self._submit(call, reporter(i)) for i, call in enumerate(fork.parts)]
        for part in parts:
            self._then(part, join)

    def _submit(self, call: Call, progress: OnProgress | None) -> Future[Any]:
        return self._workers.submit(
            call.job, self._path, *call.args, progress=progress, urgent=True
        )

    def _then(self, step: Future[Any], action: Callable[[Future[Any]], None]) -> None:
        def act(done: Future[Any]) -> None:
            try:
                action(done)
            except BaseException as error:
                with suppress(InvalidStateError):  # it has failed or been cancelled already
                    self._outcome.set_exception(error)

        self._steps.append(step)
        step.add_done_callback(act)
        if self._outcome.done():
            step.cancel()

    def _cancel(self) -> None:
        for step in self._steps:
            step.cancel()
