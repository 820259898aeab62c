"""TRECVID's copy detection measures: hits, false alarms, F1 and the normalised detection cost."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from cliptrace.core.arrays import Doubles, Ints
from cliptrace.core.intervals import crowded, overlapping
from cliptrace.core.match import Span
from cliptrace.core.options import Profile
from cliptrace.evaluation import pairing
from cliptrace.evaluation.records import Copy

Year = Literal[2009, 2010]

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


class Judgement(NamedTuple):
    """What became of the results of one query and reference."""

    verdicts: list[float]
    """At the actual threshold: each result's F1, FALSE_ALARM or DISCARDED."""
    missed: list[Copy]
    gains: dict[int, tuple[int, float]]
    """For the sweep: the hits and the F1 that a result adds, where it can add any."""


def judge(copies: Sequence[Copy], results: Sequence[Copy]) -> Judgement:
    """Pair the results of one query and reference with its true copies."""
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
        return Judgement(verdicts, list(copies), {})
    kept = [Span(0, 0) if v == DISCARDED else span for v, span in zip(verdicts, found, strict=True)]
    offers: defaultdict[int, dict[int, float]] = defaultdict(dict)
    for copy, place in overlapping(true, kept):
        if f1 := _f1(copies[copy].reference_span, results[place].reference_span):
            offers[place][copy] = f1
    scores = [result.score for result in results]
    paired = pairing.pair({i: offers[i] for i in offers if not results[i].weak}, scores)
    for place, copy in paired.items():
        verdicts[place] = offers[place][copy]
    missed = sorted(set(range(len(copies))).difference(paired.values()))
    return Judgement(verdicts, [copies[i] for i in missed], pairing.gains(offers, scores))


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


def sweep(n_copies: int, scores: Doubles, verdicts: Doubles, gains: Doubles) -> Curve:
    """From results in order of falling score, with their gains in shape (n, 2).

    A threshold accepts the scores that reach it.
    """
    last = last_of_ties(scores)
    hits, kept, f1_sums = (
        np.append(0, np.cumsum(values)[last])
        for values in (gains[:, 0].astype(np.int64), verdicts != DISCARDED, gains[:, 1])
    )
    return Curve(np.append(math.inf, scores[last]), n_copies - hits, kept - hits, f1_sums)


def last_of_ties(scores: Doubles) -> Ints:
    """Where each run of equal scores ends."""
    return np.flatnonzero(scores != np.append(scores[1:], np.nan))
