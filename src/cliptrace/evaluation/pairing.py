"""Hungarian matching of results to true copies, at every threshold."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.optimize import linear_sum_assignment

type Offers = Mapping[int, Mapping[int, float]]
"""For each result that overlaps some copies, its F1 with each of them."""


def pair(offers: Offers, scores: Sequence[float]) -> dict[int, int]:
    """The copy of each result that gets one: the most hits, then the best scores, then F1."""
    return {
        result: copy
        for rivals in _contests(offers, scores)
        for result, copy in rivals.pair(len(rivals.results)).items()
    }


def gains(offers: Offers, scores: Sequence[float]) -> dict[int, tuple[int, float]]:
    """The hits and the F1 that are added as the threshold falls to a result's score.

    A further result can move an earlier one to another copy, so each threshold is matched anew.
    Of rivals with one score, the last stands for all.
    """
    added = {}
    for rivals in _contests(offers, scores):
        count, hits, total = 0, 0, 0.0
        for _, tied in groupby(rivals.results, scores.__getitem__):
            count += len(list(tied))
            paired = rivals.pair(count)
            f1 = sum(offers[result][copy] for result, copy in paired.items())
            added[rivals.results[count - 1]] = len(paired) - hits, f1 - total
            hits, total = len(paired), f1
    return added


class _Contest:
    """Results that compete for some copies, by falling score."""

    def __init__(self, results: list[int], offers: Offers, scores: Sequence[float]) -> None:
        self.results = sorted(results, key=lambda result: (-scores[result], result))
        self._copies = sorted({copy for result in results for copy in offers[result]})
        columns = {copy: column for column, copy in enumerate(self._copies)}
        ranks = {score: n for n, score in enumerate(sorted({scores[r] for r in results}), 1)}
        # One step in rank outweighs the F1 of all copies together. No hit is ever given up for
        # score, since a matching can grow without losing any of its results.
        step = len(columns) + 1
        self._weights = np.zeros((len(results), len(columns)))
        for row, result in enumerate(self.results):
            for copy, f1 in offers[result].items():
                self._weights[row, columns[copy]] = ranks[scores[result]] * step + f1

    def pair(self, count: int) -> dict[int, int]:
        """Among the first `count` results."""
        chosen = zip(*linear_sum_assignment(self._weights[:count], maximize=True), strict=True)
        return {self.results[r]: self._copies[c] for r, c in chosen if self._weights[r, c]}


def _contests(offers: Offers, scores: Sequence[float]) -> Iterator[_Contest]:
    linked = DisjointSet(offers)
    first: dict[int, int] = {}
    for result, copies in offers.items():
        for copy in copies:
            linked.merge(first.setdefault(copy, result), result)
    return (_Contest(list(results), offers, scores) for results in linked.subsets())
