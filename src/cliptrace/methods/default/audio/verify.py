"""Verify proposed alignments of sound, and fit their speed and pitch."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from cliptrace.core.arrays import Floats, Rows
from cliptrace.matching.crowds import Verified
from cliptrace.matching.extents import best_run, factors
from cliptrace.matching.proposals import Proposal
from cliptrace.matching.tracking import AlignmentTrack
from cliptrace.methods.default.audio import score
from cliptrace.methods.default.audio.align import Surface, Warp
from cliptrace.methods.default.audio.fingerprint import PEAKS
from cliptrace.methods.default.audio.peaks import RATE
from cliptrace.methods.default.audio.propose import Pitch
from cliptrace.methods.default.audio.settings import RANKING, SCORING, VERIFYING, Closeness
from cliptrace.protocol import Fingerprint, IndexReader

_SAME, _FINE = factors(0, 0), factors(VERIFYING.fine_steps, 1)
_ROUGH = factors(*VERIFYING.rough_speeds), factors(*VERIFYING.rough_pitches)


class _Fit(NamedTuple):
    """A warp, its support per cell, and the query frames and net total of its best stretch."""

    warp: Warp
    support: Floats
    start: float
    stop: float
    total: float

    @property
    def centred(self) -> Warp:
        return self.warp.centred((self.start + self.stop) / 2)


class AudioVerifier:
    """Tests alignments against one window. Warps count query frames from the window's start.

    `levels` is the loudness in dB from each frame on, for a cell's length.
    """

    def __init__(self, index: IndexReader, surface: Surface, levels: Floats, origin: int) -> None:
        self._index, self._surface, self._levels, self._origin = index, surface, levels, origin
        self._known: dict[int, list[Warp]] = defaultdict(list)
        self.tracks: list[AlignmentTrack[Warp]] = []
        self.verified = Verified()

    def follow(self, stored: Fingerprint, state: Warp) -> None:
        self._grow(stored, state.delayed(-self._origin))

    def test(self, stored: Fingerprint, proposal: Proposal[Pitch], rank: int) -> bool:
        """Look where the votes came from, and further if that is promising."""
        pitch, rough = proposal.guess
        warp, local = Warp(proposal.alignment, pitch), VERIFYING.local_frames
        if self._is_known(stored, warp, VERIFYING.rough_twin if rough else VERIFYING.exact_twin):
            return True
        middle, reach = (proposal.start + proposal.stop) / 2, (proposal.stop - proposal.start) / 2
        reach = local + (min(reach, local) if rough else reach)
        cells, peaks = self._fetch(stored, warp, middle - reach, middle + reach)
        if rough:
            strong = peaks[peaks["tier"] < VERIFYING.rough_tiers]
            warp = self._surface.refine(strong, warp.centred(middle), *_ROUGH)
        else:
            warp = self._surface.refine(peaks, warp, _SAME, _SAME)
        total = self._fit(peaks, warp, cells).total
        promising = total >= VERIFYING.gate - rough * SCORING.warp_cost / 2
        if promising and not self._is_known(stored, warp, VERIFYING.refined_twin):
            self._grow(stored, warp)
        return total >= VERIFYING.likely

    def _grow(self, stored: Fingerprint, warp: Warp) -> None:
        """Fit the warp to the stretch that matches, for as long as that helps."""
        cells, peaks = self._fetch(stored, warp, 0, self._surface.frames)
        if not cells:
            return
        best = self._fit(peaks, warp, cells)
        for _ in range(VERIFYING.rounds):
            tried = self._fit(peaks, self._polished(peaks, best), cells)
            gain = tried.total - best.total
            best = tried if gain > 0 else best
            if gain < VERIFYING.least_gain * abs(best.total):
                break
        if not self._is_known(stored, best.centred, VERIFYING.fitted_twin):
            self._known[stored.id].append(best.warp)
            if best.total >= VERIFYING.likely:
                self.verified.add(stored.id, best.start, best.stop)
            if len((track := self._track(stored, best, cells)).cells):
                self.tracks.append(track)

    def _polished(self, peaks: Rows, fit: _Fit) -> Warp:
        length, refine = max(fit.stop - fit.start, VERIFYING.local_frames), self._surface.refine
        ends = map(fit.warp.alignment.to_reference, (fit.start - length / 2, fit.stop + length / 2))
        near = peaks[slice(*peaks["frame"].searchsorted(list(ends)))]
        warp = refine(near, fit.centred, _FINE ** (1 / length), _SAME)
        alignment, pitch = refine(near, warp, _SAME, _FINE**VERIFYING.fine_pitch)
        if abs(pitch - 1) < VERIFYING.same_pitch:
            pitch = 1.0
        if abs(alignment.speed - 1) * length < VERIFYING.same_speed_frames:
            return refine(near, Warp(alignment._replace(speed=1.0), pitch), _SAME, _SAME)
        return Warp(alignment, pitch)

    def _fit(self, peaks: Rows, warp: Warp, cells: range) -> _Fit:
        support = score.support(self._surface.compare(peaks, warp, cells))
        *ends, total = best_run(support)
        start, stop = (
            warp.alignment.to_query(RANKING.cell_frames * (cells.start + end)) for end in ends
        )
        return _Fit(warp, support, start, stop, total - SCORING.warp_cost * warp.changes)

    def _is_known(self, stored: Fingerprint, warp: Warp, within: Closeness) -> bool:
        alignment, pitch = warp
        return any(
            abs(known.apart(alignment, alignment.query)) < within.frames
            and abs(known_pitch / pitch - 1) < within.share
            and abs(known.speed / alignment.speed - 1) < 2 * within.share
            for known, known_pitch in self._known[stored.id]
        )

    def _fetch(
        self, stored: Fingerprint, warp: Warp, start: float, stop: float
    ) -> tuple[range, Rows]:
        """The reference's cells that fall between two query frames, and their peaks."""
        low = max(0, warp.alignment.to_reference(max(0, start)))
        high = min(stored.frames, warp.alignment.to_reference(min(self._surface.frames, stop)))
        size = RANKING.cell_frames
        cells = range(round(low / size), round(max(low, high) / size))
        return cells, self._index.rows(PEAKS, stored.id, cells.start * size, cells.stop * size)

    def _track(self, stored: Fingerprint, fit: _Fit, cells: range) -> AlignmentTrack[Warp]:
        alignment, origin = fit.warp.alignment, self._origin
        edges = np.arange(cells.start, cells.stop + 1) * RANKING.cell_frames - 0.5
        query = (alignment.to_query(edges).clip(0, self._surface.frames - 0.5) + origin) / RATE
        reference = alignment.to_reference(query * RATE - origin).clip(0) / RATE
        warped = np.full(len(cells), fit.warp.changes)
        levels = np.interp(query[:-1] * RATE - origin, np.arange(len(self._levels)), self._levels)
        columns = query[:-1], query[1:], reference[:-1], reference[1:], fit.support, levels, warped
        # Fitting may have moved the first or last cells out of the window.
        inside = np.column_stack(columns)[query[1:] > query[:-1]]
        return AlignmentTrack(stored.reference, stored.id, inside, fit.warp.delayed(origin))
