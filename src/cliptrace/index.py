"""The library's entry point: a collection of references that can be searched."""

import json
import math
import os
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeAlias

from cliptrace import methods as registry
from cliptrace.errors import BatchError, MediaError, StoreError, UsageError
from cliptrace.inputs import Input, Outcome, PathLike, Paths, Status, as_list, find
from cliptrace.match import Match
from cliptrace.options import Options
from cliptrace.pool import OnProgress, Pool
from cliptrace.store.catalog import FORMAT, Catalog, Reference
from cliptrace.store.writer import NewReference, Writer

Progress: TypeAlias = Callable[[float], None]
"""Called, from any thread, with the share of a batch that is done."""

SEGMENT_EVERY_S = 20
FILES_AHEAD_PER_WORKER = 32


@dataclass(frozen=True, slots=True)
class IndexInfo:
    """A summary of an index."""

    path: str
    format: int
    references: int
    audio_hours: float
    video_hours: float
    methods: tuple[str, ...]
    segments: int
    size: int
    """Bytes on disk, everything counted."""


class Index:
    """An index folder, created by the first `add`. Threads and processes may share one.

    Files are read by `jobs` worker processes (default: one per core), which stay until `close`.
    """

    def __init__(self, path: PathLike, *, jobs: int | None = None) -> None:
        if jobs is not None and jobs < 1:
            raise UsageError("jobs must be at least 1")
        self.path = Path(path).absolute()
        self._pool = Pool(jobs)
        self._opened: Catalog | None = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.close()
        if self._opened is not None:
            self._opened.close()

    def add(
        self, paths: Paths, *, methods: Iterable[str] = ("default",), replace: bool = False
    ) -> list[Outcome]:
        """Fingerprint files and folders. If some fail, BatchError is raised after the rest.

        New content under a known path is added beside the old, unless `replace` is set.
        """
        outcomes = list(self.add_each(paths, methods=methods, replace=replace))
        _raise_failures(outcomes, outcomes)
        return outcomes

    def add_each(
        self,
        paths: Paths,
        *,
        methods: Iterable[str] = ("default",),
        replace: bool = False,
        progress: Progress | None = None,
    ) -> Iterator[Outcome]:
        """Like `add`, but yields each file's outcome once it is safely stored."""
        names = tuple(dict.fromkeys([methods] if isinstance(methods, str) else methods))
        if not names:
            raise UsageError("name at least one method")
        for name in names:
            registry.check(name)
        items = find(paths)
        if not any(isinstance(item, Input) for item in items):
            yield from (item for item in items if isinstance(item, Outcome))
            return
        catalog = self._catalog(create=True)
        with Writer(catalog) as writer:

            def start(item: Input, report: OnProgress) -> Future[Any] | Outcome:
                path = _absolute(item.path)
                known = catalog.by_stamp(path, item.stamp)
                if known is None or not set(names) <= set(known.methods):
                    job = "cliptrace.jobs:fingerprint"
                    return self._pool.submit(
                        job, path, self.path, writer.incoming, names, progress=report
                    )
                if replace:
                    same = NewReference(path, item.stamp, known.sha256, known.size, names)
                    writer.add(same, replace=True)
                return Outcome(item.path, "unchanged", reference=known)

            def commit(item: Input, new: NewReference) -> Outcome:
                fresh = new.info is not None and (
                    (known := catalog.by_hash(new.sha256)) is None
                    or not set(names) <= set(known.methods)
                )
                if (reference := writer.add(new, replace=replace)) is None:
                    raise MediaError(item.path, "another writer removed it meanwhile; add it again")
                status: Status = "added" if fresh else "known"
                return Outcome(item.path, status, info=new.info, reference=reference)

            due = time.monotonic() + SEGMENT_EVERY_S
            for outcome in self._run(items, start, commit, progress):
                yield outcome
                if time.monotonic() > due:
                    self._update_segments()
                    due = time.monotonic() + SEGMENT_EVERY_S
        self._update_segments()

    def search(self, paths: Paths, **options: Any) -> list[Match]:
        """Every copy in these files and folders; see `Options` for the keywords.

        If some files fail, BatchError is raised after the rest, with their matches.
        """
        outcomes = list(self.search_each(paths, **options))
        matches = [match for outcome in outcomes for match in outcome.matches]
        _raise_failures(outcomes, matches)
        return matches

    def search_each(
        self, paths: Paths, *, progress: Progress | None = None, **options: Any
    ) -> Iterator[Outcome]:
        """Like `search`, but yields an outcome per file, in order, as it becomes ready."""
        settings = Options(**options)
        registry.check(settings.method)
        self._catalog()

        def start(item: Input, report: OnProgress) -> Future[Any]:
            arguments = _absolute(item.path), item.path, self.path, settings
            return self._pool.submit("cliptrace.jobs:search", *arguments, progress=report)

        return self._run(find(paths), start, lambda _, outcome: outcome, progress)

    def references(self, names: Paths | None = None) -> list[Reference]:
        """Everything in the index, oldest first, or what these names fit (see `remove`)."""
        references = self._catalog().references()
        if names is None:
            return references
        fitting = {ref for ref, _ in _all_labels(references, names)}
        return [reference for reference in references if reference.id in fitting]

    def annotate(
        self,
        references: Iterable[Reference],
        *,
        tags: Mapping[str, str | None] | None = None,
        ignored: Iterable[tuple[float, float]] | None = None,
    ) -> None:
        """Set tags (None removes one), and replace the ranges of seconds that must never match."""
        spans = None if ignored is None else sorted(map(tuple, ignored))
        if not all(0 <= start < end < math.inf for start, end in spans or ()):
            raise UsageError(f"a range must run forwards from 0 or later, unlike one of {spans}")
        catalog = self._catalog()
        sql = (
            "UPDATE refs SET tags = json_patch(tags, ?), ignored = ifnull(?, ignored) WHERE id = ?"
        )
        values = json.dumps(dict(tags or {})), None if spans is None else json.dumps(spans)
        with catalog.transaction(write=True):
            for reference in references:
                catalog.query(sql, *values, reference.id)

    def remove(self, names: Paths) -> list[Reference]:
        """Remove by path, by folder, or by 8 or more digits of the hash. The files may be gone.

        A reference leaves with its last path. Returns those that lost a path. If a name fits
        nothing, nothing is removed.
        """
        references = self.references()
        labels = _all_labels(references, names)
        with Writer(self._catalog()) as writer:
            writer.remove(labels)
        self._update_segments()
        touched = {ref for ref, _ in labels}
        return [reference for reference in references if reference.id in touched]

    def info(self) -> IndexInfo:
        catalog = self._catalog()
        sql = (
            "SELECT count(*), total(seconds * (media LIKE '%audio%')) / 3600, "
            "total(seconds * (media LIKE '%video%')) / 3600 FROM refs"
        )
        count, audio_hours, video_hours = catalog.query(sql)[0]
        segments = catalog.query("SELECT count(*) FROM segments")[0][0]
        names = tuple(catalog.methods())
        return IndexInfo(
            str(self.path), FORMAT, count, audio_hours, video_hours, names, segments, catalog.size()
        )

    def _catalog(self, *, create: bool = False) -> Catalog:
        with self._lock:
            if self._opened is None:
                self._opened = Catalog(self.path, create=create)
            return self._opened

    def _update_segments(self) -> None:
        try:
            self._pool.submit("cliptrace.jobs:update_segments", str(self.path)).result()
        except MediaError as error:
            raise StoreError(f"cannot update the index at {error}") from error

    def _run(
        self,
        items: Sequence[Input | Outcome],
        start: Callable[[Input, OnProgress], Future[Any] | Outcome],
        finish: Callable[[Input, Any], Any],
        progress: Progress | None,
    ) -> Iterator[Outcome]:
        """Work on files side by side and yield their outcomes in order."""
        total = sum(item.size for item in items if isinstance(item, Input)) or 1
        running: dict[str, float] = {}
        finished = 0
        queue: deque[tuple[Input | Outcome, Future[Any] | Outcome]] = deque()

        def reporter(item: Input) -> OnProgress:
            def report(share: float) -> None:
                running[item.path] = share * item.size
                if progress:
                    progress(min(1.0, (finished + sum(running.copy().values())) / total))

            return report

        def collect() -> Outcome:
            nonlocal finished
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
                queue.append(
                    (item, start(item, reporter(item)) if isinstance(item, Input) else item)
                )
                if len(queue) > FILES_AHEAD_PER_WORKER * self._pool.size:
                    yield collect()
            while queue:
                yield collect()
        finally:
            for _, work in queue:
                if isinstance(work, Future):
                    work.cancel()


