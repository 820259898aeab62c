"""Segment files: memory-mapped, and checked page by page as they are first read."""

import mmap
import os
from pathlib import Path

import numpy as np

from cliptrace.core.arrays import Array, Bools, Ints
from cliptrace.core.errors import DamageError
from cliptrace.core.jit import kernel
from cliptrace.files.durable import pin, reading, sync, written
from cliptrace.matching.segment import Segment

MAGIC = int.from_bytes(b"CTSEGM01", "little")
PAGE = 4096
ALIGN = 64
PARTS = ("header", "fingerprint_ids", "bounds", "directory", "postings", "payload")


def write_segment(segment: Segment, path: Path) -> None:
    arrays = [getattr(segment, name) for name in PARTS[1:]]
    header = np.array([MAGIC, segment.key_bits, segment.payload.itemsize, *map(len, arrays)], "<i8")
    with written(path, "w+b") as file:
        for array in header, *arrays:
            file.write(array.data)
            file.write(bytes(-file.tell() % ALIGN))
        file.write(bytes(-file.tell() % PAGE))
        file.flush()
        file.write(_checksums(_pages(_map(file.fileno()), file.tell() // PAGE)).data)
        sync(file)


def open_segment(path: Path) -> Segment:
    """Map a segment, reading only its header and its list of fingerprints.

    No writer deletes the file until the segment and all views of its arrays are gone.
    """
    with reading(path), path.open("rb") as file:
        pin(file)
        count, rest = divmod(os.fstat(file.fileno()).st_size, PAGE + 8)
        if rest or not count:
            raise DamageError(path)
        data = _map(file.fileno())
    pages, sums = _pages(data, count), np.frombuffer(data, "<u8", count, count * PAGE)
    checked = np.zeros(count, np.bool_)
    places = {"header": (0, 8, 8)}

    def check(part: str, starts: Ints, stops: Ints) -> None:
        offset, size, length = places[part]
        done = checked[offset // PAGE : (offset + size * length) // PAGE + 1].all()
        if not (done or _check(pages, sums, checked, offset, size, starts, stops)):
            raise DamageError(path)

    check("header", np.array([0]), np.array([8]))
    magic, key_bits, payload_bytes, *lengths = np.frombuffer(data, "<i8", 8).tolist()
    if magic != MAGIC:
        raise DamageError(path)
    arrays, offset = [], ALIGN
    dtypes = "<i8", "<i8", "<u4", "<u4", f"<u{payload_bytes}"
    for part, dtype, length in zip(PARTS[1:], dtypes, lengths, strict=True):
        array = np.frombuffer(data, dtype, length, offset)
        arrays.append(array)
        places[part] = offset, array.itemsize, length
        offset += array.nbytes + -array.nbytes % ALIGN
    fingerprint_ids, bounds, directory, postings, payload = arrays
    check("fingerprint_ids", np.array([0]), np.array([len(fingerprint_ids)]))
    check("bounds", np.array([0]), np.array([len(bounds)]))
    return Segment(key_bits, fingerprint_ids, bounds, directory, postings, payload, check)


def check_segment(path: Path) -> None:
    """Raise if any page is damaged."""
    open_segment(path).check_all()


def _map(descriptor: int) -> mmap.mmap:
    return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)


def _pages(data: mmap.mmap, count: int) -> Array:
    return np.frombuffer(data, "<u4", count * PAGE // 4).reshape(count, -1)


@kernel
def _checksum(page: Array, number: int) -> np.uint64:
    """Changes with any one word, with their order and with the page's place; never 0 for zeros."""
    total = np.uint64(number + 1)
    for i in range(len(page)):
        total += np.uint64(page[i]) * np.uint64(np.uint32(2 * i + 1))
    return total


@kernel
def _checksums(pages: Array) -> Array:
    sums = np.empty(len(pages), np.uint64)
    for number in range(len(pages)):
        sums[number] = _checksum(pages[number], number)
    return sums


@kernel
def _check(
    pages: Array, sums: Array, checked: Bools, offset: int, size: int, starts: Ints, stops: Ints
) -> bool:
    for i in range(len(starts)):
        first, last = (offset + starts[i] * size) // PAGE, (offset + stops[i] * size - 1) // PAGE
        for number in range(first, last + 1):
            if not checked[number]:
                if _checksum(pages[number], number) != sums[number]:
                    return False
                checked[number] = True
    return True
