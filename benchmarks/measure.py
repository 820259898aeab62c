"""What a whole command costs, workers included. Linux only."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float
    megabytes: float
    """The most that all its processes held at once, besides mapped files."""
    output: str


def megabytes(parent):
    total = 0
    with suppress(OSError):
        lines = Path(f"/proc/{parent}/status").read_text().splitlines()
        total += sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 976.6
        for children in Path(f"/proc/{parent}/task").glob("*/children"):
            total += sum(map(megabytes, children.read_text().split()))
    return total


def cliptrace(*arguments, cores=None, failures=False):
    """Run the command line, if need be on only so many cores. `failures` allows bad inputs."""
    command = [sys.executable, "-m", "cliptrace", *map(str, arguments)]
    if cores:
        allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
        command = ["taskset", "--cpu-list", allowed, *command]
    cpu_s, began, samples, ended = sum(os.times()[2:4]), time.perf_counter(), [0], threading.Event()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:

        def watch():
            while not ended.wait(0.1):
                samples.append(megabytes(process.pid))

        threading.Thread(target=watch, daemon=True).start()
        out, err = process.communicate()
        ended.set()
    if failures and process.returncode == 1:
        print(*err.decode().splitlines()[-2:], sep="\n", file=sys.stderr)
    elif process.returncode:
        sys.exit(f"{' '.join(command[2:6])}: {err.decode()}")
    wall_s = time.perf_counter() - began
    return Cost(sum(os.times()[2:4]) - cpu_s, wall_s, max(samples), out.decode())
