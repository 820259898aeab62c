"""Check `cliptrace duplicates` on real copies, and how its cost grows.

    python benchmarks/duplicates.py MEDIA

MEDIA holds video/refs, video/filler, wild, and wild.tsv, which names each wild file's original.
"""

import csv
import sys
import tempfile
from pathlib import Path

import run


def pairs(files, work):
    """The pairs of stems found among these files, and the CPU seconds that comparing took."""
    index, out = Path(tempfile.mkdtemp(dir=work)), Path(work, "pairs.csv")
    run.cliptrace("add", *files, "--index", index)
    seconds = run.cliptrace(
        "duplicates", "--index", index, "--format", "csv", "--output", out
    ).cpu_s
    with out.open(newline="") as file:
        rows = list(csv.DictReader(file))
    return {frozenset(Path(row[k]).stem for k in ("query_id", "ref_id")) for row in rows}, seconds


def main(media):
    with (media / "wild.tsv").open(newline="") as file:
        rows = csv.DictReader(file, delimiter="\t")
        original = {Path(row["file"]).stem: row["copy_of"] for row in rows}
    files = sorted([*media.glob("video/*/*.mp4"), *(media / "wild").iterdir()])
    with tempfile.TemporaryDirectory() as work:
        found, seconds = pairs(files, work)
        _, tenth = pairs(files[::10], work)
    missed = {frozenset(pair) for pair in original.items()} - found
    wrong = {pair for pair in found if len({original.get(stem, stem) for stem in pair}) > 1}
    print(f"{len(found)} pairs; missed: {[*map(sorted, missed)]}; wrong: {[*map(sorted, wrong)]}")
    print(f"{len(files)} files: {seconds:.1f} CPU s; {len(files[::10])} files: {tenth:.1f} CPU s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
