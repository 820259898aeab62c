"""Many files through the workers: in order, with one measure of progress, past failures."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from typing import Any

from cliptrace.core.errors import MediaError, UsageError
from cliptrace.core.records import Outcome
from cliptrace.files.inputs import Input
from cliptrace.workers.pool import OnProgress

FILES_AHEAD_PER_WORKER = 32


def run(
    items: Sequence[Input | Outcome],
    start: Callable[[Input, OnProgress], Future[Any] | Outcome],
    finish: Callable[[Input, Any], Any],
    workers: int,
    progress: OnProgress | None,
) -> Iterator[Outcome]:
    """Work on files side by side and yield their outcomes in order.

    `start` gives a file's job, or its outcome if there is no work. `finish` turns the job's result
    into the outcome. Closing the iterator stops the jobs that are left.
    """
    total = sum(item.size for item in items if isinstance(item, Input)) or 1
    owner = os.getpid()
    running: dict[str, float] = {}
    finished, abandoned = 0, False
    queue: deque[tuple[Input | Outcome, Future[Any] | Outcome]] = deque()

    def reporter(item: Input) -> OnProgress:
        def report(share: float) -> None:
            if abandoned:
                raise CancelledError
            running[item.path] = share * item.size
            if progress:
                progress(min(1.0, (finished + sum(running.copy().values())) / total))

        return report

    def collect() -> Outcome:
        nonlocal finished
        if os.getpid() != owner:
            raise UsageError("a batch that was begun before a fork goes on only in the parent")
        item, work = queue.popleft()
        if isinstance(item, Outcome):
            return item
        try:
            return work if isinstance(work, Outcome) else finish(item, work.result())
        except MediaError as error:
            return item.refused(error)
        finally:
            reporter(item)(1.0)
            finished += int(running.pop(item.path))

    try:
        for item in items:
            queue.append((item, start(item, reporter(item)) if isinstance(item, Input) else item))
            if len(queue) > FILES_AHEAD_PER_WORKER * workers:
                yield collect()
        while queue:
            yield collect()
    finally:
        abandoned = True
        for _, work in queue:
            if isinstance(work, Future) and os.getpid() == owner:
                work.cancel()
