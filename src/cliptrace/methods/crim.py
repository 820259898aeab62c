"""CRIM's search for sound and picture together."""

from collections.abc import Sequence
from dataclasses import replace

from cliptrace.match import Hit
from cliptrace.methods import crim_audio, crim_video
from cliptrace.methods.late_fusion import best_per_place, pair_media
from cliptrace.options import Options
from cliptrace.protocol import Library, Method

THRESHOLDS = crim_audio.THRESHOLDS
VIDEO_WEIGHT = THRESHOLDS.nofa / crim_video.THRESHOLDS.nofa
"""Gives both media an equal say, although their frames differ in rate and in votes."""


def fuse(hits: Sequence[Hit], library: Library, options: Options) -> list[Hit]:
    """Add the counts, and keep one hit per place in the query: in both media if there is one."""
    threshold = THRESHOLDS(library, options)

    def rank(hit: Hit) -> tuple[bool, float]:
        return hit.media == "audio+video" and hit.score >= threshold, hit.score

    pairs = pair_media(hits)
    return best_per_place((replace(h, score=a + VIDEO_WEIGHT * v) for h, a, v in pairs), rank)


METHOD = Method((*crim_audio.POOL.detectors, *crim_video.UNQUANTISED.detectors), fuse, THRESHOLDS)
