"""What can still be shown of a file. It decodes, so only worker processes import it."""

import math
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from cliptrace.audio.spectra import power_spectra
from cliptrace.core.arrays import Bytes, Floats
from cliptrace.core.errors import MediaError
from cliptrace.core.match import Span
from cliptrace.files.inputs import hash_at, stamp_of
from cliptrace.jobs.recall import holding
from cliptrace.jobs.views import snapshot
from cliptrace.media import excerpts
from cliptrace.media.sound import RATE
from cliptrace.methods.default.video.fingerprint import THUMBNAILS
from cliptrace.methods.default.video.thumbnails import HEIGHT, WIDTH


class Footage:
    """A file on disk, or with `sha256` a reference of the index in `folder`.

    A reference is read from the first of its paths that still holds the indexed content.
    Failing that, `path` is None and its pictures are the stored thumbnails.
    """

    def __init__(self, path: str, folder: Path, sha256: str | None) -> None:
        self.path: str | None
        self._fingerprint: int | None = None
        if sha256 is None:
            self.path, self.sha256 = path, hash_at(path, stamp_of(Path(path).stat(), path))
            self.media, self.seconds = excerpts.measure(path)
            self._size = excerpts.shown_size(path)
            return
        self._library = snapshot(folder, (THUMBNAILS,), ())
        if (reference := self._library.catalog.by_hash(sha256)) is None:
            raise MediaError(path, "it is no longer in the index")
        self.sha256, self.media, self.seconds = sha256, reference.media, reference.seconds
        self._size = reference.width, reference.height
        self.path = next(holding(reference, folder), None)
        fingerprints = self._library.fingerprints(THUMBNAILS).values()
        self._fingerprint = next((p.id for p in fingerprints if p.reference == reference.id), None)

    @property
    def has_picture(self) -> bool:
        return self._size[0] > 0 and (self.path is not None or self._fingerprint is not None)

    @property
    def has_sound(self) -> bool:
        return self.path is not None and "audio" in self.media

    def frames(self, start_s: float, count: int, fps: float, longest: int) -> Iterator[Bytes]:
        """RGB frames with the file's own shape and at most `longest` pixels a side."""
        scale = min(1.0, longest / max(self._size))
        width, height = (max(2, round(side * scale)) for side in self._size)
        if self.path is not None:
            first = round(start_s * fps)
            yield from excerpts.cut_frames(self.path, fps, first, count, (width, height))
            return
        assert self._fingerprint is not None
        frames = ((start_s + np.arange(count) / fps) * THUMBNAILS.rate).astype(int)
        rows = self._library.rows(
            THUMBNAILS, self._fingerprint, int(frames[0]), int(frames[-1]) + 1
        )
        for place in frames - frames[0]:
            if place < len(rows):
                grey = rows["pixels"][place].reshape(HEIGHT, WIDTH)
                large = cv2.resize(grey, (width, height), interpolation=cv2.INTER_CUBIC)
                yield np.asarray(cv2.cvtColor(large, cv2.COLOR_GRAY2RGB), np.uint8)

    def sound(self, span: Span, rate: int = RATE) -> Floats:
        """Mono samples, with silence where the file has none."""
        assert self.path is not None
        count = max(1, math.ceil(span.seconds * rate))
        samples = excerpts.cut_sound(self.path, rate, round(span.start * rate), count)
        return np.pad(samples, (0, count - len(samples)))

    def spectrogram(self, span: Span, size: tuple[int, int]) -> Bytes:
        """An RGB picture of the sound: time across, and 0 to 4 kHz upwards."""
        power = power_spectra(self.sound(span), np.hanning(512).astype(np.float32), 128)
        level_db = 10 * np.log10(power.T[::-1] + 1e-9)
        grey = np.clip(1 + (level_db - max(-10.0, level_db.max())) / 60, 0, 1)
        grey = cv2.resize((255 * grey).astype(np.uint8), size, interpolation=cv2.INTER_AREA)
        return np.ascontiguousarray(cv2.applyColorMap(grey, cv2.COLORMAP_MAGMA)[..., ::-1])
