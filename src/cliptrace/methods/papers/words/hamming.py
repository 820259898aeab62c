"""Hamming embedding: a signature says on which side of its word's centre a vector lies."""

import numpy as np

from cliptrace.core.arrays import Array, Floats

BITS = 64


def random_directions(dimensions: int, rng: np.random.Generator) -> Floats:
    """Orthonormal columns, shape (dimensions, BITS)."""
    return np.linalg.qr(rng.standard_normal((dimensions, BITS)))[0].astype(np.float32)


def signatures(residuals: Floats, directions: Floats) -> Array:
    """One uint64 per vector, from its difference to the centre of its word."""
    return np.packbits(residuals @ directions > 0, axis=-1).view("<u8")[..., 0]
