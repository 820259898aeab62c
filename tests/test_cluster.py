"""A real scheduler and worker processes on loopback."""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import dask
import numpy as np
import psutil
import pytest
import yaml
from distributed import Client, LocalCluster
from kit import RATE, excerpt, flip, inline_index, names, tune, wait_until
from typer.testing import CliRunner

from cliptrace import BatchError, ClusterError, DamageError, Index, MediaError, synthetic
from cliptrace.cli import app
from cliptrace.jobs import lookups
from cliptrace.jobs.views import snapshot
from cliptrace.media.encode import write_media
from cliptrace.methods.default import METHOD
from cliptrace.methods.default.audio.fingerprint import PAIRS
from cliptrace.store import compaction
from cliptrace.workers import cluster as workers
from cliptrace.workers import identity

HANDLER = lookups._HANDLER
TLS = dask.config.get("distributed.comm.tls")
PACKAGE = Path(identity.__file__).parents[1]
JOBS = """
import os, time
from pathlib import Path
from cliptrace.jobs import search

def held_search(path, *args):
    with open(f"{path}.taken", "a") as file:
        print(os.getppid(), file=file)
    while not Path(f"{path}.go").exists():
        time.sleep(0.01)
    return search.search(path, *args)

def crash(path):
    os.abort()
"""


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    (folder / "cluster_jobs.py").write_text(JOBS)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        quiet = {
            "dashboard_address": None,
            "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
        }
        cluster = LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", local_directory=folder, **quiet
        )
        with cluster, Client(cluster, set_as_default=False) as connected:
            yield connected


@pytest.fixture(scope="module")
def segmented(tmp_path_factory, originals):
    """An index with a segment per reference, two of which share a tune."""
    folder = tmp_path_factory.mktemp("segmented")
    with pytest.MonkeyPatch.context() as patch, inline_index(folder / "index") as index:
        patch.setattr(compaction, "MAX_MERGED_BYTES", 0)
        for path in *sorted(originals.iterdir()), excerpt(folder / "part.wav", 2, 2, 8):
            index.add(path)
    return index.path


@pytest.fixture(scope="module")
def queries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("queries")
    synthetic.write_clip(folder / "a.mp4", 1, 6, fps=10)
    write_media(folder / "b.mp3", sound=np.append(tune(9, 3), tune(2, 8)), rate=RATE)
    excerpt(folder / "c.wav", 9, 0, 5)
    return folder


def alone(folder, queries):
    with inline_index(folder) as index:
        return index.search(queries, weak=True)


def test_workers_search_their_segments_and_give_the_same_matches(client, segmented, queries):
    expected = alone(segmented, queries)
    with Index(segmented, scheduler=client.scheduler.address) as index:
        assert index.search(queries, weak=True) == expected
        found = index.duplicates()
    assert names(m for m in expected if not m.weak) == ["film.mkv", "part.wav", "song.wav"]
    with inline_index(segmented) as index:
        assert len(found.pairs) == 1
        assert found == index.duplicates()
    first, second = client.run(lambda: set(lookups._mapped._young)).values()
    assert first
    assert second
    assert not first & second
    assert first | second == set((segmented / "segments").iterdir())


def test_an_index_added_on_a_cluster_is_the_same(client, built_index, originals, queries, tmp_path):
    (tmp_path / "bad.mp4").write_text("no video")
    with Index(tmp_path / "index", scheduler=client.scheduler.address) as index:
        with pytest.raises(BatchError, match=r"bad\.mp4: not audio or video"):
            index.add([tmp_path / "bad.mp4", originals])
        assert not index.verify().problems
    assert alone(index.path, queries) == alone(built_index, queries)


def test_what_a_worker_cannot_answer_is_read_by_the_job(client, segmented, tmp_path):
    with inline_index(shutil.copytree(segmented, tmp_path / "index")) as index:
        plain = snapshot(index.path, METHOD.kinds, METHOD.word_kinds)
        scheduler = workers.Scheduler(client.scheduler.address)
        spread = lookups._SpreadSnapshot(scheduler, plain.catalog, [PAIRS.kind], [PAIRS])
        keys = PAIRS.words(plain.rows(PAIRS.kind, max(plain.fingerprints(PAIRS.kind)))).keys
        expected = plain.inverted(PAIRS).lookup(keys, 800)
        next((index.path / "segments").glob("*.pairs")).unlink()  # merged away
        np.testing.assert_equal(spread.inverted(PAIRS).lookup(keys, 800), expected)
        client.run(lambda dask_worker: bool(dask_worker.handlers.pop(HANDLER)))  # restarted
        client.run(lambda dask_worker: dask_worker._get_handler_cache.clear())
        np.testing.assert_equal(spread.inverted(PAIRS).lookup(keys, 800), expected)
    lookups._client(scheduler).close()
    lookups._client.cache_clear()
    assert 700 < len(expected.positions) <= 800
    assert client.run(lambda dask_worker: HANDLER in dask_worker.handlers) == dict.fromkeys(
        client.nthreads(), True
    )


