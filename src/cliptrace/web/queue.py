"""Long work as jobs: a bounded queue, and results that expire."""

import logging
import shutil
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from fastapi import HTTPException

from cliptrace.core.errors import CliptraceError, MediaError
from cliptrace.core.options import Options
from cliptrace.core.records import Outcome
from cliptrace.web.limits import Limits

type Kind = Literal["search", "add", "remove"]
type State = Literal["uploading", "queued", "running", "done", "failed"]


@dataclass(slots=True)
class Job:
    """One request's work. `folder` holds its upload, and goes when the job does."""

    id: str
    kind: Kind
    name: str
    folder: Path
    state: State = "uploading"
    progress: float = 0.0
    error: str | None = None
    sha256: str = ""
    size: int = 0
    options: Options | None = None
    outcome: Outcome | None = None
    ended: float | None = None
    finished: Future[None] = field(default_factory=Future)

    @property
    def path(self) -> Path:
        return self.folder / self.name

    def report(self, share: float) -> None:
        self.progress = share


class Queue:
    """Runs `size` jobs at a time, in the order in which their uploads ended."""

    def __init__(self, scratch: Path, size: int, limits: Limits) -> None:
        self._scratch = scratch
        self._limits = limits
        self._threads = ThreadPoolExecutor(size)
        self._jobs: dict[str, Job] = {}
        self._lock = threading.Lock()

    def admit(self, kind: Kind, name: str) -> Job:
        """Take a place in the queue. Follow with `start` or `forget`."""
        with self._lock:
            if sum(job.ended is None for job in self._jobs.values()) >= self._limits.queue:
                detail = f"the queue is at its limit of {self._limits.queue} jobs; try again soon"
                raise HTTPException(429, detail, {"Retry-After": "5"})
            id_ = uuid.uuid4().hex
            job = self._jobs[id_] = Job(id_, kind, name, self._scratch / id_)
        return job

    def start(self, job: Job, work: Callable[[Job], Outcome | None]) -> None:
        job.state = "queued"
        job.finished = self._threads.submit(self._run, job, work)

    def get(self, id_: str) -> Job:
        if (job := self._jobs.get(id_)) is None:
            raise HTTPException(404, "there is no such job; it may have expired")
        return job

    def all(self) -> list[Job]:
        """Oldest first."""
        with self._lock:
            return list(self._jobs.values())

    def forget(self, job: Job) -> None:
        with self._lock:
            self._jobs.pop(job.id, None)
        shutil.rmtree(job.folder, ignore_errors=True)

    def expire(self) -> None:
        """Forget finished jobs that are too old, too many or too large, oldest first."""
        limits = self._limits
        room = limits.keep_uploads * limits.upload_bytes
        earliest = time.monotonic() - limits.keep_hours * 3600
        ended = [(job.ended, job) for job in self.all() if job.ended is not None]
        for count, (when, job) in enumerate(sorted(ended, key=lambda pair: -pair[0])):
            room -= job.size if job.kind == "search" and job.state == "done" else 0
            if count >= limits.keep_jobs or room < 0 or when < earliest:
                self.forget(job)

    def close(self, interrupt: Callable[[], None]) -> None:
        """Drop waiting jobs, and wait for those that `interrupt` cuts short."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        interrupt()
        self._threads.shutdown()

    def _run(self, job: Job, work: Callable[[Job], Outcome | None]) -> None:
        job.state = "running"
        try:
            job.outcome = work(job)
        except MediaError as error:
            job.error = f"{job.name}: {error.cause}"
        except (CliptraceError, OSError) as error:
            job.error = str(error)
        except Exception as error:
            logging.getLogger(__name__).exception("job %s failed", job.id)
            job.error = f"unexpected {type(error).__name__}; see the server's log"
        if job.error or job.kind != "search":
            shutil.rmtree(job.folder, ignore_errors=True)
        job.progress, job.ended = 1.0, time.monotonic()
        job.state = "failed" if job.error else "done"
        self.expire()
