"""Kill a process that adds and removes references, at random moments, and check the index.

    python benchmarks/kills.py [--kills 200]

Every add and remove also builds, merges or purges segments. Half of the kills take the worker
too; the others leave it orphaned. After each, the index must verify, hold all that was reported
done, and find exactly what it lists. The next process carries on with the same index.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from cliptrace import Index

SONGS = 12
MAX_LIFE_S = 0.4


def churn(folder, seed):
    """The victim: it says what it begins and what it has done, and never ends."""
    rng, songs = random.Random(seed), sorted(map(str, folder.glob("*.wav")))
    with Index(folder / "index", jobs=1) as index:
        while True:
            song = rng.choice(songs)
            held = song in {reference.path for reference in index.references()}
            print(json.dumps(["remove" if held else "add", song]), flush=True)
            (index.remove if held else index.add)(song)
            print(json.dumps(["done", [worker.pid for worker in index._pool._all]]), flush=True)


def kill_once(folder, seed):
    """The steps that a victim reported."""
    rng = random.Random(seed)
    command = [sys.executable, __file__, "--victim", str(folder), str(seed)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as victim:
        steps = [json.loads(victim.stdout.readline()) for _ in range(4)]  # now it is warm
        time.sleep(rng.uniform(0, MAX_LIFE_S))
        for pid in [victim.pid, *steps[-1][1]][: rng.choice([1, None])]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return steps + [json.loads(line) for line in victim.stdout if line.endswith("\n")]


def faults(index, songs, expected, unsure):
    listed = {reference.path for reference in index.references()}
    if wrong := (listed ^ expected) - unsure:
        yield f"wrongly held or lost: {wrong}"
    for outcome in index.search_each(songs):
        if {match.reference for match in outcome.matches} != listed & {outcome.path}:
            yield f"wrong matches for {outcome.path}"
    yield from index.verify().problems


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--victim", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.victim:
        churn(Path(args.victim[0]), int(args.victim[1]))

    from cliptrace.synthetic import write_clip

    tally = Counter(faults=0)
    with tempfile.TemporaryDirectory() as name, Index(Path(name, "index"), jobs=1) as index:
        folder = Path(name)
        songs = [write_clip(folder / f"{n}.wav", n, 3, picture=False) for n in range(SONGS)]
        index.add(songs[::2])
        for seed in range(args.kills):
            expected, begun = {reference.path for reference in index.references()}, None
            for step in kill_once(folder, seed):
                if step[0] == "done":
                    expected ^= {begun[1]}
                    tally["commands done"] += 1
                begun = None if step[0] == "done" else step
            tally[f"kills in {begun[0] if begun else 'between'}"] += 1
            for fault in faults(index, songs, expected, set(begun[1:] if begun else ())):
                tally["faults"] += 1
                print(f"kill {seed}: {fault}", flush=True)
        index.add(songs)
        tally["faults"] += len(list(faults(index, songs, set(map(str, songs)), set())))
        files = len(list(index.path.glob("*/*")))
        tally["files left over"] = files - SONGS - index.info().segments
    print(", ".join(f"{name}: {count}" for name, count in sorted(tally.items())))
    sys.exit(bool(tally["faults"] or tally["files left over"]))


if __name__ == "__main__":
    main()