def test_damage_that_a_worker_meets_is_an_error(client, segmented, queries, tmp_path):
    folder = shutil.copytree(segmented, tmp_path / "index")
    for path in (folder / "segments").glob("*.pairs"):
        flip(path)
    with (
        Index(folder, scheduler=client.scheduler.address) as index,
        pytest.raises(DamageError, match=r"\.pairs"),
    ):
        index.search(queries / "b.mp3")


def test_a_worker_that_the_scheduler_has_lost_is_not_waited_for(client):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(lookups, "_listening", {address})
            orders = {address: workers.Opaque(None)}
            assert client.sync(lookups._ask_all, client, orders) == [None]
            assert client.sync(lookups._ask_all, client, {}) == []
            assert lookups._listening == {address}  # given up, and not failed


def test_the_command_line_compares_on_a_cluster(client, originals, queries, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = "search", queries / "b.mp3", "--against", originals / "song.wav", "--format", "csv"
    result = CliRunner().invoke(
        app, [*map(str, arguments), "--scheduler", client.scheduler.address]
    )
    assert (result.exit_code, result.stdout.count("song.wav")) == (0, 1)
    assert not list(tmp_path.iterdir())


def test_a_crash_costs_one_file_and_a_hidden_folder_is_named(client, tmp_path):
    cluster, before = workers.Cluster(client.scheduler.address), client.nthreads()
    try:
        with pytest.raises(MediaError, match=r"bad\.mp4: the process that was reading it died"):
            cluster.submit("cluster_jobs:crash", "bad.mp4").result()
        with pytest.raises(ClusterError, match=r"cannot see .*elsewhere; put it on shared storage"):
            cluster.check_shared(tmp_path / "elsewhere")
    finally:
        cluster.close()
    assert client.nthreads() == before


def test_a_worker_that_is_killed_midway_changes_nothing(
    client, segmented, queries, tmp_path, monkeypatch
):
    query, taken = shutil.copy(queries / "b.mp3", tmp_path), tmp_path / "b.mp3.taken"
    expected = alone(segmented, query)
    monkeypatch.setattr("cliptrace.index.SEARCH", "cluster_jobs:held_search")
    with (
        Index(segmented, scheduler=client.scheduler.address) as index,
        ThreadPoolExecutor() as side,
    ):
        searching = side.submit(index.search, query, weak=True)
        wait_until(lambda: taken.exists() and taken.read_text())
        os.kill(int(taken.read_text()), signal.SIGKILL)
        (tmp_path / "b.mp3.go").touch()
        assert searching.result() == expected
    assert len(set(taken.read_text().split())) == 2


def test_a_scheduler_that_is_not_there_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_S", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ClusterError, match=f"cannot reach a scheduler at {address}"):
            Index(tmp_path, scheduler=address)


@contextmanager
def running(command, **environment):
    """A command of Dask's, which is stopped with all that it started."""
    arguments = [sys.executable, "-m", *command]
    with psutil.Popen(arguments, env=os.environ | environment) as process:
        try:
            yield process
        finally:
            for each in process, *process.children(recursive=True):
                each.kill()


@pytest.mark.parametrize("name", ["protocol.py", "data/codes.npz"])
def test_code_and_models_are_compared_by_content(tmp_path, name):
    copy = shutil.copytree(PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "protocol.py").write_bytes((copy / "protocol.py").read_bytes().replace(b"\n", b"\r\n"))
    assert identity.describe(copy) == identity.describe(PACKAGE)
    flip(copy / name)
    with pytest.raises(ClusterError, match=r"worker w has cliptrace code \w+ rather than"):
        identity.require(identity.describe(PACKAGE), identity.describe(copy), "w")


def test_a_job_is_refused_by_a_worker_that_has_changed_since_it_was_admitted(
    client, segmented, queries, monkeypatch
):
    with Index(segmented, scheduler=client.scheduler.address) as index:
        monkeypatch.setattr(identity, "OWN", identity.OWN | {"av": "1.0"})
        with pytest.raises(ClusterError, match=r"has av [\d.]+ rather than 1\.0"):
            index.search(queries / "b.mp3")


@pytest.mark.parametrize("older", [False, True])
def test_a_worker_with_other_code_is_refused_whenever_it_joins(
    client, segmented, queries, tmp_path, older
):
    copy = shutil.copytree(PACKAGE, tmp_path / "cliptrace")
    with (copy / "protocol.py").open("a") as file:
        file.write("OTHER = 1\n")
    if older:
        (copy / "workers/identity.py").unlink()
    client.wait_for_workers(2)
    address, own = client.scheduler.address, set(client.nthreads())
    options = "--host 127.0.0.1 --no-nanny --no-dashboard --dashboard-address 127.0.0.1:0"
    with (
        Index(segmented, scheduler=address) as index,
        running(["dask", "worker", address, *options.split()], PYTHONPATH=str(tmp_path)),
    ):
        wait_until(lambda: set(client.nthreads()) - own)
        (stranger,) = set(client.nthreads()) - own
        for work in (
            lambda: index.search(queries / "b.mp3"),
            lambda: Index(segmented, scheduler=address),
            lambda: client.sync(lookups._ask_all, client, {stranger: workers.Opaque(None)}),
        ):
            with pytest.raises(ClusterError, match=f"worker {stranger} has .*cliptrace code"):
                work()
    wait_until(lambda: set(client.nthreads()) == own)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "needs certificates: set ca-file"),
        ({"ca-file": "missing.crt", "client.cert": "missing.crt"}, "TLS files.*missing.crt"),
    ],
)
def test_tls_without_usable_settings_is_explained(client, tmp_path, settings, message):
    with (
        dask.config.set({f"distributed.comm.tls.{key}": path for key, path in settings.items()}),
        pytest.raises(ClusterError, match=message),
    ):
        Index(tmp_path, scheduler=client.scheduler.address.replace("tcp:", "tls:"))


