"""What the searches of sound and of picture share: windows in, copies out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import ClassVar, Generic

import numpy as np

from cliptrace.match import Edits, Evidence, Hit, Medium
from cliptrace.matching.crowds import ORDINARY, Effort, Verified
from cliptrace.matching.traces import SUPPORT, Rules, State, Trace, Tracker
from cliptrace.matching.votes import P
from cliptrace.matching.windows import Window, Windows
from cliptrace.methods.default import scale
from cliptrace.protocol import Library

STEP_S = 32.0
"""Each window adds this much of the query. A live feed takes smaller steps, for less delay."""
MARGIN_S = 4.0
"""By default, a window also holds this much before and after."""
EVIDENCE_STEPS = 200
SCOUTING_FAILURES, FAILURES_PER_MEMBER = 3, 0.1


def try_proposals(
    proposals: Iterable[P],
    test: Callable[[int, P], bool],
    failures: float,
    effort: Effort,
    verified: Verified,
) -> None:
    """Only failures use up the allowance, so no number of real copies can crowd one out."""
    failures = SCOUTING_FAILURES if effort.scouting else failures
    failures += FAILURES_PER_MEMBER * effort.crowd
    for rank, proposal in enumerate(proposals):
        if effort != ORDINARY and verified.covers(proposal.print_id, proposal.start, proposal.stop):
            continue
        failures -= not test(rank, proposal)
        if failures <= 0:
            return


class WindowScanner(ABC, Generic[State]):
    """Searches one track. `library` may be replaced by a newer snapshot between blocks."""

    medium: ClassVar[Medium]

    def __init__(self, library: Library, windows: Windows, rules: Rules) -> None:
        self.library = library
        self.tracker: Tracker[State] = Tracker(rules)
        self.searched_s = 0.0
        """The end of the last window searched."""
        self.capped = False
        self._windows = windows

    def finish(self) -> list[Hit]:
        self._search_all(self._windows.finish())
        return self.hits()

    def findings(self) -> tuple[list[Trace[State]], bool]:
        self._search_all(self._windows.finish())
        return self.tracker.stretches(), self.capped

    def extend(self, findings: tuple[list[Trace[State]], bool], from_s: float) -> None:
        self.tracker.extend(findings[0], from_s)
        self.capped |= findings[1]

    def hits(self) -> list[Hit]:
        """The copies so far, those still going on included, less what the tracker forgot."""
        return [self._hit(copy) for copy in self.tracker.copies()]

    @abstractmethod
    def _search(self, window: Window) -> None:
        """Propose and verify, and pass the traces to `_update`."""

    @abstractmethod
    def _edits(self, copy: Trace[State]) -> Edits: ...

    def _search_all(self, windows: Iterable[Window]) -> None:
        for window in windows:
            self._search(window)

    def _update(self, traces: Iterable[Trace[State]], core_s: float, end_s: float) -> None:
        self.tracker.update(traces, core_s, end_s, self.library.ignored)
        self.searched_s = end_s

    def _hit(self, copy: Trace[State]) -> Hit:
        support = copy.cells[:, SUPPORT]
        steps = min(EVIDENCE_STEPS, -(-len(support) // 4))
        edges = np.arange(steps + 1) * len(support) // steps
        values = tuple((np.add.reduceat(support, edges[:-1]) / np.diff(edges)).round(2).tolist())
        return Hit(
            copy.reference,
            copy.query_span,
            copy.reference_span,
            scale.score(self.medium, self.tracker.rules.score(copy.cells)),
            self.medium,
            self._edits(copy),
            (Evidence(self.medium, copy.query_span, values),),
            tuple(copy.echoes),
        )
