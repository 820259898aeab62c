"""What a server owns, and the work behind its routes."""

import math
import shutil
import threading
from concurrent.futures import Future
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

from fastapi import HTTPException
from filelock import FileLock, Timeout

from cliptrace.core.errors import MediaError, UsageError
from cliptrace.core.match import Match, Span
from cliptrace.core.options import Options
from cliptrace.core.records import Outcome, Reference
from cliptrace.files.inputs import absolute
from cliptrace.index import Index
from cliptrace.methods import known
from cliptrace.store.catalog import Catalog
from cliptrace.store.writer import writing
from cliptrace.tags import Annotation
from cliptrace.web.limits import Limits
from cliptrace.web.queue import Job, Queue
from cliptrace.web.verdicts import Verdicts
from cliptrace.workers.pool import Pool, usable_cores

PART_S = 12.0
"""A match is played in parts of at most this length, so that a long one starts at once."""
MAX_PREVIEWS = 16


def parts(match: Match) -> int:
    return max(1, math.ceil(match.query_span.seconds / PART_S))


class Service:
    """An index, created if need be, and a folder `data` for verdicts and uploads."""

    def __init__(
        self, index: Path, data: Path | None, limits: Limits, jobs: int | None = None
    ) -> None:
        self.index = Index(index, jobs=jobs)
        self.limits = limits
        Catalog(self.index.path, create=True).close()
        # Not inside the index, which is measured, verified and passed on as a whole.
        self.data = data = Path(absolute(str(data)) if data else f"{absolute(str(index))}-review")
        self._media, self._scratch = data / "references", data / "cliptrace-scratch"
        self._lock = FileLock(data / "serve.lock", thread_local=False)
        with writing(data):
            self._media.mkdir(parents=True, exist_ok=True)
            self.verdicts = Verdicts(data / "verdicts.sqlite")
            try:
                self._lock.acquire(timeout=0)
            except Timeout:
                raise UsageError(f"another server uses {data}; give this one a --data") from None
            shutil.rmtree(self._scratch, ignore_errors=True)  # of a server that was killed
            self._scratch.mkdir(0o700)
        size = jobs or usable_cores()
        self.queue = Queue(self._scratch, size, limits)
        self.pictures = Pool(min(2, size))
        """Workers of their own, so that playback does not wait for searches."""
        self._previews = threading.Semaphore(MAX_PREVIEWS)

    def close(self) -> None:
        self.pictures.close()
        self.queue.close(self.index.close)
        if self._lock.is_locked:
            shutil.rmtree(self._scratch, ignore_errors=True)
            self._lock.release()

    def reference(self, sha256: str) -> Reference:
        for reference in self.index.references():
            if reference.sha256 == sha256:
                return reference
        raise HTTPException(404, "no reference has this hash")

    def search(self, job: Job, options: Options) -> Outcome:
        job.options = options
        (outcome,) = self.index.search_each(job.path, progress=job.report, **asdict(options))
        return _checked(outcome)

    def add(self, job: Job, annotation: Annotation) -> Outcome:
        """Index an upload and keep it for playback, unless its content is at hand already."""
        with closing(Catalog(self.index.path)) as catalog:
            methods = known(catalog.methods()) or ["default"]  # each must see every reference
        path = Path(shutil.move(job.folder, self._media)) / job.name
        outcome = None
        try:
            for outcome in self.index.add_each(path, methods=methods, progress=job.report):
                reference = _checked(outcome).reference
        finally:
            if outcome is None or outcome.reference is None:
                shutil.rmtree(path.parent)
        assert outcome is not None
        assert reference is not None
        others = (other for other in map(Path, reference.paths) if other.parent.name != job.id)
        if outcome.status == "known" and any(map(Path.is_file, others)):
            self.index.remove(path)
            shutil.rmtree(path.parent)
        warnings = annotation.apply(self.index, [reference])
        return replace(outcome, reason="; ".join(warnings), reference=self.reference(job.sha256))

    def remove(self, reference: Reference) -> None:
        """Only the server's own copy of an upload is deleted, never a file indexed in place."""
        self.index.remove(reference.sha256)
        for path in map(Path, reference.paths):
            if path.parent.parent == self._media:
                shutil.rmtree(path.parent, ignore_errors=True)

    def preview(self, match: Match, part: int, *, reference: bool) -> Future[tuple[bytes, str]]:
        path, sha256, whole = (
            (match.reference, match.reference_hash, match.reference_span)
            if reference
            else (match.query, None, match.query_span)
        )
        step = whole.seconds / parts(match)
        span = Span(whole.start + part * step, whole.start + (part + 1) * step)
        if not self._previews.acquire(blocking=False):
            detail = f"{MAX_PREVIEWS} previews are being made already; try again soon"
            raise HTTPException(429, detail, {"Retry-After": "2"})
        arguments = self.index.path, sha256, span, self._scratch
        future = self.pictures.submit("cliptrace.web.previews:render", path, *arguments)
        future.add_done_callback(lambda _: self._previews.release())
        return future


def _checked(outcome: Outcome) -> Outcome:
    if outcome.reason:
        raise MediaError(outcome.path, outcome.reason)
    return outcome
