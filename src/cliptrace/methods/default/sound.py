"""The default search of sound."""

import math
from collections.abc import Iterable

import numpy as np

from cliptrace.arrays import Doubles, Floats, Rows
from cliptrace.audio import peaks
from cliptrace.audio.align import BLOCK_CELLS, CELL_TICKS, RIVALS, Surface, Warp
from cliptrace.match import Edits, Hit
from cliptrace.matching.extents import best_run
from cliptrace.matching.traces import SUPPORT, Rules, Trace, Tracker
from cliptrace.matching.windows import Window, Windows
from cliptrace.methods.default import sound_proposals
from cliptrace.methods.default.sound_prints import PAIRS, PEAKS, TRIPLETS
from cliptrace.methods.default.sound_proposals import Proposal
from cliptrace.protocol import Detector, Library

HEIGHT, WARPED = SUPPORT + 1, SUPPORT + 2
STEP_S = 32.0
MARGIN_TICKS = 256
LOCAL_TICKS = 200
GATE = 6.0
WARP_COST = 5.0
MIX = 0.45
_SAME = np.ones(1)


def _steps(reach: float, step: float) -> Doubles:
    """Factors around 1, nearest first, so that ties go to the smallest change."""
    count = round(reach / step)
    return np.exp(np.array(sorted(range(-count, count + 1), key=abs)) * step)


_COARSE_SPEEDS, _COARSE_PITCHES = _steps(0.05, 0.01), _steps(0.016, 0.004)
_FINE = _steps(4, 1)


def _score(cells: Doubles) -> float:
    return float(cells[:, SUPPORT].sum() - WARP_COST * cells[:, WARPED].max())


RULES = Rules(drop=12.0, tolerance_s=0.1, least=5.0, score=_score)


class SoundScanner:
    def __init__(self, library: Library, step_s: float = STEP_S) -> None:
        self._library = library
        margin = MARGIN_TICKS * peaks.HOP
        self._windows = Windows(round(step_s * peaks.RATE) * peaks.HOP, margin, margin)
        self._tracker: Tracker[Warp] = Tracker(RULES)

    def push(self, block: Floats) -> None:
        self._search(self._windows.push(block))

    def finish(self) -> list[Hit]:
        self._search(self._windows.finish())
        return [self._hit(copy) for copy in self._tracker.copies()]

    def _search(self, windows: Iterable[Window]) -> None:
        for window in windows:
            log_power = peaks.spectrogram(window.items)
            flat = peaks.flatten(log_power)
            found = peaks.find_peaks(flat, log_power, len(peaks.TIERS))
            origin = window.start // peaks.HOP
            verifier = _Verifier(self._library, Surface(flat), origin)
            for trace in self._tracker.open:
                verifier.follow(trace.print_id, trace.state)
            for lexicon, propose in (
                (PAIRS, sound_proposals.from_pairs),
                (TRIPLETS, sound_proposals.from_triplets),
            ):
                for proposal in propose(found, len(flat), self._library.inverted(lexicon)):
                    verifier.test(proposal, rough=lexicon is TRIPLETS)
            core_s = window.core.start / peaks.HOP / peaks.RATE
            self._tracker.update(verifier.traces, core_s, (origin + len(flat)) / peaks.RATE)

    def _hit(self, copy: Trace[Warp]) -> Hit:
        edits = Edits(speed=copy.speed, pitch=copy.state.pitch)
        return Hit(
            copy.reference, copy.query_span, copy.reference_span, _score(copy.cells), "audio", edits
        )


