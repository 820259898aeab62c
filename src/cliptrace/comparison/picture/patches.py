"""Join the blocks that keep differing into patches, each with a time and a rectangle."""

from dataclasses import dataclass

import cv2
import numpy as np

from cliptrace.comparison.picture.frames import COLUMNS, ROWS
from cliptrace.comparison.results import Region
from cliptrace.core.arrays import Array, Bytes, Floats, Ints
from cliptrace.core.jit import kernel
from cliptrace.core.match import Span

SURE_S, HASTE = 0.6, 1.3
"""A block must stay over its limit this long, divided by its excess to this power."""
JOIN_S = 1.0
STROKE = 45.0
"""Grey levels, over 3 by 3 pixels. Coding a large picture leaves no lasting error so great."""


@dataclass(slots=True)
class Patch:
    """Blocks that differ, next to each other in time and place."""

    span: Span
    box: Region
    """In blocks."""
    sums: Floats
    """Of the variances in A and in B, and of the error."""

    def touches(self, other: Patch) -> bool:
        ours, theirs = self.box, other.box
        across = min(ours.right, theirs.right) - max(ours.left, theirs.left)
        down = min(ours.bottom, theirs.bottom) - max(ours.top, theirs.top)
        return self.span.overlap(other.span) > -JOIN_S and across >= -3 and down >= -1

    def absorb(self, other: Patch) -> None:
        low, high = (
            map(min, self.box[:2], other.box[:2], strict=True),
            map(max, self.box[2:], other.box[2:], strict=True),
        )
        self.span, self.box = self.span.cover(other.span), Region(*low, *high)
        self.sums = self.sums + other.sums

    def shows_in(self, one: Bytes, other: Bytes) -> bool:
        """Whether two whole frames differ here by a stroke of print."""
        size = min(one.shape, other.shape)[::-1]
        left, top, right, bottom = np.rint(np.multiply(self.region, size * 2)).astype(int)
        ours, theirs = (
            cv2.resize(image, size, interpolation=cv2.INTER_AREA)[top:bottom, left:right]
            for image in (one, other)
        )
        difference = ours.astype(np.float32) - theirs
        return bool(np.abs(cv2.blur(difference - difference.mean(), (3, 3))).max() > STROKE)

    @property
    def region(self) -> Region:
        return Region(*np.divide(self.box, [COLUMNS, ROWS] * 2).tolist())

    @property
    def note(self) -> str:
        in_a, in_b, error = self.sums
        if in_b > 1.2 * in_a:
            return "caption or logo added"
        if in_a > 1.2 * in_b:
            return "mosaic, blur or something gone"
        return "other text or detail" if error > 0.005 * (in_a + in_b) else "other colour"


class Tracker:
    """Is shown each piece's scores in chunks. A score of 1 is at the limit."""

    def __init__(self) -> None:
        self.patches: list[Patch] = []
        self._evidence = np.zeros((ROWS, COLUMNS), np.float32)
        self._ages = np.zeros((ROWS, COLUMNS), np.int64)

    def add(self, scores: Floats, measures: Floats, ends: Array, first: int) -> None:
        """`ends` has the edges of all the piece's frames, and the chunk starts at `first`."""
        if not first or scores.max() < 1:
            self._evidence[:], self._ages[:] = 0, 0
        if scores.max() >= 1:
            needed = max(2.0, SURE_S * (len(ends) - 1) / (ends[-1] - ends[0]))
            ages = _persist(scores, needed, self._evidence, self._ages)
            self._collect(ages, measures, ends, first)

    def _collect(self, ages: Ints, measures: Floats, ends: Array, first: int) -> None:
        for step in np.flatnonzero(ages.any(axis=(1, 2))).tolist():
            count, labels, boxes, _ = cv2.connectedComponentsWithStats(
                (ages[step] > 0).astype(np.uint8)
            )
            for label in range(1, count):
                left, top, width, height = boxes[label, :4].tolist()
                blocks = labels == label
                since = first + step + 1 - int(ages[step][blocks].max())
                span = Span(float(ends[since]), float(ends[first + step + 1]))
                box = Region(left, top, left + width, top + height)
                patch = Patch(span, box, measures[:, step, blocks].sum(axis=1))
                for place in reversed(range(max(0, len(self.patches) - 32), len(self.patches))):
                    if self.patches[place].touches(patch):
                        patch.absorb(self.patches.pop(place))
                self.patches.append(patch)


@kernel
def _persist(scores: Floats, needed: float, evidence: Floats, ages: Ints) -> Ints:
    """For how many frames each block has been over its limit, once that is long enough to count."""
    out = np.zeros(scores.shape, np.int64)
    for frame in range(len(scores)):
        for row in range(ROWS):
            for column in range(COLUMNS):
                score = scores[frame, row, column]
                if score < 1:
                    evidence[row, column], ages[row, column] = 0, 0
                    continue
                ages[row, column] += 1
                evidence[row, column] += score**HASTE
                if evidence[row, column] >= needed:
                    out[frame, row, column] = ages[row, column]
    return out
