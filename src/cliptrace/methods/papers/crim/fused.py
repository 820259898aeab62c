"""CRIM's search for sound and picture together."""

from collections.abc import Sequence
from dataclasses import replace

from cliptrace.core.match import Hit
from cliptrace.core.options import Options
from cliptrace.methods.papers.crim import audio as crim_audio
from cliptrace.methods.papers.crim import video as crim_video
from cliptrace.methods.papers.late_fusion import best_per_place, pair_media
from cliptrace.protocol import IndexReader, Method

THRESHOLDS = crim_audio.THRESHOLDS
VIDEO_WEIGHT = THRESHOLDS.nofa / crim_video.THRESHOLDS.nofa
"""Gives both media an equal say, although their frames differ in rate and in votes."""


def fuse(hits: Sequence[Hit], index: IndexReader, options: Options) -> list[Hit]:
    """Add the counts, and keep one hit per place in the query: in both media if there is one."""
    threshold = THRESHOLDS(index, options)

    def rank(hit: Hit) -> tuple[bool, float]:
        return hit.media == "audio+video" and hit.score >= threshold, hit.score

    pairs = pair_media(hits)
    return best_per_place((replace(h, score=a + VIDEO_WEIGHT * v) for h, a, v in pairs), rank)


METHOD = Method((*crim_audio.POOL.detectors, *crim_video.UNQUANTISED.detectors), fuse, THRESHOLDS)
