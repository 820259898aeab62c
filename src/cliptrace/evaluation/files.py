"""Truth and results as CSV: VSC2022's columns, which are also the first of `cliptrace search`."""

import os
from collections import defaultdict
from typing import IO

from cliptrace.core.match import Span
from cliptrace.evaluation.records import Copy, Query, Run, Truth
from cliptrace.evaluation.runfile import is_run_file, parse_run_file
from cliptrace.files.formats import MATCH_COLUMNS, write_csv
from cliptrace.files.names import folded
from cliptrace.files.tables import Numbers, Table, TableError, read_lines

COPY_COLUMNS = MATCH_COLUMNS[:6]
RESULT_COLUMNS = (*COPY_COLUMNS, "score")
TRUTH_COLUMNS = (*COPY_COLUMNS, "transform", "seconds")

_NUMERIC = {*COPY_COLUMNS[2:], "score", "seconds"}
_NOTHING = {"", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
_FLAGS = dict.fromkeys(("true", "1", "yes"), True) | dict.fromkeys(("false", "0", "no", ""), False)


def read_truth(path: str | os.PathLike[str]) -> Truth:
    """One row per copy; a query without a copy has a row with no reference and no times."""
    table = Table(path, read_lines(path), TRUTH_COLUMNS, COPY_COLUMNS, _NUMERIC)
    copies: dict[Copy, None] = {}
    queries: dict[str, Query] = {}
    for line, row in table.rows:
        name, transform, length = row[0], row[6], row[7]
        try:
            if not name:
                raise ValueError("no query_id")
            if "seconds" in table.header and not any(row[1:]):
                raise ValueError(f"{name[:40]!r} stands alone; a query needs its seconds")
            if any(cell.lower() not in _NOTHING for cell in row[1:6]):
                copies[Copy(name, row[1], *_spans(table.numbers, row, empty=False))] = None
            stated = length.lower() not in _NOTHING
            new = Query(transform, table.numbers.seconds("seconds", length) if stated else None)
            queries[name] = _merged(name, queries[name], new) if name in queries else new
        except ValueError as error:
            raise TableError(path, line, str(error)) from None
    if not queries:
        raise TableError(path, None, "there are no rows under the header")
    only_copies = len(queries) == len({copy.query for copy in copies})
    if only_copies and set(queries.values()) == {Query()}:
        return Truth(list(copies))
    return Truth(list(copies), queries)


def read_run(path: str | os.PathLike[str]) -> Run:
    """A TRECVID run file, VSC2022 results, or the CSV of `cliptrace search`."""
    lines = read_lines(path)
    if is_run_file(lines):
        return parse_run_file(path, lines)
    table = Table(path, lines, (*RESULT_COLUMNS, "weak"), RESULT_COLUMNS, _NUMERIC)
    results = []
    for line, row in table.rows:
        try:
            if (weak := _FLAGS.get(row[7].lower())) is None:
                raise ValueError(f"weak is {row[7]!r}, not true or false")
            spans = _spans(table.numbers, row, empty=True)
            results.append(
                Copy(row[0], row[1], *spans, table.numbers.number("score", row[6]), weak)
            )
        except ValueError as error:
            raise TableError(path, line, str(error)) from None
    return Run(results)


def write_truth(truth: Truth, file: IO[str]) -> None:
    cells = defaultdict(list)
    for copy in truth.copies:
        cells[copy.query].append(cells_of(copy))
    rows = (
        (*row, *truth.queries.get(name, Query()))
        for name in dict.fromkeys([*truth.queries, *cells])
        for row in cells.get(name, [(name, *[None] * 5)])
    )
    write_csv((dict(zip(TRUTH_COLUMNS, row, strict=True)) for row in rows), TRUTH_COLUMNS, file)


def write_results(run: Run, file: IO[str]) -> None:
    """VSC2022's columns, with the ids as they are. Weak results are rows like the others."""
    rows = ((*cells_of(result), result.score) for result in run.results)
    write_csv((dict(zip(RESULT_COLUMNS, row, strict=True)) for row in rows), RESULT_COLUMNS, file)


def cells_of(copy: Copy) -> tuple[object, ...]:
    times = (round(time, 3) for time in (*copy.query_span, *copy.reference_span))
    return copy.query, copy.reference, *times


def _spans(numbers: Numbers, row: list[str], *, empty: bool) -> tuple[Span, Span]:
    """The ranges of a row that starts with COPY_COLUMNS. `empty` allows ranges of no length."""
    if not (row[0] and row[1]):
        raise ValueError("no ref_id" if row[0] else "no query_id")
    times = list(map(numbers.seconds, COPY_COLUMNS[2:], row[2:6], strict=False))
    for side, start, end in ("query", times[0], times[1]), ("ref", times[2], times[3]):
        if end < start or (end == start and not empty):
            raise ValueError(f"{side}_end ({end:g}) is not after {side}_start ({start:g})")
    return Span(times[0], times[1]), Span(times[2], times[3])


def _merged(name: str, old: Query, new: Query) -> Query:
    """Later rows of a query may leave out what the first one says, but not contradict it."""
    if folded(new.transform) == folded(old.transform):
        new = new._replace(transform=old.transform)
    for column, before, now in zip(Query._fields, old, new, strict=True):
        if before and now and before != now:
            raise ValueError(f"{column} of {name} is {now!r} here and {before!r} further up")
    return Query(old.transform or new.transform, old.seconds or new.seconds)
