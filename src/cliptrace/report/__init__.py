"""Matches as one self-contained web page, to pass on."""

from cliptrace.report.page import Section, write_report

__all__ = ["Section", "write_report"]