def compare(queries: Paths, against: Paths, **options: Any) -> list[Match]:
    """Search files for copies of other files, with no index to keep."""
    with tempfile.TemporaryDirectory(prefix="cliptrace-") as folder, Index(folder) as index:
        index.add(against, methods=[Options(**options).method])
        return index.search(queries, **options)


def _absolute(path: str) -> str:
    return os.path.abspath(path)  # noqa: PTH100 - unlike resolve(), it keeps links


def _all_labels(references: Sequence[Reference], names: Paths) -> set[tuple[int, str]]:
    labels: set[tuple[int, str]] = set()
    for name in as_list(names):
        if not (fitting := _labels(references, name)):
            raise MediaError(name, "not in the index")
        labels.update(fitting)
    return labels


def _labels(references: Iterable[Reference], name: str) -> list[tuple[int, str]]:
    target = _absolute(name)
    inside = target.rstrip(os.sep) + os.sep
    return [
        (reference.id, path)
        for reference in references
        for path in reference.paths
        if name
        and (
            path == target
            or path.startswith(inside)
            or (len(name) >= 8 and reference.sha256.startswith(name))
        )
    ]


def _raise_failures(outcomes: Iterable[Outcome], results: Sequence[object]) -> None:
    if errors := [MediaError(o.path, o.reason) for o in outcomes if o.status == "failed"]:
        raise BatchError(errors, results)
