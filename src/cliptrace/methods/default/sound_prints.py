"""What the default method stores of sound."""

from collections.abc import Iterable, Iterator

import numpy as np

from cliptrace.arrays import Floats, Rows
from cliptrace.audio import peaks, words
from cliptrace.matching.windows import Window, Windows
from cliptrace.protocol import Kind, Lexicon

STEP_TICKS = 2048


class PeakExtractor:
    def __init__(self) -> None:
        margin = peaks.CONTEXT_TICKS * peaks.HOP
        self._windows = Windows(STEP_TICKS * peaks.HOP, margin, margin)

    def push(self, block: Floats) -> Iterator[Rows]:
        return self._extract(self._windows.push(block))

    def finish(self) -> Iterator[Rows]:
        return self._extract(self._windows.finish())

    def _extract(self, windows: Iterable[Window]) -> Iterator[Rows]:
        for window in windows:
            log_power = peaks.spectrogram(window.items)
            found = peaks.find_peaks(peaks.flatten(log_power), log_power)
            found["tick"] += np.uint32(window.start // peaks.HOP)
            core = np.array([window.core.start, window.core.stop]) / peaks.HOP
            yield found[slice(*found["tick"].searchsorted(core))]


PEAKS = Kind(
    "peaks",
    1,
    "audio",
    peaks.PEAK,
    peaks.RATE,
    lambda _: PeakExtractor(),
    {
        "spectrum": f"{peaks.SIZE} points every {peaks.HOP} samples at 8 kHz",
        "bins": f"{peaks.LOW_BIN} to {peaks.HIGH_BIN}, in steps of 1/{peaks.SUB_BINS}",
        "flattening": f"{peaks.BAND_BINS} bins, {peaks.STEADY_SHARE} of {peaks.STEADY_TICKS} ticks",
        "maxima": f"{peaks.REACH_TICKS} ticks, {peaks.REACH_BINS} bins, over {peaks.MIN_HEIGHT}",
        "tones": f"under {peaks.TONE_CHANGE} of change in {peaks.TONE_TICKS} ticks",
        "loudness": peaks.LOUDNESS_SHARE,
        "tiers": str(peaks.TIERS.tolist()),
    },
)
PAIRS = Lexicon("pairs", 1, PEAKS, words.PAIR_BITS, words.stored_pairs)
TRIPLETS = Lexicon("triplets", 1, PEAKS, words.TRIPLET_BITS, words.stored_triplets, 2)
