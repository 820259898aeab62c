"""Where a copy begins and ends: the stretches over which evidence adds up."""

import numpy as np

from cliptrace.arrays import Floats
from cliptrace.jit import kernel


@kernel
def runs(evidence: Floats, drop: float, least: float) -> list[tuple[int, int, float]]:
    """(start, stop, total) of each stretch whose total is at least `least`, in order.

    Evidence is positive for a copy and negative against. A stretch begins and ends on positive
    evidence, and ends where the total has fallen by `drop` from its best, or to nothing.
    """
    found = []
    start = 0
    while start < len(evidence):
        if evidence[start] <= 0:
            start += 1
            continue
        total, best, stop = 0.0, 0.0, start + 1
        for i in range(start, len(evidence)):
            total += evidence[i]
            if total > best:
                best, stop = total, i + 1
            elif total <= 0 or total < best - drop:
                break
        if best >= least:
            found.append((start, stop, best))
        start = stop
    return found


def best_run(evidence: Floats) -> tuple[int, int, float]:
    """The stretch with the highest total, or (0, 0, 0.0) if nothing is positive."""
    return max(runs(evidence, np.inf, 0.0), key=lambda run: run[2], default=(0, 0, 0.0))
