"""The record of what made an index's fingerprints: versions, parameters and models."""

import hashlib
import io
import json
from typing import NamedTuple, Self

import numpy as np

from cliptrace.core.errors import StoreError, UsageError
from cliptrace.protocol import Kind, Model
from cliptrace.store.catalog import Catalog


class Definition(NamedTuple):
    """A row of the table `kinds`."""

    name: str
    version: int
    parameters: str
    packed_model: bytes

    @classmethod
    def of(cls, kind: Kind, model: Model) -> Self:
        packed = io.BytesIO()
        np.savez_compressed(packed, allow_pickle=False, **model)
        return cls(kind.name, kind.version, json.dumps(kind.parameters), packed.getvalue())

    def model(self) -> Model:
        with np.load(io.BytesIO(self.packed_model), allow_pickle=False) as arrays:
            return dict(arrays)

    def digest(self) -> str:
        """Equal for recipes whose fingerprints can be compared with each other."""
        settings = [self.name, self.version, json.loads(self.parameters)]
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
        for name, array in sorted(self.model().items()):
            digest.update(f"{name} {array.dtype.str} {array.shape}".encode() + array.tobytes())
        return digest.hexdigest()[:16]


def definition_of(catalog: Catalog, name: str) -> Definition | None:
    rows = catalog.query("SELECT * FROM kinds WHERE name = ?", name)
    return Definition(*rows[0]) if rows else None


def definitions(catalog: Catalog) -> list[Definition]:
    return [Definition(*row) for row in catalog.query("SELECT * FROM kinds")]


def recorded_model(catalog: Catalog, kind: Kind) -> Model | None:
    """The model that the index uses for a kind, or None if it has never stored that kind."""
    if (definition := definition_of(catalog, kind.name)) is None:
        return None
    if (definition.version, json.loads(definition.parameters)) != (kind.version, kind.parameters):
        raise StoreError(
            f"the index at {catalog.folder} holds {kind.name} fingerprints of version "
            f"{definition.version} made with {definition.parameters}, "
            "which this cliptrace cannot read"
        )
    return definition.model()


def record(catalog: Catalog, kind: Kind, model: Model | None = None) -> None:
    """Fix the model for a kind: this one, or else the shipped one. It can never change."""
    if model is None and recorded_model(catalog, kind) is not None:
        return
    with catalog.transaction(write=True):
        if recorded_model(catalog, kind) is None or model is not None:
            adopt(catalog, Definition.of(kind, kind.shipped_model() if model is None else model))


def adopt(catalog: Catalog, definition: Definition) -> None:
    """Record a definition. Refuses if the index has a different one for that kind."""
    with catalog.transaction(write=True):
        if (known := definition_of(catalog, definition.name)) is None:
            catalog.query("INSERT INTO kinds VALUES (?, ?, ?, ?)", *definition)
        elif known.digest() != definition.digest():
            raise UsageError(
                f"the index at {catalog.folder} made its {definition.name} fingerprints with "
                "another model; use a new index"
            )
