"""A real scheduler and worker processes on loopback."""

import os
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client, LocalCluster
from kit import RATE, excerpt, flip, inline_index, names, tune, wait_until
from typer.testing import CliRunner

from cliptrace import BatchError, ClusterError, DamageError, Index, MediaError, synthetic
from cliptrace.cli import app
from cliptrace.cluster import lookups, workers
from cliptrace.jobs.views import snapshot
from cliptrace.media.encode import write_media
from cliptrace.methods.default import METHOD, PAIRS
from cliptrace.store import compaction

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
    first, second = client.run(lambda: set(lookups._mapped)).values()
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
        plain = snapshot(index.path, METHOD.kinds, METHOD.lexicons)
        spread = lookups._SpreadSnapshot(
            client.scheduler.address, plain.catalog, [PAIRS.kind], [PAIRS]
        )
        keys = PAIRS.words(plain.rows(PAIRS.kind, max(plain.prints(PAIRS.kind)))).keys
        expected = plain.inverted(PAIRS).lookup(keys, 800)
        next((index.path / "segments").glob("*.pairs")).unlink()  # merged away
        np.testing.assert_equal(spread.inverted(PAIRS).lookup(keys, 800), expected)
        client.run(lambda dask_worker: bool(dask_worker.handlers.pop("cliptrace")))  # restarted
        np.testing.assert_equal(spread.inverted(PAIRS).lookup(keys, 800), expected)
    lookups._client(client.scheduler.address).close()
    assert 700 < len(expected.positions) <= 800
    assert client.run(lambda dask_worker: "cliptrace" in dask_worker.handlers) == dict.fromkeys(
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
