"""The library's entry point: a collection of references that can be searched."""

import importlib.util
import math
import os
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

from cliptrace import methods as registry
from cliptrace.core.errors import BatchError, IncompleteWarning, MediaError, StoreError, UsageError
from cliptrace.core.match import Match
from cliptrace.core.options import Options, Profile
from cliptrace.core.records import Outcome, Reference, Status
from cliptrace.duplicates import Duplicates, find_duplicates
from cliptrace.files import labels
from cliptrace.files.durable import InUseError
from cliptrace.files.inputs import Input, PathLike, Paths, absolute, as_list, find
from cliptrace.jobs.replacing import Replacer
from cliptrace.store import entries
from cliptrace.store.catalog import Catalog
from cliptrace.store.reports import KindInfo, Merged, Verification
from cliptrace.store.writer import NewReference, Writer, writing
from cliptrace.workers import batch, forks
from cliptrace.workers.pool import OnProgress, Pool, Workers

type Progress = Callable[[float], None]
"""Called, from any thread, with the share of a batch that is done."""

SEGMENT_EVERY_S = 20
FINGERPRINT, SEARCH = "cliptrace.jobs.add:fingerprint", "cliptrace.jobs.search:search"
UPKEEP = "cliptrace.jobs.upkeep"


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
    kinds: tuple[KindInfo, ...] = ()
    """The kinds of fingerprint that the references have, and those that they lack."""


class Index:
    """An index folder, created by the first `add`. Threads and processes may share one.

    Files are read by `jobs` worker processes (default: one per core), which stay until `close`.
    With the address of a Dask `scheduler`, its workers do all the work instead.
    """

    def __init__(
        self, path: PathLike, *, jobs: int | None = None, scheduler: str | None = None
    ) -> None:
        if jobs is not None and jobs < 1:
            raise UsageError("jobs must be at least 1")
        self.path = Path(as_list(path)[0]).absolute()
        self._hire = partial(_workers, scheduler, jobs)
        self._pool = self._hire()
        self._opened: Catalog | None = None
        self._closed = False
        self._locks: dict[int, threading.Lock] = {}
        """By process, since a fork can copy a lock that another thread holds."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        self._pool.close()
        if self._opened is not None:
            self._opened.close()

    def add(
        self, paths: Paths, *, methods: Iterable[str] = ("default",), replace: bool = False
    ) -> list[Outcome]:
        """Fingerprint files and folders. If some fail, BatchError is raised after the rest.

        A known file gains the kinds of fingerprint that it lacks.

        New content under a known path is added beside the old, unless `replace` is set. It then
        takes over the tags, and the never-match ranges that still hold the same content. The
        outcome's `reason` names what it could not take over.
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
            replacer = Replacer(writer, self._pool)

            def read(item: Input, report: OnProgress | None = None) -> Future[Any]:
                arguments = absolute(item.path), self.path, writer.incoming, names
                return forks.submit(self._pool, FINGERPRINT, *arguments, progress=report)

            @cache
            def unfilled() -> Any:  # asked of a worker, which has loaded the methods
                return self._maintain("unfilled", names, urgent=True)

            def start(item: Input, report: OnProgress) -> Future[Any] | Outcome:
                path = absolute(item.path)
                known = catalog.by_stamp(path, item.stamp)
                if known is None or not set(names) <= set(known.methods) or known.id in unfilled():
                    return read(item, report)
                losses = ""
                if replace:
                    same = NewReference(path, item.stamp, known.sha256, known.size, ())
                    known, losses = replacer.add(same)
                    if known is None:
                        return read(item, report)
                return Outcome(item.path, "unchanged", losses, reference=known)

            def commit(item: Input, new: NewReference) -> Outcome:
                known, gained = catalog.by_hash(new.sha256), entries.unheld(catalog, new)
                reference, losses = replacer.add(new) if replace else (writer.add(new), "")
                if reference is None:
                    return commit(item, read(item).result())  # it was removed meanwhile
                fresh = gained or known is None or not set(names) <= set(known.methods)
                status: Status = "added" if fresh else "known"
                return Outcome(item.path, status, losses, info=new.info, reference=reference)

            # Not waited for: it queues behind the files in hand, which must go on being committed.
            update: Future[Any] | None = None
            due = time.monotonic() + SEGMENT_EVERY_S
            for outcome in batch.run(items, start, commit, self._pool.size, progress):
                yield outcome
                if time.monotonic() > due and (update is None or update.done()):
                    update = self._pool.submit(f"{UPKEEP}:update_segments", str(self.path))
                    due = time.monotonic() + SEGMENT_EVERY_S
        self._maintain("update_segments")

    def search(self, paths: Paths, **options: Any) -> list[Match]:
        """Every copy in these files and folders; see `Options` for the keywords.

        If some files fail, BatchError is raised after the rest, with their matches.
        """
        outcomes = list(self.search_each(paths, **options))
        matches = [match for outcome in outcomes for match in outcome.matches]
        for outcome in (outcome for outcome in outcomes if outcome.incomplete):
            warnings.warn(f"{outcome.path}: {outcome.incomplete}", IncompleteWarning, stacklevel=2)
        _raise_failures(outcomes, matches)
        return matches

    def search_each(
        self, paths: Paths, *, progress: Progress | None = None, **options: Any
    ) -> Iterator[Outcome]:
        """Like `search`, but yields an outcome per file, in order, as it becomes ready."""
        settings = Options(**options)
        registry.check_options(settings)
        self._catalog()

        def start(item: Input, report: OnProgress) -> Future[Any]:
            arguments = absolute(item.path), item.path, self.path, settings
            return forks.submit(self._pool, SEARCH, *arguments, progress=report)

        return batch.run(find(paths), start, lambda _, done: done, self._pool.size, progress)

    def references(self, names: Paths | None = None) -> list[Reference]:
        """Everything in the index, oldest first, or what these names fit (see `remove`)."""
        catalog = self._catalog()
        catalog.check()
        references = catalog.references()
        if names is None:
            return references
        fitting = {ref for ref, _ in labels.resolve(references, names)}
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
        hashes = [reference.sha256 for reference in references]
        with Writer(self._catalog()) as writer:
            writer.annotate(hashes, tags or {}, spans)

    def remove(self, names: Paths) -> list[Reference]:
        """Remove by path, by folder, or by 8 or more digits of the hash. The files may be gone.

        A reference leaves with its last path. Returns those that lost a path. If a name fits
        nothing, nothing is removed.
        """
        references = self.references()
        named = labels.resolve(references, names)
        with Writer(self._catalog()) as writer:
            writer.remove(named)
        self._maintain("update_segments")
        touched = {ref for ref, _ in named}
        return [reference for reference in references if reference.id in touched]

    def duplicates(
        self,
        *,
        profile: Profile = "nofa",
        all_pairs: bool = False,
        progress: Progress | None = None,
    ) -> Duplicates:
        """What references share, and which files close comparison shows to be spare."""
        arguments = self._pool, self.path, self.references(), Options(profile=profile)
        return find_duplicates(*arguments, all_pairs=all_pairs, progress=progress)

    def verify(self, *, repair: bool = False, progress: Progress | None = None) -> Verification:
        """Read every part of the index. `repair` rebuilds what it can and sets the rest aside."""
        try:
            report: Verification = self._maintain("verify", repair, progress=progress)
        except InUseError:  # on Windows; this process and its idle workers may be the users
            self._pool.close()
            self._pool = self._hire()
            if opened := self._opened:
                self._opened = None
                opened.close()
            report = self._maintain("verify", repair, progress=progress)
        if repair:
            self._maintain("update_segments")
        return report

    def merge(self, sources: Paths, *, progress: Progress | None = None) -> Merged:
        """Copy in the references of other indexes, which may be in use. Creates this one if new."""
        if not (folders := [Path(source).absolute() for source in as_list(sources)]):
            raise UsageError("name at least one index to merge")
        merged: Merged = self._maintain("merge", folders, progress=progress)
        self._maintain("update_segments")
        return merged

    def info(self) -> IndexInfo:
        """What the index holds, and which references lack a kind of fingerprint."""
        from cliptrace.store.inventory import inventory  # loads NumPy and Numba

        catalog = self._catalog()
        catalog.check()
        registry.kinds(catalog.methods())  # loaded now, so that no writer waits for that
        with catalog.transaction():
            return IndexInfo(
                str(self.path),
                catalog.format,
                catalog.count("refs"),
                catalog.hours("audio"),
                catalog.hours("video"),
                tuple(catalog.methods()),
                catalog.count("segments"),
                catalog.size(),
                inventory(catalog, registry.kinds),
            )

    def _catalog(self, *, create: bool = False) -> Catalog:
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if self._closed:
                raise UsageError("the index was closed")
            if self._opened is None or self._opened.replaced:
                catalog = Catalog(self.path, create=create)
                self._pool.check_shared(self.path)
                self._opened = catalog
            return self._opened

    def _maintain(
        self, job: str, *args: object, progress: Progress | None = None, urgent: bool = False
    ) -> Any:
        """Run a job on the index itself. In a worker, it can be stopped at any moment."""
        name = f"{UPKEEP}:{job}"
        work = self._pool.submit(name, str(self.path), *args, progress=progress, urgent=urgent)
        try:
            return work.result()
        except MediaError as error:
            raise StoreError(f"cannot work on the index at {error}") from error


