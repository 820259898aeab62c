"""Stored fingerprints as queries: less sensitive than media, but the media may be gone."""

from collections.abc import Collection
from typing import Any, cast

import numpy as np

from cliptrace.arrays import Floats, Rows
from cliptrace.audio import peaks
from cliptrace.match import Hit
from cliptrace.matching.inverted import InvertedFile
from cliptrace.matching.windows import Window
from cliptrace.methods.default.picture import PictureScanner
from cliptrace.methods.default.picture_prints import KEYPOINTS, THUMBNAILS
from cliptrace.methods.default.picture_proposals import KeyFrame
from cliptrace.methods.default.sound import SoundScanner
from cliptrace.methods.default.sound_prints import PEAKS
from cliptrace.protocol import Kind, Lexicon, Library, Print
from cliptrace.video.insets import WHOLE
from cliptrace.video.thumbnails import HEIGHT, WIDTH

TICKS_AT_ONCE = 600


def search(library: Library, reference: int, aspect: float) -> list[Hit]:
    """The hits of one reference among all the others, not yet fused."""
    own = {kind: prints_of(library, kind, reference) for kind in (PEAKS, THUMBNAILS, KEYPOINTS)}
    hidden = [stored.id for prints in own.values() for stored in prints]
    others = cast("Library", _Others(library, hidden))
    hits = [hit for stored in own[PEAKS] for hit in _StoredSound(others, stored).run()]
    for thumbnails, keypoints in zip(own[THUMBNAILS], own[KEYPOINTS], strict=True):
        hits += _StoredPicture(others, thumbnails, keypoints, aspect).run()
    return hits


def prints_of(library: Library, kind: Kind, reference: int) -> list[Print]:
    return [stored for stored in library.prints(kind).values() if stored.reference == reference]


class _StoredSound(SoundScanner):
    _items_per_tick = 1

    def __init__(self, library: Library, stored: Print) -> None:
        super().__init__(library)
        self._stored = stored

    def run(self) -> list[Hit]:
        self.push(np.empty((self._stored.ticks, 0), np.float32))
        return self.finish()

    def _analyse(self, window: Window) -> tuple[Floats, Rows]:
        """In place of the spectrogram, a small hill at each peak."""
        stop = window.start + len(window.items)
        found = self.library.rows(PEAKS, self._stored.id, window.start, stop).copy()
        found["tick"] -= np.uint32(window.start)
        flat = np.zeros((len(window.items) + 2, peaks.SIZE // 2 + 1), np.float32)
        ticks = found["tick"].astype(np.int64) + 1
        bins = (found["frequency"].astype(np.int64) + peaks.SUB_BINS // 2) // peaks.SUB_BINS
        for dt, df in np.ndindex(3, 3):
            flat[ticks + dt - 1, bins + df - 1] += (3 - abs(dt - 1)) / (1 + abs(df - 1))
        return flat[1:-1], found


class _StoredPicture(PictureScanner):
    def __init__(
        self, library: Library, thumbnails: Print, keypoints: Print, aspect: float
    ) -> None:
        super().__init__(library)
        self._thumbnails, self._keypoints, self._aspect = thumbnails, keypoints, aspect
        self._looked = 0

    def run(self) -> list[Hit]:
        for start in range(0, self._thumbnails.ticks, TICKS_AT_ONCE):
            rows = self.library.rows(THUMBNAILS, self._thumbnails.id, start, start + TICKS_AT_ONCE)
            self._search_all(self._windows.push(rows["pixels"].reshape(-1, HEIGHT, WIDTH).copy()))
        return self.finish()

    def _look(self, window: Window) -> None:
        start, self._looked = self._looked, window.start + len(window.items)
        rows = self.library.rows(KEYPOINTS, self._keypoints.id, start, self._looked)
        for tick in np.unique(rows["tick"]).tolist():
            coded = self._coder.recall(rows[rows["tick"] == tick])
            self._seen.append(KeyFrame.of(tick, [(WHOLE, coded)], self._seen[-2:]))


class _Others:
    """A library whose inverted files leave some fingerprints out."""

    def __init__(self, library: Library, hidden: Collection[int]) -> None:
        self._library, self._hidden = library, hidden

    def inverted(self, lexicon: Lexicon) -> InvertedFile:
        return self._library.inverted(lexicon).without(self._hidden)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._library, name)
