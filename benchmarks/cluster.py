"""Add, search and find duplicates on a Dask cluster on loopback, beside a plain run.

    python benchmarks/cluster.py DATA [--workers 2] [--only NAME...]

Run run.py, speed.py and scale.py first. The results must be the same to the byte. In the last run
of each command a worker is killed midway, and its nanny starts another.
"""

import argparse
import os
import signal
import tempfile
import threading
from pathlib import Path

from distributed import Client, LocalCluster
from measure import cliptrace

RESULTS = "--format", "csv"


def compare(name, client, command):
    """`command` takes more options, and returns the cost and the output to compare."""
    scheduler = "--scheduler", client.scheduler.address
    plain, expected = command()
    spread, found = command(*scheduler)
    victim = min(client.run(os.getpid).values())
    # The first run on the cluster also starts its processes, so it can be much the longest.
    halfway_s = min(plain.wall_s, spread.wall_s) / 2
    kill = threading.Timer(halfway_s, os.kill, (victim, signal.SIGKILL))
    kill.start()
    hurt, survived = command(*scheduler)
    kill.join()
    killed = "with a kill" if hurt.wall_s > halfway_s else "and over before the kill"
    assert expected == found == survived, name
    times = f"{plain.wall_s:.1f} s plain, {spread.wall_s:.1f} s on the cluster"
    rows = len(expected.splitlines()) - 1
    print(f"{name}: {times}, {hurt.wall_s:.1f} s {killed}; {rows} rows, the same", flush=True)


def plainly(*arguments):
    def command(*options):
        cost = cliptrace(*arguments, *RESULTS, *options)
        return cost, cost.output

    return command


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the works' names")
    args = parser.parse_args()
    data, results = args.data, args.data / "results"
    sounds, clips = (sorted((data / f"{track}/queries").iterdir()) for track in ("audio", "av"))

    def add(*options):
        with tempfile.TemporaryDirectory() as index:
            files = data / "corpus/audio/refs", data / "speed/clips.mp4"
            cost = cliptrace("add", *files, "--index", index, *options)
            queries = *sounds[:60], *clips[:20]
            return cost, cliptrace("search", *queries, "--index", index, *RESULTS).output

    works = {
        "add": add,
        "search, 1.5 h": plainly("search", *clips[:90], "--index", results / "video-index"),
        "search, 400 h of sound": plainly(
            "search", *sounds[:200], "--weak", "--index", results / "audio-index-400"
        ),
        "search, 400 h of both": plainly(
            "search", *clips[:60], "--weak", "--index", results / "video-index-400"
        ),
        "duplicates": plainly("duplicates", "--index", results / "audio-index"),
    }
    settings = {"threads_per_worker": 1, "memory_limit": 0, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=args.workers, host="127.0.0.1", **settings) as cluster,
        Client(cluster) as client,
    ):
        for name, command in works.items():
            if any(part in name for part in args.only):
                client.wait_for_workers(args.workers)
                compare(name, client, command)


if __name__ == "__main__":
    main()
