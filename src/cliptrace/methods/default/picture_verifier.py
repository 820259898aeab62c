"""Verify a placement frame by frame: find its lines in time, and the evidence along them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cliptrace.arrays import Array, Bools, Doubles, Floats
from cliptrace.matching.crowds import Verified
from cliptrace.matching.extents import runs
from cliptrace.matching.traces import REFERENCE_END, REFERENCE_START, SUPPORT, Trace
from cliptrace.methods.default import picture_evidence as evidence
from cliptrace.methods.default.picture_gate import REACH, Gate
from cliptrace.methods.default.picture_lines import Comparison, Line, Reference, track
from cliptrace.methods.default.picture_prints import THUMBNAILS
from cliptrace.methods.default.picture_proposals import Placement
from cliptrace.protocol import Library, Print
from cliptrace.video.geometry import is_plausible, oddness, project, rectangle
from cliptrace.video.insets import WHOLE, Box
from cliptrace.video.thumbnails import (
    CELLS,
    CENTRES,
    HEIGHT,
    RATE,
    WIDTH,
    is_test_card,
    motion,
    paired,
    texture,
)
from cliptrace.video.warp import Frames

EXPLAINED = 6.0
ODD_COST, SPEED_COST, TRACKING_COST = 3.0, 0.7, 1.5
TRACKING_SPOTS = 6
MAX_COVERED = 0.5
SLACK_TICKS = 100
MAX_LINES = 8


class Pose(NamedTuple):
    """Reference tick = `reference` + `speed` * (query tick - `query`), seen through `geometry`."""

    geometry: Doubles
    query: float
    reference: float
    speed: float = 1.0
    spots: int = 0
    settled: bool = False
    """Whether the line is exact, because it was traced in the window before."""
    aspect: float = 1.0
    """The shape of the query's picture."""

    def to_reference(self, ticks: Array) -> Array:
        result: Array = self.reference + self.speed * (ticks - self.query)
        return result


