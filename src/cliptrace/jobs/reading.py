"""Reading a file, while the process's watcher is told how that goes."""

from collections.abc import Callable, Collection

from cliptrace.core.match import Medium
from cliptrace.core.pulse import PULSE
from cliptrace.media.bulk import BulkReader
from cliptrace.media.info import Track
from cliptrace.media.parts import WHOLE, Part, PartReader, Reading
from cliptrace.media.reader import Block, Reader


def open_part(
    path: str, media: Collection[Medium], part: Part = WHOLE, picture_rate: float = 0
) -> Reader:
    PULSE.waited_s = 0.0
    if part == WHOLE:
        reader: Reader = BulkReader(path, media, picture_rate=picture_rate)
    else:
        reader = PartReader(path, media, part, picture_rate)
    PULSE.waited_s = None
    return reader


def read_blocks(reader: Reader, take: Callable[[Track, Block], None]) -> Reading:
    """Pass on every block, and close the reader."""
    PULSE.waited_s = 0.0
    with reader:
        for track, block in reader:
            PULSE.waited_s = None
            take(track, block)
            PULSE.share, PULSE.waited_s = reader.share, 0.0
        PULSE.waited_s = None
        return Reading(reader.info, reader.seams if isinstance(reader, PartReader) else None)