@contextmanager
def opened(
    path: PathLike | None, *, jobs: int | None = None, scheduler: str | None = None
) -> Iterator[Index]:
    """The index at a path, or a temporary one.

    For a cluster that is made in the current folder, which is likelier to be shared.
    """
    with ExitStack() as stack:
        if path is None:
            parent = None if scheduler is None else Path.cwd()
            with writing(parent or Path(tempfile.gettempdir())):
                path = stack.enter_context(tempfile.TemporaryDirectory("", ".cliptrace-", parent))
        yield stack.enter_context(Index(path, jobs=jobs, scheduler=scheduler))


def compare(queries: Paths, against: Paths, **options: Any) -> list[Match]:
    """Search files for copies of other files, with no index to keep."""
    with opened(None) as index:
        outcomes = index.add(against, methods=[Options(**options).method])
        if not any(outcome.reference for outcome in outcomes):
            raise UsageError("there is no sound or picture to compare with")
        return index.search(queries, **options)


def _workers(address: str | None, jobs: int | None) -> Workers:
    if address is None:
        return Pool(jobs)
    if not importlib.util.find_spec("distributed"):
        raise UsageError('a scheduler needs the extra `cluster`: pip install ".[cluster]"')
    from cliptrace.workers.cluster import Cluster

    return Cluster(address, jobs)


def _raise_failures(outcomes: Iterable[Outcome], results: Sequence[object]) -> None:
    if errors := [MediaError(o.path, o.reason) for o in outcomes if o.status == "failed"]:
        raise BatchError(errors, results)
