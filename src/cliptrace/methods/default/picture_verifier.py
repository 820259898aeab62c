"""Verify a placement frame by frame: find its lines in time, and the evidence along them."""

from collections import defaultdict
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from cliptrace.arrays import Array, Bools, Doubles, Floats, Ints
from cliptrace.matching.extents import best_line, best_run, runs
from cliptrace.matching.traces import REFERENCE_END, REFERENCE_START, SUPPORT, Trace
from cliptrace.methods.default import picture_evidence as evidence
from cliptrace.methods.default.picture_prints import THUMBNAILS
from cliptrace.methods.default.picture_proposals import Placement
from cliptrace.protocol import Library, Print
from cliptrace.video.geometry import distances, is_plausible, oddness, project, rectangle
from cliptrace.video.insets import WHOLE, Box
from cliptrace.video.thumbnails import (
    CELLS,
    CENTRES,
    HEIGHT,
    RATE,
    WIDTH,
    correlations,
    is_test_card,
    motion,
    paired,
    texture,
)
from cliptrace.video.warp import Frames

GATE = 0.36
EXPLAINED = 8.0
ODD_COST, SPEED_COST, TRACKING_COST = 3.0, 0.7, 1.5
TRACKING_SPOTS = 6
MAX_COVERED = 0.5
SLACK_TICKS = 100
MAX_LINES = 8
BAR = 0.2
_STEPS = np.array(sorted(range(-23, 24), key=abs))
_SLOPES = np.exp(_STEPS * 0.01)


class Pose(NamedTuple):
    """Reference tick = `reference` + `speed` * (query tick - `query`), seen through `geometry`."""

    geometry: Doubles
    query: float
    reference: float
    speed: float = 1.0
    spots: int = 0
    settled: bool = False
    """Whether the line is exact, because it was traced in the window before."""

    def to_reference(self, ticks: Array) -> Array:
        result: Array = self.reference + self.speed * (ticks - self.query)
        return result


class _Reference(NamedTuple):
    textures: Floats
    motions: Floats


class _Line(NamedTuple):
    """Reference row = `offset` + `slope` * query row. `run` is where it fits, within `rows`."""

    slope: float
    offset: int
    total: float
    rows: Ints
    columns: Ints
    run: slice


