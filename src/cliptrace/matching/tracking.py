"""Follow alignments from one window of a query to the next, and cut them into copies."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from cliptrace.core.alignment import Alignment
from cliptrace.core.arrays import Bools, Doubles, Floats
from cliptrace.core.match import Span
from cliptrace.matching.extents import holes, reach, runs, straggle
from cliptrace.matching.settings import TRACKING, Holes

QUERY_START, QUERY_END, REFERENCE_START, REFERENCE_END, SUPPORT = range(5)
"""The first columns of a track's cells. Times are seconds; a medium may add columns."""


@dataclass(slots=True)
class AlignmentTrack[State]:
    """One alignment with one fingerprint, and its evidence in consecutive cells."""

    reference: int
    fingerprint_id: int
    cells: Doubles
    state: State
    """What the medium needs to test this alignment again."""
    earlier: list[Doubles] = field(default_factory=list)
    """Cells from earlier windows."""
    rank: int = 0
    """How many alignments with this fingerprint the window's votes put before this one."""
    alternatives: list[float] = field(default_factory=list)
    """Shifts in the reference that fit about as well."""
    pooled: float = 0.0
    """For a piece between holes, the evidence of all the pieces together."""

    @property
    def query_span(self) -> Span:
        return Span(float(self.cells[0, QUERY_START]), float(self.cells[-1, QUERY_END]))

    @property
    def reference_span(self) -> Span:
        return Span(float(self.cells[0, REFERENCE_START]), float(self.cells[-1, REFERENCE_END]))

    @property
    def speed(self) -> float:
        return Alignment.through(self.query_span, self.reference_span).speed

    def alignment_at(self, query_s: float) -> Alignment:
        """In seconds. It pivots on the cell at that moment, since a long copy may drift."""
        cell = self.cells[max(0, int(self.cells[:, QUERY_START].searchsorted(query_s)) - 1)]
        return Alignment(cell[QUERY_START], cell[REFERENCE_START], self.speed)

    def apart(self, other: AlignmentTrack[State], query_s: float) -> float:
        return self.alignment_at(query_s).apart(other.alignment_at(query_s), query_s)

    def history(self, before_s: float) -> list[Doubles]:
        return [*self.earlier, self.cells[self.cells[:, QUERY_START] < before_s]]

    def continue_from(self, history: list[Doubles], from_s: float) -> None:
        first = min(len(self.cells) - 1, int(self.cells[:, QUERY_START].searchsorted(from_s)))
        self.earlier, self.cells = history, self.cells[first:]

    def part(self, cells: Doubles, pooled: float = 0.0) -> AlignmentTrack[State]:
        return AlignmentTrack(
            self.reference, self.fingerprint_id, cells, self.state, rank=self.rank, pooled=pooled
        )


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
    holes: Holes
    blank: Callable[[Doubles], Bools]
    """Which cells of a copy say nothing either way."""
    score: Callable[[Doubles], float]


type Recurs = Callable[[int, Doubles, Doubles], Bools]
"""For a fingerprint and two rising rows of its seconds, where it holds the same at both."""


