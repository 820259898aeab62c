"""Tags and never-match ranges, as typed or from a spreadsheet, and their way into an index."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cliptrace.core.errors import UsageError
from cliptrace.core.intervals import Union
from cliptrace.core.match import Span
from cliptrace.core.records import Reference
from cliptrace.files.inputs import absolute
from cliptrace.files.names import resolve
from cliptrace.files.tables import Numbers, Table, TableError, read_lines
from cliptrace.index import Index

PATH, IGNORE = "path", "ignore"
"""The columns of a sheet that are not tags."""

_DASH = re.compile("[-\u2010-\u2015\u2212]")
_BETWEEN_RANGES = re.compile(r"[;\n]|,\s")


@dataclass(slots=True)
class Annotation:
    """Changes to a reference. A tag of None is removed; ranges join those it already has."""

    tags: dict[str, str | None] = field(default_factory=dict)
    ignored: list[Span] = field(default_factory=list)
    clear_ignored: bool = False

    @classmethod
    def parse(cls, tags: Iterable[str] = (), ranges: Iterable[str] = ()) -> Annotation:
        """From texts such as "owner=Studio A" and "1:00-1:30"."""
        annotation = cls()
        try:
            for text in tags:
                key, _, value = (part.strip() for part in text.partition("="))
                if not key or not value:
                    raise ValueError(f"a tag is KEY=VALUE, such as owner=Studio, not {text!r}")
                annotation.set(key, value)
            for text in ranges:
                annotation.ignored += _ranges(text, Numbers(iter(_times(text))))
        except ValueError as error:
            raise UsageError(str(error)) from None
        return annotation

    def set(self, key: str, value: str) -> None:
        if (other := self.tags.setdefault(key, value)) != value:
            raise ValueError(f"{key} is given as both {other!r} and {value!r}")

    def apply(self, index: Index, references: Iterable[Reference]) -> list[str]:
        """Store the changes. Returns a warning for each range that starts after a file's end."""
        warnings = []
        alike: defaultdict[tuple[Span, ...] | None, list[Reference]] = defaultdict(list)
        for reference in references:
            spans = [] if self.clear_ignored else list(reference.ignored)
            for start, end in self.ignored:
                if start < round(reference.seconds, 3):
                    spans.append(Span(start, min(end, round(reference.seconds, 3))))
                else:
                    warnings.append(
                        f"{reference.path}: it ends at {reference.seconds:.1f} s, "
                        f"so there is nothing to ignore from {start:g} s on"
                    )
            same = (united := tuple(Union(spans))) == reference.ignored
            if not same or any(reference.tags.get(key) != self.tags[key] for key in self.tags):
                alike[None if same else united].append(reference)
        for ignored, group in alike.items():
            index.annotate(group, tags=self.tags, ignored=ignored)
        return warnings


class Sheet:
    """A CSV file with a column `path`, perhaps a column `ignore`, and one column for each tag."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.annotations: dict[str, Annotation] = {}
        """By the name that the sheet gives the file."""
        self._lines: dict[str, int] = {}
        lines = read_lines(path)
        header = Table(path, lines, [PATH], [PATH], ()).header
        keys = [name for name in header if name not in (PATH, IGNORE, "")]
        if slip := next((key for key in keys if key.startswith((IGNORE, "never_match"))), None):
            cause = f"the column {slip} would be a tag; ranges go in one column named {IGNORE}"
            raise TableError(path, None, cause)
        table = Table(path, lines, [PATH, IGNORE, *keys], [PATH], ())
        if not table.rows or not (keys or IGNORE in header):
            raise TableError(path, None, f"it needs rows, and a tag or {IGNORE} beside {PATH}")
        numbers = Numbers((time for _, row in table.rows for time in _times(row[1])), None)
        for line, (name, ranges, *values) in table.rows:
            try:
                if not name:
                    raise ValueError(f"no {PATH}")
                self._lines.setdefault(name, line)
                annotation = self.annotations.setdefault(name, Annotation())
                annotation.ignored += _ranges(ranges, numbers) if ranges else []
                for key, value in zip(keys, values, strict=True):
                    if value:
                        annotation.set(key, value)
            except ValueError as error:
                raise TableError(path, line, str(error)) from None

    def fit(self, references: Iterable[Reference]) -> Mapping[str, list[Reference]]:
        """The references that each name means: a path, its last parts, or those without suffix."""
        by_path = defaultdict(list)
        for reference in references:
            for path in reference.paths:
                by_path[path].append(reference)
        beside = {
            name: path
            for name in self.annotations
            if (path := absolute(str(self.path.parent / name))) in by_path
        }
        try:
            meant = beside | resolve(self.annotations.keys() - beside.keys(), by_path)
        except UsageError as error:
            cause = re.sub(r" in the (truth|results); use ids", "; use names", str(error))
            raise TableError(self.path, None, cause) from None
        return {name: by_path[path] for name, path in meant.items()}

    def apply(self, index: Index) -> tuple[list[str], list[TableError]]:
        """Store the rows that fit a reference. Returns warnings, and errors for the others."""
        fitting = self.fit(index.references())
        warnings, errors, seen = [], [], set[int]()
        for name, annotation in self.annotations.items():
            if not (references := fitting.get(name)):
                errors.append(TableError(self.path, self._lines[name], f"{name} is not indexed"))
                continue
            ids = {reference.id for reference in references}
            if ids & seen:  # the same content under another path, whose ranges must stay
                references = index.references(reference.sha256 for reference in references)
            seen |= ids
            warnings += annotation.apply(index, references)
        return warnings, errors


def _times(text: str) -> list[str]:
    return [time.strip() for part in _BETWEEN_RANGES.split(text) for time in _DASH.split(part)]


def _ranges(text: str, numbers: Numbers) -> list[Span]:
    """From "0-12.5; 1:00-1:30; 58:00-". Raises ValueError with a message for the user."""
    spans = []
    for part in _BETWEEN_RANGES.split(text.strip().rstrip(";")):
        times = _times(part)
        if len(times) != 2:
            raise ValueError(f"a range is START-END, such as 1:00-1:30, not {part.strip()!r}")
        start = numbers.seconds(f"start in {part.strip()!r}", times[0])
        end = numbers.seconds(f"end in {part.strip()!r}", times[1]) if times[1] else math.inf
        if end <= start:
            raise ValueError(f"the range {part.strip()!r} must end after its start")
        spans.append(Span(start, end))
    return spans
