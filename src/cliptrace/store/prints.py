"""Fingerprint files: compressed chunks of rows, readable one at a time.

A file is a row of zlib streams, which carry their own checksums: the chunks, then a JSON
trailer, then the trailer's length. The trailer says where each chunk ends and what the
fingerprint is of, so that a lost catalog can be rebuilt.
"""

import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cliptrace.arrays import Rows
from cliptrace.errors import DamageError
from cliptrace.protocol import Kind
from cliptrace.store.files import sync

CHUNK_S = 20


class PrintWriter:
    """Takes rows in order of time and holds one chunk of them at most."""

    def __init__(self, path: Path, kind: Kind) -> None:
        self.path = path
        self.ticks = 0
        self._kind = kind
        self._chunk_ticks = round(CHUNK_S * kind.rate)
        self._held = [np.empty(0, kind.dtype)]
        self._ends = [0]
        path.write_bytes(b"")

    def write(self, rows: Rows) -> None:
        if len(rows):
            self._held.append(rows)
            self.ticks = int(rows["tick"][-1]) + 1
            while self.ticks > len(self._ends) * self._chunk_ticks:
                self._write_chunk()

    def finish(self, about: Mapping[str, object]) -> None:
        self._write_chunk()
        layout = {"ticks": self.ticks, "chunk_ticks": self._chunk_ticks, "ends": self._ends}
        kind = {"kind": self._kind.name, "version": self._kind.version}
        trailer = zlib.compress(json.dumps({**layout, **kind, **about}).encode())
        with self.path.open("ab") as file:
            file.write(trailer + len(trailer).to_bytes(4, "little"))
            sync(file)

    def _write_chunk(self) -> None:
        rows = np.concatenate(self._held)
        cut = np.searchsorted(rows["tick"], len(self._ends) * self._chunk_ticks)
        self._held = [rows[cut:]]
        # Each byte column changes slowly, so its differences are mostly small or zero.
        columns = rows[:cut].view(np.uint8).reshape(cut, rows.itemsize).T
        differences = np.diff(columns, prepend=np.uint8(0))
        packer = zlib.compressobj(strategy=zlib.Z_RLE)
        with self.path.open("ab") as file:
            file.write(packer.compress(differences.tobytes()) + packer.flush())
            self._ends.append(file.tell())


class PrintFile:
    """Reads chunks on demand and keeps no file open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open("rb") as file:
                end = file.seek(-4, os.SEEK_END)
                size = int.from_bytes(file.read(), "little")
                file.seek(end - size)
                self.about: dict[str, Any] = json.loads(zlib.decompress(file.read(size)))
        except (FileNotFoundError, PermissionError):
            raise
        except (OSError, zlib.error) as error:
            raise DamageError(path) from error
        self.chunk_ticks: int = self.about["chunk_ticks"]
        self.chunks = len(self.about["ends"]) - 1

    def chunk(self, number: int, dtype: np.dtype[np.void]) -> Rows:
        differences = np.frombuffer(self._unpacked(number), np.uint8)
        columns = differences.reshape(dtype.itemsize, -1).cumsum(axis=1, dtype=np.uint8)
        return np.frombuffer(columns.T.tobytes(), dtype)

    def check(self) -> None:
        """Raise if any chunk is damaged."""
        for number in range(self.chunks):
            self._unpacked(number)

    def _unpacked(self, number: int) -> bytes:
        start, end = self.about["ends"][number : number + 2]
        with self.path.open("rb") as file:
            file.seek(start)
            try:
                return zlib.decompress(file.read(end - start))
            except (OSError, zlib.error) as error:
                raise DamageError(self.path) from error
