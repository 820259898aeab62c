"""Close comparison: how two files differ, and what each has that the other lacks."""

from cliptrace.comparison.results import Change, Comparison, Figures, Region

__all__ = ["Change", "Comparison", "Figures", "Region"]
