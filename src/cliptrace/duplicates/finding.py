"""The whole search for duplicates: fingerprints find the pairs, and close comparison decides."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from cliptrace.comparison import results as comparison
from cliptrace.core.errors import MediaError
from cliptrace.core.options import Options
from cliptrace.core.records import Reference
from cliptrace.duplicates.advice import advise
from cliptrace.duplicates.choosing import Compared, choose
from cliptrace.duplicates.links import Links
from cliptrace.duplicates.record import aside_finder
from cliptrace.duplicates.results import Duplicates, File
from cliptrace.duplicates.survey import survey
from cliptrace.workers.pool import OnProgress, Workers

WHEREABOUTS = "cliptrace.jobs.recall:whereabouts"
SURVEY_SHARE = 0.5
"""How much of the progress bar the searches get."""


def find_duplicates(
    pool: Workers,
    folder: Path,
    references: Sequence[Reference],
    options: Options,
    *,
    all_pairs: bool = False,
    progress: OnProgress | None = None,
) -> Duplicates:
    """Among these references of the index in `folder`."""
    report = progress or (lambda _: None)
    references = list(_not_aside(references))
    searched = {}
    with closing(survey(pool, folder, references, options, all_pairs)) as searches:
        for found in searches:
            searched[found.reference.sha256] = found
            report(SURVEY_SHARE * len(searched) / len(references))
    links = Links(searched)
    paired = {key for link in links.pairs for key in (link.query, link.reference)}
    paired.update(*links.materials)
    involved = [r for r in references if r.sha256 in paired or len(r.paths) > 1]
    with _running(pool.submit(WHEREABOUTS, r.path, r, folder) for r in involved) as work:
        files = {r.sha256: _files(r, w.result()) for r, w in zip(involved, work, strict=True)}
    online = {key: next(iter(own)) for key, own in files.items() if next(iter(own.values())).online}
    share = SURVEY_SHARE

    def compare(wanted: Sequence[tuple[str, str]]) -> Compared:
        nonlocal share
        step = (1 - share) * 0.8 / len(wanted)  # more rounds may follow
        compared: Compared = {}
        with _running(pool.submit(comparison.JOB, online[a], online[b]) for a, b in wanted) as work:
            for keys, future in zip(wanted, work, strict=True):
                try:
                    compared[keys] = future.result()
                except MediaError as error:
                    compared[keys] = str(error)
                report(share := share + step)
        return compared

    advice = advise(links, files, choose(links, online, compare))
    report(1.0)
    return advice


@contextmanager
def _running(jobs: Iterable[Future[Any]]) -> Iterator[list[Future[Any]]]:
    work = list(jobs)
    try:
        yield work
    finally:
        for future in work:
            future.cancel()


def _not_aside(references: Iterable[Reference]) -> Iterator[Reference]:
    """A file that was moved aside is about to be deleted, so it must never be the one to keep."""
    is_aside = aside_finder()
    for reference in references:
        if paths := tuple(path for path in reference.paths if not is_aside(path)):
            yield replace(reference, paths=paths)


def _files(reference: Reference, holding: Sequence[str]) -> dict[str, File]:
    """The separate files with one content: those that are online, if any. Links count once."""
    names: dict[tuple[int, int], list[str]] = {}
    for path in sorted(holding, key=os.path.islink):
        try:
            status = Path(path).stat()
        except OSError:
            continue
        names.setdefault((status.st_dev, status.st_ino), []).append(path)
    if names:
        return {
            path: File(reference, True, tuple(filter(os.path.islink, others)))
            for path, *others in names.values()
        }
    gone = [path for path in reference.paths if not os.access(path, os.R_OK)]
    return dict.fromkeys(gone or [f"{reference.path} (older content)"], File(reference, False))
