"""Cut a stream of blocks into overlapping windows on a fixed grid."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cliptrace.core.arrays import Array


class Window(NamedTuple):
    """Items `start` onwards of a stream. The `core`s of successive windows tile the stream."""

    items: Array
    start: int
    core: range
    last: bool


class Windows:
    """Windows with a core of `step` items and up to `before` and `after` items around it.

    They depend on the items alone, never on how the stream was split into blocks.
    The last core takes all that is left, so it can be up to `after` items longer.
    """

    def __init__(self, step: int, before: int = 0, after: int = 0) -> None:
        self._step, self._before, self._after = step, before, after
        self._blocks: list[Array] = []
        self._start = self._core = self._end = 0

    def push(self, block: Array) -> Iterator[Window]:
        """Take more items, along the first axis."""
        self._blocks.append(block)
        self._end += len(block)
        while self._end > (stop := self._core + self._step + self._after):
            items = np.concatenate(self._blocks) if len(self._blocks) > 1 else self._blocks[0]
            core = range(self._core, self._core + self._step)
            window = Window(items[: stop - self._start], self._start, core, last=False)
            start = max(0, core.stop - self._before)
            self._blocks = [items[start - self._start :]]
            self._start, self._core = start, core.stop
            yield window

    def finish(self) -> Iterator[Window]:
        if self._end > self._core:
            core = range(self._core, self._end)
            yield Window(np.concatenate(self._blocks), self._start, core, last=True)
