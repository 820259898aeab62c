"""The library's way in."""

import os
from contextlib import closing
from pathlib import Path

from cliptrace.comparison.results import JOB, Comparison
from cliptrace.core.errors import MediaError
from cliptrace.files.inputs import PathLike
from cliptrace.workers.pool import OnProgress, Pool


def diff(a: PathLike, b: PathLike, *, progress: OnProgress | None = None) -> Comparison:
    """Say how file `b` differs from file `a`. Raises MediaError if either cannot be read.

    `progress` is called with the share done, from 0 to 1.
    """
    paths = os.fsdecode(a), os.fsdecode(b)
    for path in paths:
        if os.path.exists(path) and not Path(path).is_file():  # noqa: PTH110 - never raises
            raise MediaError(path, "not a regular file")
    with closing(Pool(1)) as pool:
        found: Comparison = pool.submit(JOB, *paths, progress=progress).result()
    return found
