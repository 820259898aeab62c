"""Grow the benchmark's indexes with distractors, and measure cost and misses at each size.

    python benchmarks/scale.py DATA [--hours 40 400] [--tracks audio av] [--plot FILE]

Run run.py first. Distractors are two-minute references spliced from real fingerprints, so their
words have real statistics, and changed so that they cannot be copies of anything:

- Sound: 4 s pieces of peaks, played backwards, each with its own speed (0.7 to 1.4) and with
  every frequency f moved to a * f ** b, which no change of pitch can undo.
- Picture: 4 s pieces of thumbnails, backwards and in negative; their keypoints with the places
  shuffled, and each half of a code's bits taken from the keypoint of another frame.
"""

import argparse
import json
import shutil
import tempfile
import uuid
from pathlib import Path

import numpy as np
import run

from cliptrace.core.records import MediaInfo
from cliptrace.media.excerpts import measure
from cliptrace.methods.default.audio.fingerprint import PEAKS
from cliptrace.methods.default.video.fingerprint import KEYPOINTS, THUMBNAILS
from cliptrace.store.catalog import Catalog
from cliptrace.store.fingerprints import FingerprintWriter
from cliptrace.store.snapshot import Snapshot
from cliptrace.store.writer import NewFingerprint, NewReference, Writer

SECONDS, PIECE_S = 120, 4
STEP_HOURS = 20


class Splicer:
    def __init__(self, index):
        kinds = PEAKS, THUMBNAILS, KEYPOINTS
        view = Snapshot(Catalog(index), kinds)
        self.rng = np.random.default_rng(0)
        self.rows = {}
        for kind in (kind for kind in kinds if view.fingerprints(kind)):
            parts, base = [], 0
            for stored in view.fingerprints(kind).values():
                parts.append(view.rows(kind, stored.id).copy())
                parts[-1]["frame"] += base
                base += stored.frames
            rows = np.concatenate(parts)
            self.rows[kind] = rows, rows["frame"].astype(np.int64)

    def piece(self, kind, number, speed=1.0):
        """Random rows, backwards, timed as piece `number` of a reference."""
        rows, frames = self.rows[kind]
        length = round(PIECE_S * kind.rate)
        start = self.rng.integers(frames[-1] - 2 * length)
        low, high = frames.searchsorted([start, start + int(length * speed)])
        piece = rows[low:high][::-1].copy()
        piece["frame"] = (
            (number + 1) * length - 1 - ((frames[low:high][::-1] - start) / speed).astype(int)
        )
        return piece

    def make(self, kind):
        rng, pieces = self.rng, []
        for number in range(SECONDS // PIECE_S):
            piece = self.piece(kind, number, 2 ** rng.uniform(-0.5, 0.5) if kind is PEAKS else 1)
            if kind is PEAKS:
                power = rng.choice([-1, 1]) * rng.uniform(0.04, 0.12)
                moved = piece["frequency"] * (piece["frequency"] / 2 ** rng.uniform(7, 11)) ** power
                piece["frequency"] = moved.clip(0, 4000)
                piece = piece[(moved > 48) & (moved < 1980)]
            elif kind is THUMBNAILS:
                piece["pixels"] ^= 255
            pieces.append(piece)
        rows = np.concatenate(pieces)
        if kind is KEYPOINTS:
            mask = np.uint64(0x5555555555555555)
            others = rng.choice(self.rows[kind][0]["code"], len(rows))
            rows["code"] = rows["code"] & mask | others & ~mask
            rows["x"], rows["y"] = rng.permutation(rows["x"]), rng.permutation(rows["y"])
        return rows


def grow(index, splicer, hours):
    """Add distractors until the index has this many hours. Prints the cost of each step."""
    catalog, splicer.rng = Catalog(index), np.random.default_rng(round(hours))
    media = tuple(dict.fromkeys(kind.medium for kind in splicer.rows))
    while (missing := hours - Snapshot(catalog, ()).hours()) > SECONDS / 3600:
        count = round(min(missing, STEP_HOURS) * 3600 / SECONDS)
        with Writer(catalog) as writer:
            for _ in range(count):
                name, fingerprints = uuid.uuid4().hex, []
                for kind in splicer.rows:
                    file = FingerprintWriter(writer.incoming / f"{name}.{kind.name}", kind)
                    file.write(splicer.make(kind))
                    chunks = file.finish()
                    chunks.write_trailer({})
                    fingerprints.append(
                        NewFingerprint(kind.name, kind.version, chunks.frames, chunks.path)
                    )
                identity = f"/distractors/{name}", "", name * 2, 0, ("default",)
                writer.add(NewReference(*identity, MediaInfo(SECONDS, media), tuple(fingerprints)))
        # Adding a reference that is already there brings the segments up to date.
        cost = run.cliptrace("add", catalog.references([1])[0].path, "--index", index)
        each = f"{cost.cpu_s * 3600 / SECONDS / count:.2f} CPU s per hour, {cost.megabytes:.0f} MB"
        print(f"  {Snapshot(catalog, ()).hours():.0f} h: segments took {each}", flush=True)


def add_an_hour(index, folder):
    """What it costs to add the first hour of the queries to a copy of an index."""
    paths = sorted((folder / "queries").iterdir())
    ends_s = np.cumsum([measure(path)[1] for path in paths])
    with tempfile.TemporaryDirectory(dir=index.parent) as copy:
        shutil.copytree(index, copy, copy_function=link, dirs_exist_ok=True)
        return run.cliptrace("add", *paths[: ends_s.searchsorted(3600)], "--index", copy)


def plot(results, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
    for track, rows in results.items():
        hours = [row["hours"] for row in rows]
        axes[0].plot(
            hours, [row["seconds"] / rows[0]["seconds"] for row in rows], "o-", label=track
        )
        axes[1].plot(hours, [row["miss"] for row in rows], "o-")
    for axis, label in zip(axes, ("CPU, against the plain index", "share missed"), strict=True):
        axis.set(xscale="log", xlabel="hours indexed", ylabel=label, ylim=(0, None))
    axes[0].legend()
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--hours", type=float, nargs="+", default=[0, 40, 400])
    parser.add_argument(
        "--tracks", nargs="+", choices=["audio", "video", "av"], default=["audio", "av"]
    )
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    out, results = args.data / "results", {}
    for track in args.tracks:
        plain = out / f"{run.references(args.data, track).parent.name}-index"
        splicer, grown = Splicer(plain), plain
        for hours in sorted(args.hours):
            if not (index := out / f"{plain.name}-{hours:g}").exists():
                shutil.copytree(grown, index, copy_function=link)
            grow(grown := index, splicer, hours)
            folder = run.queries(args.data, track, 1)
            cost = run.search(folder, index, found := out / f"{track}-{hours:g}.csv")
            _, sure = run.scores(folder, found)
            row = {
                "hours": Snapshot(Catalog(index), ()).hours(),
                "seconds": cost.cpu_s,
                "MB": cost.megabytes,
            }
            added = add_an_hour(index, folder)
            row |= {"add seconds": added.cpu_s, "add MB": added.megabytes, **sure["all"]}
            results.setdefault(track, []).append(row)
            print(
                track, json.dumps({key: round(value, 3) for key, value in row.items()}), flush=True
            )
    if args.plot:
        plot(results, args.plot)


def link(source, target):
    """Only the catalog ever changes, so the sizes can share all other files."""
    if Path(source).parent.name in ("prints", "segments"):
        Path(target).hardlink_to(source)
    else:
        shutil.copy(source, target)


if __name__ == "__main__":
    main()
