"""What peaks say of their own track: where it has any sound, and where it repeats itself."""

import numpy as np

from cliptrace.core.arrays import Array, Bools, Doubles, Rows
from cliptrace.methods.default.audio.fingerprint import PEAKS
from cliptrace.methods.default.audio.peaks import RATE
from cliptrace.methods.default.audio.settings import CONTENT, PICKING
from cliptrace.protocol import IndexReader


def is_active(peak_frames: Array, frames: int) -> Bools:
    """For each of so many frames, whether anything sounds."""
    return _near(peak_frames, np.arange(frames), CONTENT.active_frames) > 0


def stored_activity(index: IndexReader, fingerprint_id: int, start: int, stop: int) -> Bools:
    frames = index.rows(PEAKS, fingerprint_id, start, stop)["frame"]
    return is_active(frames.astype(np.int64) - start, stop - start)


def recurs(index: IndexReader, fingerprint_id: int, here_s: Doubles, there_s: Doubles) -> Bools:
    """For two rising rows of seconds, where the sound at one is the sound at the other."""
    here, there = here_s * RATE, there_s * RATE
    ours, theirs = (
        index.rows(PEAKS, fingerprint_id, int(frames[0]), int(frames[-1]) + 1)
        for frames in (here, there)
    )
    moved = np.rint(np.interp(ours["frame"], here, there)).astype(np.int64)
    around = np.add.outer(np.arange(-1, 2) * PICKING.fft_size, np.arange(-1, 2)).ravel()
    asked = _places(moved, ours)[:, None] + around
    again = np.isin(asked, _places(theirs["frame"].astype(np.int64), theirs)).any(axis=1)
    counts = (_near(f, there, CONTENT.recur_frames) for f in (moved[again], moved, theirs["frame"]))
    return np.asarray(next(counts) >= CONTENT.recur_share * np.maximum(*counts))


def _places(frames: Array, peaks: Rows) -> Array:
    return np.asarray(frames * PICKING.fft_size + peaks["frequency"] // PICKING.sub_bins)


def _near(frames: Array, moments: Array, reach: int) -> Array:
    """How many of these sorted frames lie within reach of each moment."""
    return frames.searchsorted(moments + reach, "right") - frames.searchsorted(moments - reach)
