"""Which references, and which of their paths, a user means by a name."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from cliptrace.core.errors import MediaError
from cliptrace.core.records import Reference
from cliptrace.files.inputs import Paths, absolute, as_list, content_hash

MIN_HASH_DIGITS = 8


def resolve(references: Sequence[Reference], names: Paths) -> set[tuple[int, str]]:
    """(reference id, path) for paths, folders and starts of hashes. Each name must fit."""
    labels: set[tuple[int, str]] = set()
    for name in as_list(names):
        labels.update(_named(references, name) or _moved(references, name))
    return labels


def _named(references: Iterable[Reference], name: str) -> list[tuple[int, str]]:
    target = absolute(name)
    inside = target.rstrip(os.sep) + os.sep
    return [
        (reference.id, path)
        for reference in references
        for path in reference.paths
        if name
        and (
            path == target
            or path.startswith(inside)
            or (len(name) >= MIN_HASH_DIGITS and reference.sha256.startswith(name))
        )
    ]


def _moved(references: Iterable[Reference], name: str) -> list[tuple[int, str]]:
    """The paths that a file has left since it was added."""
    sha256 = None
    with suppress(OSError):
        if Path(name).is_file():
            sha256 = content_hash(name)
    for reference in references:
        if reference.sha256 == sha256:
            gone = [path for path in reference.paths if not os.path.exists(path)]  # noqa: PTH110
            if not gone:
                raise MediaError(name, f"not in the index, but its copy {reference.path} is")
            return [(reference.id, path) for path in gone]
    raise MediaError(name, "not in the index")
