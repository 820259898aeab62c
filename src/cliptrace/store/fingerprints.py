"""Fingerprint files: compressed chunks of rows, readable one at a time.

A file is a row of zlib streams, which carry their own checksums: the chunks, then the trailer.
That says where each chunk ends and what the fingerprint is of, so that a lost catalog can be
rebuilt. Files never change, so all formats keep the first one's keys: `ticks` are frames.
"""

import math
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cliptrace.core.arrays import Rows
from cliptrace.core.errors import DamageError
from cliptrace.files.durable import reading, written
from cliptrace.protocol import Kind
from cliptrace.store.trailers import Trailer, read_trailer, write_trailer

CHUNK_S = 20


class Chunks(NamedTuple):
    """A fingerprint file, or a stretch of one, that still lacks its trailer."""

    path: Path
    kind: str
    version: int
    frames: int
    chunk_frames: int
    ends: list[int]

    @staticmethod
    def join(stretches: Sequence[Chunks], path: Path) -> Chunks:
        ends = [0]
        with written(path) as file:
            for stretch in stretches:
                ends += [file.tell() + end for end in stretch.ends[1:]]
                file.write(stretch.path.read_bytes())
        return stretches[0]._replace(path=path, frames=max(s.frames for s in stretches), ends=ends)

    def write_trailer(self, about: Trailer) -> None:
        layout = {
            "kind": self.kind,
            "version": self.version,
            "ticks": self.frames,
            "chunk_ticks": self.chunk_frames,
            "ends": self.ends,
        }
        write_trailer(self.path, {**layout, **about})


class FingerprintWriter:
    """Takes rows in order of time and holds one chunk of them at most.

    It keeps those from `start_s` to `stop_s`, both on whole chunks. Their frame 0 is at `from_s`.
    """

    def __init__(
        self, path: Path, kind: Kind, start_s: int = 0, stop_s: float = math.inf, from_s: int = 0
    ) -> None:
        self._path, self._kind = path, kind
        self._frames, self._chunk_frames = 0, round(CHUNK_S * kind.rate)
        self._kept = start_s * kind.rate, stop_s * kind.rate
        self._shift, self._start = round(from_s * kind.rate), round(start_s * kind.rate)
        self._held = [np.empty(0, kind.dtype)]
        self._ends = [0]
        with written(path):
            pass

    def write(self, rows: Rows) -> None:
        if self._kept != (0, math.inf):
            rows = rows.copy()
            rows["frame"] += np.uint32(self._shift)
            rows = rows[slice(*rows["frame"].searchsorted(self._kept))]
        if len(rows):
            self._held.append(rows)
            self._frames = int(rows["frame"][-1]) + 1
            while self._frames > self._chunk_stop:
                self._write_chunk()

    def finish(self) -> Chunks:
        while self._chunk_stop < self._kept[1] < math.inf:
            self._write_chunk()
        self._write_chunk()
        kind = self._kind.name, self._kind.version
        return Chunks(self._path, *kind, self._frames, self._chunk_frames, self._ends)

    @property
    def _chunk_stop(self) -> int:
        return self._start + len(self._ends) * self._chunk_frames

    def _write_chunk(self) -> None:
        rows = np.concatenate(self._held)
        cut = np.searchsorted(rows["frame"], self._chunk_stop)
        self._held = [rows[cut:]]
        # Each byte column changes slowly, so its differences are mostly small or zero.
        columns = rows[:cut].view(np.uint8).reshape(cut, rows.itemsize).T
        differences = np.diff(columns, prepend=np.uint8(0))
        packer = zlib.compressobj(strategy=zlib.Z_RLE)
        with written(self._path, "ab") as file:
            file.write(packer.compress(differences.tobytes()) + packer.flush())
            self._ends.append(file.tell())


class FingerprintFile:
    """Reads chunks on demand and keeps no file open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.trailer = read_trailer(path)
        self.chunk_frames: int = self.trailer["chunk_ticks"]
        self.chunks = len(self.trailer["ends"]) - 1

    def chunk(self, number: int, dtype: np.dtype[np.void]) -> Rows:
        differences = np.frombuffer(self._unpacked(number), np.uint8)
        columns = differences.reshape(dtype.itemsize, -1).cumsum(axis=1, dtype=np.uint8)
        return np.frombuffer(columns.T.tobytes(), dtype)

    def holding(self, start: int, stop: int) -> range:
        """The numbers of the chunks with these frames."""
        first = max(0, start) // self.chunk_frames
        return range(first, min(self.chunks, -(-stop // self.chunk_frames)))

    def check(self) -> None:
        """Raise if any chunk is damaged."""
        for number in range(self.chunks):
            self._unpacked(number)

    def _unpacked(self, number: int) -> bytes:
        start, end = self.trailer["ends"][number : number + 2]
        with reading(self.path), self.path.open("rb") as file:
            try:
                with reading(self.path):
                    file.seek(start)
                    return zlib.decompress(file.read(end - start))
            except (OSError, zlib.error) as error:
                raise DamageError(self.path) from error


def between(chunks: Iterable[Rows], kind: Kind, start: int, stop: int) -> Rows:
    """The rows of consecutive chunks with start <= frame < stop."""
    # Joining as bytes skips NumPy's slow comparison of structured types.
    rows = np.frombuffer(b"".join(chunk.tobytes() for chunk in chunks), kind.dtype)
    low, high = rows["frame"].searchsorted([max(0, start), max(0, stop)])
    return rows[low:high]
