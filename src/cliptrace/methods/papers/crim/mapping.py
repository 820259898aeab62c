"""Exhaustive nearest-neighbour mapping: each reference frame picks its nearest query frame."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numba
import numpy as np

from cliptrace.core.arrays import Array, Bytes, Floats
from cliptrace.core.jit import kernel
from cliptrace.core.options import Device
from cliptrace.methods.papers.crim.sad import INDEX_BITS, TILE, lower_keys

MAX_DIMENSIONS = 64
MAX_QUERY_FRAMES = 1 << INDEX_BITS
QUERY_BLOCK_BYTES = 16_384  # stays in the first-level cache
REFERENCE_BLOCK = 2048  # stays in the second
# About 2 ms of work. Idle threads sleep, so in a batch that fills every core they waste nothing.
MIN_PAIRS_PER_THREAD = 1 << 24
THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]

_helpers = ThreadPoolExecutor(THREADS, "mapping")


def to_bytes(values: Floats, steps_per_unit: float) -> Bytes:
    """Values around zero as the mapping takes them: bytes, the last axis padded to whole words."""
    *shape, dimensions = values.shape
    packed = np.zeros((*shape, dimensions + -dimensions % 8), np.uint8)
    packed[..., :dimensions] = np.clip(values * steps_per_unit + 128.5, 0, 255)
    return packed


def nearest(
    reference: Bytes, query: Bytes, device: Device = "cpu", threads: int = THREADS
) -> Array:
    """For each reference frame, the first query frame at the least L1 distance.

    Both arrays have shape (channels, frames, dimensions), and channels are mapped separately.
    The result has shape (channels, reference frames).
    """
    channels, count, dimensions = reference.shape
    if query.shape[::2] != (channels, dimensions) or not reference.dtype == query.dtype == np.uint8:
        raise ValueError("reference and query must be bytes with the same channels and dimensions")
    if dimensions not in range(8, MAX_DIMENSIONS + 1, 8):
        raise ValueError(f"dimensions must be a multiple of 8, at most {MAX_DIMENSIONS}")
    if not 0 < query.shape[1] <= MAX_QUERY_FRAMES:
        raise ValueError(f"the query must have 1 to {MAX_QUERY_FRAMES} frames")
    reference, query = np.ascontiguousarray(reference), np.ascontiguousarray(query)
    if device == "cuda":
        from cliptrace.methods.papers.crim import mapping_cuda

        return mapping_cuda.nearest(reference, query)
    tiles = -(-count // TILE)
    keys = np.empty((channels, tiles * TILE), np.uint32)
    work = keys, reference.view(np.uint64), query.view(np.uint64), (0,) * (dimensions // 8)
    pieces = max(1, min(threads, keys.size * query.shape[1] // MIN_PAIRS_PER_THREAD))
    own, *others = pairwise(tiles * i // pieces * TILE for i in range(pieces + 1))
    shared = [_helpers.submit(_map, *work, *piece) for piece in others]
    _map(*work, *own)
    for piece in shared:
        piece.result()
    return (keys[:, :count] & np.uint32(MAX_QUERY_FRAMES - 1)).view(np.int32)


@kernel
def _map(
    keys: Array, reference: Array, query: Array, columns: tuple[int, ...], start: int, stop: int
) -> None:
    count, step = reference.shape[1], QUERY_BLOCK_BYTES // (8 * len(columns))
    last = np.zeros((TILE, len(columns)), np.uint64)
    for channel in range(len(keys)):
        out, frames = keys[channel], reference[channel]
        for row in range(start, stop):
            out[row] = 0xFFFFFFFF
        for row in range(count % TILE):
            for column in range(len(columns)):
                last[row, column] = frames[count - count % TILE + row, column]
        for block in range(start, stop, REFERENCE_BLOCK):
            for first in range(0, query.shape[1], step):
                part = query[channel, first : first + step]
                for row in range(block, min(stop, block + REFERENCE_BLOCK), TILE):
                    if row + TILE <= count:
                        lower_keys(out[row:], frames[row:], part, first, columns)
                    else:
                        lower_keys(out[row:], last, part, first, columns)
