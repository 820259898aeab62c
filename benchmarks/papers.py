"""Reproduce the two papers' comparisons on the benchmark, and print them as Markdown tables.

    python benchmarks/papers.py DATA [--work DIR] [--jobs N]

DATA is as for run.py. Indexes and one CSV per search go to DATA/papers.
A search whose CSV is there is not run again; delete the folder after changing a method.
"""

import argparse
from collections import defaultdict
from itertools import chain
from pathlib import Path
from typing import get_args

import run
import score

from cliptrace import Options, Span, methods
from cliptrace.core.match import Hit
from cliptrace.core.options import Fusion
from cliptrace.files.formats import MATCH_COLUMNS

COLUMNS = MATCH_COLUMNS[:7]
PARTS = {
    "crim-audio": ("crim-audio-mfcc", "crim-audio-equalised", "crim-audio-gaussianised"),
    "words": ("audio-words", "visual-words"),
}
BASELINES = "audio-words-plp", "audio-words-concatenated", "audio-words-mfcc"
OVERVIEW = [
    *((method, "audio") for method in ("crim-audio", *PARTS["crim-audio"], "energy-difference")),
    ("crim-video", "video"),
    ("crim-video-discrete", "video-345"),
    ("value-position", "video-345"),
    ("crim", "av"),
    *((method, "audio") for method in ("audio-words", *BASELINES)),
    ("visual-words", "video"),
    *(("words", "av", fusion) for fusion in get_args(Fusion)),
]


class Bench:
    def __init__(self, data, work, jobs):
        self.data, self.work = data, work or data / "papers"
        self.jobs = ("--jobs", jobs) if jobs else ()
        self.work.mkdir(parents=True, exist_ok=True)

    def folder(self, track):
        return run.queries(self.data, track.partition("-")[0], seed=1)

    def truth(self, track):
        """`video-345` is V3 to V5, on which the CRIM paper compares its picture features."""
        wanted = tuple(f"V{number}-" for number in track.partition("-")[2]) or ""
        rows = score.read(self.folder(track) / "truth.csv")
        return [row for row in rows if row["transform"].startswith(wanted)]

    def search(self, track, method):
        """The rows that a method reports, weak ones included, and the CPU seconds that it took."""
        result, cost = (self.work / f"{track}.{method}.{end}" for end in ("csv", "seconds"))
        if not cost.exists():
            names = {row["query_id"] for row in self.truth(track)}
            queries = [p for p in sorted(self.folder(track).glob("queries/*")) if p.stem in names]
            references = run.references(self.data, track.partition("-")[0])
            index = self.work / f"{references.parent.name}-index"
            common = "--index", index, "--method", method, *self.jobs
            output = "--weak", "--format", "csv", "--output", result
            run.cliptrace("add", references, *common)
            run.cliptrace("search", queries[0], *common, *output)  # compiles the kernels
            cost.write_text(f"{run.cliptrace('search', *queries, *common, *output).cpu_s:.1f}")
        return score.read(result), float(cost.read_text())

    def figures(self, truth, rows, prefix=""):
        """The benchmark's figures, with one threshold for the transforms with this prefix."""
        truth = [row for row in truth if row["transform"].startswith(prefix)]
        names = {row["query_id"] for row in truth}
        return score.score(truth, [r for r in rows if r["query_id"] in names])[0]


def fused(rows, fuse):
    """The rows that a method's own fusion makes of the rows of its parts."""
    references = sorted({row["ref_id"] for row in rows})
    hits = defaultdict(list)
    for row in rows:
        number, value = references.index(row["ref_id"]), float(row["score"])
        hits[row["query_id"]].append(Hit(number, *spans(row), value, row["media"]))
    return [
        dict(
            zip(
                COLUMNS,
                (query, references[h.reference], *h.query_span, *h.reference_span, h.score),
                strict=True,
            )
        )
        for query, found in hits.items()
        for h in fuse(found)
    ]


def spans(row):
    return [Span(*score.span(row, side)) for side in ("query", "ref")]


def results(bench, track, method, fusion="average"):
    """Like `Bench.search`, but pools and fusions are derived from the searches of their parts."""
    if method not in PARTS:
        return bench.search(track, method)
    parts, seconds = zip(*(bench.search(track, part) for part in PARTS[method]), strict=True)
    fuse, options = methods.load(method).fuse, Options(fusion=fusion)
    return fused([*chain(*parts)], lambda hits: fuse(hits, None, options)), sum(seconds)


def precision_and_recall(bench, truth, rows, *, located):
    """At the threshold with the best F-measure, taking the best row per query and reference."""
    copies = {(row["query_id"], row["ref_id"]): row for row in truth if row["ref_id"]}
    names, seen, hits, best = {row["query_id"] for row in truth}, set(), 0, (0, 0, 0)
    for row in sorted(rows, key=lambda row: -float(row["score"])):
        pair = row["query_id"], row["ref_id"]
        if pair[0] in names and pair not in seen:
            seen.add(pair)
            hits += pair in copies and not (
                located and score.overlap_f1(row, copies[pair], "ref") < 0.5
            )
            best = max(
                best, (hits / (len(seen) + len(copies)), hits / len(seen), hits / len(copies))
            )
    return best[1:]


