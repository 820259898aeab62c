"""The catalog's rows for one reference: entering them, reading them back and dropping them."""

import json
import os
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from cliptrace.core.match import Span
from cliptrace.core.records import KindKey, MediaInfo, Reference
from cliptrace.store.catalog import Catalog
from cliptrace.store.schema import FINGERPRINTS

_MUTABLE = ("seconds", "media", "width", "height", "damage", "tags", "ignored")


class NewFingerprint(NamedTuple):
    """A finished fingerprint file."""

    kind: str
    version: int
    frames: int
    path: Path
    track: int = 0
    """Its number among the file's tracks of that medium."""

    @property
    def key(self) -> KindKey:
        return self.kind, self.version


@dataclass(frozen=True, slots=True)
class NewReference:
    """A file as it was read. `info` is None when its content was known and nothing was decoded."""

    path: str
    stamp: str
    sha256: str
    size: int
    methods: tuple[str, ...]
    info: MediaInfo | None = None
    fingerprints: tuple[NewFingerprint, ...] = ()
    """Of each kind, one for every track."""
    relies_on: Set[KindKey] = frozenset()
    """The kinds that the index already held, and which are not among `fingerprints`."""
    other_paths: Mapping[str, str] = field(default_factory=dict)
    """Each with its stamp."""
    tags: Mapping[str, str] = field(default_factory=dict)
    ignored: tuple[Span, ...] = ()

    @property
    def labels(self) -> dict[str, str]:
        return {self.path: self.stamp, **self.other_paths}


def unheld(catalog: Catalog, new: NewReference) -> list[NewFingerprint]:
    """Those of its fingerprints whose kind and version the index lacks for this content."""
    held = catalog.kinds_held(new.sha256)
    return [stored for stored in new.fingerprints if stored.key not in held]


def enter(catalog: Catalog, new: NewReference) -> int:
    """Add a reference, or add to the one with this content, whose own tags win. Returns its id."""
    info, tags, ignored = new.info, dict(new.tags), set(new.ignored)
    if known := catalog.by_hash(new.sha256):
        both = _info(known).joined(info or _info(known))
        if info is None or not both.media:
            info = _info(known)
        elif catalog.kinds_held(new.sha256):
            info = both
        else:  # nothing had been decoded, so all that was known came from the header
            info = replace(info, media=both.media)
        tags |= known.tags
        ignored |= set(known.ignored)
    assert info is not None
    ((ref,),) = catalog.query(
        f"INSERT INTO refs (sha256, size, {', '.join(_MUTABLE)}) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) "
        f"ON CONFLICT DO UPDATE SET {', '.join(f'{c} = excluded.{c}' for c in _MUTABLE)} "
        "RETURNING id",
        *(new.sha256, new.size, float(info.seconds), "+".join(info.media), info.width),
        *(info.height, json.dumps(info.damage), json.dumps(tags), json.dumps(sorted(ignored))),
    )
    for stored in unheld(catalog, new):
        sql = "INSERT INTO fingerprints VALUES (NULL, ?, ?, ?, ?, ?, ?)"
        catalog.query(sql, ref, *stored.key, stored.frames, stored.path.name, stored.track)
    for method in new.methods:
        catalog.query("INSERT OR IGNORE INTO ref_methods VALUES (?, ?)", ref, method)
    for path, stamp in new.labels.items():
        sql = "INSERT INTO paths VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET stamp = excluded.stamp"
        catalog.query(sql, os.fsencode(path), ref, stamp)
    return int(ref)


def read(catalog: Catalog, ids: Sequence[int] | None = None) -> list[NewReference]:
    """References as they would have to be entered in another catalog."""
    with catalog.transaction():
        return [_entry(catalog, reference) for reference in catalog.references(ids)]


def follow_move(catalog: Catalog, ref: int, new: NewReference) -> None:
    """Known content has a new path: forget the paths that it has moved from.

    A path that may only be on an offline disk stays, behind the others.
    """
    for old in catalog.query("SELECT * FROM paths WHERE ref = ? ORDER BY rowid", ref):
        path, stamp = os.fsdecode(old[0]), old[2]
        if path == new.path:
            continue
        if os.path.exists(path):  # noqa: PTH110 - never raises
            if os.path.getsize(path) == new.size:  # noqa: PTH202
                continue
            moved = True
        else:
            # A rename keeps the size and the time of modification; an ordinary copy does not.
            renamed = stamp.split(":")[:2] == new.stamp.split(":")[:2]
            moved = renamed or os.path.isdir(Path(path).parent)  # noqa: PTH112 - never raises
        catalog.query("DELETE FROM paths WHERE path = ? AND ref = ?", old[0], ref)
        if not moved:
            catalog.query("INSERT INTO paths VALUES (?, ?, ?)", *old)


def unlabel(catalog: Catalog, labels: Collection[tuple[int, str]]) -> list[str]:
    """Drop labels, and every reference left without one. Returns their fingerprint files."""
    dropped = []
    for ref, path in labels:
        catalog.query("DELETE FROM paths WHERE ref = ? AND path = ?", ref, os.fsencode(path))
        if not catalog.query("SELECT 1 FROM paths WHERE ref = ?", ref):
            dropped += catalog.query("SELECT file FROM fingerprints WHERE ref = ?", ref)
            catalog.query("DELETE FROM refs WHERE id = ?", ref)
    return [name for (name,) in dropped]


def _entry(catalog: Catalog, reference: Reference) -> NewReference:
    sql = "SELECT path, stamp FROM paths WHERE ref = ? ORDER BY rowid"
    first, *others = ((os.fsdecode(p), str(stamp)) for p, stamp in catalog.query(sql, reference.id))
    sql = "SELECT kind, version, frames, file, track FROM fingerprints WHERE ref = ? ORDER BY id"
    fingerprints = tuple(
        NewFingerprint(kind, version, frames, catalog.folder / FINGERPRINTS / name, track)
        for kind, version, frames, name, track in catalog.query(sql, reference.id)
    )
    return NewReference(
        *first,
        reference.sha256,
        reference.size,
        reference.methods,
        _info(reference),
        fingerprints,
        other_paths=dict(others),
        tags=dict(reference.tags),
        ignored=tuple(Span(float(start), float(end)) for start, end in reference.ignored),
    )


def _info(reference: Reference) -> MediaInfo:
    return MediaInfo(
        reference.seconds, reference.media, reference.width, reference.height, reference.damage
    )
