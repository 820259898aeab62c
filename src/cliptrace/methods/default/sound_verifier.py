"""Verify proposed alignments of sound, and fit their speed and pitch."""

from typing import NamedTuple

import numpy as np

from cliptrace.arrays import Doubles, Floats, Rows
from cliptrace.audio.align import BLOCK_CELLS, CELL_TICKS, Surface, Warp
from cliptrace.audio.peaks import RATE
from cliptrace.matching.crowds import Verified
from cliptrace.matching.extents import best_run, factors
from cliptrace.matching.traces import SUPPORT, Rules, Trace
from cliptrace.methods.default.sound_prints import PEAKS
from cliptrace.methods.default.sound_proposals import Proposal
from cliptrace.protocol import Library

WARPED = SUPPORT + 1
LOCAL_TICKS = 100
GATE, LIKELY = 5.5, 13.0
WARP_COST = 5.0
"""What an alignment pays for the freedom to choose its speed and pitch."""
TUNE_PER_S = 1.3
"""And what it pays per second, since the same tune at another tempo fits faintly all along."""
EFFECT_S = 2.0
"""Less than this in common is likelier a stock sound effect than a copy, and counts less."""
DROWNED = 0.45
"""The share of a copy's blocks that are expected to be drowned out."""

_SAME, _FINE = factors(0, 0), factors(4, 1)
_ROUGH_SPEEDS, _ROUGH_PITCHES = factors(4, 0.0125), factors(3, 0.0055)


def score(cells: Doubles) -> float:
    share = min(1.0, len(cells) * CELL_TICKS / RATE / EFFECT_S) ** 2
    warped = cells[:, WARPED]
    cost = WARP_COST * warped.max() + TUNE_PER_S * warped.sum() * CELL_TICKS / RATE
    return float(share * cells[:, SUPPORT].sum() - cost)


RULES = Rules(drop=12.0, tolerance_s=0.1, least_support=1.0, least=5.0, score=score)


class _Fit(NamedTuple):
    """A warp, its support per cell, and the query ticks and net total of its best stretch."""

    warp: Warp
    support: Floats
    start: float
    stop: float
    total: float


