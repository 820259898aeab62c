"""CRIM's picture features: the mean colours of a 4x4 grid, normalised over time.

Grids have shape (frames, 3 colours, 16 cells).
"""

from typing import NamedTuple

import numpy as np
import scipy.ndimage

from cliptrace.core.arrays import Array, Bools, Bytes, Floats

SIDE = 40
"""Pictures are first scaled to this square, in which every region's cells are whole pixels."""
WINDOW = 10
# In grey levels. Without a floor, normalising would blow a still picture's noise up to a signal.
MIN_DEVIATION = 0.1
KEPT_CELLS, LEVELS = 7, 6
MIRRORED = np.arange(16).reshape(4, 4)[:, ::-1].ravel()


class Region(NamedTuple):
    """A square of the scaled picture, in pixels."""

    left: int
    top: int
    side: int


WHOLE = Region(0, 0, SIDE)
INSETS = tuple(
    Region((SIDE - side) * x // 2, (SIDE - side) * y // 2, side)
    for side in (20, 16, 12)
    for x, y in ((0, 0), (2, 0), (0, 2), (2, 2), (1, 1))
)
"""The four corners and the centre, at 0.5, 0.4 and 0.3 of the picture's size."""


def cell_means(pictures: Bytes, region: Region = WHOLE) -> Floats:
    """The grids of one region of RGB pictures of shape (frames, SIDE, SIDE, 3)."""
    left, top, side = region
    pixels = pictures[:, top : top + side, left : left + side].astype(np.float32)
    pool = np.repeat(np.eye(4, dtype=np.float32), side // 4, axis=1) / (side // 4)
    rows = pool @ pixels.reshape(len(pixels), side, side * 3)
    cells = pool @ rows.reshape(len(pixels), 4, side, 3)
    return np.asarray(cells.reshape(len(pixels), 16, 3).transpose(0, 2, 1), np.float32)


class Normalised(NamedTuple):
    values: Floats
    """Standard scores within the frames t-5 to t+4."""
    deviations: Floats
    """The same before dividing by the standard deviation."""
    moving: Bools
    """Per frame, whether anything changes. Still frames all look alike."""


def normalise(grids: Floats) -> Normalised:
    def window_mean(values: Array) -> Array:
        return scipy.ndimage.uniform_filter1d(values, WINDOW, axis=0, mode="nearest")

    exact = grids.astype(np.float64)
    means = window_mean(exact)
    variances = np.maximum(window_mean(exact**2) - means**2, MIN_DEVIATION**2).astype(np.float32)
    deviations = (exact - means).astype(np.float32)
    moving = np.abs(deviations).max(axis=(1, 2)) > MIN_DEVIATION
    return Normalised(deviations / np.sqrt(variances), deviations, moving)


def discretise(grids: Normalised) -> Bytes:
    """Levels 1 to 6, over -3 to 3, in each colour's 7 cells that move most; elsewhere 0."""
    levels = np.clip(grids.values + LEVELS / 2 + 1, 1, LEVELS).astype(np.uint8)
    order = np.argsort(-np.abs(grids.deviations), axis=2, kind="stable")
    np.put_along_axis(levels, order[..., KEPT_CELLS:], 0, axis=2)
    levels[np.abs(grids.deviations) <= MIN_DEVIATION] = 0
    return levels
