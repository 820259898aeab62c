"""The command line of every peer. It runs in the peer's environment, without cliptrace.

python benchmarks/peers/run_NAME.py index REFERENCES STATE
python benchmarks/peers/run_NAME.py search QUERIES STATE OUT.csv
"""

import argparse
import csv
import os
import sys
from pathlib import Path

COLUMNS = "query_id", "ref_id", "query_start", "query_end", "ref_start", "ref_end", "score"


def each(files, work):
    """Pairs of a file's name and what `work` makes of it. A file that fails is left out."""
    for path in files:
        try:
            yield path.name, work(str(path))
        except Exception as error:
            print(f"{path}: {error!r}", file=sys.stderr)


def main(index, search):
    """`index(files, state)` fills a folder, and `search(files, state)` yields rows of COLUMNS."""
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("command", choices=["index", "search"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("state", type=Path, help="a folder for the peer's index")
    parser.add_argument("out", type=Path, nargs="?", default="/dev/stdout")
    args = parser.parse_args()
    files, began = sorted(args.folder.iterdir()), sum(os.times()[:4])
    if args.command == "index":
        args.state.mkdir(parents=True, exist_ok=True)
        index(files, args.state)
    else:
        with args.out.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(COLUMNS)
            for query, reference, *times, score in search(files, args.state):
                writer.writerow([query, reference, *(f"{max(0, t):.2f}" for t in times), score])
    megabytes = sum(path.stat().st_size for path in args.state.iterdir()) / 1e6
    cpu_s = sum(os.times()[:4]) - began
    print(f"{len(files)} files, {cpu_s:.1f} CPU s, index of {megabytes:.2f} MB", file=sys.stderr)
