"""The default method: words propose alignments, and the fingerprints themselves verify them."""

from collections.abc import Sequence

from cliptrace.core.match import Hit
from cliptrace.core.options import Options
from cliptrace.methods.default import audio, fusion, scale, video
from cliptrace.methods.default.settings import SCALE
from cliptrace.methods.default.video.thumbnails import RATE
from cliptrace.protocol import Detector, IndexReader, Method


def method(*detectors: Detector) -> Method:
    return Method(detectors, _fuse, _threshold, divisible=True, picture_rate=RATE)


def _threshold(index: IndexReader, options: Options) -> float:
    return scale.threshold(options.profile, index.hours())


def _fuse(hits: Sequence[Hit], index: IndexReader, options: Options) -> list[Hit]:
    return fusion.fuse(hits, chance=SCALE.chance, sure=_threshold(index, options))


METHOD = method(audio.detector(*audio.PROPOSERS), video.detector(*video.PROPOSERS))