class Tracker[State]:
    """Holds the alignments that are still going on, and the stretches of those that are over."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.open: list[AlignmentTrack[State]] = []
        self._closed: list[AlignmentTrack[State]] = []

    def update(
        self,
        tracks: Iterable[AlignmentTrack[State]],
        core_s: float,
        end_s: float,
        ignored: Callable[[int], Iterable[Span]],
        recurs: Recurs,
    ) -> None:
        """Take one window's tracks. Earlier windows keep their say up to `core_s`."""
        before, self.open = self.open, []
        waiting = dict(enumerate(before))
        ranks: Counter[int] = Counter()
        for track in tracks:
            track.rank = ranks[track.fingerprint_id]
            ranks[track.fingerprint_id] += 1
            middles = track.cells[:, REFERENCE_START : REFERENCE_END + 1].mean(axis=1)
            for span in ignored(track.reference):
                track.cells[(middles >= span.start) & (middles <= span.end), SUPPORT] = -np.inf
            same = [i for i, old in waiting.items() if self._same_line(old, track, core_s)]
            if same:
                track.continue_from(waiting.pop(same[0]).history(core_s), core_s)
            elif history := self._inherited(before, track, core_s, recurs):
                track.continue_from(history, core_s)
            if self._goes_on(track, end_s):
                self.open.append(track)
            else:
                self._closed += self._stretches(track)
        for old in waiting.values():
            self._closed += self._stretches(old)

    def copies(self) -> list[AlignmentTrack[State]]:
        """The copies so far. A moment of the query comes from one place in each reference."""
        by_reference = defaultdict(list)
        for stretch in self.stretches():
            by_reference[stretch.reference].append(stretch)
        return [copy for group in by_reference.values() for copy in self._resolve(group)]

    def stretches(self) -> list[AlignmentTrack[State]]:
        """Everything that may be a copy, rivals for the same moments included."""
        return [*self._closed, *(s for track in self.open for s in self._stretches(track))]

    def extend(self, stretches: Iterable[AlignmentTrack[State]], from_s: float) -> None:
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
        self._closed = [track for track in self._closed if track.query_span.end >= before_s]

    def _inherited(
        self,
        before: list[AlignmentTrack[State]],
        track: AlignmentTrack[State],
        core_s: float,
        recurs: Recurs,
    ) -> list[Doubles]:
        """The history of a copy that a new alignment fits just as well, moved onto that alignment.

        Where a reference loops or stands still, the first alignment found may be the wrong one
        and run out midway. The right one then takes over the copy. The query's past is gone, so
        the evidence moves only where the reference holds the same at both places.
        """
        margin = track.cells[track.cells[:, QUERY_START] < core_s]
        own = margin[:, SUPPORT].sum()
        for old in before if own > 0 else ():
            if old.fingerprint_id != track.fingerprint_id:
                continue
            cells = np.concatenate(old.history(core_s))
            shared = cells[:, QUERY_START] >= margin[0, QUERY_START]
            found = runs(_support(cells), self.rules.drop, 0.0)
            if not found or not 0 < cells[shared, SUPPORT].sum() < TRACKING.takeover_lead * own:
                continue
            start, stop, _ = found[-1]
            cells = cells[start:].copy()
            alignment = track.alignment_at(margin[0, QUERY_START])
            moved = alignment.to_reference(cells[:, QUERY_START : QUERY_END + 1])
            if shared[stop - 1] and not shared[start] and moved[0, 0] > -self.rules.tolerance_s:
                places = cells[:, REFERENCE_START].copy(), moved[:, 0].clip(0)
                cells[~recurs(track.fingerprint_id, *places), SUPPORT] = -np.inf
                cells[:, REFERENCE_START : REFERENCE_END + 1] = moved.clip(0)
                return [cells]
        return []

    def _goes_on(self, track: AlignmentTrack[State], end_s: float) -> bool:
        if track.query_span.end < end_s - TRACKING.end_slack_s:
            return False
        support = _support(track.cells)
        found = runs(support, self.rules.drop, self.rules.least_support)
        if track.earlier and support.sum() > -self.rules.drop:
            return True
        return any(
            support[stop:].sum() > -self.rules.drop
            and (track.earlier or self.rules.score(track.cells[start:stop]) >= self.rules.least)
            for start, stop, _ in found
        )

    def _stretches(self, track: AlignmentTrack[State]) -> Iterator[AlignmentTrack[State]]:
        cells = np.concatenate([*track.earlier, track.cells])
        support = _support(cells)
        for first, last, pooled in self._unbroken(cells, support):
            start = first + straggle(support[first:last])
            stop = last - straggle(support[first:last][::-1].copy())
            scored, evidence = (start, stop), self.rules.score(cells[start:stop])
            if evidence >= self.rules.least:
                cell_s = _cell_s(cells[start:stop])
                start -= reach(support[:start][::-1], cell_s, self.rules.holes)
                stop += reach(support[stop:], cell_s, self.rules.holes)
            # Copies often run to an end of either file, so it takes evidence to stop just short.
            if _is_sliver(cells[:start]):
                start = 0
            if _is_sliver(cells[stop:]):
                stop = len(cells)
            if (start, stop) != scored:
                evidence = self.rules.score(cells[start:stop])
            if evidence >= self.rules.least:
                yield track.part(cells[start:stop].copy(), pooled)

    def _unbroken(self, cells: Doubles, support: Floats) -> Iterator[tuple[int, int, float]]:
        """The runs of evidence, each cut at its holes, and what its pieces have together."""
        for first, last, _ in runs(support, self.rules.drop, self.rules.least_support):
            cell_s = _cell_s(cells[first:last])
            blank = self.rules.blank(cells[first:last])
            found = holes(support[first:last], blank, cell_s, self.rules.holes)
            edges = [first, *(first + edge for hole in found for edge in hole), last]
            pooled = self.rules.score(cells[first:last]) if len(edges) > 2 else 0.0
            for start, stop in zip(edges[::2], edges[1::2], strict=True):
                for a, b, _ in runs(support[start:stop], self.rules.drop, self.rules.least_support):
                    yield start + a, start + b, pooled

    def _same_line(
        self, a: AlignmentTrack[State], b: AlignmentTrack[State], query_s: float
    ) -> bool:
        apart_s = abs(a.apart(b, query_s))
        return a.fingerprint_id == b.fingerprint_id and apart_s <= self.rules.tolerance_s

    def _merit(self, stretch: AlignmentTrack[State]) -> float:
        """A worse repeat of a loop must not win just because it is too faint to show holes."""
        evidence = max(self.rules.score(stretch.cells), stretch.pooled)
        return evidence * (1 - TRACKING.tie_share * min(1, stretch.rank))

    def _resolve(self, stretches: list[AlignmentTrack[State]]) -> list[AlignmentTrack[State]]:
        order, gap_s, share = count(), TRACKING.neighbour_s, TRACKING.alternative_share
        heap = [(-self._merit(s), next(order), s.part(s.cells, s.pooled)) for s in stretches]
        heapq.heapify(heap)
        chosen: list[AlignmentTrack[State]] = []
        spans = np.empty((0, 2))
        while heap:
            cost, _, stretch = heapq.heappop(heap)
            start_s, end_s = stretch.query_span
            middles = stretch.cells[:, QUERY_START : QUERY_END + 1].mean(axis=1)
            near = np.flatnonzero((spans[:, 0] < end_s + gap_s) & (spans[:, 1] > start_s - gap_s))
            inside = (middles > spans[near, :1]) & (middles < spans[near, 1:])
            if (taken := inside.any(axis=0)).any():
                owner = chosen[near[inside.sum(axis=1).argmax()]]
                if taken.mean() > share and -cost > share * self._merit(owner):
                    owner.alternatives.append(stretch.apart(owner, start_s))
                cells = stretch.cells.copy()
                cells[taken, SUPPORT] = -np.inf
                for rest in self._stretches(stretch.part(cells)):
                    least_s = min(TRACKING.min_leftover_s, (end_s - start_s) / 2)
                    if rest.query_span.seconds >= least_s:
                        heapq.heappush(heap, (-self._merit(rest), next(order), rest))
                continue
            for i in near:
                left, right = sorted((chosen[i], stretch), key=lambda track: track.query_span)
                if self._same_line(left, right, right.query_span.start):
                    chosen[i] = chosen[i].part(np.concatenate([left.cells, right.cells]))
                    spans[i] = chosen[i].query_span
                    break
            else:
                chosen.append(stretch)
                spans = np.vstack([spans, stretch.query_span])
        return chosen


def _cell_s(cells: Doubles) -> float:
    return float(cells[-1, QUERY_END] - cells[0, QUERY_START]) / len(cells)


def _is_sliver(cells: Doubles) -> bool:
    seconds = cells[-1, QUERY_END] - cells[0, QUERY_START] if len(cells) else 0.0
    return bool(seconds < TRACKING.hole_s and cells[:, SUPPORT].sum() > -TRACKING.sliver_support)


def _total[State](track: AlignmentTrack[State]) -> float:
    return float(track.cells[:, SUPPORT].sum())


def _support(cells: Doubles) -> Floats:
    return cells[:, SUPPORT].astype(np.float32)
