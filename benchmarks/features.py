"""Time every feature on a small input and on one ten times as large.

    python benchmarks/features.py DATA [--only NAME...]

Run run.py and speed.py first. Prints a Markdown table of CPU seconds, start-up included.
"""

import argparse
import csv
import shutil
import tempfile
from itertools import count
from pathlib import Path

import serve_load
import speed
from measure import cliptrace

from cliptrace import Index
from cliptrace.methods import METHODS

FILES, ROWS, MINUTES = 3, 2000, 2


class Features:
    def __init__(self, data, work):
        self.data, self.work, self.numbers = data, work, count()
        self.index = data / "results/video-index"
        with Index(self.index) as index:
            both = [r for r in index.references() if len(r.media) == 2 and 10 < r.seconds < 60]
        self.references = [reference.path for reference in both]
        self.queries = sorted((data / "av/queries").iterdir())

    def new(self, suffix=""):
        return self.work / f"{next(self.numbers)}{suffix}"

    def all(self):
        """Each is a name, its small input, and a function from 1 or 10 to CPU seconds."""
        for method in METHODS:
            yield f"add, {method}", f"{FILES} files", lambda n, m=method: self.add(n, m)
            yield f"search, {method}", f"{FILES} queries", lambda n, m=method: self.search(n, m)
        yield "monitor", f"{MINUTES} minutes", self.monitor
        yield "duplicates", f"{FILES} files", self.duplicates
        yield "search --report", f"{FILES} queries", self.report
        yield "evaluate", f"{ROWS} rows", self.evaluate
        yield "simulate", f"{FILES} queries", self.simulate
        yield "search over HTTP", f"{FILES} queries", self.http

    def add(self, times, method):
        shutil.rmtree(index := self.work / method, ignore_errors=True)
        files = self.references[: FILES * times]
        return cliptrace("add", *files, "--index", index, "--method", method).cpu_s

    def search(self, times, method):
        """In the larger of the indexes that `add` made."""
        if not (index := self.work / method).exists():
            self.add(10, method)
        files = self.queries[: FILES * times]
        return cliptrace("search", *files, "--index", index, "--method", method).cpu_s

    def monitor(self, times):
        source = "-i", self.data / "speed/long.mp4", "-t", 60 * MINUTES * times, "-c", "copy"
        recording = speed.ffmpeg(self.new(".ts"), *source)
        return cliptrace("monitor", recording, "--index", self.index).cpu_s

    def duplicates(self, times):
        return cliptrace("duplicates", *self.references[: FILES * times]).cpu_s

    def report(self, times):
        options = "--index", self.index, "--report", self.new(".html")
        return cliptrace("search", *self.queries[: FILES * times], *options).cpu_s

    def evaluate(self, times):
        """The benchmark's truth and results, over and over under new names."""
        paths = []
        for source in self.data / "av/truth.csv", self.data / "results/av.csv":
            with source.open(newline="") as file:
                rows = list(csv.DictReader(file))
            paths.append(self.new(".csv"))
            with paths[-1].open("w", newline="") as file:
                writer = csv.DictWriter(file, rows[0])
                writer.writeheader()
                for i in range(ROWS * times // len(self.queries)):
                    writer.writerows(
                        row | {"query_id": f"{i}-{Path(row['query_id']).name}"} for row in rows
                    )
        return cliptrace("evaluate", *paths).cpu_s

    def simulate(self, times):
        options = "--transform", "V10+A7", "--each", FILES * times, "--output", self.new()
        return cliptrace("simulate", *self.references[:10], *options).cpu_s

    def http(self, times):
        with serve_load.serving(self.index) as (pid, http):
            for query in self.queries[: FILES * times]:
                serve_load.post(http, "/search", query)
            return sum(cpu_s for _, cpu_s in serve_load.usage(pid))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the features' names")
    args = parser.parse_args()
    print("| Feature | Small input | CPU s | Ten times as much |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as work:
        for name, small, cost in Features(args.data, Path(work)).all():
            if any(part in name for part in args.only):
                cost(1)  # may compile kernels
                print(f"| {name} | {small} | {cost(1):.1f} | {cost(10):.1f} |", flush=True)


if __name__ == "__main__":
    main()
