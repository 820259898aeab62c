"""Which kinds of fingerprint the references have, and which ones they lack."""

import json
from collections.abc import Callable, Iterable, Sequence

from cliptrace.protocol import Kind
from cliptrace.store import kinds
from cliptrace.store.catalog import Catalog
from cliptrace.store.reports import KindInfo

type KindsOf = Callable[[Iterable[str]], Sequence[Kind]]
"""The kinds that these methods store. A method that this release does not know has none."""


def lacking(catalog: Catalog, kind: Kind, methods: Sequence[str] | None = None) -> list[int]:
    """The references that have this kind's medium but no fingerprint of this kind and version.

    With `methods`, only those that were added with one of them.
    """
    sql = (
        "SELECT id FROM refs WHERE instr(media, ?1) "
        "AND id NOT IN (SELECT ref FROM fingerprints WHERE kind = ?2 AND version = ?3) "
        "AND (?4 IS NULL OR id IN "
        "(SELECT ref FROM ref_methods WHERE method IN (SELECT value FROM json_each(?4))))"
    )
    chosen = None if methods is None else json.dumps(methods)
    return [ref for (ref,) in catalog.query(sql, kind.medium, *kind.key, chosen)]


def inventory(catalog: Catalog, kinds_of: KindsOf) -> tuple[KindInfo, ...]:
    """Each kind that some reference has, or should have for the methods that it was added with."""
    with catalog.transaction():
        sql = "SELECT kind, version, count(DISTINCT ref) FROM fingerprints GROUP BY kind, version"
        counts = {(name, version): count for name, version, count in catalog.query(sql)}
        definitions = {definition.key: definition for definition in kinds.definitions(catalog)}
        methods = sorted(catalog.methods(), key=lambda name: (name != "default", name))
        listed = {
            key: KindInfo(*key, key in definitions and definitions[key].optional, count)
            for key, count in counts.items()
        }
        for kind in kinds_of(methods):
            users = tuple(name for name in methods if kind in kinds_of([name]))
            missing = tuple(r.path for r in catalog.references(lacking(catalog, kind, users)))
            mismatch = definitions[kind.key].mismatch(kind) if kind.key in definitions else ""
            if (count := counts.get(kind.key, 0)) or missing or mismatch:
                listed[kind.key] = KindInfo(
                    *kind.key, kind.optional, count, users, missing, mismatch
                )
    return tuple(listed[key] for key in sorted(listed))
