"""What thumbnails say of their own track: where it shows anything, and where it repeats itself."""

import numpy as np

from cliptrace.core.arrays import Array, Bools, Doubles
from cliptrace.methods.default.video.fingerprint import THUMBNAILS
from cliptrace.methods.default.video.settings import CONTENT, RECALL
from cliptrace.methods.default.video.thumbnails import CELLS, RATE, is_test_card, paired, texture
from cliptrace.protocol import IndexReader


def is_active(pixels: Array) -> Bools:
    """For each thumbnail, whether it shows more than a plain ground or a test card."""
    amounts = (texture(pixels) ** 2).sum(axis=1)
    return np.asarray((amounts >= CONTENT.active_texture) & ~is_test_card(pixels))


def stored_activity(index: IndexReader, fingerprint_id: int, start: int, stop: int) -> Bools:
    return is_active(index.rows(THUMBNAILS, fingerprint_id, start, stop)["pixels"])


def recurs(index: IndexReader, fingerprint_id: int, here_s: Doubles, there_s: Doubles) -> Bools:
    """For two rising rows of seconds, where the picture at one is the picture at the other."""
    same, step = np.zeros(len(here_s), np.bool_), RECALL.block_frames
    for at in range(0, len(same), step):
        ours, theirs = (_at(index, fingerprint_id, s[at : at + step]) for s in (here_s, there_s))
        correlation = paired(texture(ours), texture(theirs), np.ones(CELLS, np.float32))[0]
        blank = ~is_active(ours) & ~is_active(theirs)
        same[at : at + step] = blank | (correlation >= CONTENT.recur_correlation)
    return same


def _at(index: IndexReader, fingerprint_id: int, seconds: Doubles) -> Array:
    """Black after the track's end."""
    frames = np.rint(seconds * RATE).astype(np.int64)
    first = int(frames.min())
    pixels = index.rows(THUMBNAILS, fingerprint_id, first, int(frames.max()) + 1)["pixels"]
    return np.pad(pixels, ((0, 1), (0, 0))).take(frames - first, axis=0, mode="clip")
