"""Worker processes, so that all cores work and a decoder that crashes or hangs costs one file.

The standard pools do not serve: one dead worker fails all their tasks, and starting them
re-imports the caller's script.
"""

import errno
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from io import BufferedReader
from pathlib import Path
from pkgutil import resolve_name
from typing import IO, Any, cast
from weakref import WeakSet

from cliptrace.core.errors import CliptraceError, MediaError, UsageError
from cliptrace.core.pulse import PULSE
from cliptrace.workers import installation

OnProgress = Callable[[float], None]
_Waiting = tuple[Future[Any], Callable[[], Any]]

BEAT_S = 0.25
STALL_S = 60
CHECK_LIMIT_S = 600
"""A self-check may have to compile the kernels first."""
CHECK_HOLDS_S = 30
"""How long the verdict of a self-check stands, so that a run of bad files pays for it once."""
_STALLED = 86


def usable_cores() -> int:
    return os.process_cpu_count() or 1


class Workers(ABC):
    """Runs jobs on files, `size` at a time."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._closed = False
        self._start_afresh()
        _EVERY.add(self)

    def _start_afresh(self) -> None:
        """Also after a fork, whose child has none of the threads, and must leave their jobs."""
        self._threads = ThreadPoolExecutor(self.size)
        self._urgent: deque[_Waiting] = deque()
        self._others: deque[_Waiting] = deque()
        self._lock = threading.Lock()

    def submit(
        self,
        job: str,
        path: str,
        *args: object,
        progress: OnProgress | None = None,
        urgent: bool = False,
    ) -> Future[Any]:
        """Call job(path, *args) in a worker. Its death becomes a MediaError about `path`.

        `job` is "module:function", so that only the workers import the numeric stack.
        If `progress` raises, the job is stopped. Urgent jobs start before all others.
        """
        future: Future[Any] = Future()
        with self._lock:
            self._check_open()
            queue = self._urgent if urgent else self._others
            queue.append((future, partial(self.run, job, path, args, progress)))
            self._threads.submit(self._run_next)
        return future

    def close(self) -> None:
        """Stop at once, abandoning running jobs."""
        with self._lock:
            self._closed = True
            self._interrupt()
        self._threads.shutdown(cancel_futures=True)
        for future, _ in *self._urgent, *self._others:
            future.cancel()

    def check_shared(self, folder: Path) -> None:  # noqa: B027 - on one machine they all do
        """Refuse a folder that some worker does not have under the same path."""

    @abstractmethod
    def run(self, job: str, path: str, args: tuple[Any, ...], progress: OnProgress | None) -> Any:
        """Do one job now, whatever else is running, and wait for it."""

    @abstractmethod
    def _interrupt(self) -> None:
        """Make every call of `run` end soon."""

    def _run_next(self) -> None:
        with self._lock:
            future, work = (self._urgent or self._others).popleft()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

    def _check_open(self) -> None:
        if self._closed:
            raise UsageError("the index was closed")


_EVERY: WeakSet[Workers] = WeakSet()
_STARTING = threading.RLock()
"""Holds a fork back while a worker's pipes are open but not yet on record."""


def _forked() -> None:
    _STARTING.release()
    for workers in _EVERY:
        workers._start_afresh()


if sys.platform != "win32":
    os.register_at_fork(
        before=_STARTING.acquire, after_in_parent=_STARTING.release, after_in_child=_forked
    )


