"""Work out what an index holds from the parts of it that can still be trusted."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, TypeAlias
from zipfile import BadZipFile
from zlib import error as ZlibError

from cliptrace.core.errors import DamageError, UsageError
from cliptrace.core.match import Medium
from cliptrace.core.records import MediaInfo
from cliptrace.protocol import Kind
from cliptrace.store import entries, kinds
from cliptrace.store.catalog import Catalog
from cliptrace.store.entries import NewFingerprint, NewReference
from cliptrace.store.kinds import Definition

KindsOf: TypeAlias = Callable[[Iterable[str]], Sequence[Kind]]
"""The kinds that these methods store, in order. Raises UsageError for an unknown method."""
Trailers: TypeAlias = Mapping[NewFingerprint, Mapping[str, Any]]
"""Sound fingerprint files, and what each says of itself."""

# What reading garbled rows can raise.
_GARBLED = (DamageError, ValueError, TypeError, LookupError, AttributeError)
_GARBLED_MODEL = (*_GARBLED, BadZipFile, ZlibError, EOFError, OSError, RuntimeError)


@dataclass
class Claims:
    """What a catalog says, as far as it can be read."""

    references: list[NewReference] = field(default_factory=list)
    definitions: dict[str, Definition] = field(default_factory=dict)
    """By digest."""
    suspect: set[str] = field(default_factory=set)
    """The tables that may hold wrong values."""


@dataclass
class Plan:
    """The contents of a new catalog, and how they differ from the old one's."""

    references: list[NewReference] = field(default_factory=list)
    definitions: list[Definition] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    recovered: list[str] = field(default_factory=list)


def sound_claims(catalog: Catalog) -> Claims:
    return Claims(entries.read(catalog), {r.digest(): r for r in kinds.definitions(catalog)})


def damaged_claims(catalog: Catalog) -> Claims:
    """Row by row, so that one garbled row does not take the others with it."""
    claims = Claims(suspect={"refs", "paths", "kinds"})
    with suppress(*_GARBLED):
        claims.suspect = {table for table in claims.suspect if not catalog.intact(table)}
    with suppress(*_GARBLED):
        for (ref,) in catalog.query("SELECT id FROM refs NOT INDEXED"):
            with suppress(*_GARBLED):
                claims.references += entries.read(catalog, [ref])
    with suppress(*_GARBLED):
        for definition in kinds.definitions(catalog):
            with suppress(*_GARBLED_MODEL):
                claims.definitions[definition.digest()] = definition
    return claims


def plan(claims: Claims, trailers: Trailers, kinds_of: KindsOf) -> Plan:
    """Keep each reference for every method whose fingerprints are all there."""
    definitions = _definitions(claims, trailers, kinds_of)
    result = Plan(definitions=list(definitions.values()))
    files: dict[str, dict[NewFingerprint, Mapping[str, Any]]] = defaultdict(dict)
    for stored, about in trailers.items():
        files[about["sha256"]][stored] = about
    hashes = {}
    if "refs" in claims.suspect:  # then a reference is known by its files, not by its own hash
        hashes = {stored.path: about["sha256"] for stored, about in trailers.items()}
    claimed = {
        next((hashes[p.path] for p in claim.fingerprints if p.path in hashes), claim.sha256): claim
        for claim in claims.references
    }
    for sha256 in dict.fromkeys([*claimed, *files]):
        claim, own = claimed.get(sha256), files[sha256]
        entry = _described(claim, own, trust_paths="paths" not in claims.suspect)
        usable = {stored: about for stored, about in own.items() if about["recipe"] in definitions}
        wanted = [name for name in entry.methods if _known(name, kinds_of)]
        kept = tuple(n for n in wanted if _whole(kinds_of([n]), entry, usable) is not None)
        if kept:
            fingerprints = _whole(kinds_of(kept), entry, usable) or ()
            result.references.append(replace(entry, methods=kept, fingerprints=fingerprints))
            result.recovered += [] if claim else [entry.path]
        if not kept or len(kept) < len(wanted):
            partly = f" (for {', '.join(n for n in wanted if n not in kept)})" if kept else ""
            result.lost.append(entry.path + partly)
    return result


def _definitions(claims: Claims, trailers: Trailers, kinds_of: KindsOf) -> dict[str, Definition]:
    """One per kind, by digest: the catalog's if it can be trusted, or else the shipped one."""
    used = {about["recipe"] for about in trailers.values()}
    names = {name for about in trailers.values() for name in about["methods"]}
    chosen = {
        d: r for d, r in claims.definitions.items() if d in used or "kinds" not in claims.suspect
    }
    held = {definition.name for definition in chosen.values()}
    for kind in kinds_of(sorted(names)):
        if kind.name not in held:
            shipped = Definition.of(kind, kind.shipped_model())
            if (digest := shipped.digest()) in used:
                chosen[digest] = shipped
    return chosen


def _described(claim: NewReference | None, own: Trailers, *, trust_paths: bool) -> NewReference:
    """A reference with its measures from the trailers and its labels from the catalog."""
    if not own:
        assert claim is not None
        return claim
    abouts = list(own.values())
    first = abouts[0]
    infos = (
        MediaInfo(**{**i, "media": tuple(i["media"]), "damage": tuple(i["damage"])})
        for i in (about["info"] for about in abouts)
    )
    claim = claim or NewReference(first["path"], "", "", 0, ())
    labels = {
        path: stamp
        for path, stamp in claim.labels.items()
        if trust_paths or os.path.exists(path)  # noqa: PTH110 - never raises
    }
    (path, stamp), *others = (labels or {first["path"]: ""}).items()
    methods = [*claim.methods, *(name for about in abouts for name in about["methods"])]
    return replace(
        claim,
        path=path,
        stamp=stamp,
        other_paths=dict(others),
        sha256=first["sha256"],
        size=first["size"],
        methods=tuple(dict.fromkeys(methods)),
        info=reduce(MediaInfo.joined, infos),
    )


def _whole(
    wanted: Sequence[Kind], entry: NewReference, files: Trailers
) -> tuple[NewFingerprint, ...] | None:
    """One file per kind and track, in the order of a fresh `add`. None if any is missing."""
    assert entry.info is not None
    placed: dict[tuple[Medium, int, int], NewFingerprint] = {}
    for order, kind in enumerate(wanted):
        own = {stored: about for stored, about in files.items() if stored.kind == kind.name}
        tracks = {(kind.medium, about["track"], order): stored for stored, about in own.items()}
        expected = max((about["tracks"] for about in own.values()), default=1)
        if kind.medium in entry.info.media and len(tracks) < expected:
            return None
        placed |= tracks
    return tuple(placed[place] for place in sorted(placed))


def _known(method: str, kinds_of: KindsOf) -> bool:
    try:
        kinds_of([method])
    except UsageError:
        return False
    return True
