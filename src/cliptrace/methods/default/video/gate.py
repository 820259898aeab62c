"""A quick look at a placement, which turns most false ones away and sharpens the rest."""

from operator import attrgetter
from typing import NamedTuple

import numpy as np

from cliptrace.core.arrays import Doubles, Floats
from cliptrace.methods.default.video.geometry import distances, is_plausible, oddness
from cliptrace.methods.default.video.settings import GATING, PLACING
from cliptrace.methods.default.video.thumbnails import correlations, paired, texture
from cliptrace.methods.default.video.warp import IntegralImages

REACH = GATING.near + GATING.around[0]
"""Frames of the reference that are needed on either side of the placement."""


class Candidate(NamedTuple):
    """The query's frame, under a geometry, resembles one of the reference's."""

    correlation: float
    column: int
    geometry: Doubles


class Gate:
    """Compares query frame `row` with some textures of a reference."""

    def __init__(self, images: IntegralImages, textures: Floats, row: int, aspect: float) -> None:
        self._images, self._textures, self._aspect = images, textures, aspect
        self._row = np.array([row])

    def admit(
        self, geometry: Doubles, column: int, inliers: int, usual: Doubles
    ) -> Candidate | None:
        """The best form of a placement, if it is good enough for its inliers."""
        near = slice(max(0, column - GATING.near), column + GATING.near + 1)
        # Keypoints on moving things give a rough geometry, so plain ones near it are tried too.
        best = self._judged(geometry, near)
        for option in usual[distances(geometry, usual) < GATING.usual_distance]:
            if (plain := self._judged(option, near)).correlation > GATING.convincing:
                return plain
            best = max(best, plain, key=_CORRELATION)
        bar = GATING.bar - GATING.bar_per_inlier * (inliers - PLACING.min_inliers)
        bar = max(GATING.least_bar, bar) + GATING.odd_bar * oddness(best.geometry, self._aspect)
        if best.correlation < bar - GATING.hope:
            return None
        best = max(
            best, self._judged(self._improved(best.geometry, best.column), near), key=_CORRELATION
        )
        if best.correlation < bar:
            return None
        return self._slid(best) if inliers >= GATING.sliding_inliers else best

    def _slid(self, start: Candidate) -> Candidate:
        """While the camera pans, a shift in space makes up for a shift in time in one frame.

        Slide along that family and keep the member that also fits the frames around.
        """
        best = start._replace(correlation=self._lasting(start.geometry, start.column))
        if best.correlation > GATING.lasting * start.correlation:
            return start
        for direction in 1, -1:
            geometry = start.geometry
            for step in range(1, GATING.near + 1):
                if not 0 <= (column := start.column + direction * step) < len(self._textures):
                    break
                if not is_plausible(geometry := self._improved(geometry, column), self._aspect):
                    break
                slid = Candidate(self._lasting(geometry, column), column, geometry)
                best = max(best, slid, key=_CORRELATION)
        return best

    def _judged(self, geometry: Doubles, columns: slice) -> Candidate:
        seen = self._images.thumbnails(self._row, geometry)
        correlation = correlations(texture(seen), self._textures[columns], ~np.isnan(seen[0]))[0]
        return Candidate(
            float(correlation.max()), columns.start + int(correlation.argmax()), geometry
        )

    def _improved(self, geometry: Doubles, column: int) -> Doubles:
        return self._images.improve(
            self._row, geometry, self._textures[column : column + 1], GATING.steps
        )

    def _lasting(self, geometry: Doubles, column: int) -> float:
        """The mean correlation of the frames before and after."""
        reach, step = GATING.around
        steps = np.arange(-reach, reach + 1, step)
        rows, columns = self._row + steps, column + steps
        valid = (rows >= 0) & (rows < len(self._images))
        valid &= (columns >= 0) & (columns < len(self._textures))
        seen = self._images.thumbnails(rows[valid], geometry)
        return float(
            paired(texture(seen), self._textures[columns[valid]], ~np.isnan(seen))[0].mean()
        )


_CORRELATION = attrgetter("correlation")
