"""Audio words and visual words together, under the paper's four late fusions."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from cliptrace.core.arrays import Doubles
from cliptrace.core.match import Hit
from cliptrace.core.options import Fusion, Options
from cliptrace.methods.papers.late_fusion import Pair, Thresholds, pair_media
from cliptrace.methods.papers.words import audio as words_audio
from cliptrace.methods.papers.words import video as words_video
from cliptrace.protocol import IndexReader, Method

LOGISTIC_WEIGHTS = (-2.84, 10.77, 13.68)
"""Intercept, audio and video, as `cliptrace train --truth` fitted them."""
THRESHOLDS: dict[Fusion, Thresholds] = {
    "average": Thresholds(nofa=25, balanced=15),
    "max": Thresholds(nofa=50, balanced=30),
    "multiply": Thresholds(nofa=1, balanced=0.25),
    "logistic": Thresholds(nofa=98, balanced=85),
}


def normalised(pairs: Iterable[Pair]) -> Doubles:
    """Audio and video scores from 0 to 1, shape (pairs, 2). A medium's own threshold gives 0.5.

    The scale is the same for every query: one by each query's best would promote chance hits.
    """
    raw = np.array([(pair.audio, pair.video) for pair in pairs]).reshape(-1, 2)
    squares = (raw / (words_audio.THRESHOLDS.nofa, words_video.THRESHOLDS.nofa)) ** 2
    scores: Doubles = squares / (squares + 1)
    return scores


def combine(hits: Sequence[Hit], options: Options) -> list[Hit]:
    """One hit per copy, with a score from 0 to 100."""
    pairs = list(pair_media(hits))
    scores = normalised(pairs)
    intercept, *weights = options.fusion_weights or LOGISTIC_WEIGHTS
    fused = {
        "average": scores.mean(axis=1),
        "max": scores.max(axis=1),
        "multiply": scores.prod(axis=1),
        "logistic": expit(intercept + scores @ weights),
    }[options.fusion]
    return [replace(p.hit, score=100 * s) for p, s in zip(pairs, fused.tolist(), strict=True)]


def threshold(index: IndexReader, options: Options) -> float:
    return THRESHOLDS[options.fusion](index, options)


METHOD = Method(
    (*words_audio.COHERENT.detectors, *words_video.METHOD.detectors),
    lambda hits, _, options: combine(hits, options),
    threshold,
)
