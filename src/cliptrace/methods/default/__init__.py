"""The default method: words propose alignments, and the fingerprints themselves verify them."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from cliptrace.core.match import Hit
from cliptrace.core.options import Options
from cliptrace.methods.default import audio, scale, video
from cliptrace.methods.default.fusion import Fusion
from cliptrace.methods.default.recall import tracks
from cliptrace.methods.default.settings import FUSION, SCALE
from cliptrace.methods.default.video.content import recurs
from cliptrace.methods.default.video.fingerprint import THUMBNAILS
from cliptrace.methods.default.video.thumbnails import RATE
from cliptrace.protocol import Detector, IndexReader, Method


def method(*detectors: Detector) -> Method:
    return Method(detectors, _fuse, _threshold, divisible=True, picture_rate=RATE)


def _threshold(index: IndexReader, options: Options) -> float:
    return scale.threshold(options.profile, index.hours())


def _fuse(hits: Sequence[Hit], index: IndexReader, options: Options) -> list[Hit]:
    return Fusion(SCALE.chance, _threshold(index, options), partial(_recurs, index))(hits)


def _recurs(index: IndexReader, picture: Hit, shift_s: float) -> bool:
    start, end = picture.reference_span
    here = np.linspace(start, end, max(1, round((end - start) * RATE)), endpoint=False)
    return start + shift_s > -FUSION.sync_s and any(
        recurs(index, stored.id, here, (here + shift_s).clip(0)).mean() >= FUSION.recur_share
        for stored in tracks(index, THUMBNAILS, picture.reference)
    )


METHOD = method(audio.detector(*audio.PROPOSERS), video.detector(*video.PROPOSERS))
