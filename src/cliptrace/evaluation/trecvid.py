"""TRECVID's copy detection measures: hits, false alarms, F1 and the normalised detection cost."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from cliptrace.arrays import Doubles, Ints
from cliptrace.evaluation.intervals import crowded, overlapping
from cliptrace.evaluation.records import Copy
from cliptrace.match import Span
from cliptrace.options import Profile

Year: TypeAlias = Literal[2009, 2010]

FALSE_ALARM = 0.0
DISCARDED = -1.0

# A miss costs 1. Copies are expected per hour of query in 2009, and from 2010 on per hour of
# query and hour of reference.
FALSE_ALARM_COST: dict[Profile, float] = {"nofa": 1000, "balanced": 1}
TARGET_RATE: dict[Year, float] = {2009: 0.5, 2010: 0.005}


def false_alarm_cost(
    profile: Profile, year: Year, query_hours: float, reference_hours: float
) -> float:
    """What one false alarm adds to the NDCR."""
    exposure = query_hours * (reference_hours if year == 2010 else 1)
    return FALSE_ALARM_COST[profile] / TARGET_RATE[year] / exposure


def judge(copies: Sequence[Copy], results: Sequence[Copy]) -> tuple[list[float], list[Copy]]:
    """Assign the results of one query and reference to its true copies, best score first.

    Returns each result's F1, FALSE_ALARM or DISCARDED, and the copies that only a weak result
    or none has found.
    """
    # TRECVID never repeats a part of the reference in a query. Where the truth does, the place in
    # the query is what tells copies apart.
    repeats = len(copies) > 1 and bool(crowded([copy.reference_span for copy in copies]))
    true, found = (
        [c.query_span if repeats else c.reference_span for c in side] for side in (copies, results)
    )
    verdicts = [FALSE_ALARM] * len(results)
    if len(results) > 1:
        # A weak result was not submitted, so it cannot take one that was down with it.
        firm = [place for place, result in enumerate(results) if not result.weak]
        weak = {place for place in crowded(found) if results[place].weak}
        for place in weak | {firm[i] for i in crowded([found[place] for place in firm])}:
            verdicts[place] = DISCARDED
    if not (copies and results):
        return verdicts, list(copies)
    kept = [Span(0, 0) if v == DISCARDED else span for v, span in zip(verdicts, found, strict=True)]
    offers = defaultdict(list)
    for copy, place in overlapping(true, kept):
        if f1 := _f1(copies[copy].reference_span, results[place].reference_span):
            offers[place].append((f1, copy))
    taken: dict[int, Copy] = {}
    for place in sorted(
        offers, key=lambda i: (results[i].weak, -results[i].score, -max(offers[i])[0])
    ):
        if free := [offer for offer in offers[place] if offer[1] not in taken]:
            verdicts[place], copy = max(free)
            taken[copy] = results[place]
    return verdicts, [c for i, c in enumerate(copies) if i not in taken or taken[i].weak]


def _f1(true: Span, found: Span) -> float:
    shared = true.overlap(found)
    return 2 * shared / (true.seconds + found.seconds) if shared > 0 else 0.0


@dataclass(frozen=True, slots=True)
class Curve:
    """The errors at each threshold, from one that accepts nothing (infinity) downwards."""

    thresholds: Doubles
    misses: Ints
    false_alarms: Ints
    f1_sums: Doubles


def sweep(n_copies: int, scores: Doubles, verdicts: Doubles) -> Curve:
    """From results in order of falling score. A threshold accepts the scores that reach it."""
    last = last_of_ties(scores)
    hits, false_alarms, f1_sums = (
        np.append(0, np.cumsum(values)[last])
        for values in (verdicts > 0, verdicts == FALSE_ALARM, np.maximum(verdicts, 0))
    )
    return Curve(np.append(math.inf, scores[last]), n_copies - hits, false_alarms, f1_sums)


def last_of_ties(scores: Doubles) -> Ints:
    """Where each run of equal scores ends."""
    return np.flatnonzero(scores != np.append(scores[1:], np.nan))
