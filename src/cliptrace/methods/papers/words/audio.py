"""The coherent bag of audio words, and the single vocabularies that its paper compares it with."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import scipy.sparse

from cliptrace.audio.extraction import WindowedExtractor
from cliptrace.audio.spectra import power_spectra
from cliptrace.core.arrays import Array, Floats, Ints, Rows
from cliptrace.data import shipped
from cliptrace.matching.segment import Words
from cliptrace.media.sound import RATE
from cliptrace.methods.papers import activity, cepstra
from cliptrace.methods.papers.late_fusion import Thresholds, pooled
from cliptrace.methods.papers.words import rasta
from cliptrace.methods.papers.words.bags import CROWDED, PAIR, BagSearch, Training
from cliptrace.methods.papers.words.vocabulary import assign, k_means
from cliptrace.protocol import Extractor, IndexReader, Kind, Method, Model, WordKind

WORDS_PER_FRAME = 50
"""A frame, or bag of words, is one second."""
VOCABULARY_SIZE = 500
FEATURES = {"mfcc": slice(0, 39), "plp": slice(39, 66), "concatenated": slice(0, 66)}
CANDIDATES, MAX_POSTINGS = 5, 8_000_000
CROWDED_COSINE = 0.6
"""A runner-up that is this similar may well be a copy too."""
DECAY, TRIM = 0.02, 0.25
FULL_WEIGHT = 65535
MEL = 26, 64, 3800
"""So many bands between two frequencies, in Hz."""

_WINDOW, _SIZE = np.hamming(RATE // 25).astype(np.float32), 512
_FREQUENCIES = np.fft.rfftfreq(_SIZE, 1 / RATE)
_MEL = cepstra.mel_filters(_FREQUENCIES, *MEL)

ROW = np.dtype([("frame", "<u4"), *((name, "<u2") for name in FEATURES)])
_VECTOR_ROW = np.dtype([("frame", "<u4"), ("vector", "<f4", 66)])
type Keys = Callable[[Rows], Ints]


def _vectors(samples: Floats) -> Rows:
    """MFCC-39 and RASTA-PLP-27 of every 40 ms that is not silent, half overlapping."""
    hop = RATE // WORDS_PER_FRAME
    power = power_spectra(cepstra.pre_emphasise(samples), _WINDOW, hop, _SIZE)
    levels, mfcc = activity.levels_db(power, _WINDOW), cepstra.mfcc(power, _MEL)
    mfcc[:, 0] = -activity.under_peak_db(levels, WORDS_PER_FRAME)  # so that volume does not matter
    columns = []
    for static in mfcc, rasta.rasta_plp(power, _FREQUENCIES):
        slopes = cepstra.deltas(static)
        columns += [static, slopes, cepstra.deltas(slopes)]
    active = np.flatnonzero(activity.active(levels, WORDS_PER_FRAME))
    rows = np.empty(len(active), _VECTOR_ROW)
    rows["frame"], rows["vector"] = active, np.hstack(columns)[active]
    return rows


def _sampler() -> Extractor:
    return WindowedExtractor.by_seconds(_vectors, WORDS_PER_FRAME, context_s=3)


class _Quantiser:
    """Turns sound into words, numbered `rate` times a second."""

    def __init__(self, model: Model, rate: int = 1) -> None:
        self._words_per_frame = WORDS_PER_FRAME // rate
        self._model = {name: array.astype(np.float32) for name, array in model.items()}
        self._sampler = _sampler()

    def push(self, block: Floats) -> Iterator[Rows]:
        return self._quantise(self._sampler.push(block))

    def finish(self) -> Iterator[Rows]:
        return self._quantise(self._sampler.finish())

    def _quantise(self, batches: Iterable[Rows]) -> Iterator[Rows]:
        for batch in batches:
            vectors = (batch["vector"] - self._model["means"]) / self._model["deviations"]
            rows = np.empty(len(batch), ROW)
            rows["frame"] = batch["frame"] // self._words_per_frame
            for name, columns in FEATURES.items():
                rows[name] = assign(vectors[:, columns], self._model[name])[:, 0]
            yield rows


def fit(vectors: Floats) -> Model:
    """One vocabulary per feature, on standardised vectors."""
    rng = np.random.default_rng(0)
    means, deviations = vectors.mean(axis=0), np.maximum(vectors.std(axis=0), 1e-4)
    standard = (vectors - means) / deviations
    return {"means": means, "deviations": deviations} | {
        name: k_means(standard[:, columns].copy(), VOCABULARY_SIZE, rng).astype(np.float16)
        for name, columns in FEATURES.items()
    }


_SETTINGS = {
    **cepstra.settings(_WINDOW, _SIZE, MEL),
    **activity.SETTINGS,
    "plp": (rasta.ORDER, rasta.POLE, rasta.LIFTER),
    "words_per_frame": WORDS_PER_FRAME,
}
WORDS = Kind(
    "audio-words", 1, "audio", ROW, 1, _Quantiser, _SETTINGS, partial(shipped, "audio_words")
)
TRAINING = Training(WORDS, _sampler, fit, least=10 * VOCABULARY_SIZE)


def _bags(keys: Keys, rows: Rows) -> tuple[Ints, Ints, Array]:
    """Each frame's distinct words, with 1 + log of their counts."""
    entries, counts = np.unique(
        rows["frame"].astype(np.int64) << 32 | keys(rows), return_counts=True
    )
    return entries & 0xFFFFFFFF, entries >> 32, 1 + np.log(counts)


