"""Real worker processes: crashes, hangs, kills, Ctrl-C, and several users of one index."""

import errno
import os
import random
import signal
import subprocess
import sys
import wave
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from kit import excerpt, inline_index, names, wait_until

from cliptrace import Index, InstallationError, MediaError, UsageError
from cliptrace.workers import pool
from cliptrace.workers.pool import Pool

JOBS = """
import os, signal, time
from cliptrace.workers import pool

def pid(path):
    print("noise")
    return os.getpid()

def crash(path):
    os.kill(os.getpid(), signal.SIGKILL)

def bug(path):
    return 1 / 0

def hang_in_decoder(path):
    pool.STALL_S, pool.PULSE.waited_s = 0.1, 0.0
    time.sleep(600)

def freeze(path):
    os.kill(os.getpid(), signal.SIGSTOP)

def uncompilable(path):
    import numba
    numba.njit(lambda: object())()

def no_model(path):
    from cliptrace.data import shipped
    shipped("gone")

def work_forever(path, *_):
    open(path + ".started", "w").close()
    time.sleep(600)
"""


@pytest.fixture
def workers(tmp_path, monkeypatch):
    (tmp_path / "odd_jobs.py").write_text(JOBS)
    monkeypatch.syspath_prepend(tmp_path)
    with closing(Pool(1)) as workers:
        yield workers


@pytest.fixture(scope="module")
def songs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("songs")
    return [excerpt(folder / f"{seed}.wav", seed, 0, 4) for seed in range(10, 22)]


