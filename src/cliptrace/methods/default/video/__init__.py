"""The default method for pictures."""

from functools import partial

from cliptrace.methods.default.recall import activity
from cliptrace.methods.default.settings import FILE_PACE
from cliptrace.methods.default.video.content import stored_activity
from cliptrace.methods.default.video.fingerprint import KEYPOINTS, THUMBNAILS
from cliptrace.methods.default.video.propose import KeypointProposer, VideoProposer
from cliptrace.methods.default.video.scanner import StoredVideoScanner, VideoScanner
from cliptrace.methods.default.video.settings import LIVE_PACE
from cliptrace.protocol import Detector

PROPOSERS = (KeypointProposer,)


def detector(*proposers: type[VideoProposer]) -> Detector:
    """Tries these proposers in turn."""
    word_kinds = tuple(word_kind for proposer in proposers for word_kind in proposer.word_kinds)
    return Detector(
        tuple(dict.fromkeys((THUMBNAILS, KEYPOINTS, *(words.kind for words in word_kinds)))),
        word_kinds,
        lambda index, _: VideoScanner(proposers, FILE_PACE, index),
        partial(VideoScanner, proposers, LIVE_PACE),
        partial(StoredVideoScanner, proposers),
        partial(activity, THUMBNAILS, stored_activity),
    )