class _Comparison:
    """Every frame of a window, under one geometry, against every thumbnail of some reference."""

    def __init__(self, frames: Frames, geometry: Doubles, reference: _Reference) -> None:
        self.geometry = geometry
        self.seen = seen = frames.thumbnails(np.arange(len(frames)), geometry)
        textures, motions = reference
        visible = ~np.isnan(seen[0])
        self.likeness = correlations(texture(seen), textures, visible)
        self._gains = self.likeness - BAR + correlations(motion(seen), motions, visible) / 2

    def best_line(self, skipped: Bools, own: int | None = None) -> _Line:
        """The best line outside the skipped rows. In a near tie, the one with offset `own` wins."""
        gains = self._gains
        gains[skipped] = -BAR
        slope, offset, total = best_line(gains, _SLOPES, 1.0, 0.02)
        if own is not None and slope == 1:
            kept = best_run(gains.diagonal(own).copy())[2]
            offset = own if kept > 0.99 * total else offset
        places = offset + slope * np.arange(len(gains))
        rows = np.flatnonzero((places > -0.5) & (places < gains.shape[1] - 0.5))
        # Frame rates differ and frames get dropped, so each row takes the best column nearby.
        near = (np.rint(places[rows]).astype(np.int64)[:, None] + [0, -1, 1]).clip(
            0, gains.shape[1] - 1
        )
        columns = near[np.arange(len(rows)), self.likeness[rows[:, None], near].argmax(axis=1)]
        start, stop, _ = best_run(gains[rows, columns])
        return _Line(slope, offset, total * (stop > start), rows, columns, slice(start, stop))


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

    def explains(self, print_id: int, start: int, stop: int) -> bool:
        """Whether this fingerprint has been found over nearly all of these query ticks."""
        known = self._explained.get(print_id)
        span = slice(start - self._origin, stop + 1 - self._origin)
        return known is not None and known[span].mean() > 0.9

    def test(self, stored: Print, placement: Placement) -> None:
        """Look at the frame of the placement, and further only if it is alike."""
        geometry, spots = placement.geometry, placement.spots
        if not is_plausible(geometry, self._aspect):
            return
        tick = placement.reference_tick
        first, pixels = self._fetch(stored, tick - 7, tick + 8)
        if not len(pixels):
            return
        wanted, at = texture(pixels), np.array([placement.query_tick - self._origin])

        def judged(geometry: Doubles) -> tuple[float, int, Doubles]:
            seen = self._frames.thumbnails(at, geometry)
            likeness = correlations(texture(seen), wanted, ~np.isnan(seen[0]))[0]
            return likeness.max(), int(likeness.argmax()), geometry

        # Keypoints on moving things give a rough geometry, and most true ones are of few kinds.
        options = [judged(geometry)]
        options += [judged(usual) for usual in self._usual[distances(geometry, self._usual) < 0.2]]
        likeness, best, geometry = max(options, key=itemgetter(0))
        gate = max(0.1, GATE - 0.035 * (spots - 3)) + 0.2 * oddness(geometry, self._aspect)
        if likeness < gate - 0.15:
            return
        options.append(judged(self._frames.improve(at, geometry, wanted[best : best + 1], 2)))
        likeness, best, geometry = max(options, key=itemgetter(0))
        if likeness >= gate:
            self.follow(stored, Pose(geometry, placement.query_tick, first + best, spots=spots))

    def follow(self, stored: Print, pose: Pose) -> None:
        """Trace every line that the pose's geometry reveals near its own."""
        slack = SLACK_TICKS + len(self._ticks) // 4
        low, high = pose.to_reference(np.array([0, len(self._ticks)]) + self._origin)
        first, pixels = self._fetch(stored, int(low) - slack, int(high) + slack)
        if not len(pixels) or not is_plausible(pose.geometry, self._aspect):
            return
        reference = _Reference(texture(pixels) * ~is_test_card(pixels)[:, None], motion(pixels))
        explained = self._explained[stored.id]
        skipped = explained.copy()
        own = round(low - first) if pose.settled else None
        comparison, line = self._settle(pose.geometry, reference, skipped, own)
        for attempt in range(MAX_LINES):
            if line.total < (5 if attempt else 1):
                return
            cells = self._cells(comparison, line, reference, pose.spots)
            times = cells[:, REFERENCE_START : REFERENCE_END + 1]
            times[:] = (times + first / RATE).clip(0, stored.ticks / RATE)
            state = Pose(
                comparison.geometry, self._origin, line.offset + first, line.slope, pose.spots, True
            )
            self.traces.append(Trace(stored.reference, stored.id, cells, state))
            found = runs(cells[:, SUPPORT].astype(np.float32), evidence.DROP, 1.0)
            for start, stop, _ in found:
                explained[line.rows[start:stop]] |= evidence.score(cells[start:stop]) > EXPLAINED
                skipped[line.rows[start:stop]] = True
            if not explained.any() or not found or skipped.mean() > 0.97:
                return
            line = comparison.best_line(skipped)

    def _settle(
        self, geometry: Doubles, reference: _Reference, skipped: Bools, own: int | None
    ) -> tuple[_Comparison, _Line]:
        """Improve the geometry along the best line, and the line under that geometry, in turn."""
        comparison = _Comparison(self._frames, geometry, reference)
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
            comparison = _Comparison(self._frames, better, reference)
            line = comparison.best_line(skipped, own)
            if gain < 0.06:
                break
        return comparison, line

    def _cells(
        self, comparison: _Comparison, line: _Line, reference: _Reference, spots: int
    ) -> Doubles:
        """The evidence along a line. Reference times count from the first thumbnail fetched."""
        rows, run, geometry = line.rows, line.run, comparison.geometry
        textures, motions = (part[line.columns] for part in reference)
        seen = comparison.seen[rows]
        measured = evidence.measure(seen, textures, motions)
        best = comparison.likeness[rows].max(axis=1)
        cost = ODD_COST * oddness(geometry, self._aspect) + SPEED_COST * (line.slope != 1)
        if spots >= TRACKING_SPOTS and np.percentile(measured[:, 0], 20) < 0.8:
            anchor = run.start + int(measured[run, 0].argmax())
            moved = self._frames.track(rows, geometry, textures, anchor)
            tracked = evidence.measure(moved, textures, motions)
            if (tracked[:, 0] - 0.3).clip(0).sum() > 1.2 * (measured[:, 0] - 0.3).clip(0).sum():
                seen, measured, cost = moved, tracked, cost + TRACKING_COST
        regret = best - measured[:, 0]
        if (covered := self._covered(geometry, seen[run], textures[run])).any():
            seen[:, covered] = np.nan
            measured = evidence.measure(seen, textures, motions)
        support = evidence.support(measured, regret, float(np.median(measured[run, 0])))
        edges = np.append(rows, rows[-1] + 1)
        times = (edges + self._origin) / RATE
        along = (line.offset + line.slope * (edges - 0.5) + 0.5) / RATE
        constants = np.tile((spots, cost), (len(rows), 1))
        columns = times[:-1], times[1:], along[:-1], along[1:], support, measured, constants
        return np.column_stack(columns)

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
