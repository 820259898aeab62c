"""The index as this process has it open, shared by its jobs."""

from collections.abc import Callable, Sequence
from pathlib import Path

from cliptrace.protocol import Kind, Lexicon
from cliptrace.store.catalog import Catalog
from cliptrace.store.snapshot import Snapshot

take_snapshot: Callable[..., Snapshot] = Snapshot
"""A cluster's processes take snapshots whose lookups are spread over its workers."""
_catalogs: dict[Path, Catalog] = {}
_snapshots: dict[tuple[Catalog, Sequence[Kind], Sequence[Lexicon]], Snapshot] = {}


def catalog_of(folder: Path) -> Catalog:
    catalog = _catalogs.get(folder)
    if catalog is None or catalog.replaced:
        _catalogs.clear()
        catalog = _catalogs[folder] = Catalog(folder)
    return catalog


def snapshot(folder: Path, kinds: tuple[Kind, ...], lexicons: tuple[Lexicon, ...]) -> Snapshot:
    """The present state of an index."""
    key = catalog_of(folder), kinds, lexicons
    view = _snapshots.get(key)
    if view is None or view.generation != view.catalog.generation():
        _snapshots.clear()
        view = _snapshots[key] = take_snapshot(*key)
    return view
