"""Tables and numbers as people and spreadsheets write them, with errors that name the line."""

import csv
import io
import math
import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from cliptrace.core.errors import CliptraceError

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 50

_NUMBER = {
    mark: re.compile(
        rf"[+-]?([1-9]\d{{0,2}}([{group} '\u2019]\d{{3}})+|\d+|(?=.\d))"
        rf"([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_CLOCK = re.compile(r"(?:(\d{1,3}):(?=[0-5]?\d:))?(\d{1,5}):([0-5]\d(?:[.,]\d+)?)")


class TableError(CliptraceError):
    """A truth, results or run file cannot be read."""

    def __init__(self, path: str | os.PathLike[str], line: int | None, cause: str) -> None:
        super().__init__(path, line, cause)
        self.path, self.line, self.cause = os.fspath(path), line, cause

    def __str__(self) -> str:
        return f"{self.path}{f', line {self.line}' if self.line else ''}: {self.cause}"


def read_lines(path: str | os.PathLike[str]) -> list[str]:
    try:
        return io.StringIO(Path(path).read_text(encoding="utf-8-sig")).readlines()
    except OSError as error:
        raise TableError(path, None, error.strerror or "cannot be read") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = 'not UTF-8 text; in a spreadsheet, save it as "CSV UTF-8"'
        raise TableError(path, line, cause) from error


class Numbers:
    """Reads the numbers of one file. Its other numbers decide whether 1,234 has a fraction."""

    def __init__(self, cells: Iterator[str], usual_mark: str | None = ".") -> None:
        self._cells = cells
        self._usual_mark = usual_mark

    def number(self, name: str, text: str) -> float:
        """Raises ValueError with a message for the user."""
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if math.isfinite(value) and (text[-4:-3] != "." or self._mark == "."):
            return value
        readings = _readings(text)
        if not readings:
            raise ValueError(f"{name} is {text[:40]!r}, not a number" if text else f"no {name}")
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        if self._mark is None:
            low, high = sorted(readings.values())
            raise ValueError(
                f"{name} is {text!r}, which may be {low:g} or {high:g}; "
                "write it with two decimals and no thousands separator"
            )
        return readings[self._mark]

    def seconds(self, name: str, text: str) -> float:
        """A number of seconds, m:ss or h:mm:ss."""
        if ":" in text and (clock := _CLOCK.fullmatch(text)):
            hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
            return hours * 3600 + minutes * 60 + seconds
        value = self.number(name, text)
        if not 0 <= value < 1e10:
            raise ValueError(
                f"{name} is {text!r}, which is {'too large' if value > 0 else 'negative'}"
            )
        return value

    @cached_property
    def _mark(self) -> str | None:
        """The decimal mark, or None if nothing in the file settles it."""
        cells = list(self._cells)
        if self._usual_mark and not any("," in cell for cell in cells):
            return self._usual_mark
        marks = {m for cell in set(cells) if len(found := _readings(cell)) == 1 for m in found}
        return marks.pop() if len(marks) == 1 else None


def _readings(text: str) -> dict[str, float]:
    """The value of a number for each decimal mark with which it makes sense."""
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    values = {
        mark: float(re.sub(rf"[^\deE+\-{mark}]", "", text).replace(",", "."))
        for mark, pattern in _NUMBER.items()
        if pattern.fullmatch(text) and re.match(r"[+-]?[.,]?\d", text)
    }
    return {mark: value for mark, value in values.items() if math.isfinite(value)}


class Table:
    """The rows under the first line that names the `required` columns.

    Each row is (line number, cells), the cells being those of `columns`, stripped, and empty
    where the file lacks the column.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        lines: Sequence[str],
        columns: Sequence[str],
        required: Collection[str],
        numeric: Collection[str],
    ) -> None:
        self.path = path
        start, delimiter, self.header = self._find_header(lines, required)
        if twice := [name for name in columns if self.header.count(name) > 1]:
            raise TableError(path, start, f"there are two columns named {twice[0]}")
        self.rows = list(self._read(lines, start, delimiter, columns))
        places = [place for place, name in enumerate(columns) if name in numeric]
        cells = (row[place] for _, row in self.rows for place in places)
        # Semicolons come from countries where 1.234 is likely to be a whole number.
        self.numbers = Numbers(cells, None if delimiter == ";" else ".")

    def _find_header(
        self, lines: Sequence[str], required: Collection[str]
    ) -> tuple[int, str, list[str]]:
        nearest, missing = None, list(required)
        for number, line in enumerate(lines[:MAX_TITLE_LINES], 1):
            for delimiter in DELIMITERS:
                cells = next(csv.reader([line[:10_000]], delimiter=delimiter), [])
                header = [_column_name(cell) for cell in cells]
                lacking = [name for name in required if name not in header]
                if not lacking:
                    return number, delimiter, header
                if len(lacking) < len(missing):
                    nearest, missing = number, lacking
        where = "the header lacks" if nearest else "no line is a header with"
        raise TableError(self.path, nearest, f"{where} the columns {', '.join(missing)}")

    def _read(
        self, lines: Sequence[str], start: int, delimiter: str, columns: Sequence[str]
    ) -> Iterator[tuple[int, list[str]]]:
        width = len(self.header)
        places = [self.header.index(name) if name in self.header else width for name in columns]
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
        line = start + 1
        try:
            for cells in reader:
                if "".join(cells[width:]).strip():
                    cause = f"{len(cells)} cells under {width} headings; quote cells that hold "
                    raise TableError(self.path, line, cause + repr(delimiter))
                cells += [""] * (width + 1 - len(cells))
                row = [cells[place].strip() for place in places]
                # Files that were joined repeat the header.
                if any(row) and lines[line - 1].strip("\ufeff\n") != lines[start - 1].strip("\n"):
                    yield line, row
                line = start + reader.line_num + 1
        except csv.Error as error:
            raise TableError(self.path, line, f"a quote is out of place ({error})") from error


def _column_name(heading: str) -> str:
    """Turns " Query Start (s)" and "queryStart" into "query_start"."""
    words = re.sub(r"\((s|sec|seconds)\)|(?<=[a-z])(?=[A-Z])", " ", heading)
    return "_".join(re.findall(r"[^\W_]+", words.lower()))
