"""From the paths that a user names to the files that queries are cut from."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from cliptrace.core.errors import MediaError
from cliptrace.core.records import Outcome
from cliptrace.evaluation.simulation.filler import Source
from cliptrace.files.inputs import Input, Paths, find
from cliptrace.workers.pool import Pool

MEASURE = "cliptrace.media.excerpts:measure"


def survey(pool: Pool, groups: Sequence[Paths]) -> tuple[list[list[Source]], list[Outcome]]:
    """The usable files of each group, and what became of the others.

    Content that came earlier is skipped. An index holds it under one name only, and in a later
    group it would be unrelated in name alone.
    """
    found = [find(paths) for paths in groups]
    inputs = [item for items in found for item in items if isinstance(item, Input)]
    sizes = Counter(item.size for item in inputs)
    work = {item.path: pool.submit(MEASURE, item.path) for item in inputs}
    first: dict[object, str] = {}
    sources: list[list[Source]] = [[] for _ in groups]
    problems = []
    for items, usable in zip(found, sources, strict=True):
        for item in items:
            if isinstance(item, Outcome):
                problems.append(item)
                continue
            try:
                media, seconds = work[item.path].result()
            except MediaError as error:
                problems.append(item.refused(error))
                continue
            content = _digest(item.path) if sizes[item.size] > 1 else item.size
            if content in first:
                problems.append(Outcome(item.path, "skipped", f"the same as {first[content]}"))
            elif seconds > 0:
                first[content] = item.path
                usable.append(Source(item.path, media, seconds))
    return sources, problems


def _digest(path: str) -> bytes:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
