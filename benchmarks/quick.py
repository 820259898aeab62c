"""Check the accuracy on real music in under a minute, and fail if it has dropped.

    python benchmarks/quick.py [--seed N]

The music is five pieces from one Debian package, which is unpacked and not installed. That needs
`apt-get update` first. One piece is filler, by the composer of two of the four references.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import run
import score
from measure import cliptrace
from tools import unpack

PACKAGE, FILLER = "asterisk-moh-opsound-wav", "macroform-robot_dity.wav"
EACH, SECONDS = 6, (3, 12)
# These leave room for a few copies that other versions of the libraries may tip either way.
MAX_MISS, MIN_F1, MAX_ENDS_S = 0.1, 0.93, 0.1


def measured(work, seed):
    music = unpack(PACKAGE, work) / "usr/share/asterisk/moh"
    filler = (music / FILLER).rename(work / FILLER)
    trial, index, results = work / "trial", work / "index", work / "results.csv"
    options = [word for transform in run.SOUND for word in ("--transform", transform)]
    options += ["--each", EACH, "--seconds", *SECONDS, "--seed", seed, "--filler", filler]
    cliptrace("simulate", music, "--output", trial, *options)
    run.add(music, index)
    run.search(trial, index, results)
    return score.score(score.read(trial / "truth.csv"), score.sure(score.read(results)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    with tempfile.TemporaryDirectory() as work:
        table, errors = measured(Path(work), parser.parse_args().seed)
    print(*errors, sep="\n")
    score.print_table(table)
    total = table["all"]
    aims = {
        "no false alarm": not total["false alarms"],
        "no miss of an unchanged copy": not table["A1-nothing"]["miss"],
        f"at most {MAX_MISS:.0%} missed": total["miss"] <= MAX_MISS,
        f"an F1 of at least {MIN_F1}": total["F1"] >= MIN_F1,
        f"ends within {MAX_ENDS_S} s": total["ends"] <= MAX_ENDS_S,
    }
    if failed := [aim for aim, met in aims.items() if not met]:
        sys.exit(f"expected {', '.join(failed)}")


if __name__ == "__main__":
    main()
