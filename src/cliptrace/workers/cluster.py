"""Send jobs to a cluster's workers, each of which runs them in a `Pool` of its own.

A decoder that crashes or hangs thus costs one file here too, and never a worker.
"""

import os
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakSet

from distributed import Client, KilledWorker, Security, get_worker, secede
from distributed.client import FutureCancelledError

from cliptrace.core.errors import CliptraceError, ClusterError, MediaError
from cliptrace.workers import identity
from cliptrace.workers.pool import BEAT_S, OnProgress, Pool, Workers

CONNECT_S = 10
DESERTED_S = 60
"""A cluster that has had no worker for this long is given up."""


class Scheduler(NamedTuple):
    """Where it is, and the files for TLS if they are not those that Dask's configuration names."""

    address: str
    tls: tuple[tuple[str, str], ...] = ()


def connect(scheduler: Scheduler) -> Any:
    address = scheduler.address
    security = Security(**dict(scheduler.tls))
    try:
        context = security.get_connection_args("client")["ssl_context"]
    except (OSError, ValueError) as error:
        config = security.get_tls_config_for_role("client")
        files = ", ".join(filter(None, map(config.get, ("ca_file", "cert", "key"))))
        raise ClusterError(f"cannot use the TLS files {files}: {error}") from error
    if address.startswith("tls://") and context is None:
        raise ClusterError(
            f"{address} needs certificates: set ca-file, client.cert and client.key under "
            "distributed.comm.tls in Dask's configuration, as docs/cluster.md shows"
        )
    try:
        return Client(address, timeout=CONNECT_S, set_as_default=False, security=security)
    except (OSError, ValueError, RuntimeError) as error:
        hint = " (if it runs, check that it uses TLS with the same authority)" if context else ""
        raise ClusterError(f"cannot reach a scheduler at {address}: {error}{hint}") from error


class Cluster(Workers):
    """Runs a job per thread that the cluster has at the start, or `size` of them.

    Dask gives the job of a worker that dies to another, so jobs must be safe to repeat.
    """

    def __init__(self, address: str, size: int | None = None) -> None:
        self._address = address
        self._sessions: dict[int, _Session] = {}
        """By process: a forked child must neither use nor close its parent's connection."""
        try:
            try:
                self._client.wait_for_workers(1, CONNECT_S)
            except TimeoutError:
                raise ClusterError(f"the scheduler at {address} has no workers") from None
            threads = self._client.nthreads()
            self._admit(threads)
        except BaseException:
            self._session.close()
            raise
        super().__init__(size or sum(threads.values()))

    def close(self) -> None:
        super().close()
        self._session.close()

    @property
    def _session(self) -> _Session:
        return self._sessions.setdefault(os.getpid(), _Session(self._address))

    @property
    def _client(self) -> Any:
        return self._session.client

    def _admit(self, workers: Iterable[str]) -> None:
        """Refuse the cluster if one of these workers could give other results."""
        admitted = self._session.admitted
        if new := set(workers) - admitted:
            for worker, found in sorted(identity.ask(self._client, new).items()):
                if not isinstance(found, OSError):  # else it has just died
                    identity.require(identity.OWN, found, worker)
                    admitted.add(worker)

    def check_shared(self, folder: Path) -> None:
        with self._translating():
            answers = self._client.run(Path.is_dir, folder, on_error="ignore")
        if blind := [worker for worker, sees in answers.items() if not sees]:
            raise ClusterError(f"worker {blind[0]} cannot see {folder}; put it on shared storage")

    def run(self, job: str, path: str, args: tuple[Any, ...], progress: OnProgress | None) -> Any:
        with self._translating(), self._least_busy() as workers:
            task = self._client.submit(
                _work,
                *(job, path, Opaque(identity.OWN), Opaque(args)),
                workers=workers,
                allow_other_workers=True,
                pure=False,
            )
            try:
                outcome = self._wait(task, progress)
            except KilledWorker as error:
                raise MediaError(path, "every worker that took it died") from error
            except TypeError, ImportError, AttributeError:
                # Other code, restarted under a known address, cannot even read the job.
                self._session.admitted.clear()
                self._admit(self._client.nthreads())
                raise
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
            self._admit(present := self._client.nthreads())
            deserted_s = 0.0 if present else deserted_s + 4 * BEAT_S
        raise ClusterError(f"the scheduler at {self._address} has lost all its workers")

    @contextmanager
    def _least_busy(self) -> Iterator[list[str]]:
        """Dask takes a worker for idle while its job runs in another process, so we choose."""
        threads, load = self._client.nthreads(), self._session.load
        self._admit(threads)
        with self._lock:
            chosen = sorted(threads, key=lambda worker: load[worker] / threads[worker])[:1]
            load.update(chosen)
        try:
            yield chosen
        finally:
            with self._lock:
                load.subtract(chosen)

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, FutureCancelledError) as error:
            self._check_open()
            raise ClusterError(f"lost the scheduler at {self._address}: {error}") from error


class _Session:
    """One process's connection to the scheduler, made when first needed."""

    def __init__(self, address: str) -> None:
        self.load: Counter[str] = Counter()
        self.admitted: set[str] = set()
        self._scheduler, self._lock = Scheduler(address), threading.Lock()
        self._client: Any = None

    @property
    def client(self) -> Any:
        with self._lock:
            if self._client is None:
                self._client = connect(self._scheduler)
                _clients.add(self._client)
            return self._client

    def close(self) -> None:
        with self._lock:
            if self._client is not None:
                self._client.close()


_clients: WeakSet[Any] = WeakSet()


def _disown() -> None:
    """A client closes itself when it is collected, which would end the parent's session."""
    for client in _clients:
        client.status = "closed"


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)


class Opaque:
    """Dask looks into tuples for tasks to run, and rebuilds them."""

    def __init__(self, value: Any) -> None:
        self.value = value


_starting = threading.Lock()


def _work(job: str, path: str, expected: Opaque, args: Opaque) -> Any:
    worker = get_worker()
    with _starting:
        pool = _pool(worker.state.nthreads)
    secede()  # this thread only waits; the pool limits how many jobs run
    # The job's process asks the other workers for lookups, under this worker's certificate.
    files = worker.security.get_tls_config_for_role("worker")
    names = {"tls_ca_file": "ca_file", "tls_client_cert": "cert", "tls_client_key": "key"}
    tls = tuple((name, files[key]) for name, key in names.items() if files[key])
    wrapped = (
        Scheduler(worker.scheduler.address, tls),
        worker.address,
        identity.OWN,
        job,
        args.value,
    )
    try:
        identity.require(expected.value, identity.OWN, worker.address)
        return pool.submit("cliptrace.jobs.lookups:run", path, *wrapped).result()
    except CliptraceError as error:
        return error  # a bad file is no failure of the task, and needs no traceback in the logs


_pool = cache(Pool)
