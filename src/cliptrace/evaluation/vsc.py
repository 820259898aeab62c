"""Truth and results under the ids that VSC2022's scripts accept: Q or R, and a number."""

import re
from collections.abc import Iterable
from itertools import count
from typing import IO

from cliptrace.evaluation.files import COPY_COLUMNS, cells_of, write_results
from cliptrace.evaluation.records import Copy, Run, Truth
from cliptrace.files.formats import write_csv

ID_COLUMNS = "vsc_id", "original_id"


class VscExport:
    """Takes the `run` of a report. One truth gives its ids the same numbers for every run."""

    def __init__(self, truth: Truth, run: Run) -> None:
        self._copies, self._results = truth.copies, run.results
        queries = [*truth.queries, *(copy.query for copy in truth.copies)]
        self.queries = _numbered("Q", queries, (r.query for r in run.results))
        self.references = _numbered(
            "R", (c.reference for c in truth.copies), (r.reference for r in run.results)
        )

    def write_results(self, file: IO[str]) -> None:
        write_results(Run(list(map(self._renamed, self._results))), file)

    def write_truth(self, file: IO[str]) -> None:
        """VSC2022's reader takes no further column, and no row for a query without a copy."""
        rows = (cells_of(self._renamed(copy)) for copy in self._copies)
        write_csv((dict(zip(COPY_COLUMNS, row, strict=True)) for row in rows), COPY_COLUMNS, file)

    def write_ids(self, file: IO[str]) -> None:
        rows = sorted((new, old) for old, new in (*self.queries.items(), *self.references.items()))
        write_csv((dict(zip(ID_COLUMNS, row, strict=True)) for row in rows), ID_COLUMNS, file)

    def _renamed(self, copy: Copy) -> Copy:
        return copy._replace(
            query=self.queries[copy.query], reference=self.references[copy.reference]
        )


def _numbered(letter: str, *groups: Iterable[str]) -> dict[str, str]:
    """Ids that fit stay, and a bare number is spelled as VSC2022's reader would spell it."""
    ids: dict[str, str] = {}
    taken: set[int] = set()
    free = (number for number in count() if number not in taken)
    for group in groups:
        names = sorted(set(group) - ids.keys())
        for name in names:
            found = re.fullmatch(rf"({letter}?)([0-9]{{1,18}})", name)
            if found and (number := int(found[2])) not in taken:
                taken.add(number)
                ids[name] = name if found[1] else f"{letter}{number:06d}"
        for name in names:
            if name not in ids:
                taken.add(number := next(free))
                ids[name] = f"{letter}{number:06d}"
    return ids
