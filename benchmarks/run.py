"""Run the benchmark and print accuracy, index size and cost.

    python benchmarks/run.py SCRIPTS DATA [--seed N] [--tracks audio video av] [--repeats N]

SCRIPTS is the benchmark's folder (corpus.py, queries.py, score.py, bare_decode.py). Whatever
is missing from DATA is built there first, which needs ffmpeg and takes about 15 minutes.
"""

import argparse
import csv
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import cliptrace

EACH = {"audio": 45, "video": 36, "av": 18}


def python(*arguments):
    command = [sys.executable, "-B", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def queries(scripts, data, track, seed):
    """The folder of one track's queries and truth, built if need be."""
    if not (data / "corpus").exists():
        python(scripts / "corpus.py", data / "corpus")
    folder = data / (track if seed == 1 else f"{track}{seed}")
    if not (folder / "truth.csv").exists():
        options = "--each", EACH[track], "--seed", seed
        python(scripts / "queries.py", data / "corpus", track, folder, *options)
    return folder


def references(data, track):
    return data / "corpus" / ("audio" if track == "audio" else "video") / "refs"


def add(folder, index):
    shutil.rmtree(index, ignore_errors=True)
    return cliptrace("add", folder, "--index", index)


def search(folder, index, results):
    options = "--index", index, "--format", "csv", "--weak", "--output", results
    return cliptrace("search", folder / "queries", *options)


def scores(scripts, folder, results):
    """The scorer's tables: of all rows, and of the sure rows."""
    sure = results.with_suffix(".sure.csv")
    with results.open(newline="") as source, sure.open("w", newline="") as target:
        rows = csv.DictReader(source)
        writer = csv.DictWriter(target, rows.fieldnames)
        writer.writeheader()
        writer.writerows(row for row in rows if row["weak"] == "false")
    score = scripts / "score.py", folder / "truth.csv"
    return [json.loads(python(*score, path, "--json")) for path in (results, sure)]


def print_cost(scripts, work, command, folder, repeats=1):
    """Time a command that reads this folder and bare decoding, in turns, both from the cache."""
    runs = []
    for _ in range(repeats):
        for path in folder.iterdir():
            path.read_bytes()
        seconds, bare = command().cpu_s, float(python(scripts / "bare_decode.py", folder))
        runs.append((seconds / bare, seconds, bare))
    ratio, seconds, bare = statistics.median_low(runs)
    spread = f" ({min(runs)[0]:.2f} to {max(runs)[0]:.2f})" * (repeats > 1)
    print(f"{work}: {seconds:.1f} CPU s = {ratio:.2f} bare decodes{spread} of {bare:.1f} s")


def print_size(index):
    """Each medium's own files, plus its share of the catalog."""
    info = json.loads(python("-m", "cliptrace", "info", "--index", index, "--format", "json"))
    sound = sum(
        p.stat().st_size for s in ("peaks", "pairs", "triplets") for p in index.rglob(f"*.{s}")
    )
    if not info["video_hours"]:
        print(f"index: {info['size'] / 1e6 / info['audio_hours']:.2f} MB per hour of sound")
    else:
        picture = (info["size"] - sound) / 1e6 / info["video_hours"]
        print(f"index: {picture:.2f} MB per hour of picture, and for sound ", end="")
        print(f"{sound / 1e6 / info['audio_hours']:.2f}")


def print_accuracy(swept, sure):
    print(f"{'':20} miss@0FA | at the threshold: false alarms  miss     F1   ends  extra")
    for name, row in sure.items():
        figures = "".join(f"{row[column]:7.3f}" for column in ("miss", "F1", "ends", "extra"))
        print(f"{name:20} {swept[name]['miss@0FA']:8.3f} | {row['false alarms']:29d}{figures}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scripts", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tracks", nargs="+", choices=EACH, default=list(EACH))
    parser.add_argument("--repeats", type=int, default=1, help="of each timing")
    args = parser.parse_args()
    out = args.data / "results"
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work:  # compile the kernels before anything is timed
        cliptrace("demo", "--keep", Path(work, "demo"))
    added = set()
    for track in args.tracks:
        folder, refs = (
            queries(args.scripts, args.data, track, args.seed),
            references(args.data, track),
        )
        index = out / f"{refs.parent.name}-index"
        print(f"\n{track}, seed {args.seed}")
        if index not in added:
            print_cost(args.scripts, "add", partial(add, refs, index), refs, args.repeats)
            print_size(index)
            added.add(index)
        results = out / f"{folder.name}.csv"
        command = partial(search, folder, index, results)
        print_cost(args.scripts, "search", command, folder / "queries", args.repeats)
        print_accuracy(*scores(args.scripts, folder, results))


if __name__ == "__main__":
    main()
