"""Verify a placement frame by frame: find its lines in time, and the evidence along them."""

from typing import NamedTuple

import numpy as np

from cliptrace.arrays import Array, Bools, Doubles, Floats, Ints
from cliptrace.matching.extents import best_line, best_run, runs
from cliptrace.matching.traces import Trace
from cliptrace.methods.default import picture_evidence as evidence
from cliptrace.methods.default.picture_prints import THUMBNAILS
from cliptrace.methods.default.picture_proposals import Placement
from cliptrace.protocol import Library, Print
from cliptrace.video.geometry import is_plausible
from cliptrace.video.thumbnails import RATE, correlations, motion, paired, texture
from cliptrace.video.warp import Frames

GATE = 0.3
SLACK_TICKS = 100
MAX_LINES = 8
BAR = 0.2
_STEPS = np.array(sorted(range(-23, 24), key=abs))
_SLOPES = np.exp(_STEPS * 0.01)
_SLOPE_COSTS = (_STEPS != 0) * 1.0


class Pose(NamedTuple):
    """Reference tick = `reference` + `speed` * (query tick - `query`), seen through `geometry`."""

    geometry: Doubles
    query: float
    reference: float
    speed: float = 1.0

    def to_reference(self, ticks: Array) -> Array:
        result: Array = self.reference + self.speed * (ticks - self.query)
        return result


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

    def __init__(self, seen: Floats, textures: Floats, motions: Floats) -> None:
        visible = ~np.isnan(seen[0])
        self.seen = seen
        self.likeness = correlations(texture(seen), textures, visible)
        self._gains = self.likeness - BAR + correlations(motion(seen), motions, visible) / 2

    def best_line(self, skipped: Bools) -> _Line:
        gains = self._gains
        gains[skipped] = -BAR
        slope, offset, total = best_line(gains, _SLOPES, _SLOPE_COSTS)
        places = offset + slope * np.arange(len(gains))
        rows = np.flatnonzero((places > -0.5) & (places < gains.shape[1] - 0.5))
        # Frame rates differ and frames get dropped, so each row takes the best column nearby.
        near = (np.rint(places[rows]).astype(np.int64)[:, None] + [0, -1, 1]).clip(0, gains.shape[1] - 1)
        columns = near[np.arange(len(rows)), self.likeness[rows[:, None], near].argmax(axis=1)]
        start, stop, _ = best_run(gains[rows, columns])
        return _Line(slope, offset, total * (stop > start), rows, columns, slice(start, stop))


class Verifier:
    """Tests placements against one window, whose first frame is at tick `origin`."""

    def __init__(self, library: Library, frames: Frames, origin: int, aspect: float) -> None:
        self._library, self._frames, self._origin, self._aspect = library, frames, origin, aspect
        self._ticks = np.arange(len(frames))
        self._explained: dict[int, Bools] = {}
        self.traces: list[Trace[Pose]] = []

    def explains(self, stored: Print, start: int, stop: int) -> bool:
        """Whether this reference has been found over nearly all of these query ticks."""
        known = self._explained.get(stored.id)
        return known is not None and known[start - self._origin : stop + 1 - self._origin].mean() > 0.8

    def test(self, stored: Print, placement: Placement) -> None:
        """Look at the frames around the placement, and further only if they are alike."""
        tick, geometry = placement.query_tick - self._origin, placement.geometry
        if not is_plausible(geometry, self._aspect):
            return
        first, pixels = self._fetch(stored, placement.reference_tick - 7, placement.reference_tick + 8)
        if not len(pixels):
            return
        wanted, at = texture(pixels), np.array([tick])
        for steps in 2, 0:
            seen = self._frames.thumbnails(at, geometry)
            likeness = correlations(texture(seen), wanted, ~np.isnan(seen[0]))[0]
            best = int(likeness.argmax())
            if likeness[best] < (GATE - 0.15 if steps else GATE):
                return
            geometry = self._frames.improve(at, geometry, wanted[best : best + 1], steps)
        pose = Pose(geometry, placement.query_tick, first + best)
        self.follow(stored, pose, spots=placement.spots)

    def follow(self, stored: Print, pose: Pose, *, spots: int = 0) -> None:
        """Trace every line that the pose's geometry reveals near its own."""
        ticks = self._ticks
        slack = SLACK_TICKS + len(ticks) // 4
        low, high = pose.to_reference(np.array([0, len(ticks)]) + self._origin)
        first, pixels = self._fetch(stored, int(low) - slack, int(high) + slack)
        if not len(pixels) or not is_plausible(pose.geometry, self._aspect):
            return
        textures, motions = texture(pixels), motion(pixels)
        explained = self._explained.setdefault(stored.id, np.zeros(len(ticks), np.bool_))
        skipped, geometry = explained.copy(), pose.geometry
        comparison = _Comparison(self._frames.thumbnails(ticks, geometry), textures, motions)
        line = comparison.best_line(skipped)
        for _ in range(3):
            if line.total < 1:
                return
            few = np.unique(np.linspace(line.run.start, line.run.stop - 1, 10).astype(np.int64))
            rows, wanted = line.rows[few], textures[line.columns[few]]
            better = self._frames.improve(rows, geometry, wanted, 4)
            seen = self._frames.thumbnails(rows, better)
            gain = (paired(texture(seen), wanted, ~np.isnan(seen))[0] - comparison.likeness[rows, line.columns[few]]).mean()
            if gain < 0.01 or not is_plausible(better, self._aspect):
                break
            geometry = better
            comparison = _Comparison(self._frames.thumbnails(ticks, geometry), textures, motions)
            line = comparison.best_line(skipped)
            if gain < 0.05:
                break
        for attempt in range(MAX_LINES):
            if line.total < (5 if attempt else 1):
                return
            rows, columns, run = line.rows, line.columns, line.run
            measured = evidence.measure(comparison.seen[rows], textures[columns], motions[columns])
            regret = comparison.likeness[rows].max(axis=1)
            level = float(np.median(measured[run, 0]))
            if not attempt and line.total > 2 and (level < 0.85 or measured[:, 0].mean() < 0.8):
                anchor = run.start + int(measured[run, 0].argmax())
                seen = self._frames.track(rows, geometry, textures[columns], anchor)
                tracked = evidence.measure(seen, textures[columns], motions[columns])
                if (tracked[:, 0] - 0.3).clip(0).sum() > 1.15 * (measured[:, 0] - 0.3).clip(0).sum():
                    measured, level = tracked, float(np.median(tracked[run, 0]))
            support = evidence.support(measured, regret - measured[:, 0], level)
            edges = np.append(rows, rows[-1] + 1)
            times = (edges + self._origin) / RATE
            along = ((line.offset + first + line.slope * (edges - 0.5) + 0.5) / RATE).clip(0, stored.ticks / RATE)
            cells = np.column_stack([times[:-1], times[1:], along[:-1], along[1:], support, measured, np.full(len(rows), spots)])
            found = runs(support, evidence.DROP, 1.0)
            for a, b, _ in found:
                explained[rows[a:b]] |= evidence.score(cells[a:b]) > 15
                skipped[rows[a:b]] = True
            state = Pose(geometry, self._origin, line.offset + first, line.slope)
            self.traces.append(Trace(stored.reference, stored.id, cells, state))
            if not found or skipped.all():
                return
            line = comparison.best_line(skipped)

    def _fetch(self, stored: Print, start: int, stop: int) -> tuple[int, Array]:
        pixels = self._library.rows(THUMBNAILS, stored.id, start, stop)["pixels"]
        return max(0, start), pixels
