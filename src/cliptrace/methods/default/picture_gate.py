"""A quick look at a placement, which turns most false ones away and sharpens the rest."""

from operator import attrgetter
from typing import NamedTuple

import numpy as np

from cliptrace.arrays import Doubles, Floats
from cliptrace.video.geometry import distances, is_plausible, oddness
from cliptrace.video.thumbnails import correlations, paired, texture
from cliptrace.video.warp import Frames

NEAR, AROUND = 7, 12
REACH = NEAR + AROUND
"""Ticks of the reference that are needed on either side of the placement."""
BAR, BAR_PER_SPOT = 0.36, 0.04
CONVINCING = 0.85
SLIDING_SPOTS = 6


class Candidate(NamedTuple):
    """The query's frame, under a geometry, resembles one of the reference's."""

    likeness: float
    column: int
    geometry: Doubles


class Gate:
    """Compares query frame `row` with some textures of a reference."""

    def __init__(self, frames: Frames, textures: Floats, row: int, aspect: float) -> None:
        self._frames, self._textures, self._aspect = frames, textures, aspect
        self._row = np.array([row])

    def admit(self, geometry: Doubles, column: int, spots: int, usual: Doubles) -> Candidate | None:
        """The best form of a placement, if it is good enough for its spots of agreement."""
        near = slice(max(0, column - NEAR), column + NEAR + 1)
        # Keypoints on moving things give a rough geometry, and most true ones are of few kinds.
        best = self._judged(geometry, near)
        for option in usual[distances(geometry, usual) < 0.2]:
            if (plain := self._judged(option, near)).likeness > CONVINCING:
                return plain
            best = max(best, plain, key=_LIKENESS)
        bar = max(0.1, BAR - BAR_PER_SPOT * (spots - 3)) + 0.2 * oddness(
            best.geometry, self._aspect
        )
        if best.likeness < bar - 0.15:
            return None
        best = max(
            best, self._judged(self._improved(best.geometry, best.column), near), key=_LIKENESS
        )
        if best.likeness < bar:
            return None
        return self._slid(best) if spots >= SLIDING_SPOTS else best

    def _slid(self, start: Candidate) -> Candidate:
        """While the camera pans, a shift in space makes up for a shift in time in one frame.

        Slide along that family and keep the member that also fits the frames around.
        """
        best = start._replace(likeness=self._lasting(start.geometry, start.column))
        if best.likeness > 0.8 * start.likeness:
            return start
        for direction in 1, -1:
            geometry = start.geometry
            for step in range(1, NEAR + 1):
                if not 0 <= (column := start.column + direction * step) < len(self._textures):
                    break
                if not is_plausible(geometry := self._improved(geometry, column), self._aspect):
                    break
                slid = Candidate(self._lasting(geometry, column), column, geometry)
                best = max(best, slid, key=_LIKENESS)
        return best

    def _judged(self, geometry: Doubles, columns: slice) -> Candidate:
        seen = self._frames.thumbnails(self._row, geometry)
        likeness = correlations(texture(seen), self._textures[columns], ~np.isnan(seen[0]))[0]
        return Candidate(float(likeness.max()), columns.start + int(likeness.argmax()), geometry)

    def _improved(self, geometry: Doubles, column: int) -> Doubles:
        return self._frames.improve(self._row, geometry, self._textures[column : column + 1], 3)

    def _lasting(self, geometry: Doubles, column: int) -> float:
        """The mean likeness of the frames before and after."""
        steps = np.arange(-AROUND, AROUND + 1, 3)
        rows, columns = self._row + steps, column + steps
        valid = (rows >= 0) & (rows < len(self._frames))
        valid &= (columns >= 0) & (columns < len(self._textures))
        seen = self._frames.thumbnails(rows[valid], geometry)
        return float(
            paired(texture(seen), self._textures[columns[valid]], ~np.isnan(seen))[0].mean()
        )


_LIKENESS = attrgetter("likeness")
