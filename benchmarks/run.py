"""Run the benchmark and print accuracy, index size and cost.

    python benchmarks/run.py DATA [--seed N] [--tracks TRACK...] [--each N] [--repeats N]

Whatever is missing from DATA is built there first: the corpus as corpus.py describes, and the
queries by `cliptrace simulate` and edits.py. Delete a track's folder to have it built again.
"""

import argparse
import json
import shutil
import statistics
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import bare_decode
import corpus
import edits
import score
import score_seconds
from measure import cliptrace

from cliptrace import methods

SOUND = (
    *("A1", "A2", "A3", "A4", "A5", "A6", "A7"),
    *("background", "room", "audio-speed", "tempo", "pitch"),
)
PICTURE = (
    *("V1", "V2", "V3", "V4", "V5", "V6", "V8", "V10"),
    *("zoom", "vertical-crop", "vertical-blurred", "rotate"),
)


class Track(NamedTuple):
    corpus: str
    each: int
    """Queries per transform."""
    media: str = ""
    transforms: tuple[str, ...] = ()
    """Those of `cliptrace simulate`. A track without any is made by edits.py."""


TRACKS = {
    "audio": Track("audio", 45, "audio", SOUND),
    "video": Track("video", 36, "video", (*PICTURE, "video-speed")),
    "av": Track("video", 18, "audio+video", PICTURE),
    "edits-audio": Track("audio", 24),
    "edits-video": Track("video", 24),
}


def queries(data, name, seed, each=None):
    """The folder of one track's queries and truth, built if need be."""
    track, folder = TRACKS[name], data / (name if seed == 1 else f"{name}{seed}")
    if (folder / "truth.csv").exists():
        return folder
    source, each = corpus.build(data, track.corpus), each or track.each
    if not track.transforms:
        edits.build(source, track.corpus, folder, seed, each)
        return folder
    options = [word for transform in track.transforms for word in ("--transform", transform)]
    options += ["--media", track.media, "--each", each, "--seed", seed]
    options += ["--speech", corpus.build(data, "speech")] if "audio" in track.media else []
    cliptrace(
        "simulate", source / "refs", "--filler", source / "filler", "--output", folder, *options
    )
    return folder


def references(data, name):
    return corpus.build(data, TRACKS[name].corpus) / "refs"


def add(folder, index):
    shutil.rmtree(index, ignore_errors=True)
    return cliptrace("add", folder, "--index", index)


def search(folder, index, results):
    """A query that cannot be searched counts as missed."""
    options = "--index", index, "--format", "csv", "--weak", "--output", results
    results.unlink(missing_ok=True)
    return cliptrace("search", *sorted(folder.glob("queries/*")), *options, failures=True)


def scores(folder, results):
    """The scorer's tables: of all rows, and of those that reach the threshold."""
    truth, rows = score.read(folder / "truth.csv"), score.read(results)
    return [score.score(truth, chosen)[0] for chosen in (rows, score.sure(rows))]


def print_cost(work, command, folder, repeats=1):
    """Time a command that reads this folder and bare decoding, in turns, both from the cache."""
    runs = []
    for _ in range(repeats):
        for path in folder.iterdir():
            path.read_bytes()
        seconds, bare = command().cpu_s, bare_decode.cpu_seconds(sorted(folder.iterdir()))
        runs.append((seconds / bare, seconds, bare))
    ratio, seconds, bare = statistics.median_low(runs)
    spread = f" ({min(runs)[0]:.2f} to {max(runs)[0]:.2f})" * (repeats > 1)
    print(f"{work}: {seconds:.1f} CPU s = {ratio:.2f} bare decodes{spread} of {bare:.1f} s")


def print_size(index, medium):
    """All of the index but the other medium's files, which are named after their kind."""
    info = json.loads(cliptrace("info", "--index", index, "--format", "json").output)
    others = (d for d in methods.load("default").detectors if d.medium != medium)
    suffixes = {f".{kind.name}" for d in others for kind in (*d.kinds, *d.word_kinds)}
    size = info["size"] - sum(p.stat().st_size for p in index.rglob("*") if p.suffix in suffixes)
    print(f"index: {size / 1e6 / info[f'{medium}_hours']:.2f} MB per hour of {medium}")


def print_accuracy(name, folder, results):
    if not TRACKS[name].transforms:
        rows = score.sure(score.read(results))
        score.print_table(score_seconds.score(score.read(folder / "truth.csv"), rows)[0])
        return
    swept, sure = scores(folder, results)
    print(f"{'':20} miss@0FA | at the threshold: false alarms  miss     F1   ends  extra")
    for label, row in sure.items():
        figures = "".join(f"{row[column]:7.3f}" for column in ("miss", "F1", "ends", "extra"))
        print(f"{label:20} {swept[label]['miss@0FA']:8.3f} | {row['false alarms']:29d}{figures}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tracks", nargs="+", choices=TRACKS, default=list(TRACKS))
    parser.add_argument("--each", type=int, help="queries per transform, when a track is built")
    parser.add_argument("--repeats", type=int, default=1, help="of each timing")
    args = parser.parse_args()
    out = args.data / "results"
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work:  # compile the kernels before anything is timed
        cliptrace("demo", "--keep", Path(work, "demo"))
    added = set()
    for name in args.tracks:
        print(f"\n{name}, seed {args.seed}", flush=True)
        folder, medium = queries(args.data, name, args.seed, args.each), TRACKS[name].corpus
        index, results = out / f"{medium}-index", out / f"{folder.name}.csv"
        if medium not in added:
            originals = references(args.data, name)
            print_cost("add", partial(add, originals, index), originals, args.repeats)
            print_size(index, medium)
            added.add(medium)
        command = partial(search, folder, index, results)
        print_cost("search", command, folder / "queries", args.repeats)
        print_accuracy(name, folder, results)


if __name__ == "__main__":
    main()
