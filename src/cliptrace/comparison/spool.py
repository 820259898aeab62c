"""Arrays that grow with a file's length, and so are kept on disk."""

import math
import tempfile
from contextlib import ExitStack

import numpy as np
from numpy.typing import DTypeLike

from cliptrace.core.arrays import Array


class Spool:
    """Rows of one shape in a nameless temporary file, which lasts as long as `stack`."""

    def __init__(self, stack: ExitStack, dtype: DTypeLike, *shape: int) -> None:
        self._file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._dtype, self._shape = np.dtype(dtype), shape
        self._row_bytes = self._dtype.itemsize * math.prod(shape)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def append(self, rows: Array) -> None:
        self._file.seek(self._count * self._row_bytes)
        self._file.write(np.ascontiguousarray(rows, self._dtype).data)
        self._count += len(rows)

    def read(self, first: int, last: int) -> Array:
        """Rows from `first` up to `last`, with zeros for those that do not exist."""
        rows = np.empty((max(0, last - first), *self._shape), self._dtype)
        low, high = max(first, 0), min(last, self._count)
        if high - low < len(rows):
            rows[:] = 0
        if low < high:
            self._file.seek(low * self._row_bytes)
            self._file.readinto(rows[low - first : high - first].data)
        return rows

    def take(self, places: Array) -> Array:
        """The rows at places that lie close together."""
        first = int(places.min())
        rows = self.read(first, int(places.max()) + 1)
        return (
            rows if np.array_equal(places - first, np.arange(len(rows))) else rows[places - first]
        )

    def pick(self, places: Array) -> Array:
        """The rows at a few places that may lie far apart."""
        return np.concatenate([self.read(place, place + 1) for place in places.tolist()])
