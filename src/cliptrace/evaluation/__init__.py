"""Measure any detector against truth. `evaluation.simulation` makes queries with truth."""

from cliptrace.evaluation.files import read_run, read_truth, write_results, write_truth
from cliptrace.evaluation.plot import plot_det
from cliptrace.evaluation.records import Copy, Query, Run, Truth
from cliptrace.evaluation.report import Figures, Report, evaluate
from cliptrace.evaluation.runfile import write_run_file
from cliptrace.evaluation.vsc import VscExport
from cliptrace.files.tables import TableError

__all__ = [
    "Copy",
    "Figures",
    "Query",
    "Report",
    "Run",
    "TableError",
    "Truth",
    "VscExport",
    "evaluate",
    "plot_det",
    "read_run",
    "read_truth",
    "write_results",
    "write_run_file",
    "write_truth",
]
