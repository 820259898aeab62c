"""CRIM's search for sound: mapping on three forms of cepstra, and the fast path before it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from cliptrace.audio.extraction import WindowedExtractor
from cliptrace.audio.spectra import power_spectra
from cliptrace.core.arrays import Floats, Rows
from cliptrace.matching.segment import Words
from cliptrace.matching.votes import strongest
from cliptrace.media.sound import RATE
from cliptrace.methods.papers import activity, cepstra
from cliptrace.methods.papers.crim.exhaustive import SHORTLIST, Piece, Search, Variant
from cliptrace.methods.papers.crim.mapping import to_bytes
from cliptrace.methods.papers.crim.overlays import Features
from cliptrace.methods.papers.late_fusion import Thresholds, pooled
from cliptrace.protocol import Extractor, IndexReader, Kind, Model, WordKind

FRAME_RATE = 100
STEP = 2
"""Every other frame is mapped. Neighbours overlap so much that the rest would add only cost."""
WARP_FRAMES = 301
STEPS_PER_DEVIATION = 32
MAX_POSTINGS = 4_000_000
MEL, WORD_BANDS = (24, 64, 3800), (16, 300, 3000)
"""So many bands between two frequencies, in Hz."""

_WINDOW, _SIZE = np.hamming(RATE // 40).astype(np.float32), 256
_FREQUENCIES = np.fft.rfftfreq(_SIZE, 1 / RATE)
_MEL = cepstra.mel_filters(_FREQUENCIES, *MEL)
_WORD_BANDS = cepstra.mel_filters(_FREQUENCIES, *WORD_BANDS)
# Typical standard deviations of the level and of the cepstra, so that all weigh about the same.
_DEVIATIONS = np.append(11, 5 / np.arange(1, 13) ** 0.55).astype(np.float32)
_DELTA_GAIN = 9  # slopes weigh about twice as much: they tell a recording from a retake

ROW = np.dtype([("frame", "<u4"), ("level", "<f2"), ("cepstra", "<f2", 12), ("word", "<u2")])
type Normalise = Callable[[Floats], Floats]


def _describe(samples: Floats) -> Rows:
    power = power_spectra(cepstra.pre_emphasise(samples), _WINDOW, RATE // FRAME_RATE, _SIZE)
    rows = np.empty(len(power), ROW)
    rows["frame"] = np.arange(len(rows))
    rows["level"] = activity.levels_db(power, _WINDOW)
    rows["cepstra"] = cepstra.mfcc(power, _MEL)[:, 1:]
    rows["word"] = cepstra.energy_differences(power, _WORD_BANDS)
    return rows


def _extractor(model: Model | None = None) -> Extractor:
    return WindowedExtractor.by_seconds(_describe, FRAME_RATE, context_s=1)


_SETTINGS = cepstra.settings(_WINDOW, _SIZE, MEL) | {"word_bands": WORD_BANDS}
CEPSTRA = Kind("crim-cepstra", 1, "audio", ROW, FRAME_RATE, _extractor, _SETTINGS)


def _plain(features: Floats) -> Floats:
    return features / _DEVIATIONS


def _equalised(features: Floats) -> Floats:
    return _plain(features - features.mean(axis=0))


def _gaussianised(features: Floats) -> Floats:
    return cepstra.gaussianise(features, WARP_FRAMES)


def _features(normalise: Normalise, rows: Rows) -> Features:
    """26 values for every `STEP`th frame that is not silent: level, cepstra and their slopes."""
    levels = rows["level"].astype(np.float32)
    active = activity.active(levels, FRAME_RATE)
    features = np.column_stack([-activity.under_peak_db(levels, FRAME_RATE), rows["cepstra"]])
    static = normalise(features[active]) if active.any() else features[:0]
    frames = rows["frame"][active].astype(np.int64)
    voting = frames % STEP == 0
    both = np.hstack([static[voting], _DELTA_GAIN * cepstra.deltas(static)[voting]])
    return Features(frames[voting], to_bytes(both[None], STEPS_PER_DEVIATION))


def _words(rows: Rows) -> Words:
    active = activity.active(rows["level"].astype(np.float32), FRAME_RATE)
    return Words(rows["word"][active].astype(np.int64), rows["frame"][active].astype(np.int64))


ENERGY_WORDS = WordKind("energy-differences", 1, CEPSTRA, 15, _words, settings=activity.SETTINGS)


def _shortlist(index: IndexReader, rows: Rows) -> list[Piece]:
    """The overlays on which most energy-difference words are identical."""
    inverted = index.inverted(ENERGY_WORDS)
    keys, frames, _ = _words(rows)
    found = inverted.lookup(keys, MAX_POSTINGS)
    voters = frames[found.probes]
    votes = np.ones(len(voters), np.float32)
    best = strongest(found.positions - voters, voters, votes, 0.0, 8 * SHORTLIST).last
    fingerprint_ids, places = inverted.locate(found.positions[best])
    pieces: list[Piece] = []
    for fingerprint_id, start in zip(
        fingerprint_ids, places - voters[best] + rows["frame"][0], strict=True
    ):
        near = (
            p.fingerprint_id == fingerprint_id and abs(p.start - start) < FRAME_RATE for p in pieces
        )
        if fingerprint_id >= 0 and not any(near):
            # The margin lets the mapping settle on an offset near the one that the words chose.
            margin = FRAME_RATE // 2
            pieces.append(
                Piece(int(fingerprint_id), int(start - margin), int(start + len(rows) + margin))
            )
    return pieces[:SHORTLIST]


def _search(
    normalise: Normalise,
    thresholds: Thresholds,
    shortlist: Callable[[IndexReader, Rows], list[Piece]] | None = None,
) -> Search:
    def variants(rows: Rows) -> list[Variant]:
        return [Variant(_features(normalise, rows))]

    reference = partial(_features, normalise)
    return Search(CEPSTRA, reference, _extractor, variants, thresholds, shortlist=shortlist)


THRESHOLDS = Thresholds(nofa=55, balanced=40)

MFCC = pooled(THRESHOLDS, _search(_plain, THRESHOLDS).detector())
EQUALISED = pooled(THRESHOLDS, _search(_equalised, THRESHOLDS).detector())
GAUSSIANISED = pooled(THRESHOLDS, _search(_gaussianised, THRESHOLDS).detector())
POOL = pooled(THRESHOLDS, *MFCC.detectors, *EQUALISED.detectors, *GAUSSIANISED.detectors)
FAST = pooled(THRESHOLDS, _search(_gaussianised, THRESHOLDS, _shortlist).detector(ENERGY_WORDS))
