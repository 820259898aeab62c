"""The default method for sound."""

from functools import partial

from cliptrace.methods.default.audio.content import stored_activity
from cliptrace.methods.default.audio.fingerprint import PEAKS
from cliptrace.methods.default.audio.propose import AudioProposer, PairProposer, TripletProposer
from cliptrace.methods.default.audio.scanner import AudioScanner, StoredAudioScanner
from cliptrace.methods.default.audio.settings import LIVE_PACE
from cliptrace.methods.default.recall import activity
from cliptrace.methods.default.settings import FILE_PACE
from cliptrace.protocol import Detector

PROPOSERS = PairProposer, TripletProposer


def detector(*proposers: type[AudioProposer]) -> Detector:
    """Tries these proposers in turn."""
    word_kinds = tuple(word_kind for proposer in proposers for word_kind in proposer.word_kinds)
    return Detector(
        tuple(dict.fromkeys((PEAKS, *(word_kind.kind for word_kind in word_kinds)))),
        word_kinds,
        lambda index, _: AudioScanner(proposers, FILE_PACE, index),
        partial(AudioScanner, proposers, LIVE_PACE),
        partial(StoredAudioScanner, proposers),
        partial(activity, PEAKS, stored_activity),
    )
