"""Follow alignments from one window of a query to the next, and cut them into copies."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Generic, TypeVar

import numpy as np

from cliptrace.arrays import Doubles, Floats
from cliptrace.match import Span
from cliptrace.matching.extents import runs, straggle

State = TypeVar("State")

QUERY_START, QUERY_END, REFERENCE_START, REFERENCE_END, SUPPORT = range(5)
"""The first columns of a trace's cells. Times are seconds; a medium may add columns."""

# What a better alignment with the same reference leaves over must be this long to be a copy.
MIN_LEFTOVER_S = 1.5
SLIVER_S, SLIVER_SUPPORT = 1.5, 0.8
TIE_SHARE = 0.02


@dataclass(slots=True)
class Trace(Generic[State]):
    """One alignment with one fingerprint, and its evidence in consecutive cells."""

    reference: int
    print_id: int
    cells: Doubles
    state: State
    """What the medium needs to test this alignment again."""
    earlier: list[Doubles] = field(default_factory=list)
    """Cells from earlier windows."""
    rank: int = 0
    """How many alignments with this fingerprint the window's votes put before this one."""
    echoes: list[float] = field(default_factory=list)
    """Shifts in the reference that fit about as well."""

    @property
    def query_span(self) -> Span:
        return Span(float(self.cells[0, QUERY_START]), float(self.cells[-1, QUERY_END]))

    @property
    def reference_span(self) -> Span:
        return Span(float(self.cells[0, REFERENCE_START]), float(self.cells[-1, REFERENCE_END]))

    @property
    def speed(self) -> float:
        return self.reference_span.seconds / self.query_span.seconds

    def reference_time(self, query_s: float) -> float:
        cell = self.cells[max(0, int(self.cells[:, QUERY_START].searchsorted(query_s)) - 1)]
        return float(cell[REFERENCE_START] + self.speed * (query_s - cell[QUERY_START]))

    def history(self, before_s: float) -> list[Doubles]:
        return [*self.earlier, self.cells[self.cells[:, QUERY_START] < before_s]]

    def continue_from(self, history: list[Doubles], from_s: float) -> None:
        first = min(len(self.cells) - 1, int(self.cells[:, QUERY_START].searchsorted(from_s)))
        self.earlier, self.cells = history, self.cells[first:]

    def part(self, cells: Doubles) -> "Trace[State]":
        return Trace(self.reference, self.print_id, cells, self.state, rank=self.rank)


@dataclass(frozen=True, slots=True)
class Rules:
    """How one medium's evidence is read."""

    drop: float
    """Support lost after which a copy counts as ended."""
    tolerance_s: float
    """Alignments closer than this are one."""
    least_support: float
    least: float
    """Stretches with less support, or a lower score, are forgotten."""
    score: Callable[[Doubles], float]


