"""The search of one track of sound, from its samples or from its stored peaks."""

from collections.abc import Sequence

import numpy as np

from cliptrace.core.arrays import Bools, Doubles, Floats, Rows
from cliptrace.core.match import Edits, Hit
from cliptrace.core.records import Reference
from cliptrace.matching.tracking import AlignmentTrack
from cliptrace.matching.windows import Window
from cliptrace.methods.default.audio import peaks
from cliptrace.methods.default.audio.align import Surface, Warp
from cliptrace.methods.default.audio.content import is_active, recurs
from cliptrace.methods.default.audio.fingerprint import PEAKS
from cliptrace.methods.default.audio.propose import AudioProposer, AudioQuery
from cliptrace.methods.default.audio.score import RULES
from cliptrace.methods.default.audio.settings import PICKING, RANKING, RECALL, SCORING
from cliptrace.methods.default.audio.verify import AudioVerifier
from cliptrace.methods.default.scanner import WindowScanner
from cliptrace.methods.default.settings import FILE_PACE
from cliptrace.protocol import Fingerprint, IndexReader


class AudioScanner(WindowScanner[AudioQuery, Warp]):
    kind, rules, tail = PEAKS, RULES, SCORING.tail
    items_per_frame = PICKING.hop

    def _describe(self, window: Window) -> tuple[AudioQuery, AudioVerifier]:
        query = AudioQuery(*self._analyse(window))
        origin = window.start // self.items_per_frame
        self._note_activity(origin, is_active(query.peaks["frame"], len(query.flat)))
        return query, AudioVerifier(self.index, Surface(query.flat), self._levels(window), origin)

    def _levels(self, window: Window) -> Floats:
        hops = np.add.reduceat(window.items**2, np.arange(0, len(window.items), PICKING.hop))
        size = RANKING.cell_frames
        power = np.convolve(hops, np.ones(size))[size - 1 :] / (size * PICKING.hop)
        return np.asarray(10 * np.log10(power + 1e-20), np.float32)

    def _recurs(self, fingerprint_id: int, here_s: Doubles, there_s: Doubles) -> Bools:
        return recurs(self.index, fingerprint_id, here_s, there_s)

    def _analyse(self, window: Window) -> tuple[Floats, Rows]:
        """The window's flattened spectrogram and its peaks."""
        log_power = peaks.spectrogram(window.items)
        flat = peaks.flatten(log_power)
        return flat, peaks.find_peaks(flat, log_power)

    def _edits(self, copy: AlignmentTrack[Warp]) -> Edits:
        retimed = copy.state.alignment.speed != 1
        return Edits(speed=copy.speed if retimed else 1.0, pitch=copy.state.pitch)


class StoredAudioScanner(AudioScanner):
    items_per_frame = 1

    def __init__(
        self,
        proposers: Sequence[type[AudioProposer]],
        index: IndexReader,
        stored: Fingerprint,
        _: Reference,
    ) -> None:
        super().__init__(proposers, FILE_PACE, index)
        self._stored = stored

    def run(self) -> list[Hit]:
        self.push(np.empty((self._stored.frames, 0), np.float32))
        return self.finish()

    def _levels(self, window: Window) -> Floats:
        return np.zeros(len(window.items), np.float32)

    def _analyse(self, window: Window) -> tuple[Floats, Rows]:
        """In place of the spectrogram, a small hill at each peak."""
        stop, sub_bins = window.start + len(window.items), PICKING.sub_bins
        found = self.index.rows(PEAKS, self._stored.id, window.start, stop).copy()
        found["frame"] -= np.uint32(window.start)
        flat = np.zeros((len(window.items) + 2, PICKING.fft_size // 2 + 1), np.float32)
        frames = found["frame"].astype(np.int64) + 1
        bins = (found["frequency"].astype(np.int64) + sub_bins // 2) // sub_bins
        for dt, df in np.ndindex(3, 3):
            height = (RECALL.peak_height - abs(dt - 1)) / (1 + abs(df - 1))
            flat[frames + dt - 1, bins + df - 1] += height
        return flat[1:-1], found
