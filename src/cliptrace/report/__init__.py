"""Results as one self-contained web page, to pass on."""

from cliptrace.report.diff import write_diff_report
from cliptrace.report.duplicates import write_duplicates_report
from cliptrace.report.page import write_report
from cliptrace.report.sheet import Section

__all__ = ["Section", "write_diff_report", "write_duplicates_report", "write_report"]
