"""The pictures that a report shows of one file, and the call that gets them from a worker."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cliptrace.core.errors import MediaError
from cliptrace.core.match import Span

if TYPE_CHECKING:
    from cliptrace.core.arrays import Bytes

JOB = f"{__name__}:collect"
FRAME_PIXELS, FRAME_RATE = 360, 1000
"""The rate only sets how exactly a frame can be asked for."""
SPECTROGRAM = 540, 110


class Wish(NamedTuple):
    """A frame at the start of `span`, or the spectrogram of all of it."""

    span: Span
    sound: bool


@dataclass(slots=True)
class Exhibits:
    """What could be had of one file."""

    sha256: str = ""
    seconds: float = 0.0
    online: bool = False
    jpegs: dict[Wish, bytes] = field(default_factory=dict)
    problem: str = ""


def collect(path: str, folder: Path, sha256: str | None, wishes: Sequence[Wish]) -> Exhibits:
    """The pictures of a file, or with `sha256` of a reference, as far as they can be had."""
    from cliptrace.report.footage import Footage

    try:
        footage = Footage(path, folder, sha256)
    except OSError as error:
        raise MediaError(path, error.strerror or "cannot be read") from error
    found = Exhibits(footage.sha256, footage.seconds, footage.path is not None)
    for wish in wishes:
        with suppress(MediaError):  # a damaged part costs one picture
            if wish.sound and footage.has_sound:
                found.jpegs[wish] = _jpeg(footage.spectrogram(wish.span, SPECTROGRAM))
            elif not wish.sound and footage.has_picture:
                for frame in footage.frames(wish.span.start, 1, FRAME_RATE, FRAME_PIXELS):
                    found.jpegs[wish] = _jpeg(frame)
    return found


def _jpeg(image: Bytes) -> bytes:
    import cv2

    return cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 78])[1].tobytes()
