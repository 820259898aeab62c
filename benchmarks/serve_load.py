"""Load `cliptrace serve` on loopback and check its answers and memory, or time one search.

    python benchmarks/serve_load.py [--seconds 600] [--clients 8] [--pause 5]
    python benchmarks/serve_load.py --overhead

It makes its own media, index and server, and removes them. Memory and CPU time are read from
/proc, so it needs Linux. The exit status is 1 after an error, a wrong result or growing memory.
"""

import argparse
import itertools
import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx

from cliptrace import Index, synthetic
from cliptrace.media.encode import RATE, write_media

ORIGINAL_S, QUERY_S, FPS = 12, 5, 10
TOLERANCE_S = 0.5
ADDED_KEPT = 10
"""The adding client removes its older references, so that the index itself does not grow."""
GROWTH_ALLOWED = 0.05


def clip(path, seed, start, end):
    """These seconds of a seed's music and, in a .mkv file, of its picture."""
    sound = synthetic.music(seed, ORIGINAL_S)[start * RATE : end * RATE]
    frames = itertools.islice(synthetic.frames(seed, ORIGINAL_S, fps=FPS), start * FPS, end * FPS)
    return write_media(path, sound=sound, frames=frames if path.suffix == ".mkv" else None, fps=FPS)


def prepare(folder):
    """Index eight originals. Returns (file, reference or None, start in the reference)."""
    (folder / "originals").mkdir()
    queries = []
    for seed in range(10):
        name = f"{seed}.mkv" if seed == 0 else f"{seed}.flac"
        if indexed := seed < 8:
            clip(folder / "originals" / name, seed, 0, ORIGINAL_S)
        query = clip(folder / f"query-{name}", seed, seed % 6, seed % 6 + QUERY_S)
        queries.append((query, name if indexed else None, seed % 6))
    with Index(folder / "index") as index:
        index.add(folder / "originals")
    return queries


@contextmanager
def serving(index):
    command = [sys.executable, "-m", "cliptrace", "serve", "--index", index, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line.split()[1] for line in server.stderr if line.startswith("Review:"))
            threading.Thread(
                target=lambda: sys.stderr.writelines(server.stderr), daemon=True
            ).start()
            with httpx.Client(base_url=f"{url}api", timeout=330, trust_env=False) as http:
                yield server.pid, http
        finally:
            server.terminate()
            server.wait()


