"""Check `cliptrace duplicates` on real copies, and how its cost grows.

    python benchmarks/duplicates.py MEDIA
    python benchmarks/duplicates.py --episodes 100 1000

MEDIA holds video/refs, video/filler, wild, and wild.tsv, which names each wild file's original.
Episodes are made-up MP3 files of 22 s, with one intro of 8 s at a different place in each.
"""

import argparse
import csv
import io
import tempfile
from pathlib import Path

import numpy as np
from measure import cliptrace

from cliptrace import synthetic
from cliptrace.media.encode import write_media

RATE = 8000


def compare(files, work):
    """The rows of `duplicates` for these files, and its cost once they are indexed."""
    index = Path(tempfile.mkdtemp(dir=work))
    cliptrace("add", *files, "--index", index, "--jobs", 1)
    cost = cliptrace("duplicates", "--index", index, "--format", "csv", "--jobs", 1)
    rows = csv.DictReader(io.StringIO(cost.output))
    return {frozenset(Path(row[k]).stem for k in ("query_id", "ref_id")): row for row in rows}, cost


def wild(media, work):
    with (media / "wild.tsv").open(newline="") as file:
        rows = csv.DictReader(file, delimiter="\t")
        original = {Path(row["file"]).stem: row["copy_of"] for row in rows}
    files = sorted([*media.glob("video/*/*.mp4"), *(media / "wild").iterdir()])
    found, cost = compare(files, work)
    for copy, source in original.items():
        row = found.get(frozenset((copy, source)))
        advice = row and (row["differences"] or f"keep {Path(row['keep_id']).name}")
        print(f"{copy}: {row['relation']}; {advice}" if row else f"{copy}: MISSED")
    wrong = [sorted(pair) for pair in found if len({original.get(stem, stem) for stem in pair}) > 1]
    print(f"{len(files)} files: {len(found)} pairs in {cost.cpu_s:.1f} CPU s; wrong: {wrong}")


def episodes(counts, work):
    intro, files = synthetic.music(0, 8, RATE), []
    for number in range(max(counts)):
        own = synthetic.speech(number + 1, 14, RATE)
        sound = np.insert(own, np.random.default_rng(number).integers(4 * RATE), intro)
        files.append(write_media(Path(work, f"episode{number}.mp3"), sound=sound, rate=RATE))
    for count in counts:
        found, cost = compare(files[:count], work)
        listed = {stem for pair, row in found.items() if row["common"] == "1" for stem in pair}
        print(
            f"{count} episodes: {len(found)} pairs, {len(listed)} listed with the intro, "
            f"{cost.cpu_s:.1f} CPU s, {cost.megabytes:.0f} MB"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("media", type=Path, nargs="?")
    parser.add_argument("--episodes", type=int, nargs="+", metavar="COUNT")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.media:
            wild(args.media, folder)
        if args.episodes:
            episodes(args.episodes, folder)
