"""Lookups spread over a cluster. Each worker reads its own segments, which stay in its memory."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
from distributed.protocol.serialize import to_serialize

from cliptrace.core.arrays import Array, Ints
from cliptrace.files.durable import StaleError
from cliptrace.jobs import views
from cliptrace.matching.inverted import InvertedFile, Postings, Request
from cliptrace.matching.segment import Segment
from cliptrace.protocol import WordKind
from cliptrace.store.catalog import Catalog
from cliptrace.store.recent import Recent
from cliptrace.store.schema import SEGMENTS
from cliptrace.store.segments import open_segment
from cliptrace.store.snapshot import Snapshot
from cliptrace.workers import identity
from cliptrace.workers.cluster import Opaque, Scheduler, connect
from cliptrace.workers.pool import BEAT_S

_HANDLER = "cliptrace_" + hashlib.sha256(repr(identity.OWN).encode()).hexdigest()[:16]
"""The name under which a worker answers lookups. One with other code never answers to it."""


def run(
    path: str,
    scheduler: Scheduler,
    worker: str,
    expected: dict[str, str],
    job: str,
    args: tuple[Any, ...],
) -> Any:
    """Do a job in a process that belongs to a cluster's worker, and may be younger than it."""
    identity.require(expected, identity.OWN, worker)
    views.take_snapshot = partial(_SpreadSnapshot, scheduler)
    return resolve_name(job)(path, *args)


class _Placed(NamedTuple):
    """A segment's file, and its first position in the inverted file."""

    path: Path
    base: int


class _SpreadSnapshot(Snapshot):
    def __init__(self, scheduler: Scheduler, catalog: Catalog, *args: Any) -> None:
        super().__init__(catalog, *args)
        self._scheduler = scheduler

    def inverted_file(self, word_kind: WordKind, segments: Sequence[Segment]) -> InvertedFile:
        paths = [self.catalog.folder / SEGMENTS / name for name in self.segments[word_kind]]
        if len(paths) < 2:  # a trip to another worker would gain nothing
            return super().inverted_file(word_kind, segments)
        return _SpreadFile(segments, self.fingerprints(word_kind.kind), self._scheduler, paths)


class _SpreadFile(InvertedFile):
    """The first segments have `paths`. Any other was derived in this process, and is read here."""

    def __init__(
        self,
        segments: Sequence[Segment],
        live: Collection[int],
        scheduler: Scheduler,
        paths: list[Path],
    ) -> None:
        super().__init__(segments, live)
        self._scheduler, self._placed = (
            scheduler,
            list(map(_Placed, paths, self.bases[:-1], strict=True)),
        )

    def sift[T](
        self,
        keys: Ints,
        budget: int,
        sieve: Callable[[Postings], T],
        penalties: Array | None = None,
    ) -> list[T]:
        client = _client(self._scheduler)
        workers = sorted(client.nthreads())
        shards: dict[str, list[int]] = defaultdict(list)
        for number in range(len(self._placed) if workers else 0):
            shards[workers[number % len(workers)]].append(number)
        lengths = np.zeros(len(keys), np.int64)
        for part in self._gather(shards, _lengths, keys).values():
            lengths += part
        request = self.request(lengths, budget, sieve, penalties)
        answers: dict[int, T] = {}
        for numbers, each in self._gather(shards, _answers, keys[request.asked], request).items():
            answers.update(zip(numbers, each, strict=True))
        return [answers[i] for i, segment in enumerate(self.segments) if len(segment.postings)]

    def _gather[T](
        self, shards: dict[str, list[int]], work: Callable[..., T], *args: object
    ) -> dict[tuple[int, ...], T]:
        """Call `work` for each worker's segments. What none can do is done here."""
        orders = {
            worker: Opaque((work, [self._placed[number] for number in numbers], args))
            for worker, numbers in shards.items()
        }
        client = _client(self._scheduler)
        results = zip(shards.values(), client.sync(_ask_all, client, orders), strict=True)
        done = {tuple(numbers): found for numbers, found in results if found is not None}
        if rest := tuple(sorted(set(range(len(self.segments))).difference(*done))):
            done[rest] = work([(self.segments[i], self.bases[i]) for i in rest], *args)
        return done


def _lengths(held: Sequence[tuple[Segment, int]], keys: Ints) -> Ints:
    ranges = (segment.find(keys) for segment, _ in held)
    return sum((stops - starts for starts, stops in ranges), np.zeros(len(keys), np.int64))


def _answers[T](held: Sequence[tuple[Segment, int]], keys: Ints, request: Request[T]) -> list[T]:
    return [request.answer(segment, base, *segment.find(keys)) for segment, base in held]


_listening: set[str] = set()


async def _ask_all(client: Any, orders: dict[str, Opaque]) -> list[Any]:
    """Ask the workers directly: as tasks, all words of all queries would pass the scheduler."""
    asking = {asyncio.create_task(_ask(client, *order)): order[0] for order in orders.items()}
    # Dask keeps dialling a dead worker for half a minute. The scheduler knows sooner.
    while asking and (waiting := (await asyncio.wait(asking, timeout=BEAT_S))[1]):
        alive = await client.nthreads()
        for task in waiting:
            if asking[task] not in alive:
                task.cancel()
    return [None if task.cancelled() else task.result() for task in asking]


async def _ask(client: Any, worker: str, order: Opaque) -> Any:
    with suppress(OSError):
        if worker not in _listening:
            if isinstance(found := (await identity.ask(client, [worker]))[worker], OSError):
                raise found
            identity.require(identity.OWN, found, worker)
            await client.run(_listen, workers=[worker])
            _listening.add(worker)
        # A worker that was restarted under the same address does not listen, and says nothing.
        if reply := await getattr(client.rpc(worker), _HANDLER)(order=to_serialize(order)):
            return reply.value
    _listening.discard(worker)
    return None


def _listen(dask_worker: Any) -> None:
    async def answer(order: Opaque) -> Any:
        return to_serialize(Opaque(await asyncio.to_thread(_serve, order)))

    dask_worker.handlers[_HANDLER] = answer


_mapped: Recent[Segment] = Recent()


def _serve(order: Opaque) -> Any:
    """None if a segment cannot be opened here. The job that asks has it mapped."""
    work, placed, args = order.value
    try:
        held = [(_mapped.get(path, partial(open_segment, path)), base) for path, base in placed]
    except FileNotFoundError, StaleError:
        return None
    return work(held, *args)


_client = cache(connect)
