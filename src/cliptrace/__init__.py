"""Find copies in audio and video: which seconds came from which reference."""

from cliptrace.errors import BatchError, CliptraceError, MediaError, StoreError, UsageError
from cliptrace.index import Index, IndexInfo, compare
from cliptrace.inputs import Outcome
from cliptrace.match import Edits, Evidence, Match, Span
from cliptrace.media.info import MediaInfo
from cliptrace.options import Options
from cliptrace.store.catalog import Reference

__all__ = [
    "BatchError",
    "CliptraceError",
    "Edits",
    "Evidence",
    "Index",
    "IndexInfo",
    "Match",
    "MediaError",
    "MediaInfo",
    "Options",
    "Outcome",
    "Reference",
    "Span",
    "StoreError",
    "UsageError",
    "compare",
]
