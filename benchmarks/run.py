"""Run the benchmark and print accuracy, index size and cost.

    python benchmarks/run.py SCRIPTS DATA [--seed N] [--tracks audio video av]

SCRIPTS is the benchmark's folder (corpus.py, queries.py, score.py, bare_decode.py). Whatever
is missing from DATA is built there first, which needs ffmpeg and takes about 15 minutes.
"""

import argparse
import csv
import json
import shutil
import subprocess
import sys
import tempfile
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


def search(scripts, folder, index, results):
    """Search one track. Returns the cost and the scorer's tables: all rows, and sure rows."""
    options = "--index", index, "--format", "csv", "--weak", "--output", results
    cost = cliptrace("search", folder / "queries", *options)
    sure = results.with_suffix(".sure.csv")
    with results.open(newline="") as source, sure.open("w", newline="") as target:
        rows = csv.DictReader(source)
        writer = csv.DictWriter(target, rows.fieldnames)
        writer.writeheader()
        writer.writerows(row for row in rows if row["weak"] == "false")
    score = scripts / "score.py", folder / "truth.csv"
    return cost, *(json.loads(python(*score, path, "--json")) for path in (results, sure))


def print_cost(scripts, work, seconds, folder):
    bare = float(python(scripts / "bare_decode.py", folder))
    print(f"{work}: {seconds:.1f} CPU s = {seconds / bare:.2f} bare decodes of {bare:.1f} s")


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
            shutil.rmtree(index, ignore_errors=True)
            print_cost(args.scripts, "add", cliptrace("add", refs, "--index", index).cpu_s, refs)
            print_size(index)
            added.add(index)
        cost, swept, sure = search(args.scripts, folder, index, out / f"{folder.name}.csv")
        print_cost(args.scripts, "search", cost.cpu_s, folder / "queries")
        print_accuracy(swept, sure)


if __name__ == "__main__":
    main()
