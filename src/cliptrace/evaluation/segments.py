"""Measures of how well copies are located: VSC2022's micro-AP, VCSL's precision and recall."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from cliptrace.core.arrays import Doubles
from cliptrace.core.intervals import Union, overlapping
from cliptrace.core.match import Span
from cliptrace.evaluation.records import Copy
from cliptrace.evaluation.trecvid import last_of_ties


class Pair:
    """The true copies and the results, by falling score, of one query and one reference."""

    def __init__(self, copies: Sequence[Copy], results: Sequence[Copy]) -> None:
        self._copies, self._results = copies, results
        self._true = [c.query_span for c in copies], [c.reference_span for c in copies]
        self._found = [r.query_span for r in results], [r.reference_span for r in results]
        self._touched: dict[int, list[int]] = {}
        """For a result, the copies that it overlaps in both files."""
        if copies and results:
            for copy, result in overlapping(self._true[0], self._found[0]):
                if self._true[1][copy].overlap(self._found[1][result]) > 0:
                    self._touched.setdefault(result, []).append(copy)

    def true_seconds(self) -> tuple[float, float]:
        """How much of the query and of the reference is copied."""
        return Union(self._true[0]).seconds, Union(self._true[1]).seconds

    def gains(self) -> list[tuple[float, ...]]:
        """The seconds that each result adds: claimed and right in the query, then the reference."""
        return list(zip(*self._axis_gains(0), *self._axis_gains(1), strict=True))

    def _axis_gains(self, axis: int) -> tuple[list[float], list[float]]:
        claimed = list(map(Union().add, self._found[axis]))
        if not self._touched:
            return claimed, [0.0] * len(claimed)
        true, either, right = Union(), Union(), []
        for place, span in enumerate(self._found[axis]):
            # What two sets share is the sum of their sizes less the size of their union.
            gain = claimed[place] - either.add(span)
            for copy in self._touched.get(place, ()):
                gain += true.add(self._true[axis][copy]) - either.add(self._true[axis][copy])
            right.append(gain)
        return claimed, right

    def precision_recall(self) -> tuple[float | None, float | None]:
        """VCSL's, over the results that are not weak. None where there is nothing to divide by."""
        firm = [place for place, result in enumerate(self._results) if not result.weak]
        links = [(place, copy) for place in firm for copy in self._touched.get(place, ())]
        precision = recall = 1.0 if links else 0.0
        if links:
            for true, found in zip(self._true, self._found, strict=True):
                precision *= _shared(found, true, links) / sum(found[i].seconds for i in firm)
                recall *= _shared(true, found, [(b, a) for a, b in links]) / sum(
                    span.seconds for span in true
                )
        return precision if firm else None, recall if self._copies else None


def _shared(own: Sequence[Span], others: Sequence[Span], links: list[tuple[int, int]]) -> float:
    """Summed over `own`: how much of each the spans linked to it cover."""
    unions: defaultdict[int, Union] = defaultdict(Union)
    return sum(
        unions[a].add((max(own[a].start, others[b].start), min(own[a].end, others[b].end)))
        for a, b in links
    )


def micro_ap(scores: Doubles, gains: Doubles, true_seconds: Sequence[float]) -> float:
    """From `Pair.gains` of all results in order of falling score, shape (n, 4)."""
    totals = np.cumsum(gains, axis=0)[last_of_ties(scores)].clip(min=0)
    claimed = np.sqrt(totals[:, 0] * totals[:, 2])
    right = np.sqrt(totals[:, 1] * totals[:, 3])
    precision = np.divide(right, claimed, out=np.zeros_like(right), where=claimed > 0)
    recall = right / np.sqrt(true_seconds[0] * true_seconds[1])
    return float(precision @ np.diff(recall, prepend=0))
