"""Verify an alignment of a reference's peaks with a query's spectrogram."""

from typing import Any, NamedTuple

import numpy as np

from cliptrace.arrays import Array, Doubles, Floats, Ints, Rows
from cliptrace.audio.peaks import HIGH_BIN, LOW_BIN, SUB_BINS
from cliptrace.jit import kernel

CELL_TICKS = 4
BLOCK_CELLS = 3
RIVALS = 192
"""A block is ranked among this many shifts to either side."""
SAME_TICKS = 4
CLIP_LOW, CLIP_HIGH = np.float32(-1), np.float32(3)
STEPS = 32
"""Values are kept as whole numbers of this many steps per unit, which add up twice as fast."""
SHIFTS = 16


class Warp(NamedTuple):
    """Reference tick = `reference` + `speed` * (query tick - `query`)."""

    query: float
    reference: float
    speed: float = 1.0
    pitch: float = 1.0

    def to_reference(self, tick: Any) -> Any:
        return self.reference + self.speed * (tick - self.query)

    def to_query(self, tick: Any) -> Any:
        return self.query + (tick - self.reference) / self.speed

    def centred(self, tick: float) -> "Warp":
        """The same line, pivoting on another query tick."""
        return Warp(tick, self.to_reference(tick), self.speed, self.pitch)


class Surface:
    """A query's flattened spectrogram, laid out for testing many shifts at once."""

    def __init__(self, flat: Floats) -> None:
        self.ticks = len(flat)
        # Sound played backwards is a fair rival, so short queries and edges rank like the rest.
        order = np.pad(np.arange(self.ticks), RIVALS + SHIFTS, "reflect")
        self._values = _lay_out(flat, order)

    def refine(self, peaks: Rows, warp: Warp, speeds: Doubles, pitches: Doubles) -> Warp:
        """The best of the given factors on speed and pitch, and of nearby shifts."""
        speed, pitch, shift = _refine(
            self._values, peaks["tick"], peaks["frequency"], *warp, speeds, pitches
        )
        return Warp(warp.query + shift, warp.reference, speed, pitch)

    def compare(self, peaks: Rows, warp: Warp, cells: range) -> Floats:
        """For each of these cells of the reference, the share of rival shifts that fit the block
        around it at least as well as the warp does. NaN where the reference is silent.
        """
        ticks, frequencies = peaks["tick"], peaks["frequency"]
        return _compare(self._values, ticks, frequencies, *warp, cells.start, cells.stop)


@kernel
def _lay_out(flat: Floats, order: Ints) -> Array:
    steps = np.empty(flat.shape, np.int16)
    for t in range(len(flat)):
        for f in range(flat.shape[1]):
            value = flat[t, f] if flat[t, f] > CLIP_LOW else CLIP_LOW
            value = value if value < CLIP_HIGH else CLIP_HIGH
            steps[t, f] = np.int32(np.rint(value * np.float32(STEPS)))
    values = np.empty((flat.shape[1], len(order)), np.int16)
    for block in range(0, len(order), 64):
        rows = order[block : block + 64].astype(np.uint64)
        for f in range(flat.shape[1]):
            out = values[f, block:]
            for t in range(len(rows)):
                out[t] = steps[rows[t], f]
    return values


@kernel
def _row(frequency: float) -> int:
    """A peak's row of the values; 0 if it is outside."""
    row = int(frequency / SUB_BINS + 0.5)
    return row * (LOW_BIN <= row < HIGH_BIN)


@kernel
def _column(width: int, tick: float) -> int:
    margin = RIVALS + SHIFTS
    column = int(tick + margin + 0.5)
    return column * (margin <= column < width - margin)


@kernel
def _refine(
    values: Array,
    ticks: Array,
    frequencies: Array,
    query: float,
    reference: float,
    speed: float,
    pitch: float,
    speeds: Doubles,
    pitches: Doubles,
) -> tuple[float, float, int]:
    sums, count = np.empty(2 * SHIFTS, np.int32), len(ticks)
    flat, width = values.ravel(), values.shape[1]
    rows, columns = np.empty((len(pitches), count), np.int32), np.empty(count, np.int32)
    for p, by_pitch in enumerate(pitches):
        for i in range(count):
            rows[p, i] = _row(frequencies[i] * pitch * by_pitch) * width
    # Peaks are summed four at a time. Those that fall outside read the zeros of the lowest bin.
    starts = np.zeros(count + -count % 4, np.uint32)
    best, found = -(1 << 31), (speed, pitch, 0)
    for by_speed in speeds:
        slowness = 1 / (speed * by_speed)
        for i in range(count):
            columns[i] = _column(width, query + (ticks[i] - reference) * slowness)
        for p, by_pitch in enumerate(pitches):
            row = rows[p]
            for i in range(count):
                starts[i] = (row[i] + columns[i] - SHIFTS) * ((row[i] > 0) & (columns[i] > 0))
            sums[:] = 0
            for i in range(0, len(starts), 4):
                a, b, c, d = starts[i], starts[i + 1], starts[i + 2], starts[i + 3]
                for k in range(np.uint64(2 * SHIFTS)):
                    sums[k] += np.int16(flat[a + k] + flat[b + k] + flat[c + k] + flat[d + k])
            for shift in range(2 * SHIFTS):
                if sums[shift] > best:
                    best, found = sums[shift], (speed * by_speed, pitch * by_pitch, shift - SHIFTS)
    return found


@kernel
def _compare(
    values: Array,
    ticks: Array,
    frequencies: Array,
    query: float,
    reference: float,
    speed: float,
    pitch: float,
    first: int,
    stop: int,
) -> Floats:
    cells, half = stop - first, BLOCK_CELLS // 2
    sums = np.zeros((cells + 2 * half, 2 * RIVALS), np.int16)
    counts, flat = np.zeros(len(sums), np.int64), values.ravel()
    for i in range(len(ticks)):
        cell = int(np.int64(ticks[i])) // CELL_TICKS - first + half
        if half <= cell < cells + half:
            tick = query + (ticks[i] - reference) / speed
            row, column = _row(frequencies[i] * pitch), _column(values.shape[1], tick)
            if row and column:
                at = row * values.shape[1] + column
                counts[cell] += 1
                for k in range(2 * RIVALS):
                    sums[np.uint64(cell), k] += flat[np.uint64(at - RIVALS + k)]
    shares = np.full(cells, np.nan, np.float32)
    block = np.empty(2 * RIVALS, np.int16)
    for cell in range(cells):
        count = counts[cell : cell + BLOCK_CELLS].sum()
        if count < 3:
            continue
        for k in range(2 * RIVALS):
            total = 0
            for c in range(BLOCK_CELLS):
                total += sums[cell + c, k]
            block[k] = total
        # A rival within a hair of the aligned place ties with it, as in a steady tone.
        own = np.int16(block[RIVALS] - int(0.02 * STEPS * count))
        for k in range(RIVALS - SAME_TICKS, RIVALS + SAME_TICKS + 1):
            block[k] = own - 1
        beaten = np.int16(0)
        for k in range(2 * RIVALS):
            beaten = np.int16(beaten + (block[k] >= own))
        shares[cell] = (beaten + 1) / (len(block) - 2 * SAME_TICKS)
    return shares
