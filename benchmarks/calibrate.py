"""Fit the tail of the default method's evidence on unrelated material.

    python benchmarks/calibrate.py DATA [--seeds 1 2] [--media audio video]

Run run.py for each seed first. Two kinds of material are pooled:

- each half of the references searched for the other half, the filler and the speech, which
  brings the same composers, voices, studios and screens together;
- the benchmark's transformed queries, counting every row that names a wrong reference.

An exponential is fitted to the upper tail without its three highest values, so no single false
alarm sets the threshold. The result goes into `tail` in each medium's settings.py.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import run
import score

import cliptrace
from cliptrace.methods.default.audio.settings import SCORING as SOUND
from cliptrace.methods.default.video.settings import SCORING as PICTURE

TAILS = {"audio": SOUND.tail, "video": PICTURE.tail}

TAIL, LEFT_OUT = 40, 3


def halves(corpus, medium):
    """Scores, and query hours times reference hours."""
    references = sorted((corpus / medium / "refs").iterdir())
    others = [corpus / medium / "filler", *[corpus / "speech"] * (medium == "audio")]
    scores, exposure = [], 0.0
    for half in 0, 1:
        with tempfile.TemporaryDirectory() as folder, cliptrace.Index(folder) as index:
            index.add(references[half::2])
            hours = sum(reference.seconds for reference in index.references()) / 3600
            queries = [*references[1 - half :: 2], *others]
            for outcome in index.search_each(queries, media=medium, weak=True):
                exposure += hours * outcome.info.seconds / 3600
                scores += [
                    (m.score, Path(m.query).stem, Path(m.reference).stem) for m in outcome.matches
                ]
    return scores, exposure


def wrong_rows(folder, results, hours):
    truth = {row["query_id"]: row for row in score.read(folder / "truth.csv")}
    rows = [(float(row["score"]), row["query_id"], row["ref_id"]) for row in score.read(results)]
    exposure = hours * sum(float(row["seconds"]) for row in truth.values()) / 3600
    return [row for row in rows if row[2] != truth[row[1]]["ref_id"]], exposure


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--media", nargs="+", choices=TAILS, default=list(TAILS))
    args = parser.parse_args()
    out = args.data / "results"
    for medium in args.media:
        scores, exposure = halves(args.data / "corpus", medium)
        with cliptrace.Index(out / f"{medium}-index") as index:
            hours = getattr(index.info(), f"{medium}_hours")
        for seed in args.seeds:
            folder = run.queries(args.data, medium, seed)
            more, amount = wrong_rows(folder, out / f"{folder.name}.csv", hours)
            scores, exposure = scores + more, exposure + amount
        origin, decade = TAILS[medium]
        top = [(origin + decade * s, *pair) for s, *pair in sorted(scores, reverse=True)[:TAIL]]
        print(
            f"\n{medium}: {len(scores)} candidates in {exposure:.1f} h x h; the highest evidence:"
        )
        for evidence, query, reference in top[:12]:
            print(f"{evidence:6.1f} {query} {reference}")
        if len(top) < LEFT_OUT + 2:
            print("That is too few to fit. Use a larger corpus or more seeds.")
            continue
        # The k-th highest value is reached k times in this exposure.
        levels = np.log10(exposure / np.arange(1, len(top) + 1))
        decade, origin = np.polyfit(levels[LEFT_OUT:], [row[0] for row in top[LEFT_OUT:]], 1)
        print(f"Tail({origin:.2f}, {decade:.2f}), fitted from score {levels[-1]:.1f}", end=" ")
        print(f"to {levels[LEFT_OUT]:.1f}")


if __name__ == "__main__":
    main()