class Pool(Workers):
    """Processes on this machine, which start when needed and stay until `close`."""

    def __init__(self, size: int | None = None) -> None:
        self._all: set[subprocess.Popen[bytes]] = set()
        super().__init__(size or usable_cores())

    def _start_afresh(self) -> None:
        super()._start_afresh()
        for process in self._all:  # the parent's
            process.returncode = 0  # so that it is never waited for or killed from here
            for pipe in process.stdin, process.stdout:
                # Under the buffer, which may be locked or hold half of a message.
                cast("BufferedReader", pipe).raw.close()
        self._all = set()
        self._idle: list[subprocess.Popen[bytes]] = []
        self._checking = threading.Lock()
        self._verdicts: dict[str, tuple[float, str]] = {}

    def check_installation(self, job: str = "") -> None:
        """Raise InstallationError unless a new process can load `job` and search made-up files."""
        with self._checking:
            until, cause = self._verdicts.get(job, (0.0, ""))
            if time.monotonic() >= until:
                cause = self._self_check(job)
                self._verdicts[job] = time.monotonic() + CHECK_HOLDS_S, cause
        if cause:
            raise installation.broken(cause)

    def close(self) -> None:
        super().close()
        for process in list(self._all):
            self._reap(process)

    def _interrupt(self) -> None:
        for process in self._all.copy():
            process.kill()

    def _take(self) -> subprocess.Popen[bytes]:
        with self._lock:
            self._check_open()
            while self._idle:
                if (process := self._idle.pop()).poll() is None:
                    return process
                self._reap(process)
            return self._start(__name__, "serve")

    def _start(self, module: str, function: str, *arguments: str) -> subprocess.Popen[bytes]:
        with _STARTING:
            self._all.add(process := installation.start(module, function, *arguments))
        return process

    def _self_check(self, job: str) -> str:
        """Why it failed, or nothing."""
        with ExitStack() as stack:
            scratch = ""
            with suppress(OSError):  # with nowhere to write, only the imports are checked
                scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="cliptrace-"))
            with self._lock:
                self._check_open()
                process = self._start(installation.SELF_CHECK, "check", scratch, job)
            stack.callback(self._reap, process)
            stack.callback(process.kill)
            try:
                said = process.communicate(timeout=CHECK_LIMIT_S)[0]
            except subprocess.TimeoutExpired:
                return f"a self-check did not end in {CHECK_LIMIT_S} s"
        self._check_open()
        if not process.returncode:
            return ""
        return said.decode(errors="replace") or f"a self-check died: {_ending(process.returncode)}"

    def run(self, job: str, path: str, args: tuple[Any, ...], progress: OnProgress | None) -> Any:
        try:
            return self._run(job, path, args, progress)
        except _UnexplainedError as error:
            self.check_installation(job)
            failure = MediaError(path, error.args[0])
            for note in error.args[1:]:
                failure.add_note(note)
            raise failure from None

    def _run(self, job: str, path: str, args: tuple[Any, ...], progress: OnProgress | None) -> Any:
        process = self._take()
        assert process.stdin
        assert process.stdout
        watchdog = _Watchdog(process)
        try:
            _send(process.stdin, (job, path, pickle.dumps(args)))
            while (reply := pickle.load(process.stdout))[0] == "progress":
                watchdog.silent_s = 0.0
                if progress:
                    progress(reply[1])
        except EOFError, BrokenPipeError, pickle.UnpicklingError:
            status = self._reap(process)
            self._check_open()
            if status == _STALLED or watchdog.silent_s > STALL_S:
                raise _UnexplainedError(f"decoding made no progress for {STALL_S} s") from None
            cause = f"the process that was reading it died ({_ending(status)})"
            raise _UnexplainedError(cause) from None
        except BaseException:
            process.kill()
            self._reap(process)
            raise
        finally:
            watchdog.done.set()
        self._idle.append(process)
        if reply[0] == "error":
            raise reply[1]
        return reply[1]

    def _reap(self, process: subprocess.Popen[bytes]) -> int:
        with suppress(OSError), process:  # closes the pipes, which may be dead, and waits
            self._all.discard(process)
        return process.wait()


class _UnexplainedError(Exception):
    """A failure that may be the file's or the installation's: its cause, and any traceback."""


def _ending(status: int) -> str | None:
    return signal.strsignal(-status) if status < 0 else f"exit status {status}"


class _Watchdog:
    """Kills a worker that is frozen so hard that it cannot even report it."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.silent_s = 0.0
        self.done = threading.Event()
        threading.Thread(target=self._watch, args=(process,), daemon=True).start()

    def _watch(self, process: subprocess.Popen[bytes]) -> None:
        # Beats are counted rather than timed, so that a suspended machine kills nothing.
        while not self.done.wait(BEAT_S):
            self.silent_s += BEAT_S
            if self.silent_s > STALL_S:
                process.kill()


def _send(pipe: IO[bytes], message: object) -> None:
    try:
        pipe.write(pickle.dumps(message))
        pipe.flush()
    except OSError as error:
        if error.errno == errno.EINVAL:  # Windows' word for a pipe that nobody reads
            raise BrokenPipeError from error
        raise


def serve() -> None:
    """The life of a worker: jobs on standard input, replies on standard output."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not land among the replies
    lock = threading.Lock()

    def reply(kind: str, value: object) -> None:
        with lock:
            try:
                _send(replies, (kind, value))
            except BrokenPipeError:  # the parent is gone
                os._exit(0)

    def watch() -> None:
        while True:
            time.sleep(BEAT_S)
            if (share := PULSE.share) is not None:
                reply("progress", share)
            if (waited_s := PULSE.waited_s) is not None:
                if waited_s > STALL_S:
                    os._exit(_STALLED)
                PULSE.waited_s = waited_s + BEAT_S

    threading.Thread(target=watch, daemon=True).start()
    requests = os.fdopen(0, "rb")
    while requests.peek(1):
        job, path, args = pickle.load(requests)
        PULSE.share = 0.0
        outcome: tuple[str, object]
        try:
            outcome = "result", resolve_name(job)(path, *pickle.loads(args))
        except CliptraceError as error:
            outcome = "error", error
        except Exception as error:
            cause = f"unexpected {type(error).__name__}: {error}"
            failure = _UnexplainedError(cause, traceback.format_exc())
            outcome = "error", installation.evident_fault(error) or failure
        PULSE.share = PULSE.waited_s = None
        reply(*outcome)
