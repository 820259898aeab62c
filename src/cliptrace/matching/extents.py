"""Where a copy begins and ends: the stretches over which evidence adds up."""

from collections.abc import Iterator

import numpy as np

from cliptrace.core.arrays import Bools, Doubles, Floats
from cliptrace.core.jit import kernel
from cliptrace.matching.settings import TRACKING, Holes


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


@kernel
def straggle(evidence: Floats) -> int:
    """How many of a stretch's first cells are probably there by chance.

    They are those that add next to nothing, at a rate far under that of the whole.
    """
    rate, total, best, count = TRACKING.straggle_rate * evidence.mean(), 0.0, 0.0, 0
    for i in range(len(evidence) // 2):
        total += evidence[i]
        if total > TRACKING.straggle_total:
            break
        if rate * (i + 1) - total > best:
            best, count = rate * (i + 1) - total, i + 1
    return count


def holes(support: Floats, blank: Bools, cell_s: float, rules: Holes) -> Iterator[tuple[int, int]]:
    """(start, stop) of each stretch inside a copy in which something else was put, in order.

    Blank cells say nothing either way.
    """
    against = np.where(blank, 0, rules.bar - support).astype(np.float32)
    reach = round(TRACKING.flank_s / cell_s)
    for start, stop, _ in runs(against, rules.blip, 0.0):
        inside = support[start:stop][~blank[start:stop]]
        if len(inside) * cell_s < TRACKING.hole_s or inside.mean() > rules.ceiling:
            continue
        beside = np.r_[max(0, start - reach) : start, stop : min(len(support), stop + reach)]
        flanks = support[beside][~blank[beside]]
        clarity = max(0.0, float(flanks.mean()) / rules.clear) if len(flanks) else 1.0
        if len(inside) * cell_s * clarity**2 >= TRACKING.hole_s:
            yield start, stop


def reach(beyond: Floats, cell_s: float, rules: Holes) -> int:
    """How many of the cells beyond a copy's end belong to it after all, up to the last anchor."""
    count, most = 0, round(TRACKING.hole_s / cell_s)
    while len(anchors := np.flatnonzero(beyond[count : count + most] >= rules.anchor)):
        if np.isinf(beyond[count : count + anchors[0]]).any():  # those cells are ruled out
            break
        count += int(anchors[0]) + 1
    return count


def best_run(evidence: Floats) -> tuple[int, int, float]:
    """The stretch with the highest total, or (0, 0, 0.0) if nothing is positive."""
    return max(runs(evidence, np.inf, 0.0), key=lambda run: run[2], default=(0, 0, 0.0))


def factors(count: int, step: float) -> Doubles:
    """So many to either side of 1, nearest first, so that ties go to the smallest change."""
    return np.exp(np.array(sorted(range(-count, count + 1), key=abs), np.float64) * step)


@kernel
def best_line(
    evidence: Floats, slopes: Doubles, cost: float, share: float
) -> tuple[float, int, float]:
    """The line through a matrix whose best stretch totals most.

    Returns the slope, the offset and that total. Row t meets column offset + round(slope * t).
    A slope other than the first pays `cost` and `share` of its total.
    """
    rows, columns = evidence.shape
    best = (1.0, 0, 0.0)
    for k in range(len(slopes)):
        lead = int(slopes[k] * rows + 1)
        level, top = np.zeros(lead + columns, np.float32), np.zeros(lead + columns, np.float32)
        for t in range(rows):
            at = lead - int(slopes[k] * t + 0.5)
            row, levels, tops = evidence[t], level[at:], top[at:]
            for r in range(columns):
                now = levels[r] + row[r]
                levels[r] = now if now > 0 else np.float32(0)
                tops[r] = now if now > tops[r] else tops[r]
        offset = int(top.argmax())
        total = top[offset] * (1 - share) - cost if k else top[offset]
        if total > best[2]:
            best = (slopes[k], offset - lead, total)
    return best


def dense_part(evidence: Floats, share: float = 0.3) -> slice:
    """Leave out the ends, as far as they have less than this share of the mean evidence."""
    return slice(*best_run(evidence - share * evidence.mean())[:2])
