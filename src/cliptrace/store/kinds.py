"""The record of what made an index's fingerprints: versions, settings and models."""

import hashlib
import io
import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from cliptrace.core.arrays import Array
from cliptrace.core.errors import DamageError, StoreError, UsageError
from cliptrace.core.records import KindKey
from cliptrace.protocol import Kind, Model, WordKind
from cliptrace.store import format1
from cliptrace.store.catalog import Catalog
from cliptrace.store.schema import NAME
from cliptrace.store.trailers import Trailer

_STRAY = {"allow_pickle": np.array(False)}
"""Under NumPy 2.1 and older, release 0.1.0 saved this keyword as an array of every model."""


class Definition(NamedTuple):
    """A row of the table `kinds`: one version of one kind."""

    name: str
    version: int
    optional: bool
    settings: str
    """As JSON."""
    packed_model: bytes
    """Empty if it was lost with a catalog, and the repair did not know the kind."""

    @classmethod
    def of(cls, kind: Kind, model: Model) -> Self:
        return cls(*kind.key, kind.optional, settings_of(kind), pack(model))

    @classmethod
    def from_trailer(cls, trailer: Trailer, packed_model: bytes) -> Self:
        name, optional = trailer["kind"], trailer.get("optional", False)
        settings = trailer.get("settings", format1.constants()["kinds"].get(name, {}))
        return cls(name, trailer["version"], optional, _json(settings), packed_model)

    @property
    def key(self) -> KindKey:
        return self.name, self.version

    def model(self) -> Model:
        with np.load(io.BytesIO(self.packed_model), allow_pickle=False) as arrays:
            return {name: arrays[name] for name in arrays if name not in _STRAY}

    def trailer(self) -> Trailer:
        """What a fingerprint file says of its definition, in case the catalog is lost."""
        settings = json.loads(self.settings)
        return {"optional": self.optional, "settings": settings, "recipe": self._digest(settings)}

    def made(self, trailer: Trailer) -> bool:
        """Whether a fingerprint of this kind and version has these settings and this model."""
        digested = trailer.get("settings", format1.constants()["parameters"].get(self.name, {}))
        return not self.differences(self.from_trailer(trailer, b"").settings) and (
            not self.packed_model
            or trailer["recipe"] in (self._digest(digested), self._digest(digested, **_STRAY))
        )

    def differences(self, settings: str) -> str:
        """The settings that have other values here, in words.

        One that only one side has is no difference, since a release may name a bare number.
        """
        own, other = json.loads(self.settings), json.loads(settings)
        names = (name for name in own if other.get(name, own[name]) != own[name])
        return ", ".join(f"{name} = {own[name]} rather than {other[name]}" for name in names)

    def clash(self, other: Definition) -> str:
        """Why the fingerprints of two definitions of one key cannot be compared, if so."""
        if differences := self.differences(other.settings):
            return f"different settings ({differences})"
        return "" if self._digest({}) == other._digest({}) else "different models"

    def mismatch(self, kind: Kind) -> str:
        """Why this release cannot use these fingerprints as those of its own kind, if so."""
        return (differences := self.differences(settings_of(kind))) and (
            f"the {self.name} fingerprints of version {self.version} were made with "
            f"{differences}, so this cliptrace cannot use them"
        )

    def _digest(self, settings: Mapping[str, Any], **stray: Array) -> str:
        digest = hashlib.sha256(_json([self.name, self.version, settings]).encode())
        for name, array in sorted({**self.model(), **stray}.items()) if self.packed_model else ():
            digest.update(f"{name} {array.dtype.str} {array.shape}".encode() + array.tobytes())
        return digest.hexdigest()[:16]


def settings_of(kind: Kind) -> str:
    """All that the index records of how a kind's rows are made."""
    return _json({**kind.settings, "rate": kind.rate, "row": kind.dtype.descr})


def word_settings_of(word_kind: WordKind) -> str:
    """A segment that was made with any others is derived again."""
    layout = {"key_bits": word_kind.key_bits, "payload_bytes": word_kind.payload_bytes}
    return _json({**word_kind.settings, **layout, "kind": word_kind.kind.key})


def pack(model: Model) -> bytes:
    packed = io.BytesIO()
    arrays: Mapping[str, Any] = model
    np.savez_compressed(packed, **arrays)
    return packed.getvalue()


def definition_of(catalog: Catalog, key: KindKey) -> Definition | None:
    return next(iter(_select(catalog, "WHERE name = ? AND version = ?", *key)), None)


def definitions(catalog: Catalog) -> list[Definition]:
    return _select(catalog, "")


def usable(catalog: Catalog, kind: Kind) -> bool:
    """Whether `recorded_model` would not refuse."""
    definition = definition_of(catalog, kind.key)
    return definition is None or (bool(definition.packed_model) and not definition.mismatch(kind))


def recorded_model(catalog: Catalog, kind: Kind) -> Model | None:
    """The model that the index uses for a kind, or None if it has never stored that version."""
    if (definition := definition_of(catalog, kind.key)) is None:
        return None
    if mismatch := definition.mismatch(kind):
        raise StoreError(f"in the index at {catalog.folder}, {mismatch}")
    if not definition.packed_model:
        raise model_lost(catalog, kind)
    return definition.model()


def model_lost(catalog: Catalog, kind: Kind) -> DamageError:
    return DamageError(catalog.folder / NAME, f"lacks the model of its {kind.name} fingerprints")


def record(catalog: Catalog, kind: Kind, model: Model | None = None) -> None:
    """Fix the model for a kind: this one, or else the shipped one. It can never change."""
    if model is None and recorded_model(catalog, kind) is not None:
        return
    with catalog.transaction(write=True):
        if recorded_model(catalog, kind) is None or model is not None:
            adopt(catalog, Definition.of(kind, kind.shipped_model() if model is None else model))


def adopt(catalog: Catalog, definition: Definition) -> None:
    """Record a definition. Refuses if the index has a different one for that kind and version."""
    with catalog.transaction(write=True):
        if (known := definition_of(catalog, definition.key)) is None:
            catalog.query("INSERT INTO kinds VALUES (?, ?, ?, ?, ?)", *definition)
        elif clash := known.clash(definition):
            raise UsageError(
                f"the index at {catalog.folder} cannot hold {definition.name} fingerprints made "
                f"with {clash}; use a new index"
            )


def _select(catalog: Catalog, condition: str, *parameters: object) -> list[Definition]:
    rows = catalog.query(f"SELECT * FROM kinds {condition}", *parameters)
    return [
        Definition(name, version, bool(optional), *rest) for name, version, optional, *rest in rows
    ]


def _json(value: object) -> str:
    return json.dumps(value, sort_keys=True)
