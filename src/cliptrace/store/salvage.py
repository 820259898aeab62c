"""Work out what an index holds from the parts of it that can still be trusted.

Only damage costs a reference anything. A kind that it never had is not asked of it, and kinds,
versions and methods that this release does not know are kept.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from zipfile import BadZipFile
from zlib import error as ZlibError

from cliptrace.core.errors import DamageError
from cliptrace.core.records import KindKey, MediaInfo
from cliptrace.store import entries, format1, kinds
from cliptrace.store.catalog import Catalog
from cliptrace.store.entries import NewFingerprint, NewReference
from cliptrace.store.inventory import KindsOf
from cliptrace.store.kinds import Definition
from cliptrace.store.trailers import Trailer

type Trailers = Mapping[NewFingerprint, Trailer]
"""Sound fingerprint files, and what each says of itself."""

# What reading garbled rows can raise.
_GARBLED = (DamageError, ValueError, TypeError, LookupError, AttributeError)
_GARBLED_MODEL = (*_GARBLED, BadZipFile, ZlibError, EOFError, OSError, RuntimeError)


@dataclass
class Claims:
    """What a catalog says, as far as it can be read."""

    references: list[NewReference] = field(default_factory=list)
    definitions: list[Definition] = field(default_factory=list)
    """Those whose models can be read."""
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
    return Claims(entries.read(catalog), [d for d in kinds.definitions(catalog) if d.packed_model])


def damaged_claims(catalog: Catalog) -> Claims:
    """Row by row, so that one garbled row does not take the others with it."""
    claims = Claims(suspect={"refs", "paths", "ref_methods", "kinds", "fingerprints"})
    with suppress(*_GARBLED):
        claims.suspect = {table for table in claims.suspect if not catalog.intact(table)}
    with suppress(*_GARBLED):
        for (ref,) in catalog.query("SELECT id FROM refs NOT INDEXED"):
            with suppress(*_GARBLED):
                claims.references += entries.read(catalog, [ref])
    with suppress(*_GARBLED):
        for definition in kinds.definitions(catalog):
            with suppress(*_GARBLED_MODEL):
                definition.model()
                claims.definitions.append(definition)
    return claims


def plan(claims: Claims, trailers: Trailers, kinds_of: KindsOf) -> Plan:
    """Keep each reference for every method that has not lost a fingerprint that it needs."""
    definitions, usable = _definitions(claims, trailers, kinds_of)
    result = Plan(definitions=definitions)
    files: dict[str, dict[NewFingerprint, Trailer]] = defaultdict(dict)
    for stored, trailer in trailers.items():
        files[trailer["sha256"]][stored] = trailer
    hashes = {stored.path: trailer["sha256"] for stored, trailer in trailers.items()}
    claimed = {}
    for listed in claims.references:
        sha256 = listed.sha256
        if "refs" in claims.suspect:  # then a reference is known by its files, not by its own hash
            sha256 = next((hashes[f.path] for f in listed.fingerprints if f.path in hashes), sha256)
        claimed[sha256] = _trusted(listed, claims.suspect, hashes, kinds_of)
    for sha256 in dict.fromkeys([*claimed, *files]):
        claim, own = claimed.get(sha256), files[sha256]
        entry = _described(claim, own, trust_paths="paths" not in claims.suspect)
        # A trailer can name what an earlier repair dropped, so the catalog's word comes first.
        vouched = {f.path for f in entry.fingerprints} if not claims.suspect else set()
        witnesses = [trailer for stored, trailer in own.items() if stored.path not in vouched]
        methods = [*entry.methods, *(name for trailer in witnesses for name in trailer["methods"])]
        entry = replace(entry, methods=tuple(dict.fromkeys(methods)))
        had = {stored.key for stored in (*entry.fingerprints, *own)}
        had.update(key for trailer in witnesses for key in _companions(trailer, entry, kinds_of))
        whole = _whole({stored: trailer for stored, trailer in own.items() if stored in usable})
        kept, losses = _kept(entry, whole, had - whole.keys(), kinds_of)
        if kept:
            result.references.append(kept)
            result.recovered += [] if claim else [entry.path]
        if not kept or losses:
            result.lost.append(entry.path + (f" (for {', '.join(losses)})" if kept else ""))
    return result


def _definitions(
    claims: Claims, trailers: Trailers, kinds_of: KindsOf
) -> tuple[list[Definition], set[NewFingerprint]]:
    """One per kind and version, and the files that they made.

    It is the catalog's if that can be trusted, or else a trailer's, with a model that fits its
    digest. An unknown kind does without a model, since the release that knows it may ship that.
    """
    names = {name for trailer in trailers.values() for name in trailer["methods"]}
    known = {kind.key: kind for kind in kinds_of(sorted(names))}
    chosen = {} if "kinds" in claims.suspect else {d.key: d for d in claims.definitions}
    alike: dict[tuple[KindKey, str], list[NewFingerprint]] = defaultdict(list)
    for stored, trailer in trailers.items():
        alike[stored.key, trailer["recipe"]].append(stored)
    usable = set()
    for (key, _), group in alike.items():
        trailer = trailers[group[0]]
        if key in chosen:
            candidates = [chosen[key]]
        else:
            models = [definition.packed_model for definition in claims.definitions]
            kind = known.get(key)
            models += [kinds.pack(kind.shipped_model())] if kind else [kinds.pack({}), b""]
            candidates = [Definition.from_trailer(trailer, model) for model in models]
        if fitting := next((each for each in candidates if each.made(trailer)), None):
            chosen[key] = fitting
            usable.update(group)
    return list(chosen.values()), usable


def _trusted(
    claim: NewReference, suspect: Collection[str], sound: Collection[object], kinds_of: KindsOf
) -> NewReference:
    """Without the methods and fingerprints that may be garbled, and that trailers tell better."""
    if "ref_methods" in suspect:
        claim = replace(claim, methods=tuple(name for name in claim.methods if kinds_of([name])))
    if "fingerprints" in suspect:
        unread = tuple(stored for stored in claim.fingerprints if stored.path not in sound)
        claim = replace(claim, fingerprints=unread)
    return claim


def _described(claim: NewReference | None, own: Trailers, *, trust_paths: bool) -> NewReference:
    """A reference with its measures from the trailers and its labels from the catalog."""
    if not own:
        assert claim is not None
        return claim
    first = next(iter(own.values()))
    infos = (
        MediaInfo(**{**i, "media": tuple(i["media"]), "damage": tuple(i["damage"])})
        for i in (trailer["info"] for trailer in own.values())
    )
    claim = claim or NewReference(first["path"], "", "", 0, ())
    labels = {
        path: stamp
        for path, stamp in claim.labels.items()
        if trust_paths or os.path.exists(path)  # noqa: PTH110 - never raises
    }
    (path, stamp), *others = (labels or {first["path"]: ""}).items()
    return replace(
        claim,
        path=path,
        stamp=stamp,
        other_paths=dict(others),
        sha256=first["sha256"],
        size=first["size"],
        info=reduce(MediaInfo.joined, infos),
    )


def _companions(trailer: Trailer, entry: NewReference, kinds_of: KindsOf) -> Iterable[KindKey]:
    """The kinds that the reference had once this file was added."""
    if "kinds" in trailer:
        return map(tuple, trailer["kinds"])
    assert entry.info is not None
    return (
        (kind.name, 1)
        for kind in kinds_of(trailer["methods"])
        if kind.name in format1.constants()["kinds"] and kind.medium in entry.info.media
    )


def _whole(files: Trailers) -> dict[KindKey, list[NewFingerprint]]:
    """One file per track, for each kind that has them all."""
    tracks: dict[KindKey, dict[int, NewFingerprint]] = defaultdict(dict)
    for stored in files:
        tracks[stored.key][stored.track] = stored
    return {
        key: [own[track] for track in sorted(own)]
        for key, own in tracks.items()
        if all(len(own) >= files[stored]["tracks"] for stored in own.values())
    }


def _kept(
    entry: NewReference,
    whole: Mapping[KindKey, list[NewFingerprint]],
    gone: set[KindKey],
    kinds_of: KindsOf,
) -> tuple[NewReference | None, list[str]]:
    """What is left of a reference, and the methods and further kinds that it has lost."""
    dropped = [
        name
        for name in entry.methods
        if any(kind.key in gone and not kind.optional for kind in kinds_of([name]))
    ]
    methods = tuple(name for name in entry.methods if name not in dropped)
    if not methods or (gone and not whole):
        return None, dropped
    theirs = {kind.key for kind in kinds_of(dropped)}
    useless = theirs - {kind.key for kind in kinds_of(methods)}
    fingerprints = tuple(stored for key in sorted(whole.keys() - useless) for stored in whole[key])
    further = [f"its {name} fingerprints of version {n}" for name, n in sorted(gone - theirs)]
    return replace(entry, methods=methods, fingerprints=fingerprints), dropped + further
