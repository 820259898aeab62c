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


PEAKS = Kind("peaks", 1, "audio", peaks.PEAK, peaks.RATE, _extractor, PICKING._asdict())
PAIRS = WordKind("pairs", 1, PEAKS, words.PAIR_BITS, words.stored_pairs, 0, PAIR._asdict())
TRIPLETS = WordKind(
    "triplets", 1, PEAKS, words.TRIPLET_BITS, words.stored_triplets, 2, TRIPLET._asdict()
)
