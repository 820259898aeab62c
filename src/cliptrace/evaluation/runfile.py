"""TRECVID's run files."""

import math
import os
import platform
import re
from collections.abc import Sequence
from typing import IO
from urllib.parse import quote, unquote

from cliptrace.core.match import Span
from cliptrace.evaluation.records import Copy, Run
from cliptrace.files.formats import printable
from cliptrace.files.tables import Numbers, TableError

_FIELDS = {
    "V": ("threshold",),
    "T": ("queryId", "processingTime"),
    "R": ("queryId", "videoId", "refStart", "refEnd", "score", "queryStart"),
}


def is_run_file(lines: Sequence[str]) -> bool:
    first = next((line for line in lines if _fields(line)), "")
    return bool(re.match(r"\s*[IPVSCMTR](\s|$)", first))


def parse_run_file(path: str | os.PathLike[str], lines: Sequence[str]) -> Run:
    """The format has no end in the query, so a result is as long there as in the reference."""
    rows = [(number, fields) for number, line in enumerate(lines, 1) if (fields := _fields(line))]
    first_number = {"V": 1, "T": 2, "R": 3}
    numbers = Numbers(cell for _, row in rows for cell in row[first_number.get(row[0], len(row)) :])
    header: dict[str, str] = {}
    threshold = -math.inf
    processing_s: dict[str, float] = {}
    results = []
    for line, (letter, *cells) in rows:
        try:
            if letter in _FIELDS and len(cells) != len(names := _FIELDS[letter]):
                raise ValueError(f"expected `{letter} {' '.join(names)}`, not {len(cells)} values")
            if letter == "R":
                results.append(_result(numbers, cells))
            elif letter == "T":
                if (query := unquote(cells[0])) in processing_s:
                    raise ValueError(f"a second T line for {query}")
                processing_s[query] = numbers.seconds("processingTime", cells[1])
            elif letter not in set("IPVSCM"):
                raise ValueError(
                    f"a line starts with I, P, V, S, C, M, T or R, not {letter[:40]!r}"
                )
            elif letter in header:
                raise ValueError(f"a second {letter} line; a file holds one run")
            else:
                header[letter] = text = " ".join(cells)
                if letter == "V":
                    threshold = numbers.number("threshold", text)
                if letter == "P" and text.upper() not in ("NOFA", "BALANCED"):
                    raise ValueError(f"the profile is NOFA or BALANCED, not {text!r}")
        except ValueError as error:
            raise TableError(path, line, str(error)) from None
    return Run(
        [result._replace(weak=True) if result.score < threshold else result for result in results],
        processing_s,
        header.get("I", ""),
        "balanced" if header.get("P", "").upper() == "BALANCED" else "nofa",
        header.get("S", ""),
        header.get("C", ""),
        header.get("M", ""),
    )


def write_run_file(run: Run, file: IO[str]) -> None:
    """V is the lowest score that is not weak; weak results that reach it are left out.

    White space and % in ids are percent-encoded. Only timed queries have a T line.
    """
    above_all = math.floor(max((result.score for result in run.results), default=0)) + 1
    threshold = min((r.score for r in run.results if not r.weak), default=above_all)
    # A run that was not timed may come from anywhere; a timed one without a system, from here.
    here = run.processing_s and not run.system
    header = {
        "I": _word(run.name or "run"),
        "P": run.profile.upper(),
        "V": str(threshold),
        "S": platform.platform() if here else run.system,
        "C": run.cpu or (platform.machine() if here else ""),
        "M": run.memory,
    }
    file.writelines(f"{letter} {printable(text) or 'unknown'}\n" for letter, text in header.items())
    file.writelines(f"T {_word(query)} {time:.3f}\n" for query, time in run.processing_s.items())
    file.writelines(
        f"R {_word(r.query)} {_word(r.reference)} {r.reference_span.start:.3f} "
        f"{r.reference_span.end:.3f} {r.score} {r.query_span.start:.3f}\n"
        for r in run.results
        if not r.weak or r.score < threshold
    )


def _fields(line: str) -> list[str]:
    return [] if line.lstrip().startswith("#") else line.split()


def _result(numbers: Numbers, cells: list[str]) -> Copy:
    start, end = numbers.seconds("refStart", cells[2]), numbers.seconds("refEnd", cells[3])
    if end < start:
        raise ValueError(f"refEnd ({end:g}) is before refStart ({start:g})")
    score, at = numbers.number("score", cells[4]), numbers.seconds("queryStart", cells[5])
    return Copy(
        unquote(cells[0]), unquote(cells[1]), Span(at, at + end - start), Span(start, end), score
    )


def _word(name: str) -> str:
    return re.sub(r"[\s%]", lambda found: quote(found[0]), printable(name))
