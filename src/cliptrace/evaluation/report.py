"""Every measure of one run, per transform."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from cliptrace.core.arrays import Doubles
from cliptrace.core.errors import UsageError
from cliptrace.core.options import Profile
from cliptrace.evaluation import trecvid
from cliptrace.evaluation.records import Copy, Query, Run, Truth
from cliptrace.evaluation.segments import Pair, micro_ap
from cliptrace.evaluation.trecvid import DISCARDED, FALSE_ALARM, Curve, Year
from cliptrace.files.formats import Record
from cliptrace.files.names import folded, lookalikes, resolve

ALL = "all"
_UNLISTED = Query()
type _PrecisionRecall = tuple[float | None, float | None]


class Cost(NamedTuple):
    """The NDCR of one profile: 0 is perfect, and 1 is as good as reporting nothing."""

    actual: float
    optimal: float
    threshold: float | None
    """The highest that gives `optimal`; None if it is best to report nothing."""
    f1: float | None
    """At that threshold."""


@dataclass(frozen=True, slots=True)
class Figures:
    """The measures of one transform. None is for what the files do not allow to be measured."""

    transform: str
    queries: int
    query_hours: float | None
    copies: int
    misses: int
    false_alarms: int
    f1: float | None
    nofa: Cost | None
    balanced: Cost | None
    mean_processing_s: float | None
    micro_ap: float | None
    vcsl_precision: float | None
    vcsl_recall: float | None
    vcsl_f1: float | None
    curve: Curve = field(repr=False, compare=False)

    def record(self) -> Record:
        """Flat and rounded, for CSV and JSON."""
        values: dict[str, object] = {}
        for name in self.__slots__:
            value = getattr(self, name)
            if name in trecvid.FALSE_ALARM_COST:
                values |= {f"{name}_{part}": getattr(value, part, None) for part in Cost._fields}
            elif name != "curve":
                values[name] = value
        return {
            name: round(value, 6) if isinstance(value, float) and "threshold" not in name else value
            for name, value in values.items()
        }


@dataclass(frozen=True, slots=True)
class Report:
    """What `evaluate` found."""

    transforms: dict[str, Figures]
    overall: Figures
    """All queries together, with one threshold."""
    run: Run
    """The run as it was scored: in the truth's ids, without queries that the truth lacks."""
    missed: list[Copy]
    false_alarms: list[Copy]
    notes: list[str]
    """What was left out or could not be measured, in words."""

    @property
    def rows(self) -> list[Figures]:
        return [*self.transforms.values(), self.overall]


@dataclass(slots=True)
class _Group:
    """What the queries of one transform add up to."""

    queries: list[str] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    n_copies: int = 0
    true_seconds: list[tuple[float, float]] = field(default_factory=list)
    vcsl: list[_PrecisionRecall] = field(default_factory=list)


