"""Keypoints as 64-bit codes, and the words that the inverted file holds for them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cliptrace.core.arrays import Array, Bytes, Doubles, Floats, Ints, Rows
from cliptrace.core.jit import kernel
from cliptrace.matching.segment import Words
from cliptrace.methods.default.video import keypoints
from cliptrace.methods.default.video.settings import CODING, LOOKING

KEYPOINT = np.dtype(
    [
        ("frame", "<u4"),
        ("code", "<u8"),
        ("x", "u1"),  # 256ths of the width
        ("y", "u1"),
        ("size", "u1"),  # 32 steps per octave, from sigma = 1/256 of the root of the area
        ("angle", "u1"),  # 256ths of a turn
        ("aspect", "i1"),  # 32 steps per octave of the width over the height of the view
    ]
)


class Coded(NamedTuple):
    """The keypoints of one view. The other arrays have a first axis of 2: as seen, and mirrored."""

    rows: Rows
    codes: Array
    weak_bits: Array
    """Masks of the bits of each word that are most likely to be wrong."""


class Coder:
    def __init__(self, model: Mapping[str, Array]) -> None:
        projection = model["projection"].astype(np.float32)
        self._projections = np.stack([projection, projection[keypoints.MIRROR]])
        self._medians = model["medians"]

    def recall(self, rows: Rows) -> Coded:
        """Stored keypoints as a query. Their margins are lost, so the weak bits are a guess."""
        # Training is symmetric, so mirroring either keeps a projection or negates it.
        negated = (self._projections[0] * self._projections[1]).sum(axis=0) < 0
        mirror = np.packbits(negated, bitorder="little").view("<u8")
        codes = np.stack([rows["code"], rows["code"] ^ mirror])
        weak = ((1 << LOOKING.weak_bits) - 1) << (CODING.key_bits - LOOKING.weak_bits)
        return Coded(rows, codes, np.full(codes.shape, weak, np.uint64))

    def code(self, view: Bytes, frame: int, count: int, *, query: bool) -> Coded:
        shapes, descriptors = keypoints.detect(view, count, turns=1 + query)
        margins = descriptors @ self._projections[: 1 + query] - self._medians
        codes, weak_bits = _pack(margins, LOOKING.weak_bits if query else 0)
        height, width = view.shape
        rows = np.empty(len(shapes), KEYPOINT)
        rows["frame"], rows["code"] = frame, codes[0]
        rows["x"], rows["y"] = shapes[:, 0] * 256 / width, shapes[:, 1] * 256 / height
        rows["size"] = 32 * np.log2(shapes[:, 2] * 256 / view.size**0.5).clip(0, 7.9) + 0.5
        rows["angle"] = np.rint(shapes[:, 3] * 128 / np.pi) % 256
        rows["aspect"] = round(32 * np.log2(width / height))
        return Coded(rows, codes, weak_bits)


def stored_words(rows: Rows) -> Words:
    keys = (rows["code"] & np.uint64((1 << CODING.key_bits) - 1)).astype(np.int64)
    return Words(keys, rows["frame"].astype(np.int64), payloads(rows["code"], rows))


def payloads(codes: Array, rows: Rows) -> Array:
    """The signature, then 4 bits each of angle and of size."""
    signatures = (codes >> np.uint64(CODING.key_bits)).astype(np.uint32) << np.uint32(8)
    return np.asarray(signatures | (rows["angle"] & 0xF0) | rows["size"] >> 4)


@kernel
def lafs_of(rows: Rows) -> Doubles:
    """Local affine frames, shape (n, 3, 2): a place and two axes, in units of the view's sides."""
    lafs = np.empty((len(rows), 3, 2))
    for i in range(len(rows)):
        row = rows[i]
        size, angle = np.exp2(row["size"] / 32) / 256, row["angle"] * (np.pi / 128)
        c, s, stretch = size * np.cos(angle), size * np.sin(angle), np.exp2(row["aspect"] / 64)
        lafs[i, 0, 0], lafs[i, 0, 1] = (row["x"] + 0.5) / 256, (row["y"] + 0.5) / 256
        lafs[i, 1, 0], lafs[i, 1, 1] = c / stretch, s * stretch
        lafs[i, 2, 0], lafs[i, 2, 1] = -s / stretch, c * stretch
    return lafs


@kernel
def bit_count(value: np.uint64) -> int:
    """The compiler turns this into one instruction."""
    value -= value >> np.uint64(1) & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    value = (value & pairs) + (value >> np.uint64(2) & pairs)
    value = (value + (value >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64(value * np.uint64(0x0101010101010101) >> np.uint64(56))  # type: ignore[return-value]


@kernel
def nearest(codes: Array, others: Array) -> tuple[Ints, Ints]:
    """For each code, the index of the closest other one and the bits in which they differ."""
    indices, distances = np.empty(len(codes), np.int64), np.empty(len(codes), np.int64)
    for i in range(len(codes)):
        code, best = codes[i], np.int32(65 << 24)
        for j in range(len(others)):
            rank = np.int32(bit_count(code ^ others[j]) << 24 | j)
            best = rank if rank < best else best
        indices[i], distances[i] = best & 0xFFFFFF, best >> 24
    return indices, distances


@kernel
def probes(codes: Array, weak_bits: Array) -> tuple[Ints, Ints, Ints]:
    """The words to look up, the code that each comes from, and the bits that it flips."""
    room = 0
    for weak in weak_bits:
        room += 1 << bit_count(weak)
    keys, owners = np.empty(room, np.int64), np.empty(room, np.int64)
    flips = np.empty(room, np.int64)
    n = 0
    for i in range(len(codes)):
        word, weak = (
            np.int64(codes[i] & np.uint64((1 << CODING.key_bits) - 1)),
            np.int64(weak_bits[i]),
        )
        subset = weak
        for _ in range(1 << bit_count(weak_bits[i])):
            subset = (subset - weak) & weak
            keys[n], owners[n], flips[n] = word ^ subset, i, bit_count(np.uint64(subset))
            n += 1
    return keys, owners, flips


@kernel
def _pack(margins: Floats, count: int) -> tuple[Array, Array]:
    codes = np.zeros(margins.shape[:2], np.uint64)
    weak_bits = np.zeros(margins.shape[:2], np.uint64)
    for side in range(margins.shape[0]):
        for i in range(margins.shape[1]):
            row, code, weak = margins[side, i], np.uint64(0), 0
            for bit in range(64):
                code |= np.uint64(row[bit] > 0) << np.uint64(bit)
            for _ in range(count):
                least, chosen = np.inf, 0
                for bit in range(CODING.key_bits):
                    if abs(row[bit]) < least and not weak >> bit & 1:
                        least, chosen = abs(row[bit]), bit
                weak |= 1 << chosen
            codes[side, i], weak_bits[side, i] = code, weak
    return codes, weak_bits
