"""Lines in time: which frame of a reference each frame of a query shows."""

from operator import itemgetter
from typing import NamedTuple

import numpy as np

from cliptrace.core.alignment import Alignment
from cliptrace.core.arrays import Bools, Doubles, Floats, Ints
from cliptrace.matching.extents import best_line, best_run, factors
from cliptrace.methods.default.video.settings import LINES, VERIFYING
from cliptrace.methods.default.video.thumbnails import correlations, motion, paired, texture
from cliptrace.methods.default.video.warp import IntegralImages

_SLOPES, _FINE_SLOPES = factors(*LINES.slopes), factors(*LINES.fine_slopes)


class Stretch(NamedTuple):
    """Some thumbnails of a reference."""

    textures: Floats
    motions: Floats

    def at(self, columns: Ints) -> Stretch:
        return Stretch(self.textures[columns], self.motions[columns])


class Line(NamedTuple):
    """An alignment of rows with columns, from row 0. `run` is where it fits, within `rows`."""

    alignment: Alignment
    total: float
    rows: Ints
    columns: Ints
    run: slice


class Comparison:
    """Every frame of a window, under one geometry, against every thumbnail of some reference."""

    def __init__(self, images: IntegralImages, geometry: Doubles, reference: Stretch) -> None:
        self.geometry = geometry
        self.seen = seen = images.thumbnails(np.arange(len(images)), geometry)
        visible = ~np.isnan(seen[0])
        self.correlation = correlations(texture(seen), reference.textures, visible)
        co_motion = correlations(motion(seen), reference.motions, visible)
        self._gains = self.correlation - LINES.bar + co_motion * LINES.motion_weight

    def best_line(self, skipped: Bools, own: int | None = None) -> Line:
        """The best line outside the skipped rows. In a near tie, the one with offset `own` wins."""
        gains = self._gains
        gains[skipped] = -LINES.bar
        slope, offset, total = best_line(gains, _SLOPES, *LINES.slope_cost)
        if slope != 1:
            slope, offset, _ = best_line(gains, slope * _FINE_SLOPES, 0.0, 0.0)
            _, plain, plain_total = best_line(gains, _SLOPES[:1], 0.0, 0.0)
            rows, columns = self.along(Alignment(0, plain))
            rows = rows[slice(*best_run(gains[rows, columns])[:2])]
            sloped = _columns(Alignment(0, offset, slope), rows).clip(0, gains.shape[1] - 1)
            factor, lead = LINES.plain_lead
            if plain_total > factor * gains[rows, sloped].sum() + lead:
                slope, offset, total = 1.0, plain, plain_total
        elif own is not None and best_run(gains.diagonal(own).copy())[2] > LINES.own_share * total:
            offset = own
        alignment = Alignment(0, offset, slope)
        rows, centres = self.along(alignment)
        near = self._around(centres)
        columns = near[np.arange(len(rows)), self.correlation[rows[:, None], near].argmax(axis=1)]
        start, stop, _ = best_run(gains[rows, columns])
        return Line(alignment, total * (stop > start), rows, columns, slice(start, stop))

    def along(self, alignment: Alignment) -> tuple[Ints, Ints]:
        """The rows at which a line is inside the reference, and its columns there."""
        columns = _columns(alignment, np.arange(len(self._gains)))
        rows = np.flatnonzero((columns >= 0) & (columns < self._gains.shape[1]))
        return rows, columns[rows]

    def outdone(self, line: Line) -> Bools:
        """Where a parallel line fits clearly better.

        Both sides of a jump cut look much like the aligned frames, and only this parts them.
        """
        gains = self._gains[line.rows]
        own = np.take_along_axis(gains, self._around(line.columns), axis=1).max(axis=1)
        leads = gains - (own + np.float32(LINES.lead))[:, None]
        outdone = np.zeros(len(leads), np.bool_)
        for _ in range(LINES.takeovers):
            slope, offset, total = best_line(leads, np.array([line.alignment.speed]), 0.0, 0.0)
            if total < LINES.min_lead:
                break
            rows, columns = self.along(Alignment(0, offset, slope))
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
    images: IntegralImages,
    comparison: Comparison,
    line: Line,
    reference: Stretch,
    correlation: Floats,
) -> tuple[Line, Floats] | None:
    """The line and thumbnails under a moving geometry, if that fits much better than `correlation`.

    A line found under a fixed geometry may be off in time or speed to make up for the movement,
    so the line is then improved too.
    """
    anchor = int(line.rows[line.run][correlation[line.run].argmax()])

    def attempt(line: Line, geometry: Doubles) -> tuple[float, Line, Floats]:
        wanted = reference.textures[line.columns]
        seen = images.track(line.rows, geometry, wanted, anchor - int(line.rows[0]))
        fit = paired(texture(seen), wanted, ~np.isnan(seen))[0]
        start, stop, _ = best_run(fit - LINES.bar)
        return _merit(fit), line._replace(run=slice(start, max(stop, start + 1))), seen

    starts = [line]
    if line.alignment.speed != 1:
        plain = Alignment(0, int(line.columns[anchor - line.rows[0]]) - anchor)
        starts.append(Line(plain, line.total, *comparison.along(plain), line.run))
    best = first = max((attempt(start, comparison.geometry) for start in starts), key=itemgetter(0))
    line = first[1]
    if first[0] <= LINES.tracking_gain * _merit(correlation):
        return None
    for step in LINES.tracking_shift, -LINES.tracking_shift:
        geometry = comparison.geometry
        while best is first or best[1].alignment.apart(line.alignment, 0) * step > 0:
            shifted = line.alignment._replace(reference=best[1].alignment.reference + step)
            rows, columns = comparison.along(shifted)
            if anchor not in rows:
                break
            wanted = reference.textures[columns[rows == anchor]]
            geometry = images.improve(np.array([anchor]), geometry, wanted, VERIFYING.steps)
            moved = line._replace(alignment=shifted, rows=rows, columns=columns)
            if (tried := attempt(moved, geometry))[0] <= best[0]:
                break
            best = tried
    return best[1:]


def _columns(alignment: Alignment, rows: Ints) -> Ints:
    return np.asarray(np.rint(alignment.to_reference(rows)), np.int64)


def _merit(correlation: Floats) -> float:
    return float((correlation - LINES.tracking_bar).clip(0).sum())