def _unit_length(weights: Array, bags: Ints) -> Array:
    owners = np.unique(bags, return_inverse=True)[1]
    scaled: Array = weights / np.sqrt(np.bincount(owners, weights**2))[owners]
    return scaled


def _stored_words(keys: Keys, rows: Rows) -> Words:
    words, bags, weights = _bags(keys, rows)
    return Words(words, bags, (_unit_length(weights, bags) * FULL_WEIGHT).astype(np.uint16))


def _pairs(keys: Keys, word_kind: WordKind, index: IndexReader, rows: Rows) -> Array:
    """Each frame's most similar ones by tf-idf cosine, less the similarity of the runner-up.

    IDF weighs on the query's side only, so that stored frames stay valid as the index grows.
    """
    inverted = index.inverted(word_kind)
    # Rows are numbered by half seconds here, and bag n is the two halves around n / 2 seconds.
    later = rows.copy()
    later["frame"] += 1
    words, bags, weights = _bags(keys, np.concatenate([rows, later]))
    distinct, columns = np.unique(words, return_inverse=True)
    found = inverted.lookup(distinct, MAX_POSTINGS)
    stored = sum(p.frames for p in index.fingerprints(WORDS).values())
    idf = np.log((stored + 2) / (np.minimum(found.lengths, stored) + 1))
    weights = _unit_length(weights * idf[columns], bags) / FULL_WEIGHT
    # A drone is the same few words over and over, and its cosine with any other drone is high.
    weights *= np.sqrt(np.bincount(bags - bags[0])[bags - bags[0]] / WORDS_PER_FRAME)
    query = scipy.sparse.csr_array((weights, (bags - bags[0], columns)))
    shape = len(distinct), found.positions.max(initial=0) + 1
    lists = scipy.sparse.csr_array((found.payload, (found.probes, found.positions)), shape)
    cosines, pairs = query @ lists, []
    for bag, (start, stop) in enumerate(zip(cosines.indptr, cosines.indptr[1:], strict=False)):
        values = np.append(cosines.data[start:stop], np.zeros(CANDIDATES + 1))
        *best, runner_up = np.argpartition(-values, CANDIDATES)[: CANDIDATES + 1]
        if values[runner_up] > CROWDED_COSINE:
            pairs.append(np.array([((bags[0] + bag) / 2, CROWDED, 0, 0)], PAIR))
        better = np.extract(values[best] > values[runner_up], best)
        fingerprint_ids, frames = inverted.locate(cosines.indices[start + better])
        times = np.full(len(better), (bags[0] + bag) / 2)
        leads = values[better] - values[runner_up]
        pairs.append(np.rec.fromarrays([times, fingerprint_ids, frames + 0.5, leads], dtype=PAIR))
    return np.concatenate(pairs)


def _method(features: tuple[str, ...], thresholds: Thresholds) -> Method:
    def keys(rows: Rows) -> Ints:
        words = tuple(rows[name].astype(np.int64) for name in features)
        return np.ravel_multi_index(words, (VOCABULARY_SIZE,) * len(features))

    bits = (VOCABULARY_SIZE ** len(features)).bit_length()
    name = "-".join(("audio-words", *features))
    settings = {"vocabulary_size": VOCABULARY_SIZE, "full_weight": FULL_WEIGHT}
    word_kind = WordKind(name, 1, WORDS, bits, partial(_stored_words, keys), 2, settings)
    pairs = partial(_pairs, keys, word_kind)
    search = BagSearch(
        word_kind, partial(_Quantiser, rate=2), pairs, 0.5, 0.5, DECAY, thresholds, TRIM
    )
    return pooled(thresholds, search.detector())


THRESHOLDS = Thresholds(nofa=0.7, balanced=0.4)

COHERENT = _method(("mfcc", "plp"), THRESHOLDS)
MFCC = _method(("mfcc",), Thresholds(nofa=0.5, balanced=0.35))
PLP = _method(("plp",), Thresholds(nofa=0.6, balanced=0.3))
CONCATENATED = _method(("concatenated",), Thresholds(nofa=0.45, balanced=0.3))
