"""Weak checks that keypoint matches come from one picture moved, turned and scaled as a whole.

Points are complex numbers. A keypoint's axis has its size as length and its angle as argument.
"""

import numpy as np

from cliptrace.core.arrays import Array, Bools

# In longer sides of the picture. Keypoints' sizes and angles are rough, and so is the shift.
SHIFT_TOLERANCE = 0.08
SCALE_BIN, TURN_BIN = np.log(2) / 4, np.pi / 12
MAX_PATTERN_POINTS = 40


def same_shift(places: Array, axes: Array, other_places: Array, other_axes: Array) -> Bools:
    """Enhanced weak geometric consistency: the matches at the peak of the histogram of shifts.

    A match's shift is the distance left once its own scale and rotation are undone.
    """
    shifts = np.abs(other_places - other_axes / axes * places)
    near: Bools = np.abs(shifts - shifts[:, None]) <= SHIFT_TOLERANCE / 2
    peak: Bools = near[near.sum(axis=1).argmax()]
    return peak


def pattern_entropy(places: Array, other_places: Array) -> float:
    """0 if every two matches imply the same scale and rotation, and 1 if no two pairs agree."""
    step = -(-len(places) // MAX_PATTERN_POINTS)
    here, there = (np.subtract.outer(p[::step], p[::step]) for p in (places, other_places))
    usable = np.triu((here != 0) & (there != 0))
    changes = np.log(there[usable] / here[usable])
    if len(changes) < 3:
        return 1.0
    # Bins are centred on the medians, so that the true change is not split between two.
    scales = np.rint((changes.real - np.median(changes.real)) / SCALE_BIN)
    turns = np.exp(1j * changes.imag)
    angles = np.rint(np.angle(turns * turns.sum().conjugate()) / TURN_BIN)
    shares = np.unique(scales + 1j * angles, return_counts=True)[1] / len(changes)
    return float(-(shares @ np.log(shares)) / np.log(len(changes)))
