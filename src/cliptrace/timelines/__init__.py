"""A query as a timeline of its references, from which an editor can rebuild the cut."""

import importlib.util
from collections.abc import Iterable
from contextlib import ExitStack, closing
from typing import IO, Literal

from cliptrace.core.errors import UsageError
from cliptrace.core.match import Match
from cliptrace.files.inputs import PathLike, absolute
from cliptrace.index import Index
from cliptrace.timelines.conforming import conform
from cliptrace.timelines.cuts import Cut, standard_rate
from cliptrace.workers.pool import Pool

__all__ = ["Cut", "check_timeline", "write_timeline"]

_MODULES = {"otio": "opentimelineio", "edl": "otio_cmx3600_adapter"}


def write_timeline(
    file: IO[str],
    query: PathLike,
    matches: Iterable[Match],
    index: Index,
    *,
    format: Literal["otio", "edl"] = "otio",
    frame_rate: float | None = None,
    pool: Pool | None = None,
) -> Cut:
    """Write the matches of one query as OpenTimelineIO or as a CMX 3600 edit decision list.

    References that are online are compared closely, in `pool` or in one made for the purpose,
    which puts their cuts on the frame. `frame_rate` is the query's by default.
    """
    check_timeline(format, frame_rate)
    from cliptrace.timelines import edl, otio  # they need the extra

    path = absolute(query)
    own = [match for match in matches if not match.weak]
    if other := next((match.query for match in own if absolute(match.query) != path), None):
        raise UsageError(f"a timeline is of one query, but there are matches of {other} too")
    with ExitStack() as stack:
        cut = conform(path, own, index, pool or stack.enter_context(closing(Pool())), frame_rate)
    file.write(edl.text(cut) if format == "edl" else otio.text(cut))
    return cut


def check_timeline(format: str, frame_rate: float | None = None) -> None:
    """Refuse, before any work, a timeline that could not be written."""
    if format not in _MODULES:
        raise UsageError(f"a timeline's format is otio or edl, not {format}")
    if not importlib.util.find_spec(_MODULES[format]):
        raise UsageError(
            'timelines need OpenTimelineIO: run pip install ".[timeline]" in the source folder'
        )
    if frame_rate is not None and not (
        0 < frame_rate < 100 and abs(standard_rate(frame_rate) - frame_rate) < 0.01
    ):
        raise UsageError("a frame rate is 23.976, 24, 25, 29.97, 30, 48, 50, 59.94 or 60")
