"""Find copies in audio and video: which seconds came from which reference."""

from cliptrace.duplicates import Duplicates
from cliptrace.errors import (
    BatchError,
    CliptraceError,
    ClusterError,
    DamageError,
    IncompleteWarning,
    InstallationError,
    MediaError,
    StoreError,
    UsageError,
)
from cliptrace.index import Index, IndexInfo, compare
from cliptrace.inputs import Outcome
from cliptrace.match import Edits, Evidence, Match, Span
from cliptrace.media.info import MediaInfo
from cliptrace.options import Options
from cliptrace.store.catalog import Reference
from cliptrace.store.reports import Merged, Verification

__all__ = [
    "BatchError",
    "CliptraceError",
    "ClusterError",
    "DamageError",
    "Duplicates",
    "Edits",
    "Evidence",
    "IncompleteWarning",
    "Index",
    "IndexInfo",
    "InstallationError",
    "Match",
    "MediaError",
    "MediaInfo",
    "Merged",
    "Options",
    "Outcome",
    "Reference",
    "Span",
    "StoreError",
    "UsageError",
    "Verification",
    "compare",
]
