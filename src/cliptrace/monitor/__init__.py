"""Watch a long recording or a live stream, and tell of each airing as it happens."""

from cliptrace.monitor.events import Cancel, End, Event, Gap, Start, Summary, Total
from cliptrace.monitor.watch import Monitor

__all__ = ["Cancel", "End", "Event", "Gap", "Monitor", "Start", "Summary", "Total"]
