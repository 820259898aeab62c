"""Tell sound from silence. All silence is alike, so it must not count as a match."""

import numpy as np
import scipy.ndimage

from cliptrace.core.arrays import Bools, Floats

FLOOR_DB = -85.0
"""Over the dither of 16-bit sound. Digital zeros are far below."""
PAUSE_DB = 45.0
NEARBY_S = 3.0
SETTINGS = {"floor_db": FLOOR_DB, "pause_db": PAUSE_DB, "nearby_s": NEARBY_S}


def levels_db(power: Floats, window: Floats) -> Floats:
    """The mean square of each frame, from its one-sided power spectrum; 0 dB is full scale."""
    mean_square = power.sum(axis=1) / ((power.shape[1] - 1) * (window @ window))
    levels: Floats = 10 * np.log10(mean_square + 1e-12)
    return levels


def under_peak_db(levels: Floats, rate: float) -> Floats:
    """How far each frame is under the loudest one nearby, given `rate` frames per second."""
    peaks: Floats = scipy.ndimage.maximum_filter1d(levels, round(NEARBY_S * rate) | 1)
    return peaks - levels


def active(levels: Floats, rate: float) -> Bools:
    """The frames that are neither silence nor a pause."""
    return (levels > FLOOR_DB) & (under_peak_db(levels, rate) < PAUSE_DB)