class Verifier:
    """Tests placements against one window, whose first frame is at tick `origin`.

    `boxes` are the rectangles seen in the window. Each may hold a copy, or cover part of one.
    """

    def __init__(
        self, library: Library, frames: Frames, origin: int, aspect: float, boxes: Sequence[Box]
    ) -> None:
        self._library, self._frames, self._origin, self._aspect = library, frames, origin, aspect
        self._boxes = boxes
        self._usual = np.array(
            [
                rectangle(*sides)
                for a, top, b, bottom in (WHOLE, *boxes)
                for sides in ((a, top, b, bottom), (b, top, a, bottom))
            ]
        )
        self._ticks = np.arange(len(frames))
        self._explained: dict[int, Bools] = defaultdict(lambda: np.zeros(len(frames), np.bool_))
        self.traces: list[Trace[Pose]] = []
        self.verified = Verified()

    def explains(self, print_id: int, start: int, stop: int) -> bool:
        """Whether this fingerprint has been found over nearly all of these query ticks."""
        known = self._explained.get(print_id)
        span = slice(start - self._origin, stop + 1 - self._origin)
        return known is not None and known[span].mean() > 0.9

    def test(self, stored: Print, placement: Placement) -> bool:
        """Follow a placement, if the frames around it are alike. True if that explains more."""
        known = self._explained[stored.id].sum()
        first, pixels = self._fetch(
            stored, placement.reference_tick - REACH, placement.reference_tick + REACH + 1
        )
        query_row, column = placement.query_tick - self._origin, placement.reference_tick - first
        if column < len(pixels) and is_plausible(placement.geometry, self._aspect):
            gate = Gate(self._frames, texture(pixels), query_row, self._aspect)
            if found := gate.admit(placement.geometry, column, placement.spots, self._usual):
                pose = Pose(found.geometry, placement.query_tick, first + found.column)
                self.follow(stored, pose._replace(spots=placement.spots))
        return bool(self._explained[stored.id].sum() > known)

    def follow(self, stored: Print, pose: Pose) -> None:
        """Trace every line that the pose's geometry reveals near its own."""
        slack = SLACK_TICKS + len(self._ticks) // 4
        low, high = pose.to_reference(np.array([0, len(self._ticks)]) + self._origin)
        first, pixels = self._fetch(stored, int(low) - slack, int(high) + slack)
        if not len(pixels) or not is_plausible(pose.geometry, self._aspect):
            return
        reference = Reference(texture(pixels) * ~is_test_card(pixels)[:, None], motion(pixels))
        explained = self._explained[stored.id]
        skipped = explained.copy()
        own = round(low - first) if pose.settled else None
        comparison, line = self._settle(pose.geometry, reference, skipped, own)
        for attempt in range(MAX_LINES):
            if line.total < (5 if attempt else 1):
                return
            line, cells = self._cells(comparison, line, reference, pose.spots)
            times = cells[:, REFERENCE_START : REFERENCE_END + 1]
            times[:] = (times + first / RATE).clip(0, stored.ticks / RATE)
            timing = self._origin, line.offset + first, line.slope
            state = Pose(comparison.geometry, *timing, pose.spots, True, self._aspect)
            self.traces.append(Trace(stored.reference, stored.id, cells, state))
            support = cells[:, SUPPORT].astype(np.float32)
            found = runs(support, evidence.RULES.drop, evidence.RULES.least_support)
            for start, stop, _ in found:
                rows = line.rows[start:stop]
                skipped[rows] = True
                if evidence.score(cells[start:stop]) > EXPLAINED:
                    explained[rows] = True
                    self.verified.add(stored.id, *(rows[[0, -1]] + self._origin).tolist())
            if not explained.any() or not found or skipped.mean() > 0.97:
                return
            line = comparison.best_line(skipped)

    def _settle(
        self, geometry: Doubles, reference: Reference, skipped: Bools, own: int | None
    ) -> tuple[Comparison, Line]:
        """Improve the geometry along the best line, and the line under that geometry, in turn."""
        comparison = Comparison(self._frames, geometry, reference)
        line = comparison.best_line(skipped, own)
        for _ in range(3):
            if line.total < 1:
                break
            few = np.unique(np.linspace(line.run.start, line.run.stop - 1, 10).astype(np.int64))
            rows, columns = line.rows[few], line.columns[few]
            wanted = reference.textures[columns]
            better = self._frames.improve(rows, comparison.geometry, wanted, 4)
            seen = self._frames.thumbnails(rows, better)
            likeness = paired(texture(seen), wanted, ~np.isnan(seen))[0]
            gain = (likeness - comparison.likeness[rows, columns]).mean()
            if gain < 0.015 or not is_plausible(better, self._aspect):
                break
            comparison = Comparison(self._frames, better, reference)
            line = comparison.best_line(skipped, own)
            if gain < 0.06:
                break
        return comparison, line

    def _cells(
        self, comparison: Comparison, line: Line, reference: Reference, spots: int
    ) -> tuple[Line, Doubles]:
        """The evidence along a line. Reference times count from the first thumbnail fetched."""
        geometry, seen = comparison.geometry, comparison.seen[line.rows]
        likeness = comparison.likeness[line.rows, line.columns]
        cost = ODD_COST * oddness(geometry, self._aspect)
        moves = spots >= TRACKING_SPOTS and np.percentile(likeness, 20) < 0.8
        if moves and (tracked := track(self._frames, comparison, line, reference, likeness)):
            (line, seen), cost = tracked, cost + TRACKING_COST
            outdone = np.zeros(len(seen), np.bool_)
        else:
            outdone = comparison.outdone(line)
        textures, motions = reference.at(line.columns)
        seen[:, self._covered(geometry, seen[line.run], textures[line.run])] = np.nan
        measured = evidence.measure(seen, textures, motions, line.run)
        support = evidence.support(measured, float(np.median(measured[line.run, 0])))
        support[outdone] = -1
        edges = np.append(line.rows, line.rows[-1] + 1)
        times = (edges + self._origin) / RATE
        along = (line.offset + line.slope * (edges - 0.5) + 0.5) / RATE
        constants = np.tile((spots, cost + SPEED_COST * (line.slope != 1)), (len(seen), 1))
        columns = times[:-1], times[1:], along[:-1], along[1:], support, measured, constants
        return line, np.column_stack(columns)

    def _covered(self, geometry: Doubles, seen: Floats, textures: Floats) -> Bools:
        """The cells under boxes in which nothing of the reference shows."""
        covered = np.zeros(CELLS, np.bool_)
        ours, places = texture(seen), project(geometry, CENTRES)
        both, power = (ours * textures).sum(axis=0), (ours**2 + textures**2).sum(axis=0) / 2
        reach = 0.6 * np.ptp(places, axis=0) / (WIDTH, HEIGHT)
        for box in self._boxes:
            under = ((places > box[:2] - reach) & (places < box[2:] + reach)).all(axis=1)
            hidden = both[under].sum() < 0.12 * power[under].sum()
            if hidden and (covered | under).mean() < MAX_COVERED:
                covered |= under
        return covered

    def _fetch(self, stored: Print, start: int, stop: int) -> tuple[int, Array]:
        pixels = self._library.rows(THUMBNAILS, stored.id, start, stop)["pixels"]
        return max(0, start), pixels