class Tracker(Generic[State]):
    """Holds the alignments that are still going on, and the stretches of those that are over."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.open: list[Trace[State]] = []
        self._closed: list[Trace[State]] = []

    def update(
        self,
        traces: Iterable[Trace[State]],
        core_s: float,
        end_s: float,
        ignored: Callable[[int], Iterable[Span]],
    ) -> None:
        """Take one window's traces. Earlier windows keep their say up to `core_s`."""
        before, self.open = self.open, []
        waiting = dict(enumerate(before))
        ranks: Counter[int] = Counter()
        for trace in traces:
            trace.rank = ranks[trace.print_id]
            ranks[trace.print_id] += 1
            middles = trace.cells[:, REFERENCE_START : REFERENCE_END + 1].mean(axis=1)
            for span in ignored(trace.reference):
                trace.cells[(middles >= span.start) & (middles <= span.end), SUPPORT] = -np.inf
            same = [i for i, old in waiting.items() if self._same_line(old, trace, core_s)]
            if same:
                trace.continue_from(waiting.pop(same[0]).history(core_s), core_s)
            elif history := self._inherited(before, trace, core_s):
                trace.continue_from(history, core_s)
            if self._goes_on(trace, end_s):
                self.open.append(trace)
            else:
                self._closed += self._stretches(trace)
        for old in waiting.values():
            self._closed += self._stretches(old)

    def copies(self) -> list[Trace[State]]:
        """The copies so far. A moment of the query comes from one place in each reference."""
        by_reference = defaultdict(list)
        for stretch in self.stretches():
            by_reference[stretch.reference].append(stretch)
        return [copy for group in by_reference.values() for copy in self._resolve(group)]

    def stretches(self) -> list[Trace[State]]:
        """Everything that may be a copy, rivals for the same moments included."""
        return [*self._closed, *(s for trace in self.open for s in self._stretches(trace))]

    def extend(self, stretches: Iterable[Trace[State]], from_s: float) -> None:
        """Take another tracker's stretches, of a later part of the query that overlaps ours."""
        ends = [old for old in self._closed if old.query_span.end > from_s]
        ends.sort(key=_total, reverse=True)
        for new in sorted(stretches, key=_total, reverse=True):
            new.cells[:, QUERY_START : QUERY_END + 1] += from_s
            for i, old in enumerate(ends):
                start_s, end_s = max(old.query_span.start, new.query_span.start), old.query_span.end
                leads_on = start_s < end_s < new.query_span.end
                if leads_on and self._same_line(old, new, middle_s := (start_s + end_s) / 2):
                    new.continue_from(old.history(middle_s), middle_s)
                    old.cells, old.state = np.concatenate([*new.earlier, new.cells]), new.state
                    del ends[i]
                    break
            else:
                self._closed.append(new)

    def forget(self, before_s: float) -> None:
        """Drop the stretches that ended before a moment."""
        self._closed = [trace for trace in self._closed if trace.query_span.end >= before_s]

    def _inherited(
        self, before: list[Trace[State]], trace: Trace[State], core_s: float
    ) -> list[Doubles]:
        """The history of a copy that a new alignment fits just as well, moved onto that alignment.

        Where a reference loops or stands still, the first alignment found may be the wrong one
        and run out midway. The right one then takes over the whole copy.
        """
        margin = trace.cells[trace.cells[:, QUERY_START] < core_s]
        own = margin[:, SUPPORT].sum()
        for old in before if own > 0 else ():
            if old.print_id != trace.print_id:
                continue
            cells = np.concatenate(old.history(core_s))
            shared = cells[:, QUERY_START] >= margin[0, QUERY_START]
            found = runs(_support(cells), self.rules.drop, 0.0)
            if not found or not 0 < cells[shared, SUPPORT].sum() < 1.1 * own:
                continue
            start, stop, _ = found[-1]
            cells = cells[start:].copy()
            moved = margin[0, REFERENCE_START] + trace.speed * (
                cells[:, QUERY_START : QUERY_END + 1] - margin[0, QUERY_START]
            )
            if shared[stop - 1] and not shared[start] and moved[0, 0] > -self.rules.tolerance_s:
                cells[:, REFERENCE_START : REFERENCE_END + 1] = moved.clip(0)
                return [cells]
        return []

    def _goes_on(self, trace: Trace[State], end_s: float) -> bool:
        if trace.query_span.end < end_s - 1:  # the reference has run out
            return False
        support = _support(trace.cells)
        found = runs(support, self.rules.drop, self.rules.least_support)
        if trace.earlier and support.sum() > -self.rules.drop:
            return True
        return any(
            support[stop:].sum() > -self.rules.drop
            and (trace.earlier or self.rules.score(trace.cells[start:stop]) >= self.rules.least)
            for start, stop, _ in found
        )

    def _stretches(self, trace: Trace[State]) -> Iterator[Trace[State]]:
        cells = np.concatenate([*trace.earlier, trace.cells])
        support = _support(cells)
        for first, last, _ in runs(support, self.rules.drop, self.rules.least_support):
            start = first + straggle(support[first:last])
            stop = last - straggle(support[first:last][::-1].copy())
            # Copies often run to an end of either file, so it takes evidence to stop just short.
            if _is_sliver(cells[:start]):
                start = 0
            if _is_sliver(cells[stop:]):
                stop = len(cells)
            if self.rules.score(cells[start:stop]) >= self.rules.least:
                yield trace.part(cells[start:stop].copy())

    def _same_line(self, a: Trace[State], b: Trace[State], query_s: float) -> bool:
        apart_s = abs(a.reference_time(query_s) - b.reference_time(query_s))
        return a.print_id == b.print_id and apart_s <= self.rules.tolerance_s

    def _merit(self, stretch: Trace[State]) -> float:
        """Exact repeats of a loop verify alike. The votes see finer, so they break the tie."""
        return self.rules.score(stretch.cells) * (1 - TIE_SHARE * min(1, stretch.rank))

    def _resolve(self, stretches: list[Trace[State]]) -> list[Trace[State]]:
        order = count()
        heap = [(-self._merit(s), next(order), s.part(s.cells)) for s in stretches]
        heapq.heapify(heap)
        chosen: list[Trace[State]] = []
        spans = np.empty((0, 2))
        while heap:
            cost, _, stretch = heapq.heappop(heap)
            start_s, end_s = stretch.query_span
            middles = stretch.cells[:, QUERY_START : QUERY_END + 1].mean(axis=1)
            near = np.flatnonzero((spans[:, 0] < end_s + 1) & (spans[:, 1] > start_s - 1))
            inside = (middles > spans[near, :1]) & (middles < spans[near, 1:])
            if (taken := inside.any(axis=0)).any():
                owner = chosen[near[inside.sum(axis=1).argmax()]]
                if taken.mean() > 0.8 and -cost > 0.8 * self._merit(owner):
                    shift = stretch.reference_time(start_s) - owner.reference_time(start_s)
                    owner.echoes.append(shift)
                cells = stretch.cells.copy()
                cells[taken, SUPPORT] = -np.inf
                for rest in self._stretches(stretch.part(cells)):
                    if rest.query_span.seconds >= min(MIN_LEFTOVER_S, (end_s - start_s) / 2):
                        heapq.heappush(heap, (-self._merit(rest), next(order), rest))
                continue
            for i in near:
                left, right = sorted((chosen[i], stretch), key=lambda trace: trace.query_span)
                if self._same_line(left, right, right.query_span.start):
                    chosen[i] = chosen[i].part(np.concatenate([left.cells, right.cells]))
                    spans[i] = chosen[i].query_span
                    break
            else:
                chosen.append(stretch)
                spans = np.vstack([spans, stretch.query_span])
        return chosen


def _is_sliver(cells: Doubles) -> bool:
    seconds = cells[-1, QUERY_END] - cells[0, QUERY_START] if len(cells) else 0.0
    return bool(seconds < SLIVER_S and cells[:, SUPPORT].sum() > -SLIVER_SUPPORT)


def _total(trace: Trace[State]) -> float:
    return float(trace.cells[:, SUPPORT].sum())


def _support(cells: Doubles) -> Floats:
    return cells[:, SUPPORT].astype(np.float32)
