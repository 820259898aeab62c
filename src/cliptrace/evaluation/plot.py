"""The detection error trade-off as a picture."""

import io
import os
from importlib.util import find_spec
from pathlib import Path
from typing import TextIO, cast

from cliptrace.core.errors import UsageError
from cliptrace.evaluation.report import Report
from cliptrace.files.drafts import is_stream, replacing
from cliptrace.files.formats import printable

MAX_CURVES = 40


def check_plot(path: Path) -> str:
    """The format to draw in."""
    if not find_spec("matplotlib"):
        raise UsageError('plots need the extra `plot`: pip install ".[plot]"')
    if (suffix := path.suffix.lower()) in (".png", ".svg", ".pdf"):
        return suffix[1:]
    if is_stream(path):
        return "png"
    raise UsageError(f"the name of a plot must end in .png, .svg or .pdf, unlike {path}")


def plot_det(report: Report, path: str | os.PathLike[str]) -> None:
    """Draw misses against false alarms for each transform, to a .png, .svg or .pdf file.

    A dot marks the actual threshold. The axis of false alarms is linear near 0 and logarithmic
    beyond, because the threshold with no false alarm is the one that matters most.
    """
    format_ = check_plot(Path(path))
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 5.5), layout="constrained")
    axes = figure.subplots()
    shown = report.rows if len(report.rows) <= MAX_CURVES else [report.overall]
    rows = [row for row in shown if row.copies]
    hourly = all(row.query_hours for row in rows)
    exposures = [(hourly and row.query_hours) or 1 for row in rows]
    lines = []
    for number, (row, exposure) in enumerate(zip(rows, exposures, strict=True)):
        overall = row is report.overall
        colour = "black" if overall else f"C{number % 10}"
        lines += axes.plot(
            row.curve.false_alarms / exposure,
            row.curve.misses / row.copies,
            color=colour,
            linestyle="-" if overall else ("-", "--", ":", "-.")[number // 10],
            linewidth=2.5 if overall else 1.2,
        )
        actual = row.false_alarms / exposure, row.misses / row.copies
        axes.plot(*actual, "o", color=colour, clip_on=False)
    one_alarm = 1 / max(exposures, default=1)
    axes.set_xscale("symlog", linthresh=one_alarm, linscale=0.5)
    axes.set_xlim(-0.05 * one_alarm, max(axes.get_xlim()[1], 10 * one_alarm))
    axes.set_ylim(-0.02, 1.02)
    axes.set_xlabel("False alarms per hour of query" if hourly else "False alarms")
    axes.set_ylabel("Share of copies missed")
    axes.grid(alpha=0.3)
    labels = [printable(row.transform).replace("$", r"\$") for row in rows]
    figure.legend(lines, labels, loc="outside right upper", fontsize=8, ncols=1 + len(rows) // 28)
    image = io.BytesIO()
    figure.savefig(image, format=format_, dpi=150)
    with replacing(Path(path)) as file:
        cast("TextIO", file).buffer.write(image.getvalue())
