"""What the searches of sound and of picture share: windows in, copies out."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from cliptrace.core.arrays import Bools, Doubles
from cliptrace.core.intervals import Union
from cliptrace.core.match import Edits, Evidence, Hit
from cliptrace.matching.crowds import ORDINARY, Effort, Verified, search_rounds
from cliptrace.matching.proposals import Proposal
from cliptrace.matching.tracking import SUPPORT, AlignmentTrack, Rules, Tracker
from cliptrace.matching.windows import Window, Windows
from cliptrace.methods.default import scale
from cliptrace.methods.default.recall import active_spans
from cliptrace.methods.default.settings import SCALE, Pace, Tail
from cliptrace.protocol import Fingerprint, IndexReader, Kind, Proposer


class Verifier[State](Protocol):
    """Tests alignments against one window, and keeps what it finds."""

    tracks: list[AlignmentTrack[State]]
    verified: Verified

    def follow(self, stored: Fingerprint, state: State) -> None:
        """Carry on with an alignment from the window before."""

    def test(self, stored: Fingerprint, proposal: Proposal[Any], rank: int) -> bool:
        """Whether the proposal, which so many came before, leads to a copy."""


class Findings[State](NamedTuple):
    """What one part of a long file gave."""

    stretches: list[AlignmentTrack[State]]
    capped: bool
    activity: Union


class WindowScanner[Query, State](ABC):
    """Searches one track. `index` may be replaced by a newer snapshot between blocks."""

    kind: ClassVar[Kind]
    """The fingerprints that verify."""
    rules: ClassVar[Rules]
    tail: ClassVar[Tail]
    items_per_frame: ClassVar[int] = 1

    def __init__(
        self, proposers: Sequence[type[Proposer[Query, Any]]], pace: Pace, index: IndexReader
    ) -> None:
        self.index = index
        self.searched_s = 0.0
        self.capped = False
        self.activity = Union()
        self._proposers = proposers
        self._tracker: Tracker[State] = Tracker(self.rules)
        self._windows = Windows(*(round(s * self.kind.rate) * self.items_per_frame for s in pace))

    def push(self, block: Any) -> None:
        self._search_all(self._windows.push(block))

    def finish(self) -> list[Hit]:
        self._search_all(self._windows.finish())
        return self.hits()

    def findings(self) -> Findings[State]:
        self._search_all(self._windows.finish())
        return Findings(self._tracker.stretches(), self.capped, self.activity)

    def extend(self, findings: Findings[State], from_s: float) -> None:
        self._tracker.extend(findings.stretches, from_s)
        self.capped |= findings.capped
        self.activity.update(span.shifted(from_s) for span in findings.activity)

    def hits(self) -> list[Hit]:
        return [self._hit(copy) for copy in self._copies()]

    def forget(self, before_s: float) -> None:
        self._tracker.forget(before_s)
        self.activity = Union(span for span in self.activity if span.end >= before_s)

    @abstractmethod
    def _describe(self, window: Window) -> tuple[Query, Verifier[State]]:
        """The window as proposers see it, and a verifier for it."""

    @abstractmethod
    def _edits(self, copy: AlignmentTrack[State]) -> Edits: ...

    @abstractmethod
    def _recurs(self, fingerprint_id: int, here_s: Doubles, there_s: Doubles) -> Bools:
        """Where a reference's track holds the same at two rising rows of its seconds."""

    def _copies(self) -> list[AlignmentTrack[State]]:
        return self._tracker.copies()

    def _note_activity(self, first: int, active: Bools) -> None:
        self.activity.update(active_spans(first, active, self.kind.rate))

    def _search_all(self, windows: Iterable[Window]) -> None:
        for window in windows:
            self._search(window)

    def _search(self, window: Window) -> None:
        query, verifier = self._describe(window)
        for track in self._tracker.open:
            if stored := self.index.fingerprints(self.kind).get(track.fingerprint_id):
                verifier.follow(stored, track.state)
        proposers = [proposer(query, self.index) for proposer in self._proposers]

        def search(effort: Effort) -> None:
            for proposer in proposers:
                self._try(proposer, effort, verifier)

        self.capped |= not search_rounds(verifier.verified, search)
        core = window.core.start // self.items_per_frame
        end = -(-(window.start + len(window.items)) // self.items_per_frame)
        self.searched_s = end / self.kind.rate
        core_s = core / self.kind.rate
        self._tracker.update(
            verifier.tracks, core_s, self.searched_s, self.index.ignored, self._recurs
        )

    def _try(
        self, proposer: Proposer[Query, Any], effort: Effort, verifier: Verifier[State]
    ) -> None:
        """Only failures use up the allowance, so no number of real copies can crowd one out."""
        failures = effort.failures(proposer.failures)
        for rank, proposal in enumerate(proposer.propose(effort)):
            if (stored := self.index.sibling(proposal.fingerprint_id, self.kind)) is None:
                continue
            ends = proposal.start, proposal.stop
            if effort == ORDINARY or not verifier.verified.covers(stored.id, *ends):
                failures -= not verifier.test(stored, proposal, rank)
            if failures <= 0:
                return

    def _hit(self, copy: AlignmentTrack[State]) -> Hit:
        support, medium = copy.cells[:, SUPPORT], self.kind.medium
        steps = min(SCALE.evidence_steps, -(-len(support) // SCALE.cells_per_step))
        edges = np.arange(steps + 1) * len(support) // steps
        values = tuple((np.add.reduceat(support, edges[:-1]) / np.diff(edges)).round(2).tolist())
        return Hit(
            copy.reference,
            copy.query_span,
            copy.reference_span,
            scale.score(self.tail, self.rules.score(copy.cells)),
            medium,
            self._edits(copy),
            (Evidence(medium, copy.query_span, values),),
            tuple(copy.alternatives),
        )
