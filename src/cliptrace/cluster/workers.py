"""Send jobs to a cluster's workers, each of which runs them in a `Pool` of its own.

A decoder that crashes or hangs thus costs one file here too, and never a worker.
"""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, get_worker, secede
from distributed.client import FutureCancelledError

from cliptrace.errors import CliptraceError, ClusterError, MediaError
from cliptrace.pool import BEAT_S, OnProgress, Pool, Workers

CONNECT_S = 10
DESERTED_S = 60
"""A cluster that has had no worker for this long is given up."""


def connect(address: str) -> Any:
    try:
        return Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(f"cannot reach a scheduler at {address}: {error}") from error


class Cluster(Workers):
    """Runs a job per thread that the cluster has at the start, or `size` of them.

    Dask gives the job of a worker that dies to another, so jobs must be safe to repeat.
    """

    def __init__(self, address: str, size: int | None = None) -> None:
        self._address, self._client = address, connect(address)
        self._load: Counter[str] = Counter()
        try:
            self._client.wait_for_workers(1, CONNECT_S)
        except TimeoutError:
            self._client.close()
            raise ClusterError(f"the scheduler at {address} has no workers") from None
        super().__init__(size or sum(self._client.nthreads().values()))

    def close(self) -> None:
        super().close()
        self._client.close()

    def check_shared(self, folder: Path) -> None:
        with self._translating():
            answers = self._client.run(Path.is_dir, folder, on_error="ignore")
        if blind := [worker for worker, sees in answers.items() if not sees]:
            raise ClusterError(f"worker {blind[0]} cannot see {folder}; put it on shared storage")

    def run(self, job: str, path: str, args: tuple[Any, ...], progress: OnProgress | None) -> Any:
        with self._translating(), self._least_busy() as workers:
            task = self._client.submit(
                _work,
                *(job, path, Opaque(args)),
                workers=workers,
                allow_other_workers=True,
                pure=False,
            )
            try:
                outcome = self._wait(task, progress)
            except KilledWorker as error:
                raise MediaError(path, "every worker that took it died") from error
            finally:
                task.release()
        if isinstance(outcome, CliptraceError):
            raise outcome
        return outcome

    def _interrupt(self) -> None:
        """Nothing to do: `_wait` notices."""

    def _wait(self, task: Any, progress: OnProgress | None) -> Any:
        deserted_s = 0.0
        while deserted_s < DESERTED_S:
            with suppress(TimeoutError):
                return task.result(4 * BEAT_S)
            self._check_open()
            if progress:
                progress(0.0)  # the caller's chance to give the job up
            deserted_s = 0.0 if self._client.nthreads() else deserted_s + 4 * BEAT_S
        raise ClusterError(f"the scheduler at {self._address} has lost all its workers")

    @contextmanager
    def _least_busy(self) -> Iterator[list[str]]:
        """Dask takes a worker for idle while its job runs in another process, so we choose."""
        threads = self._client.nthreads()
        with self._lock:
            chosen = sorted(threads, key=lambda worker: self._load[worker] / threads[worker])[:1]
            self._load.update(chosen)
        try:
            yield chosen
        finally:
            with self._lock:
                self._load.subtract(chosen)

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, FutureCancelledError) as error:
            self._check_open()
            raise ClusterError(f"lost the scheduler at {self._address}: {error}") from error


class Opaque:
    """Dask looks into tuples for tasks to run, and rebuilds them."""

    def __init__(self, value: Any) -> None:
        self.value = value


_starting = threading.Lock()


def _work(job: str, path: str, args: Opaque) -> Any:
    worker = get_worker()
    with _starting:
        pool = _pool(worker.state.nthreads)
    secede()  # this thread only waits; the pool limits how many jobs run
    wrapped = worker.scheduler.address, job, args.value
    try:
        return pool.submit("cliptrace.cluster.lookups:run", path, *wrapped).result()
    except CliptraceError as error:
        return error  # a bad file is no failure of the task, and needs no traceback in the logs


_pool = cache(Pool)
