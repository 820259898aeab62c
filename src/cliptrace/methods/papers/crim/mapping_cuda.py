# mypy: ignore-errors
"""The exhaustive mapping on an NVIDIA card: one thread per reference frame."""

from functools import cache

import numpy as np
from numba import cuda

from cliptrace.core.arrays import Array, Bytes
from cliptrace.core.errors import UsageError

THREADS_PER_BLOCK = 128
SHARED_FRAMES = 64


def nearest(reference: Bytes, query: Bytes) -> Array:
    """See `mapping.nearest`, which checks the arguments."""
    if not cuda.is_available():
        raise UsageError('--device cuda needs an NVIDIA card and: pip install ".[gpu]"')
    channels, count, dimensions = reference.shape
    if not count:
        return np.empty((channels, 0), np.int32)
    found = cuda.device_array((channels, count), np.int32)
    blocks = -(-count // THREADS_PER_BLOCK), channels
    launch = _kernel(dimensions)[blocks, THREADS_PER_BLOCK]
    launch(cuda.to_device(reference), cuda.to_device(query), found)
    return found.copy_to_host()


@cache
def _kernel(dimensions: int):
    """A constant width lets the loops unroll and a thread's frame stay in registers."""

    @cuda.jit
    def map_frames(reference, query, found):
        shared = cuda.shared.array((SHARED_FRAMES, dimensions), np.float32)
        own = cuda.local.array(dimensions, np.float32)
        row, channel = cuda.grid(2)
        # Threads past the end still help to load, and must reach every barrier.
        for d in range(dimensions):
            own[d] = reference[channel, min(row, reference.shape[1] - 1), d]
        least, best = np.float32(256 * dimensions), 0
        for first in range(0, query.shape[1], SHARED_FRAMES):
            frames = min(SHARED_FRAMES, query.shape[1] - first)
            for i in range(cuda.threadIdx.x, frames * dimensions, THREADS_PER_BLOCK):
                frame, d = divmod(i, dimensions)
                shared[frame, d] = query[channel, first + frame, d]
            cuda.syncthreads()
            for frame in range(frames):
                distance = np.float32(0)  # whole numbers this small are exact
                for d in range(dimensions):
                    distance += abs(own[d] - shared[frame, d])
                if distance < least:
                    least, best = distance, first + frame
            cuda.syncthreads()
        if row < reference.shape[1]:
            found[channel, row] = best

    return map_frames