class _Verifier:
    """Tests alignments against one window. Warps count query ticks from the window's start."""

    def __init__(self, library: Library, surface: Surface, origin: int) -> None:
        self._library, self._surface, self._origin = library, surface, origin
        self._known: list[tuple[int, Warp]] = []
        self.traces: list[Trace[Warp]] = []

    def follow(self, print_id: int, warp: Warp) -> None:
        """Carry on with an alignment from the window before."""
        self._grow(print_id, warp._replace(query=warp.query - self._origin), 0, 2 * MARGIN_TICKS)

    def test(self, proposal: Proposal, *, rough: bool) -> None:
        """Look closely where the votes came from, and further only if that is promising."""
        print_id, warp = proposal.print_id, proposal.warp
        if self._is_known(print_id, warp, 12, 0.025):
            return
        stop = proposal.stop + LOCAL_TICKS // 2
        start = max(proposal.start - LOCAL_TICKS // 2, stop - 2 * LOCAL_TICKS)
        cells, stored = self._fetch(print_id, warp, start, stop)
        if rough:
            few = stored[stored["tier"] < 3]
            warp = self._surface.refine(few, warp, _SAME, _COARSE_PITCHES) if False else warp
            warp = self._surface.refine(few, warp, _COARSE_SPEEDS, _COARSE_PITCHES)
        else:
            warp = self._surface.refine(stored, warp, _SAME, _SAME)
        first, last, total = best_run(self._evidence(stored, warp, cells)[0])
        if total >= GATE + rough * WARP_COST / 2 and not self._is_known(print_id, warp, 3, 0.01):
            self._grow(print_id, warp, *warp.to_query(CELL_TICKS * (cells.start + np.array([first, last]))))

    def _grow(self, print_id: int, warp: Warp, start: float, stop: float) -> None:
        """Fit the warp to the stretch that matches, while that stretch keeps growing."""
        cells, stored = self._fetch(print_id, warp, 0, self._surface.ticks)
        if not cells:
            return
        best = self._evidence(stored, warp, cells)
        first, last, total = best_run(best[0])
        total -= WARP_COST * _is_warped(warp)
        for _ in range(3):
            start, stop = warp.to_query(CELL_TICKS * (cells.start + np.array([first, last])))
            length = max(stop - start, LOCAL_TICKS / 2)
            low, high = stored["tick"].searchsorted(
                [warp.to_reference(start - length / 2), warp.to_reference(stop + length / 2)]
            )
            near = stored[low:high]
            tried = warp.centred((start + stop) / 2)
            tried = self._surface.refine(near, tried, _FINE ** (0.7 / length), _SAME)
            tried = self._surface.refine(near, tried, _SAME, _FINE**0.001)
            if abs(tried.speed - 1) * length < 2 and abs(tried.pitch - 1) < 0.0025:
                tried = self._surface.refine(near, tried._replace(speed=1.0, pitch=1.0), _SAME, _SAME)
            if tried.speed == warp.speed and tried.pitch == warp.pitch and abs(tried.to_reference(0) - warp.to_reference(0)) < 0.5:
                break
            evidence = self._evidence(stored, tried, cells)
            run = best_run(evidence[0])
            if run[2] - WARP_COST * _is_warped(tried) <= total:
                break
            warp, best, (first, last, total) = tried, evidence, run
            total -= WARP_COST * _is_warped(warp)
        if not self._is_known(print_id, warp.centred(warp.to_query(CELL_TICKS * (cells.start + (first + last) / 2))), 2, 0.005):
            self._known.append((print_id, warp))
            self.traces.append(self._trace(print_id, warp, cells, *best))

    def _is_known(self, print_id: int, warp: Warp, ticks: float, share: float) -> bool:
        return any(
            known_id == print_id
            and abs(known.to_reference(warp.query) - warp.reference) < ticks
            and abs(known.pitch / warp.pitch - 1) < share
            and abs(known.speed / warp.speed - 1) < 3 * share
            for known_id, known in self._known
        )

    def _fetch(self, print_id: int, warp: Warp, start: float, stop: float) -> tuple[range, Rows]:
        """The reference's cells that fall between two query ticks, and their peaks."""
        ticks = self._library.prints(PEAKS)[print_id].ticks
        low = max(0, warp.to_reference(max(0, start)))
        high = min(ticks, warp.to_reference(min(self._surface.ticks, stop)))
        cells = range(round(low / CELL_TICKS), round(max(low, high) / CELL_TICKS))
        rows = self._library.rows(PEAKS, print_id, cells.start * CELL_TICKS, cells.stop * CELL_TICKS)
        return cells, rows

    def _evidence(self, stored: Rows, warp: Warp, cells: range) -> tuple[Floats, Floats]:
        """Per cell, the log odds that its rank comes from a copy, and its height."""
        shares, heights = self._surface.compare(stored, warp, cells)
        odds = np.log(MIX + (1 - MIX) * 0.25 * shares**-0.75) / BLOCK_CELLS
        odds[np.isnan(odds)] = 0
        return odds, heights

    def _trace(
        self, print_id: int, warp: Warp, cells: range, support: Floats, heights: Floats
    ) -> Trace[Warp]:
        edges = np.arange(cells.start, cells.stop + 1) * CELL_TICKS - 0.5
        query = (warp.to_query(edges).clip(0, self._surface.ticks) + self._origin) / peaks.RATE
        reference = edges.clip(0) / peaks.RATE
        warped = np.full(len(cells), _is_warped(warp))
        table = np.column_stack(
            [query[:-1], query[1:], reference[:-1], reference[1:], support, heights, warped]
        )
        owner = self._library.prints(PEAKS)[print_id].reference
        return Trace(owner, print_id, table, warp._replace(query=warp.query + self._origin))


def _is_warped(warp: Warp) -> bool:
    return warp.speed != 1 or warp.pitch != 1


DETECTOR = Detector((PEAKS,), (PAIRS, TRIPLETS), lambda library, _: SoundScanner(library))
