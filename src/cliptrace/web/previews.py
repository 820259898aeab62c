"""A stretch of any file as a small MP4 that browsers play. Only worker processes import it."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from cliptrace.core.arrays import Bytes
from cliptrace.core.errors import MediaError
from cliptrace.core.match import Span
from cliptrace.media.encode import FPS, RATE, write_media
from cliptrace.report.footage import Footage

PIXELS = 640
SPECTROGRAM = 480, 270


def render(
    path: str, folder: Path, sha256: str | None, span: Span, scratch: Path
) -> tuple[bytes, str]:
    """The MP4, and what its picture is made from: `file`, `thumbnails` or `spectrogram`."""
    footage = Footage(path, folder, sha256)
    count = max(1, round(span.seconds * FPS))
    if footage.has_picture:
        frames = footage.frames(span.start, count, FPS, PIXELS)
        source = "file" if footage.path else "thumbnails"
    elif footage.has_sound:
        frames, source = _swept(footage.spectrogram(span, SPECTROGRAM), count), "spectrogram"
    else:
        raise MediaError(path, "the file is offline, or has changed since it was indexed")
    sound = footage.sound(span, RATE) if footage.has_sound else None
    with tempfile.TemporaryDirectory(dir=scratch) as private:
        clip = write_media(Path(private, "clip.mp4"), sound=sound, frames=frames)
        return clip.read_bytes(), source


def _swept(image: Bytes, count: int) -> Iterator[Bytes]:
    """The image under a line that crosses it."""
    for number in range(count):
        frame, x = image.copy(), number * image.shape[1] // count
        frame[:, x : x + 2] = 255
        yield frame