def start(*args):
    command = [sys.executable, *map(str, args)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize(
    ("job", "cause"),
    [("crash", "died"), ("bug", "ZeroDivisionError"), ("hang_in_decoder", "no progress")],
)
def test_a_failing_job_costs_one_file(workers, job, cause):
    bad, good = workers.submit(f"odd_jobs:{job}", "bad.mp4"), workers.submit("odd_jobs:pid", "")
    with pytest.raises(MediaError, match=f"bad.mp4: .*{cause}"):
        bad.result()
    assert good.result() == workers.submit("odd_jobs:pid", "").result() != os.getpid()


def test_a_frozen_worker_is_killed(workers, monkeypatch):
    monkeypatch.setattr(pool, "STALL_S", 0.5)
    with pytest.raises(MediaError, match="no progress"):
        workers.submit("odd_jobs:freeze", "bad.mp4").result()


@pytest.mark.parametrize("job", ["odd_jobs:uncompilable", "odd_jobs:no_model", "gone:job"])
def test_a_fault_that_no_file_has_a_part_in_is_the_installations(workers, job):
    with pytest.raises(InstallationError, match="No input is at fault"):
        workers.submit(job, "good.mp4").result()


def test_a_worker_that_cannot_start_is_no_fault_of_the_file(workers, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/no/such/python")
    with pytest.raises(InstallationError, match="cannot start a worker"):
        workers.submit("odd_jobs:pid", "good.mp4").result()


SABOTAGE = {
    "import": ("import sys; sys.modules['av'] = None", "ModuleNotFoundError"),
    "start": ("import sys; sys.modules['filelock'] = None", "ModuleNotFoundError"),
    "keyword": ("import av; av.open = lambda file: None", "TypeError"),
    "crash": ("import av, os; av.open = lambda *_, **__: os._exit(7)", "exit status 7"),
}


@pytest.mark.parametrize(
    ("command", "fault"),
    [*(("search", fault) for fault in SABOTAGE), ("monitor", "import"), ("monitor", "keyword")],
)
def test_a_broken_library_stops_a_command_with_one_message(
    stocked, songs, tmp_path, monkeypatch, command, fault
):
    code, cause = SABOTAGE[fault]
    if fault == "start":  # in workers only
        code = f"import sys\nif sys.flags.safe_path: {code}"
    (tmp_path / "sitecustomize.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    inputs = songs[: 3 if command == "search" else 1]
    with start("-m", "cliptrace", command, *inputs, "--index", stocked.path) as process:
        (line,) = process.communicate()[1].splitlines()
    assert process.returncode == 1
    assert line.startswith("error: cliptrace does not work")
    assert cause in line
    assert ".wav" not in line


def test_a_dead_pipe_as_windows_reports_it():
    class Dead:
        def write(self, _):
            raise OSError(errno.EINVAL, "Invalid argument")

    with pytest.raises(BrokenPipeError):
        pool._send(Dead(), "job")


FORK = """
import os, sys, time
from cliptrace.workers.pool import Pool

pool = Pool(2)
busy = pool.submit("odd_jobs:work_forever", sys.argv[1])
while not os.path.exists(sys.argv[1] + ".started"):
    time.sleep(0.01)
idle = pool.submit("odd_jobs:pid", "").result()
if not os.fork():
    own = pool.submit("odd_jobs:pid", "").result(200)
    pool.close()
    sys.exit(own == idle)
assert os.wait()[1] == 0
assert pool.submit("odd_jobs:pid", "").result() == idle and not busy.done()
pool.close()
"""


def test_a_forked_child_has_workers_of_its_own(workers, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with start("-c", FORK, tmp_path / "job") as process:
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 0


def test_close_stops_a_running_job(workers, tmp_path):
    pid = workers.submit("odd_jobs:pid", "").result()
    running = workers.submit("odd_jobs:work_forever", str(tmp_path / "job"))
    wait_until((tmp_path / "job.started").exists)
    workers.close()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    for use in running.result, lambda: workers.submit("odd_jobs:pid", ""):
        with pytest.raises(UsageError, match="closed"):
            use()


def test_abandoning_a_batch_stops_its_running_job(workers, stocked, tmp_path, monkeypatch):
    submit, query = workers.submit, excerpt(tmp_path / "query.wav", 5, 0, 1)
    monkeypatch.setattr(
        workers, "submit", lambda _, *a, **k: submit("odd_jobs:work_forever", *a, **k)
    )
    stocked._pool = workers
    outcomes = stocked.search_each([tmp_path / "missing", query])
    assert next(outcomes).status == "failed"
    wait_until(Path(f"{query}.started").exists)
    outcomes.close()
    assert submit("odd_jobs:pid", "").result(300) != os.getpid()


def test_two_writers_and_a_searcher_share_an_index(stocked, originals, songs, capfd):
    with (
        Index(stocked.path, jobs=1) as first,
        Index(stocked.path, jobs=1) as second,
        ThreadPoolExecutor() as threads,
    ):
        shares = []
        writers = [
            threads.submit(list, first.add_each(songs[:9], progress=shares.append)),
            threads.submit(lambda: [*map(second.add, songs[:3:-1]), second.remove(songs[-1])]),
        ]
        wait_until(lambda: stocked.info().references > 3 or any(w.done() for w in writers))
        while not all(writer.done() for writer in writers):
            assert names(stocked.search(originals / "song.wav")) == ["song.wav"]
        assert [len(writer.result()) for writer in writers] == [9, 9]
    assert max(shares) == 1
    assert [match.reference for match in stocked.search(songs[:-1])] == list(map(str, songs[:-1]))
    assert stocked.verify().problems == ()
    assert len(list(stocked.path.glob("prints/*.peaks"))) == 2 + 11
    assert capfd.readouterr() == ("", "")


def test_killed_adds_keep_all_that_they_reported(tmp_path, songs):
    script = (
        "import sys, cliptrace\n"
        "for outcome in cliptrace.Index(sys.argv[1], jobs=1).add_each(sys.argv[2]):\n"
        "    if outcome.status == 'added':\n"
        "        print(outcome.path, flush=True)"
    )
    rng, reported = random.Random(0), []
    with inline_index(tmp_path / "index") as index:
        for _ in range(3):
            with start("-c", script, index.path, songs[0].parent) as process:
                reported += [process.stdout.readline() for _ in range(rng.randint(1, 3))]
                process.kill()
                reported += process.stdout.readlines()
            done = "".join(reported).splitlines()
            assert done
            assert [match.reference for match in index.search(done)] == done
            assert index.verify().problems == ()
        index.add(songs)
        assert names(index.references()) == [song.name for song in songs]


def test_ctrl_c_stops_quietly_and_tidies_up(tmp_path):
    with wave.open(str(tmp_path / "long.wav"), "wb") as file:
        file.setparams((1, 1, 8000, 0, "NONE", ""))
        file.writeframes(random.Random(0).randbytes(8000) * 7200)
    folder = tmp_path / "index"
    with start("-m", "cliptrace", "add", tmp_path / "long.wav", "--index", folder) as process:
        wait_until(lambda: any(folder.glob("incoming/*/*/*.peaks")))  # those of its parts
        process.send_signal(signal.SIGINT)
        # The worker shares standard error, so this returns only once it has gone too.
        assert process.communicate() == ("", "")
    assert (process.returncode, list(folder.glob("incoming/*"))) == (130, [])
    with inline_index(folder) as index:
        assert index.references() == []
