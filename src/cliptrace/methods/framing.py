"""An extractor for features that are computed from overlapping stretches of sound."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from cliptrace.arrays import Floats, Rows
from cliptrace.matching.windows import Window, Windows
from cliptrace.media.sound import RATE

STEP_S = 20


class SoundRows:
    """Applies `describe` to a stream. Its rows are ticked from 0, `rate` times a second.

    Rows may depend on the sound up to `context_s` away.
    """

    def __init__(self, describe: Callable[[Floats], Rows], rate: int, context_s: int) -> None:
        self._describe, self._hop = describe, RATE // rate
        self._windows = Windows(STEP_S * RATE, context_s * RATE, context_s * RATE)

    def push(self, block: Floats) -> Iterator[Rows]:
        return self._rows(self._windows.push(block))

    def finish(self) -> Iterator[Rows]:
        return self._rows(self._windows.finish())

    def _rows(self, windows: Iterable[Window]) -> Iterator[Rows]:
        for samples, start, core, _ in windows:
            rows = self._describe(samples)
            rows["tick"] += start // self._hop
            yield rows[
                slice(
                    *np.searchsorted(rows["tick"], [core.start / self._hop, core.stop / self._hop])
                )
            ]