def overview(bench):
    yield (
        *("Method", "Track", "miss@0FA", "miss@1%", "F1", "Threshold", "Missed at it"),
        *("False alarms", "A1 or V5 found", "CPU s a query"),
    )
    for method, track, *fusion in OVERVIEW:
        truth, (rows, seconds) = bench.truth(track), results(bench, track, method, *fusion)
        threshold = methods.load(method).threshold(None, Options(fusion=(*fusion, "average")[0]))
        swept = bench.figures(truth, rows)["all"]
        actual = bench.figures(truth, [row for row in rows if float(row["score"]) >= threshold])
        easy = actual["A1-nothing" if track == "audio" else "V5-gamma"]
        yield (
            *(", ".join([f"`{method}`", *fusion]), track),
            *(swept["miss@0FA"], swept["miss@1%"], swept["F1"], f"{threshold:g}"),
            *(actual["all"]["miss"], actual["all"]["false alarms"], 1 - easy["miss"]),
            seconds / len(truth),
        )


def picture_features(bench):
    yield "miss@0FA, a threshold for each", "V3", "V4", "V5", "One threshold"
    for method in "value-position", "crim-video-discrete", "crim-video":
        rows = bench.search("video" if method == "crim-video" else "video-345", method)[0]
        truth = bench.truth("video-345")
        yield (
            f"`{method}`",
            *(bench.figures(truth, rows, t)["all"]["miss@0FA"] for t in ("V3", "V4", "V5", "V")),
        )


def counts_per_second(bench):
    yield "miss@0FA", "Counts", "Counts per second", "Per second, over at least 3 s"
    for track, method in ("audio", "crim-audio"), ("video", "crim-video"):
        rows = results(bench, track, method)[0]
        rates = (
            [
                row | {"score": float(row["score"]) / max(least, spans(row)[0].seconds)}
                for row in rows
            ]
            for least in (0, 3)
        )
        yield (
            f"`{method}`",
            *(bench.figures(bench.truth(track), r)["all"]["miss@0FA"] for r in (rows, *rates)),
        )


def cepstra_and_fast_path(bench):
    truth = bench.truth("audio")
    yield (
        "miss@0FA",
        *(f"A{n}" for n in range(1, 8)),
        "A1-A7",
        "All 12",
        "All 12, miss@1%",
        "Never proposed",
    )
    for method in *PARTS["crim-audio"], "crim-audio", "energy-difference":
        rows = results(bench, "audio", method)[0]
        *each, trecvid = (cell["miss@0FA"] for cell in bench.figures(truth, rows, "A").values())
        whole = bench.figures(truth, rows)["all"]
        yield f"`{method}`", *each, trecvid, whole["miss@0FA"], whole["miss@1%"], whole["miss"]


def vocabularies(bench):
    truth = [row for row in bench.truth("audio") if row["transform"].startswith("A")]
    yield "A1-A7", "Precision", "Recall", "Precision, located", "Recall, located", "miss@0FA"
    for method in *BASELINES, "audio-words":
        rows = bench.search("audio", method)[0]
        rates = (
            precision_and_recall(bench, truth, rows, located=located) for located in (False, True)
        )
        yield f"`{method}`", *chain(*rates), bench.figures(truth, rows)["all"]["miss@0FA"]


def fusions(bench):
    truth = bench.truth("av")
    yield "av", "Precision", "Recall", "miss@0FA"
    runs = {f"`{method}` alone": bench.search("av", method) for method in PARTS["words"]}
    runs |= {fusion: results(bench, "av", "words", fusion) for fusion in get_args(Fusion)}
    for name, (rows, _) in runs.items():
        rates = precision_and_recall(bench, truth, rows, located=False)
        yield name, *rates, bench.figures(truth, rows)["all"]["miss@0FA"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, help="default: DATA/papers")
    parser.add_argument("--jobs", type=int, help="default: one per core")
    parser.add_argument(
        "--only", nargs="+", metavar="TRACK:METHOD", help="search, and print nothing"
    )
    args = parser.parse_args()
    bench = Bench(args.data, args.work, args.jobs)
    if args.only:
        for search in args.only:
            bench.search(*search.split(":"))
        return
    for table in (
        overview,
        picture_features,
        counts_per_second,
        cepstra_and_fast_path,
        vocabularies,
        fusions,
    ):
        head, *rows = table(bench)
        print(f"\n### {table.__name__.replace('_', ' ').capitalize()}\n")
        for row in head, ["---"] * len(head), *rows:
            print("|", " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in row), "|")


if __name__ == "__main__":
    main()
