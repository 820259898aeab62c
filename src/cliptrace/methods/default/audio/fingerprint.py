"""What the default method stores of sound."""

from cliptrace.audio.extraction import WindowedExtractor
from cliptrace.core.arrays import Floats, Rows
from cliptrace.methods.default.audio import peaks, words
from cliptrace.methods.default.audio.settings import PAIR, PICKING, TRIPLET
from cliptrace.protocol import Extractor, Kind, Model, WordKind


def _describe(samples: Floats) -> Rows:
    log_power = peaks.spectrogram(samples)
    return peaks.find_peaks(peaks.flatten(log_power), log_power)


def _extractor(_: Model) -> Extractor:
    return WindowedExtractor(_describe, PICKING.hop, PICKING.block_frames, PICKING.context_frames)


_PARAMETERS: dict[str, float | str] = {
    "spectrum": "1024 points every 128 samples at 8 kHz",
    "bins": "12 to 496, in steps of 1/4",
    "flattening": "8 bins, 0.7 of 47 ticks",
    "maxima": "3 ticks, 3 bins, over 0.5",
    "tones": "under 0.0001 of change in 8 ticks",
    "loudness": 0.2,
    "tiers": "[12, 28, 35, 60, 90]",
}
PEAKS = Kind(
    "peaks", 1, "audio", peaks.PEAK, peaks.RATE, _extractor, _PARAMETERS, settings=PICKING._asdict()
)
PAIRS = WordKind("pairs", 1, PEAKS, words.PAIR_BITS, words.stored_pairs, 0, PAIR._asdict())
TRIPLETS = WordKind(
    "triplets", 1, PEAKS, words.TRIPLET_BITS, words.stored_triplets, 2, TRIPLET._asdict()
)