def evaluate(
    truth: Truth,
    run: Run,
    *,
    year: Year = 2009,
    reference_hours: float | None = None,
    threshold: float | None = None,
) -> Report:
    """Score a run. `year` picks TRECVID's constants, and those of 2010 need `reference_hours`.

    The actual figures count the results that are not weak, or those that reach `threshold`.
    """
    if year not in trecvid.TARGET_RATE:
        raise UsageError(f"there are constants for 2009 and 2010, not for {year!r}")
    if year == 2010 and not 0 < (reference_hours or 0) < math.inf:
        raise UsageError("the constants of 2010 need the reference hours, a number above 0")
    if threshold is not None and math.isnan(threshold):
        raise UsageError("the threshold must be a number")
    notes: list[str] = []
    run = _in_truth_ids(truth, run, threshold, notes)
    results = sorted(run.results, key=lambda result: -result.score)
    pairs: defaultdict[tuple[str, str], tuple[list[Copy], list[int]]]
    pairs = defaultdict(lambda: ([], []))
    for copy in truth.copies:
        pairs[copy.query, copy.reference][0].append(copy)
    for place, result in enumerate(results):
        pairs[result.query, result.reference][1].append(place)

    everything = _Group()
    by_transform: defaultdict[str, _Group] = defaultdict(_Group)
    groups: dict[str, tuple[_Group, ...]] = {}
    spellings: dict[str, str] = {}
    lengths = dict(run.query_s)
    for name in dict.fromkeys([*truth.queries, *(query for query, _ in pairs), *run.processing_s]):
        transform, seconds = truth.queries.get(name, _UNLISTED)
        transform = spellings.setdefault(folded(transform), transform)
        groups[name] = (everything, by_transform[transform]) if transform else (everything,)
        for group in groups[name]:
            group.queries.append(name)
        if seconds is not None:
            lengths[name] = seconds

    missed: list[Copy] = []
    measures: list[Sequence[float]] = [()] * len(results)
    for (query, _), (copies, places) in pairs.items():
        rows, unfound, true_seconds, vcsl = _measure(copies, [results[i] for i in places])
        for place, row in zip(places, rows, strict=True):
            measures[place] = row
        missed += unfound
        for group in groups[query]:
            group.places += places
            group.n_copies += len(copies)
            group.true_seconds.append(true_seconds)
            group.vcsl.append(vcsl)
    table = np.array(measures, np.float64).reshape(-1, 9)

    def figures(name: str, group: _Group) -> Figures:
        known = all(query in lengths for query in group.queries)
        hours = sum(lengths[query] for query in group.queries) / 3600 if known else None
        times = [run.processing_s.get(query) for query in group.queries]
        rows = table[sorted(group.places)]
        return _figures(name, group, rows, hours, _mean(times), year, reference_hours or 0)

    if discarded := int((table[:, 2] == DISCARDED).sum()):
        notes.append(
            f"results that overlap another of the same query in the same reference: {discarded}; "
            "as in TRECVID, they count as neither hits nor false alarms"
        )
    if unknown := [query for query in everything.queries if query not in lengths]:
        notes.append(
            f"the NDCR needs the length of every query, and {unknown[0]} has none; "
            "list every query in the truth, with a column `seconds`"
        )
    alarms = [results[i] for i in np.flatnonzero((table[:, 2] == FALSE_ALARM) & (table[:, 1] == 0))]
    if misplaced := sum(bool(pairs[alarm.query, alarm.reference][0]) for alarm in alarms):
        notes.append(
            f"false alarms that name the right reference: {misplaced}; they are further pieces "
            "of a copy, or at another place in the reference, as with loops and still scenes"
        )
    return Report(
        {
            name: figures(_label(name, spellings), by_transform[name])
            for name in sorted(by_transform, key=_natural)
        },
        figures(ALL, everything),
        run,
        missed,
        alarms,
        notes,
    )


def _label(transform: str, keys: Collection[str]) -> str:
    """Only the total is called `all`."""
    if folded(transform) == ALL:
        while folded(transform) in keys:
            transform += " (transform)"
    return transform


def _measure(
    copies: list[Copy], results: list[Copy]
) -> tuple[list[tuple[float, ...]], list[Copy], tuple[float, float], _PrecisionRecall]:
    """One query and reference: a row per result, the misses, the true seconds, VCSL's figures.

    A row is the score, whether it is weak, TRECVID's verdict, the two gains of its sweep and the
    four of micro-AP.
    """
    if not copies and len(results) == 1:  # most pairs of a large run
        _, _, here, there, score, weak = results[0]
        row = score, weak, FALSE_ALARM, 0.0, 0.0, here.seconds, 0.0, there.seconds, 0.0
        return [row], [], (0.0, 0.0), (None if weak else 0.0, None)
    pair = Pair(copies, results)
    verdicts, missed, swept = trecvid.judge(copies, results)
    rows = [
        (result.score, result.weak, verdicts[place], *swept.get(place, (0, 0.0)), *gains)
        for place, (result, gains) in enumerate(zip(results, pair.gains(), strict=True))
    ]
    return rows, missed, pair.true_seconds(), pair.precision_recall()


