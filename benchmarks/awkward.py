"""Check files as they really come, each as a query and as a reference.

    python benchmarks/awkward.py SOURCE FOLDER [NAME...]

If FOLDER is new, awkward_files.py fills it with rewritten excerpts of the video SOURCE.
A copy passes if it is found once, in the expected media, with all four times within 0.25 s.
"""

import argparse
import csv
import sys
import tempfile
from pathlib import Path

import awkward_files

from cliptrace import Index

TOLERANCE_S = 0.25
MEDIA = {"av": "audio+video", "a": "audio", "v": "video"}


def judge(case, status, found):
    """The largest error in seconds and what is wrong, given (media, four times) per match."""
    if (status == "failed") != (case["outcome"] == "refuse"):
        return 0, f"{status}, but expected {case['outcome']}"
    if len(found) != (case["outcome"] == "match"):
        return 0, f"{len(found)} matches: {found}"
    if not found:
        return 0, ""
    media, times = found[0]
    expected = (float(case[key]) for key in ("query_start", "query_end", "ref_start", "ref_end"))
    error = max(abs(a - b) for a, b in zip(times, expected, strict=True))
    right = error <= TOLERANCE_S and media == MEDIA[case["streams"]]
    return error, "" if right else f"{media} at {[round(time, 2) for time in times]}"


def as_queries(source, paths, index):
    index.add(source)
    for outcome in index.search_each(paths):
        found = [(m.media, (*m.query_span, *m.reference_span)) for m in outcome.matches]
        yield outcome.status, found


def as_references(source, paths, index):
    """One at a time, because so many copies of one excerpt would compete for the proposals."""
    results = {}
    for path in paths:
        (outcome,) = index.add_each(path)
        if outcome.reference is None:
            yield outcome.status, []
            continue
        content = outcome.reference.sha256
        if content not in results:
            matches = index.search(source)
            results[content] = [(m.media, (*m.reference_span, *m.query_span)) for m in matches]
        index.remove(path)
        yield outcome.status, results[content]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="check only these files")
    args = parser.parse_args()
    if not (args.folder / "expected.csv").exists():
        awkward_files.build(args.source, args.folder)
    with (args.folder / "expected.csv").open(encoding="utf-8") as table:
        cases = [c for c in csv.DictReader(table) if not args.names or c["file"] in args.names]
    paths = [args.folder / case["file"] for case in cases]
    failures = 0
    for role, run in ("query", as_queries), ("reference", as_references):
        with tempfile.TemporaryDirectory() as folder, Index(folder) as index:
            results = zip(cases, run(args.source, paths, index), strict=True)
            verdicts = {case["file"]: judge(case, *result) for case, result in results}
        faults = {name: fault for name, (_, fault) in verdicts.items() if fault}
        for name, fault in faults.items():
            print(f"  {name}: {fault}")
        worst = max(error for error, _ in verdicts.values())
        passed = len(cases) - len(faults)
        print(f"as {role}: {passed} of {len(cases)} pass; largest error {worst:.2f} s", flush=True)
        failures += len(faults)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