class Verifier:
    """Tests alignments against one window. Warps count query ticks from the window's start."""

    def __init__(self, library: Library, surface: Surface, origin: int) -> None:
        self._library, self._surface, self._origin = library, surface, origin
        self._known: list[tuple[int, Warp]] = []
        self.traces: list[Trace[Warp]] = []
        self.verified = Verified()

    def follow(self, print_id: int, warp: Warp) -> None:
        """Carry on with an alignment from the window before."""
        self._grow(print_id, warp._replace(query=warp.query - self._origin))

    def test(self, proposal: Proposal, *, rough: bool) -> bool:
        """Look where the votes came from, and further if that is promising. True for a copy."""
        print_id, warp = proposal.print_id, proposal.warp
        if self._is_known(print_id, warp, *((24, 0.02) if rough else (5, 0.02))):
            return True
        middle, reach = (proposal.start + proposal.stop) / 2, (proposal.stop - proposal.start) / 2
        # A rough speed holds only for a few seconds.
        reach = LOCAL_TICKS + (min(reach, LOCAL_TICKS) if rough else reach)
        cells, stored = self._fetch(print_id, warp, middle - reach, middle + reach)
        if rough:
            warp = warp.centred(middle)
            warp = self._surface.refine(
                stored[stored["tier"] < 3], warp, _ROUGH_SPEEDS, _ROUGH_PITCHES
            )
        else:
            warp = self._surface.refine(stored, warp, _SAME, _SAME)
        total = self._fit(stored, warp, cells).total
        if total >= GATE - rough * WARP_COST / 2 and not self._is_known(print_id, warp, 3, 0.01):
            self._grow(print_id, warp)
        return total >= LIKELY

    def _grow(self, print_id: int, warp: Warp) -> None:
        """Fit the warp to the stretch that matches, for as long as that helps."""
        cells, stored = self._fetch(print_id, warp, 0, self._surface.ticks)
        if not cells:
            return
        best = self._fit(stored, warp, cells)
        for _ in range(12):
            tried = self._fit(stored, self._polished(stored, best), cells)
            gain = tried.total - best.total
            best = tried if gain > 0 else best
            if gain < 0.01 * abs(best.total):
                break
        if not self._is_known(print_id, best.warp.centred((best.start + best.stop) / 2), 2, 0.005):
            self._known.append((print_id, best.warp))
            if best.total >= LIKELY:
                self.verified.add(print_id, best.start, best.stop)
            if len((trace := self._trace(print_id, best, cells)).cells):
                self.traces.append(trace)

    def _polished(self, stored: Rows, fit: _Fit) -> Warp:
        length = max(fit.stop - fit.start, LOCAL_TICKS)
        ends = [fit.warp.to_reference(t) for t in (fit.start - length / 2, fit.stop + length / 2)]
        near = stored[slice(*stored["tick"].searchsorted(ends))]
        warp = fit.warp.centred((fit.start + fit.stop) / 2)
        warp = self._surface.refine(near, warp, _FINE ** (1 / length), _SAME)
        warp = self._surface.refine(near, warp, _SAME, _FINE**0.001)
        # What is lost in rounding is taken to be unchanged.
        if abs(warp.pitch - 1) < 0.0025:
            warp = warp._replace(pitch=1.0)
        if abs(warp.speed - 1) * length < 2.5:
            warp = self._surface.refine(near, warp._replace(speed=1.0), _SAME, _SAME)
        return warp

    def _fit(self, stored: Rows, warp: Warp, cells: range) -> _Fit:
        """A cell's support is the log odds that its block's rank comes from a copy."""
        shares = self._surface.compare(stored, warp, cells)
        odds = DROWNED + (1 - DROWNED) * 0.25 * shares**-0.75
        support = np.asarray(np.log(odds) / BLOCK_CELLS, np.float32)
        support[np.isnan(support)] = 0
        first, last, total = best_run(support)
        start, stop = (warp.to_query(CELL_TICKS * (cells.start + i)) for i in (first, last))
        return _Fit(warp, support, start, stop, total - WARP_COST * _is_warped(warp))

    def _is_known(self, print_id: int, warp: Warp, ticks: float, share: float) -> bool:
        return any(
            known_id == print_id
            and abs(known.to_reference(warp.query) - warp.reference) < ticks
            and abs(known.pitch / warp.pitch - 1) < share
            and abs(known.speed / warp.speed - 1) < 2 * share
            for known_id, known in self._known
        )

    def _fetch(self, print_id: int, warp: Warp, start: float, stop: float) -> tuple[range, Rows]:
        """The reference's cells that fall between two query ticks, and their peaks."""
        ticks = self._library.prints(PEAKS)[print_id].ticks
        low = max(0, warp.to_reference(max(0, start)))
        high = min(ticks, warp.to_reference(min(self._surface.ticks, stop)))
        cells = range(round(low / CELL_TICKS), round(max(low, high) / CELL_TICKS))
        first, last = cells.start * CELL_TICKS, cells.stop * CELL_TICKS
        return cells, self._library.rows(PEAKS, print_id, first, last)

    def _trace(self, print_id: int, fit: _Fit, cells: range) -> Trace[Warp]:
        warp = fit.warp
        edges = np.arange(cells.start, cells.stop + 1) * CELL_TICKS - 0.5
        query = (warp.to_query(edges).clip(0, self._surface.ticks - 0.5) + self._origin) / RATE
        reference = warp.to_reference(query * RATE - self._origin).clip(0) / RATE
        warped = np.full(len(cells), _is_warped(warp))
        columns = query[:-1], query[1:], reference[:-1], reference[1:], fit.support, warped
        owner = self._library.prints(PEAKS)[print_id].reference
        state = warp._replace(query=warp.query + self._origin)
        # Fitting may have moved the first or last cells out of the window.
        return Trace(owner, print_id, np.column_stack(columns)[query[1:] > query[:-1]], state)


def _is_warped(warp: Warp) -> bool:
    return warp.speed != 1 or warp.pitch != 1
