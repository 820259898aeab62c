"""What is known about a file once it has been read, and the limits on it."""

from typing import NamedTuple

from cliptrace.core.match import Medium

MAX_PIXELS = 8192 * 8192
MAX_HOURS = 100
MAX_TRACKS = 64


class Track(NamedTuple):
    """One stream of a file; `number` counts the streams of its medium from 0."""

    medium: Medium
    number: int
