"""Lines in time: which frame of a reference each frame of a query shows."""

from operator import itemgetter
from typing import NamedTuple

import numpy as np

from cliptrace.arrays import Bools, Doubles, Floats, Ints
from cliptrace.matching.extents import best_line, best_run, factors
from cliptrace.video.thumbnails import correlations, motion, paired, texture
from cliptrace.video.warp import Frames

BAR = 0.2
"""A frame adds to a line what its likeness exceeds this by."""
LEAD, MIN_LEAD = 0.07, 2.5
"""Another line takes over where it leads by this much per frame, and in all."""
TRACKING_GAIN = 1.2
_SLOPES, _FINE_SLOPES = factors(23, 0.01), factors(4, 0.002)


class Reference(NamedTuple):
    textures: Floats
    motions: Floats

    def at(self, columns: Ints) -> "Reference":
        return Reference(self.textures[columns], self.motions[columns])


class Line(NamedTuple):
    """Reference column = `offset` + `slope` * query row. `run` is where it fits, within `rows`."""

    slope: float
    offset: int
    total: float
    rows: Ints
    columns: Ints
    run: slice


class Comparison:
    """Every frame of a window, under one geometry, against every thumbnail of some reference."""

    def __init__(self, frames: Frames, geometry: Doubles, reference: Reference) -> None:
        self.geometry = geometry
        self.seen = seen = frames.thumbnails(np.arange(len(frames)), geometry)
        visible = ~np.isnan(seen[0])
        self.likeness = correlations(texture(seen), reference.textures, visible)
        co_motion = correlations(motion(seen), reference.motions, visible)
        self._gains = self.likeness - BAR + co_motion / 2

    def best_line(self, skipped: Bools, own: int | None = None) -> Line:
        """The best line outside the skipped rows. In a near tie, the one with offset `own` wins."""
        gains = self._gains
        gains[skipped] = -BAR
        slope, offset, total = best_line(gains, _SLOPES, 1.0, 0.02)
        if slope != 1:
            slope, offset, _ = best_line(gains, slope * _FINE_SLOPES, 0.0, 0.0)
            # In a slow scene with cuts, a slope can fit several pieces fairly and none well.
            _, plain, plain_total = best_line(gains, _SLOPES[:1], 0.0, 0.0)
            rows, columns = self.along(1.0, plain)
            rows = rows[slice(*best_run(gains[rows, columns])[:2])]
            sloped = np.rint(offset + slope * rows).astype(np.int64).clip(0, gains.shape[1] - 1)
            if plain_total > 1.01 * gains[rows, sloped].sum() + 0.5:
                slope, offset, total = 1.0, plain, plain_total
        elif own is not None and best_run(gains.diagonal(own).copy())[2] > 0.99 * total:
            offset = own
        rows, centres = self.along(slope, offset)
        near = self._around(centres)
        columns = near[np.arange(len(rows)), self.likeness[rows[:, None], near].argmax(axis=1)]
        start, stop, _ = best_run(gains[rows, columns])
        return Line(slope, offset, total * (stop > start), rows, columns, slice(start, stop))

    def along(self, slope: float, offset: int) -> tuple[Ints, Ints]:
        """The rows at which a line is inside the reference, and its columns there."""
        columns = np.rint(offset + slope * np.arange(len(self._gains))).astype(np.int64)
        rows = np.flatnonzero((columns >= 0) & (columns < self._gains.shape[1]))
        return rows, columns[rows]

    def outdone(self, line: Line) -> Bools:
        """Where a parallel line fits clearly better.

        Both sides of a jump cut look much like the aligned frames, and only this parts them.
        """
        gains = self._gains[line.rows]
        own = np.take_along_axis(gains, self._around(line.columns), axis=1).max(axis=1)
        leads = gains - (own + np.float32(LEAD))[:, None]
        outdone = np.zeros(len(leads), np.bool_)
        for _ in range(4):
            slope, offset, total = best_line(leads, np.array([line.slope]), 0.0, 0.0)
            if total < MIN_LEAD:
                break
            rows, columns = self.along(slope, offset)
            rows, columns = rows[rows < len(leads)], columns[rows < len(leads)]
            start, stop, _ = best_run(leads[rows, columns])
            outdone[rows[start:stop]] = True
            leads[rows[start:stop]] = -1
        return outdone

    def _around(self, columns: Ints) -> Ints:
        """Frame rates differ and frames get dropped, so a row may take a column next to its own."""
        near: Ints = np.add.outer(columns, [0, -1, 1]).clip(0, self._gains.shape[1] - 1)
        return near


def track(
    frames: Frames, comparison: Comparison, line: Line, reference: Reference, likeness: Floats
) -> tuple[Line, Floats] | None:
    """The line and thumbnails under a moving geometry, if that fits much better than `likeness`.

    A line found under a fixed geometry may be off in time or speed to make up for the movement,
    so the line is then improved too.
    """
    anchor = int(line.rows[line.run][likeness[line.run].argmax()])

    def attempt(line: Line, geometry: Doubles) -> tuple[float, Line, Floats]:
        wanted = reference.textures[line.columns]
        seen = frames.track(line.rows, geometry, wanted, anchor - int(line.rows[0]))
        fit = paired(texture(seen), wanted, ~np.isnan(seen))[0]
        start, stop, _ = best_run(fit - BAR)
        return _merit(fit), line._replace(run=slice(start, max(stop, start + 1))), seen

    starts = [line]
    if line.slope != 1:
        offset = int(line.columns[anchor - line.rows[0]]) - anchor
        starts.append(Line(1.0, offset, line.total, *comparison.along(1.0, offset), line.run))
    best = first = max((attempt(start, comparison.geometry) for start in starts), key=itemgetter(0))
    line = first[1]
    if first[0] <= TRACKING_GAIN * _merit(likeness):
        return None
    for step in 2, -2:
        geometry = comparison.geometry
        while best is first or (best[1].offset - line.offset) * step > 0:
            rows, columns = comparison.along(line.slope, best[1].offset + step)
            if anchor not in rows:
                break
            wanted = reference.textures[columns[rows == anchor]]
            geometry = frames.improve(np.array([anchor]), geometry, wanted, 4)
            moved = line._replace(offset=best[1].offset + step, rows=rows, columns=columns)
            if (tried := attempt(moved, geometry))[0] <= best[0]:
                break
            best = tried
    return best[1:]


def _merit(likeness: Floats) -> float:
    return float((likeness - 0.3).clip(0).sum())