def test_the_documented_recipe_is_encrypted_and_serves_no_pages(
    segmented, queries, tmp_path, monkeypatch
):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    page = (Path(__file__).parents[1] / "docs/cluster.md").read_text().replace("\\\n", "")
    local = {r"10\.0\.0\.\d": "127.0.0.1", "8786": port, "/etc/cliptrace": tmp_path, "s 8": "s 2"}
    for documented, here in local.items():
        page = re.sub(documented, str(here), page)
    key, settings, servers, _ = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    subprocess.run(shlex.split(key), check=True, capture_output=True)
    (tmp_path / "cliptrace.yaml").write_text(settings)
    address, expected = f"tls://127.0.0.1:{port}", alone(segmented, queries / "b.mp3")
    with ExitStack() as stack:
        started = [
            stack.enter_context(running(line.split(), DASK_CONFIG=str(tmp_path / "cliptrace.yaml")))
            for line in servers.splitlines()
        ]

        def listening():
            every = (each for top in started for each in (top, *top.children(recursive=True)))
            return {c.laddr for p in every for c in p.net_connections() if c.status == "LISTEN"}

        wait_until(lambda: ("127.0.0.1", port) in listening())
        tls = yaml.safe_load(settings)["distributed"]["comm"]["tls"]
        with dask.config.set({"distributed.comm.tls": dask.config.merge(TLS, tls)}):
            with workers.connect(workers.Scheduler(address)) as client:
                client.wait_for_workers(2)
                known = client.scheduler_info()["workers"]
            with Index(segmented, scheduler=address) as index:
                assert index.search(queries / "b.mp3", weak=True) == expected
        assert {host for host, _ in listening()} == {"127.0.0.1"}
        secured = {address, *known, *(worker["nanny"] for worker in known.values())}
        assert all(each.startswith("tls://") for each in secured)
        others = [at for at in listening() if f"tls://{at.ip}:{at.port}" not in secured]
        assert len(others) == 3
        for at in others:
            for route in "/health", "/metrics", "/status", "/json/identity.json":
                web = HTTPConnection(*at)
                web.request("GET", route)
                assert web.getresponse().status == 404
                web.close()
        monkeypatch.setattr(workers, "CONNECT_S", 1)
        with pytest.raises(ClusterError, match="cannot reach"):
            Index(segmented, scheduler=f"tcp://127.0.0.1:{port}")


FORKING = """
import os, signal, sys
from cliptrace import Index
folder, address, query = sys.argv[1:]
with Index(folder, scheduler=address) as index:
    expected = index.search(query)
    if not (child := os.fork()):
        signal.alarm(300)
        sys.exit(index.search(query) != expected)
    assert os.waitpid(child, 0)[1] == 0
    assert index.search(query) == expected != []
"""


def test_a_forked_child_has_a_connection_of_its_own(client, segmented, queries):
    arguments = segmented, client.scheduler.address, queries / "b.mp3"
    subprocess.run([sys.executable, "-c", FORKING, *arguments], check=True)