def usage(pid):
    """(MB of resident memory, CPU seconds) of a process, then of each of its children."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = path.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        if pid in (int(path.parent.name), int(fields[1])):
            megabytes = int(fields[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6
            cpu_s = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
            found[int(path.parent.name)] = megabytes, cpu_s
    return [found.pop(pid), *found.values()]


def post(http, route, path):
    """Upload a file and follow its job to the end."""
    with path.open("rb") as file:
        job = http.post(route, params={"name": path.name}, content=file).raise_for_status().json()
    job = http.get(f"/jobs/{job['id']}?wait=300").raise_for_status().json()
    if job["state"] != "done":
        raise httpx.HTTPError(f"{path.name} is {job['state']}: {job['error']}")
    return job


class Load:
    def __init__(self, http, folder, queries, pause_s):
        self.http, self.folder, self.queries, self.pause_s = http, folder, queries, pause_s
        self.events, self.latencies = [], []
        self.added = deque()
        self.stop = threading.Event()

    def client(self, number):
        rng = random.Random(number)
        while not self.stop.wait(rng.uniform(0, 2 * self.pause_s)):
            try:
                self.look(rng) if number else self.change(rng.randrange(100, 10**9))
            except httpx.HTTPError as error:
                self.events.append("errors")
                print(f"error: {error!r}")

    def search(self, path, reference, start):
        began = time.perf_counter()
        job = post(self.http, "/search", path)
        self.latencies.append(time.perf_counter() - began)
        self.events.append("searches")
        expected = {"query_start": 0, "query_end": QUERY_S}
        expected |= {"ref_start": start, "ref_end": start + QUERY_S}
        names = [Path(match["ref_id"]).name for match in job["matches"]]
        off = [abs(match[key] - expected[key]) for match in job["matches"] for key in expected]
        if names != [reference] * bool(reference) or max(off, default=0) > TOLERANCE_S:
            self.events.append("wrong results")
            print(f"wrong: {path.name} gave {job['matches']}")
        return job

    def look(self, rng):
        job = self.search(*rng.choice(self.queries))
        if job["matches"] and rng.random() < 0.1:
            match = f"/jobs/{job['id']}/matches/1"
            self.http.get(f"{match}/reference.mp4").raise_for_status()
            self.http.put(f"{match}/verdict", json={"verdict": "confirmed"}).raise_for_status()
            self.events.append("reviews")

    def change(self, seed):
        """What was added must be found at once, and what was removed must not."""
        original = clip(self.folder / f"{seed}.flac", seed, 0, ORIGINAL_S)
        query = clip(self.folder / f"query-{seed}.flac", seed, 3, 3 + QUERY_S)
        self.added.append((post(self.http, "/references", original)["sha256"], query))
        self.events.append("adds")
        self.search(query, original.name, 3)
        if len(self.added) > ADDED_KEPT:
            sha256, query = self.added.popleft()
            self.http.delete(f"/references/{sha256}?wait=300").raise_for_status()
            self.events.append("removals")
            self.search(query, None, 0)


def run_load(folder, queries, options):
    samples = []
    with serving(folder / "index") as (pid, http), ThreadPoolExecutor(options.clients) as threads:
        load = Load(http, folder, queries, options.pause)
        clients = [threads.submit(load.client, number) for number in range(options.clients)]
        end = time.monotonic() + options.seconds
        try:
            while time.monotonic() < end:
                time.sleep(options.seconds / 100)
                samples.append(usage(pid))
        finally:
            load.stop.set()
        for client in clients:
            client.result()
    counts = Counter({"errors": 0, "wrong results": 0})
    counts.update(load.events)
    print(f"{options.clients} clients, {options.seconds:g} s:", dict(counts))
    cuts = statistics.quantiles(load.latencies, n=20)
    print(f"search: median {cuts[9]:.2f} s, 95% within {cuts[18]:.2f} s")
    print(f"CPU: {sum(cpu_s for _, cpu_s in samples[-1]):.0f} s")
    growth = []
    for name, part in ("server", slice(1)), ("workers", slice(1, None)):
        megabytes = [sum(mb for mb, _ in sample[part]) for sample in samples]
        size = len(megabytes) / 5
        fifths = [max(megabytes[round(i * size) : round((i + 1) * size)]) for i in range(5)]
        print(f"peak MB of the {name} in each fifth:", *(f"{mb:.0f}" for mb in fifths))
        growth.append(fifths[4] / fifths[2] - 1)
    return counts["errors"] or counts["wrong results"] or max(growth) > GROWTH_ALLOWED


def run_overhead(folder, queries):
    """The same searches through HTTP and through the library, in turn, with warm workers."""
    large = folder / "large.mov"
    frames = synthetic.frames(0, 30, size=(640, 360))
    write_media(large, sound=synthetic.music(0, 30), frames=frames, crf=8)
    with serving(folder / "index") as (pid, http), Index(folder / "index") as index:

        def cpu_s():
            own = [cpu for _, cpu in usage(os.getpid())]  # with the server, as one of its children
            return sum(own) + sum(cpu for _, cpu in usage(pid)[1:])

        for path, rounds in (queries[1][0], 15), (large, 4):
            ways = {"library": index.search, "HTTP": lambda path: post(http, "/search", path)}
            costs = {way: [] for way in ways}
            for _, (way, search) in itertools.product(range(rounds + 1), ways.items()):
                before, began = cpu_s(), time.perf_counter()
                search(path)
                costs[way].append((time.perf_counter() - began, cpu_s() - before))
            for way, (_, *timed) in costs.items():
                walls, cpus = zip(*timed, strict=True)
                print(
                    f"{path.name}, {path.stat().st_size / 1e6:.1f} MB, {way}: best "
                    f"{min(walls):.3f} s, mean CPU {statistics.mean(cpus):.3f} s"
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--clients", type=int, default=8, help="the first one adds and removes")
    parser.add_argument("--pause", type=float, default=5, help="a client's mean rest, in seconds")
    parser.add_argument("--overhead", action="store_true", help="time HTTP beside the library")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="cliptrace-") as name:
        folder = Path(name)
        queries = prepare(folder)
        if options.overhead:
            return run_overhead(folder, queries)
        return int(bool(run_load(folder, queries, options)))


if __name__ == "__main__":
    sys.exit(main())