def _figures(
    name: str,
    group: _Group,
    rows: Doubles,
    hours: float | None,
    processing_s: float | None,
    year: Year,
    reference_hours: float,
) -> Figures:
    scores, weak, verdicts = rows[:, :3].T
    firm = verdicts[weak == 0]
    hits = firm[firm > 0]
    misses, false_alarms = group.n_copies - len(hits), int((firm == FALSE_ALARM).sum())
    curve = trecvid.sweep(group.n_copies, scores, verdicts, rows[:, 3:5])

    def cost(profile: Profile) -> Cost | None:
        if not (hours and group.n_copies):
            return None
        price = trecvid.false_alarm_cost(profile, year, hours, reference_hours)
        costs = curve.misses / group.n_copies + price * curve.false_alarms
        best = int(costs.argmin())
        found = group.n_copies - int(curve.misses[best])
        return Cost(
            misses / group.n_copies + price * false_alarms,
            float(costs[best]),
            float(curve.thresholds[best]) if best else None,
            float(curve.f1_sums[best]) / found if found else None,
        )

    true_seconds = np.reshape(group.true_seconds, (-1, 2)).sum(axis=0)
    precision, recall = (_mean([pair[side] for pair in group.vcsl]) for side in (0, 1))
    harmonic = 2 * precision * recall / (precision + recall) if precision and recall else 0.0
    return Figures(
        name,
        len(group.queries),
        hours,
        group.n_copies,
        misses,
        false_alarms,
        _mean(hits.tolist()),
        cost("nofa"),
        cost("balanced"),
        processing_s,
        micro_ap(scores, rows[:, 5:], true_seconds.tolist()) if true_seconds.all() else None,
        precision,
        recall,
        None if recall is None else harmonic,
        curve,
    )


def _in_truth_ids(truth: Truth, run: Run, threshold: float | None, notes: list[str]) -> Run:
    named = dict.fromkeys([*(result.query for result in run.results), *run.processing_s])
    true_queries = [*truth.queries, *(copy.query for copy in truth.copies)]
    true_references = [copy.reference for copy in truth.copies]
    queries = resolve(named, true_queries)
    references = resolve((r.reference for r in run.results), true_references)
    strangers = [name for name in named if name not in queries]
    if not truth.queries:
        if strangers and not queries:
            notes.append(f"the truth names none of the results' queries, such as {strangers[0]}")
        queries |= {name: name for name in strangers}
    elif strangers and not queries:
        raise UsageError(
            f"the truth and the results have no query in common: one has ids such as "
            f"{next(iter(truth.queries))}, the other such as {strangers[0]}"
        )
    elif strangers:
        notes.append(
            f"queries left out because the truth lacks them: {len(strangers)}, "
            f"such as {strangers[0]}"
        )
    if run.results and truth.copies and not references:
        notes.append(
            f"no result names a reference of the truth: one has ids such as "
            f"{truth.copies[0].reference}, the other such as {run.results[0].reference}"
        )
    unknown = (r.reference for r in run.results if r.reference not in references)
    for unresolved, known in (strangers, true_queries), (unknown, true_references):
        if alike := next(lookalikes(unresolved, known), None):
            notes.append(
                f"{alike[0]!r} and {alike[1]!r} count as two files; if they are one, "
                "spell them the same"
            )
    results = [
        Copy(
            queries[r.query],
            references.get(r.reference, r.reference),
            r.query_span,
            r.reference_span,
            r.score,
            r.weak if threshold is None else r.score < threshold,
        )
        for r in run.results
        if r.query in queries
    ]
    processing_s, query_s = (
        {queries[name]: value for name, value in values.items() if name in queries}
        for values in (run.processing_s, run.query_s)
    )
    return replace(run, results=results, processing_s=processing_s, query_s=query_s)


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _natural(name: str) -> list[str]:
    """Sorts T2 before T10."""
    name = folded(name)
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
