"""Verify an alignment of a reference's peaks with a query's spectrogram."""

from typing import NamedTuple

import numpy as np

from cliptrace.core.alignment import Alignment
from cliptrace.core.arrays import Array, Doubles, Floats, Ints, Rows
from cliptrace.core.jit import kernel
from cliptrace.methods.default.audio.settings import PICKING, RANKING


class Warp(NamedTuple):
    """An alignment in frames, and the query's frequencies over the reference's."""

    alignment: Alignment
    pitch: float = 1.0

    @property
    def changes(self) -> bool:
        return self.alignment.speed != 1 or self.pitch != 1

    def centred(self, frame: float) -> Warp:
        return Warp(self.alignment.centred(frame), self.pitch)

    def delayed(self, frames: float) -> Warp:
        return Warp(self.alignment.delayed(frames), self.pitch)


class Surface:
    """A query's flattened spectrogram, laid out for testing many shifts at once."""

    def __init__(self, flat: Floats) -> None:
        self.frames = len(flat)
        # Sound played backwards is a fair rival, so short queries and edges rank like the rest.
        order = np.pad(np.arange(self.frames), RANKING.rivals + RANKING.shifts, "reflect")
        self._values = _lay_out(flat, order)

    def refine(self, peaks: Rows, warp: Warp, speeds: Doubles, pitches: Doubles) -> Warp:
        """The best of the given factors on speed and pitch, and of nearby shifts."""
        speed, pitch, shift = _refine(
            self._values,
            peaks["frame"],
            peaks["frequency"],
            *warp.alignment,
            warp.pitch,
            speeds,
            pitches,
        )
        return Warp(warp.alignment.delayed(shift)._replace(speed=speed), pitch)

    def compare(self, peaks: Rows, warp: Warp, cells: range) -> Floats:
        """For each of these cells of the reference, the share of rival shifts that fit the block
        around it at least as well as the warp does. NaN where the reference is silent.
        """
        frames, frequencies = peaks["frame"], peaks["frequency"]
        return _compare(
            self._values, frames, frequencies, *warp.alignment, warp.pitch, cells.start, cells.stop
        )


@kernel
def _lay_out(flat: Floats, order: Ints) -> Array:
    steps = np.empty(flat.shape, np.int16)
    low, high = np.float32(RANKING.clip[0]), np.float32(RANKING.clip[1])
    for t in range(len(flat)):
        for f in range(flat.shape[1]):
            value = flat[t, f] if flat[t, f] > low else low
            value = value if value < high else high
            steps[t, f] = np.int32(np.rint(value * np.float32(RANKING.steps)))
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
    row = int(frequency / PICKING.sub_bins + 0.5)
    return row * (PICKING.low_bin <= row < PICKING.high_bin)


@kernel
def _column(width: int, frame: float) -> int:
    margin = RANKING.rivals + RANKING.shifts
    column = int(frame + margin + 0.5)
    return column * (margin <= column < width - margin)


@kernel
def _refine(
    values: Array,
    frames: Array,
    frequencies: Array,
    query: float,
    reference: float,
    speed: float,
    pitch: float,
    speeds: Doubles,
    pitches: Doubles,
) -> tuple[float, float, int]:
    sums, count = np.empty(2 * RANKING.shifts, np.int32), len(frames)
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
            columns[i] = _column(width, query + (frames[i] - reference) * slowness)
        for p, by_pitch in enumerate(pitches):
            row = rows[p]
            for i in range(count):
                starts[i] = (row[i] + columns[i] - RANKING.shifts) * (
                    (row[i] > 0) & (columns[i] > 0)
                )
            sums[:] = 0
            for i in range(0, len(starts), 4):
                a, b, c, d = starts[i], starts[i + 1], starts[i + 2], starts[i + 3]
                for k in range(np.uint64(2 * RANKING.shifts)):
                    sums[k] += np.int16(flat[a + k] + flat[b + k] + flat[c + k] + flat[d + k])
            for shift in range(2 * RANKING.shifts):
                if sums[shift] > best:
                    best, found = (
                        sums[shift],
                        (speed * by_speed, pitch * by_pitch, shift - RANKING.shifts),
                    )
    return found


@kernel
def _compare(
    values: Array,
    frames: Array,
    frequencies: Array,
    query: float,
    reference: float,
    speed: float,
    pitch: float,
    first: int,
    stop: int,
) -> Floats:
    cells, half = stop - first, RANKING.block_cells // 2
    sums = np.zeros((cells + 2 * half, 2 * RANKING.rivals), np.int16)
    counts, flat = np.zeros(len(sums), np.int64), values.ravel()
    for i in range(len(frames)):
        cell = int(np.int64(frames[i])) // RANKING.cell_frames - first + half
        if half <= cell < cells + half:
            frame = query + (frames[i] - reference) / speed
            row, column = _row(frequencies[i] * pitch), _column(values.shape[1], frame)
            if row and column:
                at = row * values.shape[1] + column
                counts[cell] += 1
                for k in range(2 * RANKING.rivals):
                    sums[np.uint64(cell), k] += flat[np.uint64(at - RANKING.rivals + k)]
    shares = np.full(cells, np.nan, np.float32)
    block = np.empty(2 * RANKING.rivals, np.int16)
    for cell in range(cells):
        count = counts[cell : cell + RANKING.block_cells].sum()
        if count < RANKING.min_peaks:
            continue
        for k in range(2 * RANKING.rivals):
            total = 0
            for c in range(RANKING.block_cells):
                total += sums[cell + c, k]
            block[k] = total
        # A rival within a hair of the aligned place ties with it, as in a steady tone.
        own = np.int16(block[RANKING.rivals] - int(RANKING.tie_margin * RANKING.steps * count))
        for k in range(
            RANKING.rivals - RANKING.same_frames, RANKING.rivals + RANKING.same_frames + 1
        ):
            block[k] = own - 1
        beaten = np.int16(0)
        for k in range(2 * RANKING.rivals):
            beaten = np.int16(beaten + (block[k] >= own))
        shares[cell] = (beaten + 1) / (len(block) - 2 * RANKING.same_frames)
    return shares
