"""The default search of sound."""

from functools import partial

from cliptrace.arrays import Floats, Rows
from cliptrace.audio import peaks, words
from cliptrace.audio.align import Surface, Warp
from cliptrace.match import Edits
from cliptrace.matching import votes
from cliptrace.matching.crowds import Effort, search_rounds
from cliptrace.matching.traces import Trace
from cliptrace.matching.windows import Window, Windows
from cliptrace.methods.default import sound_proposals as proposals
from cliptrace.methods.default.scanner import MARGIN_S, STEP_S, WindowScanner, try_proposals
from cliptrace.methods.default.sound_prints import PAIRS, PEAKS, TRIPLETS
from cliptrace.methods.default.sound_verifier import RULES, Verifier
from cliptrace.protocol import Library

FAILURES, FAILURES_PER_SECOND = 6, 0.25
"""For triplets. Pairs, which are cheaper to test, get half as many again."""


class SoundScanner(WindowScanner[Warp]):
    medium = "audio"
    _items_per_tick = peaks.HOP

    def __init__(
        self,
        library: Library,
        step_s: float = STEP_S,
        before_s: float = MARGIN_S,
        after_s: float = MARGIN_S,
    ) -> None:
        sizes = (round(s * peaks.RATE) * self._items_per_tick for s in (step_s, before_s, after_s))
        super().__init__(library, Windows(*sizes), RULES)

    def push(self, block: Floats) -> None:
        self._search_all(self._windows.push(block))

    def _analyse(self, window: Window) -> tuple[Floats, Rows]:
        """The window's flattened spectrogram and its peaks."""
        log_power = peaks.spectrogram(window.items)
        flat = peaks.flatten(log_power)
        return flat, peaks.find_peaks(flat, log_power)

    def _search(self, window: Window) -> None:
        flat, found = self._analyse(window)
        origin = window.start // self._items_per_tick
        verifier = Verifier(self.library, Surface(flat), origin)
        for trace in self.tracker.open:
            if trace.print_id in self.library.prints(PEAKS):
                verifier.follow(trace.print_id, trace.state)
        allowance = FAILURES + FAILURES_PER_SECOND * len(flat) / peaks.RATE
        pairs, triplets = map(self.library.inverted, (PAIRS, TRIPLETS))
        allowance *= votes.effort(pairs.size) ** 0.5
        sources = (
            (partial(proposals.from_pairs, words.query_pairs(found), len(flat), pairs), False),
            (
                partial(proposals.from_triplets, words.query_triplets(found), len(flat), triplets),
                True,
            ),
        )

        def search(effort: Effort) -> None:
            for propose, rough in sources:

                def test(_: int, proposal: proposals.Proposal, rough: bool = rough) -> bool:
                    return verifier.test(proposal, rough=rough)

                failures = allowance * (1 if rough else 1.5)
                try_proposals(propose(effort), test, failures, effort, verifier.verified)

        self.capped |= not search_rounds(verifier.verified, search)
        core = window.core.start // self._items_per_tick
        self._update(verifier.traces, core / peaks.RATE, (origin + len(flat)) / peaks.RATE)

    def _edits(self, copy: Trace[Warp]) -> Edits:
        return Edits(speed=copy.speed if copy.state.speed != 1 else 1.0, pitch=copy.state.pitch)
