"""The index as this process has it open, shared by its jobs."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path

from cliptrace.files.durable import StaleError
from cliptrace.protocol import Kind, WordKind
from cliptrace.store.catalog import Catalog
from cliptrace.store.recent import Recent
from cliptrace.store.snapshot import Snapshot

STALE_RETRIES = 2

take_snapshot: Callable[..., Snapshot] = Snapshot
"""A cluster's processes take snapshots whose lookups are spread over its workers."""
_catalogs: dict[Path, Catalog] = {}
_snapshots: Recent[Snapshot] = Recent()


def retrying[**P, T](job: Callable[P, T]) -> Callable[P, T]:
    """After a stale file handle, do the job again with the index opened afresh."""

    @wraps(job)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        for _ in range(STALE_RETRIES):
            with suppress(StaleError):
                return job(*args, **kwargs)
            forget()
        return job(*args, **kwargs)

    return run


def forget(*, catalogs: bool = True) -> None:
    """Let go of the index's files. They close once no running job needs them."""
    _snapshots.clear()
    if catalogs:
        _catalogs.clear()


def catalog_of(folder: Path) -> Catalog:
    catalog = _catalogs.get(folder)
    if catalog is None or catalog.replaced:
        forget()
        catalog = _catalogs[folder] = Catalog(folder)
    return catalog


@retrying
def snapshot(folder: Path, kinds: tuple[Kind, ...], word_kinds: tuple[WordKind, ...]) -> Snapshot:
    """The present state of an index."""
    catalog = catalog_of(folder)
    key = catalog, kinds, word_kinds, catalog.generation()
    return _snapshots.get(key, partial(_take_anew, *key[:3]))


def _take_anew(catalog: Catalog, kinds: tuple[Kind, ...], words: tuple[WordKind, ...]) -> Snapshot:
    _snapshots.clear()
    return take_snapshot(catalog, kinds, words)
