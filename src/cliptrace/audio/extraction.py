"""Rows that are computed from overlapping windows of sound."""

from collections.abc import Callable, Iterable, Iterator
from typing import Self

import numpy as np

from cliptrace.core.arrays import Floats, Rows
from cliptrace.matching.windows import Window, Windows
from cliptrace.media.sound import RATE

STEP_S = 20


class WindowedExtractor:
    """Applies `describe` to a stream of samples, `step` frames of `hop` samples at a time.

    `describe` numbers its frames from 0. A row may depend on the sound up to `context` frames away.
    """

    def __init__(
        self, describe: Callable[[Floats], Rows], hop: int, step: int, context: int
    ) -> None:
        self._describe, self._hop = describe, hop
        self._windows = Windows(step * hop, context * hop, context * hop)

    @classmethod
    def by_seconds(cls, describe: Callable[[Floats], Rows], rate: int, context_s: int) -> Self:
        """For frames that come a whole number of times a second."""
        return cls(describe, RATE // rate, STEP_S * rate, context_s * rate)

    def push(self, block: Floats) -> Iterator[Rows]:
        return self._rows(self._windows.push(block))

    def finish(self) -> Iterator[Rows]:
        return self._rows(self._windows.finish())

    def _rows(self, windows: Iterable[Window]) -> Iterator[Rows]:
        for samples, start, core, _ in windows:
            rows = self._describe(samples)
            rows["frame"] += np.uint32(start // self._hop)
            ends = core.start / self._hop, core.stop / self._hop
            yield rows[slice(*rows["frame"].searchsorted(ends))]
