"""Find copies in audio and video: which seconds came from which reference."""

from cliptrace.comparison import Change, Comparison
from cliptrace.comparison.api import diff
from cliptrace.core.errors import (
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
from cliptrace.core.match import Edits, Evidence, Match, Span
from cliptrace.core.options import Options
from cliptrace.core.records import MediaInfo, Outcome, Reference
from cliptrace.duplicates import Duplicates
from cliptrace.index import Index, IndexInfo, compare
from cliptrace.store.reports import KindInfo, Merged, Verification

__all__ = [
    "BatchError",
    "Change",
    "CliptraceError",
    "ClusterError",
    "Comparison",
    "DamageError",
    "Duplicates",
    "Edits",
    "Evidence",
    "IncompleteWarning",
    "Index",
    "IndexInfo",
    "InstallationError",
    "KindInfo",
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
    "diff",
]
